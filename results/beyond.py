"""Past the papers: what is tried on validation, and then the `best` recipe against plain VOTA on a large test set."""

import gzip
import hashlib
import json
from collections import defaultdict

from common import DATA, write_records
from lab import Json, Lab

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
