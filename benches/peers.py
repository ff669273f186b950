"""Other samplers, each taking 16 frames at the middles of equal spans, at a short side of 224, on one thread."""

from pathlib import Path
from typing import Any

import av
import torch
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import Resize

# isort: split
# It carries its own FFmpeg, whose symbols must not come before the others'.
import decord

COUNT, HEIGHT, WIDTH = 16, 224, 398

torch.set_num_threads(1)


def middles(frames: int) -> list[int]:
    return [(2 * part + 1) * frames // (2 * COUNT) for part in range(COUNT)]


def with_torchcodec(clip: Path) -> Any:
    decoder = VideoDecoder(clip, num_ffmpeg_threads=1, dimension_order="NHWC", transforms=[Resize((HEIGHT, WIDTH))])
    return decoder.get_frames_at(middles(len(decoder))).data


def with_decord(clip: Path) -> Any:
    reader = decord.VideoReader(str(clip), width=WIDTH, height=HEIGHT, num_threads=1)
    return reader.get_batch(middles(len(reader))).asnumpy()


def with_pyav(clip: Path) -> Any:
    with av.open(clip) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        wanted = middles(stream.frames)
        frames = zip(range(wanted[-1] + 1), container.decode(stream), strict=False)
        return [frame.to_ndarray(format="rgb24", width=WIDTH, height=HEIGHT) for at, frame in frames if at in wanted]


def bare_decoding(clip: Path) -> Any:
    """Only what the 16 frames depend on, with no conversion: the floor for any sampler."""
    with av.open(clip) as container:
        stream = container.streams.video[0]
        decoder = stream.codec_context
        decoder.thread_count = 1
        packets = [packet for packet in container.demux(stream) if packet.size]
        times = sorted(packet.pts for packet in packets)
        wanted = {times[at] for at in middles(len(times))}
        needed, is_needed = [], False
        for packet in reversed(packets):
            is_needed |= packet.pts in wanted
            needed += [packet] if is_needed else []
            is_needed &= not packet.is_keyframe
        frames = []
        for packet in [*reversed(needed), None]:
            decoder.skip_frame = "DEFAULT" if packet is None or packet.pts in wanted else "NONREF"
            frames += [frame for frame in decoder.decode(packet) if frame.pts in wanted]
        return frames
