"""VOTA's PyTorch twin as a program of its own, so that its time and memory are measured as hvo's are.

    twin_job.py JOB WORKSPACE RUN DEVICE

It takes the run's settings and the text of its dataset, and prints JSON. Frame features are random: they cost the same.
The jobs are `identical` and `random`, which train for an epoch on hvo's batches or on random ones; `score`; `flops`;
and `order`, which reads steps from standard input and needs a run without vision.
"""

import hashlib
import json
import random
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import BertWordPieceTokenizer, Tokenizer

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/reference"))
from twin import Trainer, Vota
from twin.parts import load

Steps = list[dict[str, Any]]
# As in hvo's trainer: lengths are sorted within runs of this many batches.
POOL = 8


class SplitMix:
    """hvo's generator, for hvo's batches."""

    def __init__(self, seed: int, key: str) -> None:
        self.state = int.from_bytes(hashlib.sha256(seed.to_bytes(8, "little") + key.encode()).digest()[:8], "big")

    def shuffle(self, items: list[Any]) -> None:
        for last in range(len(items) - 1, 0, -1):
            bits = self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
            bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
            other = (bits ^ bits >> 31) * (last + 1) >> 64
            items[last], items[other] = items[other], items[last]


def chunks(items: list[Any], size: int) -> list[list[Any]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


class Job:
    def __init__(self, workspace: Path, run: str, device: str) -> None:
        self.folder, self.dataset = workspace / "runs" / run / "model", workspace / "datasets/wikihvo"
        self.definition = json.loads((self.folder / "model.json").read_text())
        self.settings = self.definition["method"]["vota"]
        self.model, self.device = Vota(self.settings, self.folder).to(device), device
        whole, words = self.folder / "text/tokenizer.json", self.folder / "text/vocab.txt"
        self.tokenizer = Tokenizer.from_file(str(whole)) if whole.exists() else BertWordPieceTokenizer(str(words))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.settings["inputs"]["max_tokens"])

    def steps(self, texts: list[str]) -> Steps:
        frames = self.definition["dataset"]["recipe"]["media"]["frames"] if self.definition["reads"]["frames"] else 1
        size = frames * self.model.feature_width if self.model.has_vision else 0
        encoded = [text.ids for text in self.tokenizer.encode_batch(texts, add_special_tokens=False)]
        # As in hvo, the longest steps are cut until the paragraph fits, and batches go by the length before that.
        kept, positions = max(map(len, encoded)), self.model.paragraph.config.max_position_embeddings
        while sum(min(len(ids), kept) + 1 for ids in encoded) >= positions:
            kept -= 1
        return [{"tokens": ids[:kept], "length": len(ids), "features": torch.randn(size)} for ids in encoded]

    def procedures(self, split: str) -> list[Steps]:
        """In the order of the dataset's index."""
        texts: dict[str, dict[int, str]] = defaultdict(dict)
        for step in map(json.loads, (self.dataset / "steps.jsonl").read_bytes().splitlines()):
            texts[step["procedure"]][step["position"]] = " ".join(f"{step['headline']} {step['text']}".split())
        records = [json.loads(line)["record"] for line in (self.dataset / "index.jsonl").read_bytes().splitlines()]
        chosen = [texts[record["id"]] for record in records if record["split"] == split]
        return [self.steps([steps[at] for at in range(len(steps))]) for steps in chosen]

    def seconds_since(self, start: float) -> float:
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def train(self, is_identical: bool) -> dict[str, float]:
        procedures, size = self.procedures("train"), self.settings["train"]["batch"]
        rng = SplitMix(self.definition["seed"], "epoch/0")
        rng.shuffle(procedures)
        if is_identical:
            pools = chunks(procedures, POOL * size)
            procedures = [one for pool in pools for one in sorted(pool, key=length_of)]
        batches = chunks([example(steps) for steps in procedures], size)
        rng.shuffle(batches)
        trainer = Trainer(self.model.train(), self.settings["train"], len(batches), bf16=self.device == "cuda")
        start = time.perf_counter()
        for batch in batches:
            trainer.update([batch], 0)
        return {"seconds": self.seconds_since(start), "steps": len(batches)}

    def score(self) -> dict[str, float]:
        procedures, start = self.procedures("test"), time.perf_counter()
        for steps in procedures:
            self.model.eval().search(steps)
        return {"seconds": self.seconds_since(start)}

    def flops(self) -> dict[str, float]:
        """Those that a procedure needs without padding, and those that the device does a second in a large product."""
        from torch.utils.flop_counter import FlopCounterMode

        sample = self.procedures("train")[:32]
        with FlopCounterMode(display=False) as counter:
            for steps in sample:
                self.model.train()([example(steps)], 0).backward()
        side, kind = (8192, torch.bfloat16) if self.device == "cuda" else (1024, torch.float32)
        square, best = torch.randn(side, side, dtype=kind, device=self.device), 0.0
        for _ in range(10):
            start = time.perf_counter()
            square.matmul(square)
            best = max(best, 2 * side**3 / self.seconds_since(start))
        return {"procedure": counter.get_total_flops() / len(sample), "peak": best}

    def order(self) -> list[int]:
        load(self.model, load_file(self.folder / "weights.safetensors"))
        found: list[int] = self.model.eval().search(self.steps(sys.stdin.read().splitlines()))
        return found


def length_of(steps: Steps) -> int:
    return sum(step["length"] + 1 for step in steps)


def example(steps: Steps) -> dict[str, Any]:
    return {"steps": steps, "truth": random.sample(range(len(steps)), len(steps))}


def main() -> None:
    name, workspace, run, device = sys.argv[1:]
    # As in hvo. cuDNN's attention compiles a kernel for each new length.
    torch.backends.cuda.enable_cudnn_sdp(False)
    job = Job(Path(workspace), run, device)
    result = job.train(name == "identical") if name in ("identical", "random") else getattr(job, name)()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
