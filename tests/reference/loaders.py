"""Usage: loaders.py DIR. Reads a dataset with `webdataset` and `datasets`, and checks both against its manifest."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import datasets
import webdataset


def check(name, samples, stats, members):
    positions = defaultdict(list)
    for sample in samples:
        assert {key for key in sample if not key.startswith("__")} == members, name
        assert all(min(sample[key].size) > 0 for key in members if key.endswith("jpg")), name
        positions[sample["json"]["procedure"]].append(sample["json"]["position"])
    assert (len(positions), sum(map(len, positions.values()))) == (stats["procedures"], stats["steps"]), name
    assert all(sorted(found) == list(range(len(found))) for found in positions.values()), name


def main(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    frames = manifest["recipe"]["media"]["frames"] if manifest["recipe"]["contents"]["frames"] else 0
    members = {"json", "jpg", *(f"f{number:02}.jpg" for number in range(frames))}
    with tempfile.TemporaryDirectory() as cache:
        loaded = datasets.load_dataset(str(folder), cache_dir=cache)
        for split, stats in manifest["stats"]["splits"].items():
            shards = [str(folder / shard["path"]) for shard in manifest["shards"] if shard["split"] == split]
            check("webdataset", webdataset.WebDataset(shards, shardshuffle=False).decode("pil"), stats, members)
            check("datasets", loaded[split], stats, members)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
