"""8 steps of 20 seconds from a 5-minute video, on one core. hvo's time is a whole build."""

from pathlib import Path

import peers
from common import DATA, cores, hvo, report, run, seconds_of, write_records

SPANS = [(7.3 + 36 * step, 27.3 + 36 * step) for step in range(8)]


def cut_and_sample(video: Path) -> None:
    for start, end in SPANS:
        clip = video.with_name(f"{start}.mp4")
        span = ["-ss", start, "-threads", 1, "-i", video, "-t", end - start]
        run("ffmpeg", *span, "-an", "-c:v", "libx264", "-preset", "ultrafast", "-threads", 1, clip)
        peers.with_torchcodec(clip)


def measure(scratch: Path) -> None:
    video = scratch / "whole.mp4"
    run("ffmpeg", "-stream_loop", 28, "-i", DATA / "bench-clips/bframes-0.mp4", "-t", 300, "-c", "copy", video)
    steps = [{"text": f"at {start}", "video": video.name, "start": start, "end": end} for start, end in SPANS]
    hvo(scratch / "hvo", "import", write_records(scratch / "a.jsonl", [{"steps": steps}]))
    with cores(1):
        ours = hvo(scratch / "hvo", "build", "--split=1:0:0", "--jobs", 1).seconds
        theirs = seconds_of(lambda: cut_and_sample(video))
    print(f"  hvo {ours:.1f} s; exact cuts with ffmpeg at its fastest preset, then torchcodec, {theirs:.1f} s")
    report("times the rate of cutting and sampling", theirs / ours, at_least=3)
