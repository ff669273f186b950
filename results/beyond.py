"""Past the papers: joint against VOTA on a large test set, on the headlines of wikiHow's general articles."""

import gzip
import hashlib
import json
from collections import defaultdict
from pathlib import Path

from common import DATA, write_records
from lab import Json, Lab

# Procedures in each part, which whole articles fill in the order of their names' hashes. The rest is the corpus.
PARTS = {"test": 2_000, "validation": 400, "train": 1_000}
RECIPE = ["--pipeline=best", "--set=step_text=headline"]
BASE = ["--pipeline=base", "--set=pretrain.paragraphs=12000"]
# The dataset is of a kind with the corpus, so the second stage only carries on from the first.
GENTLY = [f"--set=joint.train.{rate}" for rate in ("encoder_rate=3e-5", "fusion_rate=1e-4", "ordering_rate=1e-4")]


def split_articles() -> tuple[list[Json], list[Json]]:
    """The dataset's procedures with their splits, and the corpus."""
    articles: dict[str, list[Json]] = defaultdict(list)
    with gzip.open(DATA / "procedures/wikihow-general.jsonl.gz", "rt", encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            articles[record["group"]].append(record)
    waiting = [articles[name] for name in sorted(articles, key=lambda name: hashlib.sha256(name.encode()).digest())]
    records: list[Json] = []
    for split, size in PARTS.items():
        end = len(records) + size
        while len(records) < end:
            records += [record | {"split": split} for record in waiting.pop()]
    return records, [record for article in waiting for record in article]


def general_lab() -> Lab:
    lab = Lab("general")
    records, corpus = split_articles()
    write_records(lab.folder / "procedures.jsonl", corpus)
    lab.build(records, "text")
    return lab


def first_stage(lab: Lab, model: str, run: str) -> Path:
    trained = lab.train(model, run, f"--corpus={lab.folder / 'procedures.jsonl'}", *RECIPE)
    print(f"  {run}: {trained['minutes']:.0f} min", flush=True)
    return lab.folder / "runs" / run


def pretrained_joint() -> list[str]:
    """Flags that start from joint's pre-training. Scores leave out the few procedures that its corpus repeats."""
    return [f"--init={first_stage(general_lab(), 'joint', 'pretrain-joint')}", "--set=include_seen=true"]


def beyond() -> None:
    """joint and VOTA after the same pre-training, on the headlines of wikiHow's general articles"""
    lab = general_lab()
    lab.learn("VOTA", "vota", "best", f"--init={first_stage(lab, 'pretrain', 'pretrain-procedures')}", *RECIPE)
    start = f"--init={first_stage(lab, 'joint', 'pretrain-joint')}"
    lab.learn("joint", "joint", "joint", start, "--epochs=1", *RECIPE, *GENTLY)
    lab.show_difference("joint less VOTA", "joint", "best")


def beyond_base() -> None:
    """joint at the size `base`, in one pass over the same corpus and one over the same dataset"""
    lab = general_lab()
    start = lab.train("joint", "pretrain-joint-base", f"--corpus={lab.folder / 'procedures.jsonl'}", *BASE, *RECIPE)
    print(f"  pre-training: {start['minutes']:.0f} min", flush=True)
    gently = [f"--set=joint.train.{rate}" for rate in ("encoder_rate=7e-6", "fusion_rate=5e-5", "ordering_rate=5e-5")]
    lab.learn("joint", "joint", "joint-base", "--init=pretrain-joint-base", "--epochs=1", *BASE, *RECIPE, *gently)
    lab.show_difference("less VOTA", "joint-base", "best")
