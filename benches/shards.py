"""160 clips to finished shards, on 2 cores. hvo's time is the whole process; the script's leaves out its imports."""

import io
import json
import multiprocessing
from pathlib import Path
from typing import Any

import peers
import webdataset
from common import cores, distinct_clips, hvo, report, seconds_of
from PIL import Image
from torchcodec.decoders import VideoDecoder

CLIPS = 160


def jpeg(picture: Any, size: tuple[int, int]) -> bytes:
    buffer = io.BytesIO()
    picture.resize(size, Image.Resampling.BICUBIC).save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def write_shard(clips: list[Path], path: Path) -> None:
    """The same members as hvo writes: 16 frames at 224, and the middle frame at 320."""
    with webdataset.TarWriter(str(path), encoder=False) as shard:
        for clip in clips:
            decoder = VideoDecoder(clip, num_ffmpeg_threads=1, dimension_order="NHWC")
            wanted = [*peers.middles(len(decoder)), len(decoder) // 2]
            *frames, middle = (Image.fromarray(frame.numpy()) for frame in decoder.get_frames_at(wanted).data)
            sample = {
                "__key__": clip.stem,
                "json": json.dumps({"text": clip.stem}).encode(),
                "jpg": jpeg(middle, (569, 320)),
            }
            shard.write(sample | {f"f{at:02}.jpg": jpeg(frame, (398, 224)) for at, frame in enumerate(frames)})


def script(clips: list[Path], scratch: Path) -> None:
    half = len(clips) // 2
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.starmap(write_shard, [(clips[:half], scratch / "0.tar"), (clips[half:], scratch / "1.tar")])


def measure(scratch: Path) -> None:
    clips, records = distinct_clips(scratch, CLIPS)

    def build(jobs: int) -> float:
        hvo(scratch / f"jobs-{jobs}", "import", records)
        flags = ["--split=1:0:0", "--set=dataset.pairwise.enabled=false"]
        built = hvo(scratch / f"jobs-{jobs}", "build", "--jobs", jobs, *flags)
        if json.loads(built.stdout)["datasets"]["wikihvo"]["rejected"]:
            raise SystemExit("hvo rejected clips")
        return built.seconds

    with cores(2):
        two, theirs, one = build(2), seconds_of(lambda: script(clips, scratch)), build(1)
    print(f"  hvo {two:.1f} s, with --jobs 1 {one:.1f} s; torchcodec, Pillow and webdataset {theirs:.1f} s")
    report("times the script's rate", theirs / two, at_least=1.2)
    report("times the rate of --jobs 1", one / two, at_least=1.8)
