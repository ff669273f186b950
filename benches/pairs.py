"""one epoch of the `cpu` pairwise model on all pairs of 100 cooking procedures, text only. Updates alone are timed."""

import json
import os
import random
import sys
from itertools import combinations, islice
from pathlib import Path

import torch
from common import DATA, hvo, report, seconds_of, write_records
from safetensors.torch import load_file
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/reference"))
from twin import Pairwise, Trainer
from twin.parts import load

PROCEDURES = 100


def twin_seconds(model_folder: Path, procedures: list[list[str]]) -> float:
    """As in the paper: pairs are shuffled one by one, and both events are encoded for each."""
    settings = json.loads((model_folder / "model.json").read_text())["method"]["pairwise"]
    model = Pairwise(settings, model_folder).train()
    load(model, load_file(model_folder / "weights.safetensors"))
    tokenizer = Tokenizer.from_file(str(model_folder / "text/tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(settings["inputs"]["max_tokens"])

    rng, size, pairs = random.Random(0), settings["train"]["batch"], []
    for headlines in procedures:
        steps = [{"tokens": tokenizer.encode(text, add_special_tokens=False).ids} for text in headlines]
        for pair in combinations(steps, 2):
            truth = rng.sample([0, 1], 2)
            pairs.append({"steps": [pair[at] for at in truth], "truth": truth})
    rng.shuffle(pairs)
    batches = [pairs[at : at + size] for at in range(0, len(pairs), size)]
    trainer = Trainer(model, settings["train"], len(batches))
    return seconds_of(lambda: [trainer.update([batch], 0) for batch in batches])


def measure(scratch: Path) -> None:
    threads = len(os.sched_getaffinity(0))
    os.environ["OMP_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    with (DATA / "procedures/wikihow-food.jsonl").open(encoding="utf-8") as lines:
        records = [json.loads(line) | {"split": "train"} for line in islice(lines, PROCEDURES)]
    hvo(scratch, "import", write_records(scratch / "a.jsonl", records))
    built = json.loads(hvo(scratch, "build", "--require=text", "--split=1:0:0").stdout)
    pairs = built["datasets"]["pairwise"]["splits"]["train"]["pairs"]
    settings = ["--pipeline=cpu", "--set=pairwise.inputs.vision=false", "--set=pairwise.max_pairs=1000", "--device=cpu"]
    ours = json.loads(hvo(scratch, "train", "pairwise", "--epochs", 1, *settings).stdout)["seconds"]

    headlines = [[step["headline"] for step in record["steps"]] for record in records]
    theirs = twin_seconds(scratch / "runs/pairwise/model", headlines)
    print(f"  {pairs} pairs: hvo {pairs / ours:.0f} a second, the PyTorch twin {pairs / theirs:.0f}")
    report("times the twin's rate", theirs / ours, at_least=3)
