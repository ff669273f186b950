"""VOTA in PyTorch, from raw clips to its tau on the test split. The time leaves out Python's imports.

    clips_job.py WORKSPACE MEDIA

WORKSPACE has episodes.jsonl, VOTA's settings in vota.json, and the image encoder in vision/. Features are computed
once, and so are those of a frame that a short clip repeats.
"""

import json
import random
import statistics
import sys
import time
from itertools import combinations
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from features_job import SIDE, load
from torchcodec.decoders import VideoDecoder
from twin_job import Steps, chunks, example

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/reference"))
from twin import Trainer, Vota

FRAMES = 16
MEAN, DEVIATION = (
    255 * torch.tensor(levels).view(3, 1, 1) for levels in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
)


@torch.no_grad()  # type: ignore[untyped-decorator]
def features_of(clip: Path, encoder: torch.nn.Module, crop: float) -> torch.Tensor:
    decoder = VideoDecoder(clip, num_ffmpeg_threads=1)
    wanted = [int((at + 0.5) * len(decoder) / FRAMES) for at in range(FRAMES)]
    distinct = sorted(set(wanted))
    frames = decoder.get_frames_at(distinct).data
    side = round(crop * min(frames.shape[2:]))
    top, left = ((length - side) // 2 for length in frames.shape[2:])
    pixels = F.interpolate(frames[..., top : top + side, left : left + side], SIDE, mode="bicubic", antialias=True)
    features = encoder(((pixels - MEAN) / DEVIATION).contiguous(memory_format=torch.channels_last))
    return features[[distinct.index(index) for index in wanted]].flatten()


def shuffled(steps: Steps) -> dict[str, Any]:
    """`truth` lists the shown positions in their true order."""
    truth = example(steps)["truth"]
    return {"steps": [steps[truth.index(shown)] for shown in range(len(steps))], "truth": truth}


def mean_tau(model: Vota, procedures: list[Steps]) -> float:
    def tau(shown: dict[str, Any]) -> float:
        ranks = [shown["truth"].index(step) for step in model.eval().search(shown["steps"])]
        return statistics.mean(1 if earlier < later else -1 for earlier, later in combinations(ranks, 2))

    return statistics.mean(tau(shuffled(steps)) for steps in procedures)


def main() -> None:
    workspace, media = map(Path, sys.argv[1:])
    random.seed(0)
    torch.manual_seed(0)
    start = time.perf_counter()
    encoder, crop = load(workspace / "vision", "cpu")
    splits: dict[str, list[Steps]] = {"train": [], "validation": [], "test": []}
    for episode in map(json.loads, (workspace / "episodes.jsonl").read_bytes().splitlines()):
        steps = [{"features": features_of(media / step["video"], encoder, crop or 1)} for step in episode["steps"]]
        splits[episode["split"]].append(steps)

    settings = json.loads((workspace / "vota.json").read_text())["vota"]
    settings["inputs"]["text"] = False
    model, train = Vota(settings, workspace), settings["train"]
    trainer = Trainer(model, train, train["epochs"] * len(chunks(splits["train"], train["batch"])))
    best, weights = -1.0, model.state_dict()
    for epoch in range(train["epochs"]):
        random.shuffle(splits["train"])
        model.train()
        for batch in chunks(splits["train"], train["batch"]):
            trainer.update([list(map(shuffled, batch))], epoch)
        if (tau := mean_tau(model, splits["validation"])) > best:
            best, weights = tau, {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.load_state_dict(weights)
    tau = mean_tau(model, splits["test"])
    print(json.dumps({"seconds": time.perf_counter() - start, "tau": tau}))


if __name__ == "__main__":
    main()
