
// Shows a section's spans, plays them, and passes the reader's corrections on.

const UNSURE = 0.5;
/** A slider reaches this many seconds to each side of its edge. */
const REACH = 30;

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

class Section {
  constructor(element) {
    this.spans = new Spans(JSON.parse(element.dataset.record));
    this.speech = JSON.parse(element.dataset.speech);
    this.video = element.querySelector("video");
    this.items = [...element.querySelectorAll("li")];
    this.timeline = element.querySelector(".timeline");
    this.blocks = [...this.timeline.querySelectorAll("button")];
    /** The step that is marked, and whether the video is to stop at its end. */
    this.current = null;
    this.stopsAtEnd = false;

    this.items.forEach((item, at) => this.connectStep(item, at));
    this.timeline.addEventListener("click", (click) => this.playFromTimeline(click));
    element.querySelector(".save").addEventListener("click", () => this.save());
    window.addEventListener("hashchange", () => this.goToAddress());
    if (this.video) this.connectVideo(element.querySelector(".unplayable"));
    this.show();
    this.goToAddress();
  }

  connectStep(item, at) {
    const { spans } = this;
    const onChange = (selector, type, change) =>
      item.querySelector(selector).addEventListener(type, ({ target }) => {
        change(target);
        spans.remember();
        this.show();
      });
    item.querySelector(".play").addEventListener("click", () => this.play(at));
    onChange("[type=checkbox]", "change", (box) => spans.setShown(at, !box.checked));
    onChange(".undo", "click", () => spans.undo(at));
    for (const edge of ["start", "end"]) {
      const controls = `[data-edge=${edge}]`;
      item.querySelector(`${controls} input`).addEventListener("input", ({ target }) => {
        spans.move(at, edge, target.valueAsNumber);
        this.showSpan(at);
        this.video?.pause();
        this.select(at, target.valueAsNumber);
      });
      onChange(`${controls} input`, "change", () => spans.trimNeighbours(at));
      onChange(`${controls} button`, "click", () => {
        spans.move(at, edge, this.video.currentTime);
        spans.trimNeighbours(at);
      });
    }
  }

  connectVideo(complaint) {
    const { video } = this;
    // The video's own events come too seldom to stop it on time.
    const follow = () => {
      if (this.stopsAtEnd && video.currentTime >= this.spans.all[this.current]?.end) {
        this.stopsAtEnd = false;
        video.pause();
      }
      if (video.paused) return;
      this.followPlayhead();
      requestAnimationFrame(follow);
    };
    video.addEventListener("play", follow);
    video.addEventListener("seeking", () => this.followPlayhead());
    for (const type of ["pause", "seeked", "timeupdate"]) video.addEventListener(type, () => this.writeAddress());
    const complain = () => (complaint.hidden = !video.error);
    video.addEventListener("error", complain);
    complain();
  }

  show() {
    this.items.forEach((item, at) => {
      this.showSpan(at);
      const span = this.spans.all[at];
      item.querySelector("[type=checkbox]").checked = !span;
      item.querySelector(".undo").disabled = !this.spans.isCorrected(at);
      for (const controls of item.querySelectorAll(".edge")) {
        controls.hidden = !span;
        const seconds = span?.[controls.dataset.edge] ?? 0;
        const min = Math.max(0, Math.floor(seconds - REACH));
        const max = Math.min(this.spans.record.duration, seconds + REACH);
        Object.assign(controls.querySelector("input"), { min, max, value: seconds, ariaValueText: clock(seconds) });
      }
    });
  }

  /** This leaves the sliders alone, so that it can run while one is dragged. */
  showSpan(at) {
    const [item, block, span] = [this.items[at], this.blocks[at], this.spans.all[at]];
    const confidence = this.spans.record.steps[at].confidence ?? 0;
    const isCorrected = this.spans.isCorrected(at);
    const isUnsure = !isCorrected && confidence < UNSURE;
    const verdict = isCorrected ? "corrected" : `${isUnsure ? "unsure, " : ""}${Math.round(100 * confidence)}%`;
    const absence = isCorrected ? "Not shown" : "Not found";
    item.querySelector(".status").textContent = span ? `${clock(span.start)} to ${clock(span.end)}, ${verdict}` : absence;
    const said = this.speech.filter(({ start, end }) => span?.start <= (start + end) / 2 && (start + end) / 2 < span.end);
    item.querySelector("blockquote").textContent = said.map((cue) => cue.text).join(" ");
    for (const element of [item, block]) element.classList.toggle("unsure", isUnsure);
    block.hidden = !span;
    if (span) Object.assign(block.style, { left: this.percent(span.start), width: this.percent(span.end - span.start) });
  }

  percent(seconds) {
    return `${Math.min(100, (100 * seconds) / this.spans.record.duration)}%`;
  }

  /** The marked step stays marked until the playhead is within another. */
  followPlayhead() {
    const now = this.video.currentTime;
    // A seek may land a little beside the time that was asked for.
    const holds = (span) => span && span.start - 0.06 <= now && now <= span.end + 0.06;
    if (!holds(this.spans.all[this.current])) {
      this.stopsAtEnd = false;
      const at = this.spans.all.findIndex(holds);
      if (at >= 0) this.mark(at);
    }
    this.timeline.querySelector(".playhead").style.left = this.percent(now);
  }

  mark(current) {
    this.current = current;
    this.items.forEach((item, at) => {
      for (const button of [item.querySelector(".play"), this.blocks[at]]) button.ariaCurrent = at === current ? "step" : null;
    });
  }

  select(at, seconds) {
    this.mark(at);
    if (this.video && seconds !== undefined) this.video.currentTime = seconds;
    this.writeAddress();
  }

  play(at) {
    const span = this.spans.all[at];
    this.select(at, span?.start);
    this.stopsAtEnd = Boolean(span);
    // It is refused if it is paused at once, or cannot be played, which the note says.
    if (span) this.video?.play().catch(() => {});
  }

  /** On a phone a block is narrower than a finger, so a click beside one takes the nearest. */
  playFromTimeline({ target, clientX }) {
    const { left, width } = this.timeline.getBoundingClientRect();
    const seconds = ((clientX - left) / width) * this.spans.record.duration;
    const at = this.blocks.includes(target) ? this.blocks.indexOf(target) : this.spans.nearestTo(seconds);
    this.play(at);
    this.items[at].scrollIntoView({ block: "nearest" });
  }

  /** An address is a step's id and a time, as in #step-3/t=52.4. */
  writeAddress() {
    if (this.current === null) return;
    const time = this.video ? `/t=${this.video.currentTime.toFixed(this.video.paused ? 1 : 0)}` : "";
    const address = `#${this.items[this.current].id}${time}`;
    if (address !== location.hash) history.replaceState(null, "", address);
  }

  goToAddress() {
    const [id, time] = location.hash.slice(1).split("/t=");
    const at = this.items.findIndex((item) => item.id === id);
    if (at < 0) return;
    this.select(at, Number.isFinite(parseFloat(time)) ? parseFloat(time) : this.spans.all[at]?.start);
    this.items[at].scrollIntoView({ block: "nearest" });
  }

  save() {
    // The browser chooses the folder, so a local video is named by its whole path.
    const isLocal = this.video?.src.startsWith("file:");
    const record = this.spans.corrected(isLocal ? this.video.src : this.spans.record.video);
    const href = URL.createObjectURL(new Blob([`${JSON.stringify(record)}\n`]));
    Object.assign(document.createElement("a"), { href, download: `${record.id}.jsonl` }).click();
  }
}

for (const element of document.querySelectorAll("section")) new Section(element);
