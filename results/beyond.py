"""Past the papers: what is tried on validation, and then the `best` recipe against plain VOTA on a large test set."""

import gzip
import hashlib
import json
from collections import defaultdict
from itertools import product

from common import DATA, write_records
from lab import SPLIT, Json, Lab

# Procedures in each part, which whole articles fill in the order of their names' hashes. The rest is the corpus.
PARTS = {"test": 2_000, "validation": 400, "train": 1_000}


def general_lab() -> Lab:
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
    lab = Lab("general")
    write_records(lab.folder / "procedures.jsonl", (record for article in waiting for record in article))
    lab.build(records, "text")
    return lab


def trials(lab: Lab, rows: dict[str, str], on: str = "validation", by: str = "pmr") -> None:
    """A table of rows given by their labels and the rest of their TOML."""
    file = lab.folder / "trials.toml"
    listed = ", ".join(f'{{ label = "{label}", {row} }}' for label, row in rows.items())
    file.write_text(f"table.trials.rows = [{listed}]")
    lab.compare("--pipeline", file, "--table", "trials", "--by", by, on=on)


def beyond() -> None:
    """shuffles, re-ranking and pre-training on procedures, on the headlines of wikiHow's general articles"""
    lab, recipe = general_lab(), ["--pipeline=best", "--set=step_text=headline"]
    procedures, wikipedia = lab.folder / "procedures.jsonl", DATA / "formats/wikitext2_valid.txt"
    # About all that the Wikipedia text has.
    few = "--set=pretrain.paragraphs=1500"
    for model, run, *flags in [
        ["vota", "plain"],
        ["pairwise", "reranker", "--dataset=wikihvo"],
        ["pretrain", "pretrain-wikipedia", f"--corpus={wikipedia}", few],
        ["vota", "after-wikipedia", "--init=pretrain-wikipedia"],
        ["pretrain", "pretrain-few", f"--corpus={procedures}", few],
        ["vota", "after-few", "--init=pretrain-few"],
        ["pretrain", "pretrain-procedures", f"--corpus={procedures}"],
        ["vota", "best", "--init=pretrain-procedures"],
    ]:
        print(f"  {run}: {lab.train(model, run, *recipe, *flags)['seconds'] / 60:.0f} min", flush=True)

    trials(lab, {run: f'run = "{run}"' for run in ("plain", "after-wikipedia", "after-few", "best", "reranker")})
    for run in ("plain", "best"):
        rows = {f"{run}, {count} shuffles": f'run = "{run}", shuffles = {count}' for count in (1, 4, 8)}
        for count, weight in product((1, 4), (0.5, 1, 2, 4)):
            team = f'run = "{run}", shuffles = {count}, with = ["reranker"], combine = "rerank", weight = {weight}'
            rows[f"{run}, {count} shuffles, re-ranked at {weight}"] = team
        trials(lab, rows)
    lab.compare("--pipeline=best", "--table=best")
    # That table tests rows against its best one, which need not be the recipe that validation chose.
    chosen = 'run = "best", shuffles = 4, with = ["reranker"], combine = "rerank"'
    for measure in ("pmr", "tau"):
        trials(lab, {"plain VOTA": 'run = "plain"', "with all three": chosen}, on=SPLIT, by=measure)
