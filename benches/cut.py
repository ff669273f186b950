"""the 92 vlogs from their folder to shards, on 2 cores. hvo's time is its processes; the script's has no imports."""

import io
import json
import multiprocessing
from pathlib import Path
from typing import Any

import torch
import webdataset
from common import DATA, Cost, cores, hvo, report, seconds_of, write_copy
from PIL import Image
from torchcodec.decoders import VideoDecoder

VIDEOS = DATA / "clips/vlogs/videos"
CLIPS, FRAMES, GAP = 5, 16, 0.2

torch.set_num_threads(1)


def jpeg(frame: Any, short_side: int) -> bytes:
    image, buffer = Image.fromarray(frame.numpy()), io.BytesIO()
    # Like hvo, it enlarges nothing.
    width, height = (round(side * min(1, short_side / min(image.size))) for side in image.size)
    image.resize((width, height), Image.Resampling.BICUBIC).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def write_shard(videos: list[Path], path: Path) -> None:
    """The same members as hvo writes. Each video is decoded in one pass, and a repeated frame is encoded once."""
    with webdataset.TarWriter(str(path), encoder=False) as shard:
        for video in videos:
            decoder = VideoDecoder(video, num_ffmpeg_threads=1, dimension_order="NHWC")
            shares = [GAP / 2 + (1 - GAP) * (at + 0.5) / FRAMES for at in range(FRAMES)] + [0.5]
            wanted = [[int((clip + share) * len(decoder) / CLIPS) for share in shares] for clip in range(CLIPS)]
            distinct = sorted({index for indices in wanted for index in indices})
            decoded = dict(zip(distinct, decoder.get_frames_at(distinct).data, strict=True))
            for clip, (*frames, middle) in enumerate(wanted):
                small = {index: jpeg(decoded[index], 224) for index in set(frames)}
                sample = {"__key__": f"{video.stem}-{clip}", "json": b"{}", "jpg": jpeg(decoded[middle], 320)}
                shard.write(sample | {f"f{at:02}.jpg": small[index] for at, index in enumerate(frames)})


def script(scratch: Path) -> None:
    videos = sorted(VIDEOS.iterdir())
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.starmap(write_shard, [(videos[::2], scratch / "0.tar"), (videos[1::2], scratch / "1.tar")])


def with_hvo(videos: Path, workspace: Path) -> Cost:
    imported = hvo(workspace, "import", videos, "--cut", CLIPS, "--gap", GAP)
    built = hvo(workspace, "build", "--split=1:0:0", "--set=dataset.pairwise.enabled=false")
    if json.loads(built.stdout)["datasets"]["wikihvo"]["splits"]["train"]["procedures"] < 80:
        raise SystemExit("hvo rejected too many videos")
    return Cost(imported.seconds + built.seconds, max(imported.megabytes, built.megabytes), "", "")


def measure(scratch: Path) -> None:
    larger = scratch / "videos"
    larger.mkdir()
    for video in VIDEOS.iterdir():
        for copy in range(10):
            write_copy(video, larger / f"{copy}-{video.name}", copy)
    with cores(2):
        small, theirs = with_hvo(VIDEOS, scratch / "small"), seconds_of(lambda: script(scratch))
        large = with_hvo(larger, scratch / "large")
    print(f"  hvo {small.seconds:.1f} s in {small.megabytes:.0f} MB; torchcodec, Pillow and webdataset {theirs:.1f} s")
    print(f"  ten times the videos: {large.seconds:.1f} s in {large.megabytes:.0f} MB")
    report("times the script's rate", theirs / small.seconds, at_least=2)
    report("times the time for ten times the videos", large.seconds / small.seconds, at_most=12)
    report("times the memory for ten times the videos", large.megabytes / small.megabytes, at_most=1.1)
