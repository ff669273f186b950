"""Frozen features as a careful PyTorch script makes them, from the shards of a dataset to a file.

    features_job.py DATASET ENCODER DEVICE

Workers decode ahead, batches hold the frames of several clips, channels are last, and batch norm is folded into the
convolutions. On a GPU it runs in bfloat16. It prints the seconds from the first read to the last write, without its
own start-up, for the best of a few sizes of batch. On a CPU, it also tries the same encoder in ONNX Runtime.
"""

import io
import json
import os
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from PIL import Image
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

SIDE = 224
FRAMES_IN_A_BATCH = {"cpu": (16, 32), "cuda": (64, 256)}


class Clips(torch.utils.data.Dataset):  # type: ignore[misc]
    def __init__(self, dataset: Path, crop: float | None) -> None:
        self.crop = crop
        frames: dict[tuple[Path, str], list[tuple[int, int]]] = {}
        pictures: dict[tuple[Path, str], list[tuple[int, int]]] = {}
        for shard in sorted(dataset.glob("data/*.tar")):
            with tarfile.open(shard) as members:
                for member in members:
                    key, _, kind = member.name.partition(".")
                    if kind.endswith("jpg"):
                        found = pictures if kind == "jpg" else frames
                        found.setdefault((shard, key), []).append((member.offset_data, member.size))
        # In a dataset without clips, a picture is a clip of one frame.
        self.steps = [(shard, places) for (shard, _), places in (frames or pictures).items()]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, number: int) -> torch.Tensor:
        shard, frames = self.steps[number]
        with shard.open("rb") as file:
            return torch.from_numpy(np.stack([self.framed(os.pread(file.fileno(), size, at)) for at, size in frames]))

    def framed(self, jpeg: bytes) -> np.ndarray:
        picture = Image.open(io.BytesIO(jpeg))
        width, height = picture.size
        across, down = (width, height) if self.crop is None else (min(width, height) * self.crop,) * 2
        box = ((width - across) / 2, (height - down) / 2, (width + across) / 2, (height + down) / 2)
        return np.asarray(picture.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box))


def fold_norms(module: nn.Module) -> None:
    children = list(module.named_children())
    for (name, layer), (next_name, following) in zip(children, children[1:], strict=False):  # noqa: RUF007
        if isinstance(layer, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(module, name, fuse_conv_bn_eval(layer, following))
            setattr(module, next_name, nn.Identity())
    for child in module.children():
        fold_norms(child)


class Pooled(nn.Module):  # type: ignore[misc]
    def __init__(self, tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixels).pooler_output


def load(folder: Path, device: str) -> tuple[nn.Module, float | None]:
    """The encoder, and the share of the short side that it keeps. Without one, the picture is squashed."""
    config = json.loads((folder / "config.json").read_text())
    if "architecture" in config:
        import timm

        model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        fold_norms(model)
        return model.to(device, memory_format=torch.channels_last), config["pretrained_cfg"]["crop_pct"]
    tower = hf.AutoModel.from_pretrained(folder).vision_model
    return Pooled(tower).eval().to(device), (1.0 if config["model_type"] == "clip" else None)


@torch.inference_mode()  # type: ignore[untyped-decorator]
def extract(encoder: Callable[[torch.Tensor], torch.Tensor], clips: Clips, size: int, device: str) -> float:
    workers = max(1, min(8, len(os.sched_getaffinity(0)) // 2))
    loader = torch.utils.data.DataLoader(clips, size, num_workers=workers, pin_memory=device == "cuda")
    with torch.autocast("cuda", torch.bfloat16, enabled=device == "cuda"), tempfile.TemporaryFile() as file:
        encoder(torch.zeros(2, 3, SIDE, SIDE, device=device))
        start = time.perf_counter()
        for batch in loader:
            pixels = batch.to(device, non_blocking=True).flatten(0, 1).permute(0, 3, 1, 2)
            file.write(encoder(pixels.float().sub_(127.5).div_(64)).float().cpu().numpy().tobytes())
        return time.perf_counter() - start


def in_onnx_runtime(encoder: nn.Module) -> Callable[[torch.Tensor], torch.Tensor]:
    import onnxruntime

    model, options = io.BytesIO(), onnxruntime.SessionOptions()
    example = torch.zeros(2, 3, SIDE, SIDE)
    torch.onnx.export(encoder, example, model, input_names=["x"], dynamic_axes={"x": {0: "frames"}}, dynamo=False)
    options.intra_op_num_threads = torch.get_num_threads()
    # Spinning threads would take the core of the worker that decodes.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model.getvalue(), options)
    return lambda pixels: torch.from_numpy(session.run(None, {"x": pixels.contiguous().numpy()})[0])


def main() -> None:
    dataset, folder, device = sys.argv[1:]
    encoder, crop = load(Path(folder), device)
    clips = Clips(Path(dataset), crop)
    frames = len(clips[0])
    runtimes = {"PyTorch": encoder} | ({"ONNX Runtime": in_onnx_runtime(encoder)} if device == "cpu" else {})
    sizes = [max(1, size // frames) for size in FRAMES_IN_A_BATCH[device]]
    seconds = {name: min(extract(one, clips, size, device) for size in sizes) for name, one in runtimes.items()}
    print(json.dumps({"clips": len(clips), "seconds": min(seconds.values()), "by_runtime": seconds}))


if __name__ == "__main__":
    main()
