"""milliseconds a clip for 16 frames at 224, on one core, without start-up. Median of 7 interleaved rounds."""

import json
import os
from collections.abc import Callable, Sized
from functools import cache
from pathlib import Path
from statistics import median

import peers
from common import DATA, cores, hvo, report, seconds_of

ROUNDS = 7
SAMPLERS: dict[str, Callable[[Path], Sized]] = {
    "torchcodec": peers.with_torchcodec,
    "decord": peers.with_decord,
    "PyAV": peers.with_pyav,
    "bare decoding": peers.bare_decoding,
}


def peer_seconds(sample: Callable[[Path], Sized], clips: list[Path]) -> float:
    if len(sample(clips[0])) != peers.COUNT:
        raise SystemExit("a peer returned the wrong number of frames")
    return seconds_of(lambda: [sample(clip) for clip in clips]) / len(clips)


@cache
def discard_output(scratch: Path, *arguments: object) -> None:
    """Points the files that a command writes at /dev/null, since the peers write nothing."""
    for clip in json.loads(hvo(scratch, *arguments).stdout)["clips"]:
        for file in (Path(frame["file"]) for frame in clip["frames"]):
            file.unlink()
            file.symlink_to(os.devnull)


def hvo_seconds(clips: list[Path], scratch: Path) -> float:
    """The difference between a long run and a short one, since the peers' imports are not timed either."""
    flags = ["--out", scratch / "frames", "--format", "raw", "--jobs", 1]
    short, long = (["frames", *listed, *flags] for listed in (clips[:1], clips[:1] + 3 * clips))
    for arguments in (short, long):
        discard_output(scratch, *arguments)
    return (hvo(scratch, *long).seconds - hvo(scratch, *short).seconds) / (3 * len(clips))


def measure(scratch: Path) -> None:
    for kind, label, target in [("bframes", "with B-frames", 1.3), ("baseline", "without B-frames", 1.05)]:
        clips = sorted((DATA / "bench-clips").glob(f"{kind}-*.mp4"))
        with cores(1):
            rounds = [
                {"hvo": hvo_seconds(clips, scratch)} | {name: peer_seconds(f, clips) for name, f in SAMPLERS.items()}
                for _ in range(ROUNDS)
            ]
        times = {name: 1000 * median(one[name] for one in rounds) for name in rounds[0]}
        print(f"  {label}: " + ", ".join(f"{name} {time:.0f}" for name, time in times.items()))
        ours, bare = times.pop("hvo"), times.pop("bare decoding")
        report("times the fastest peer's rate", min(times.values()) / ours, at_least=target)
        if kind == "baseline":
            report("time over that of bare decoding", ours / bare, at_most=1.15)
