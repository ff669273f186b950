for (const section of document.querySelectorAll("section")) {
  const video = section.querySelector("video");
  if (video) connect(section, video);
}

function connect(section, video) {
  const spanOf = ({ dataset }) => ({ start: Number(dataset.start), end: Number(dataset.end) });
  const buttons = [...section.querySelectorAll("button")];
  const playhead = section.querySelector(".playhead");
  // The span that was clicked, until it ends or the reader seeks out of it.
  let playing = null;

  // A seek may land a little before the time that was asked for.
  const isWithin = ({ start, end }) => start - 0.01 <= video.currentTime && video.currentTime < end;

  function show() {
    playhead.style.left = `${Math.min(100, (100 * video.currentTime) / section.dataset.duration)}%`;
    for (const button of buttons) button.ariaCurrent = isWithin(spanOf(button)) ? "step" : null;
  }

  // The video's own events come too seldom to stop it on time.
  function follow() {
    if (playing && video.currentTime >= playing.end) {
      playing = null;
      video.pause();
    }
    show();
    if (!video.paused) requestAnimationFrame(follow);
  }

  for (const button of buttons) {
    button.addEventListener("click", () => {
      playing = spanOf(button);
      video.currentTime = playing.start;
      // It is refused if it is paused at once, or cannot be played, which the note says.
      video.play().catch(() => {});
    });
  }
  video.addEventListener("play", follow);
  video.addEventListener("seeking", () => {
    if (playing && !isWithin(playing)) playing = null;
    show();
  });
  const complain = () => (section.querySelector(".unplayable").hidden = !video.error);
  video.addEventListener("error", complain);
  complain();
}
