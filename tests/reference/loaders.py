"""Usage: loaders.py DATASET PARQUET. Reads a dataset and its export with the real libraries, against its manifest."""

import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import datasets
import mlcroissant
import webdataset


def check(name, samples, stats, members):
    """Returns the headlines of each procedure, in true order."""
    steps = defaultdict(list)
    for sample in samples:
        assert {key for key in sample if not key.startswith("__")} == members, name
        assert all(min(sample[key].size) > 0 for key in members if key.endswith("jpg")), name
        steps[sample["json"]["procedure"]].append((sample["json"]["position"], sample["json"]["headline"]))
    assert (len(steps), sum(map(len, steps.values()))) == (stats["procedures"], stats["steps"]), name
    assert all(sorted(dict(found)) == list(range(len(found))) for found in steps.values()), name
    return {procedure: [headline for _, headline in sorted(found)] for procedure, found in steps.items()}


def check_rows(rows, headlines, records, has_pictures, frames, media):
    assert {row["id"]: [step["headline"] for step in row["steps"]] for row in rows} == headlines
    for row in rows:
        for field in ("categories", "alternatives"):
            assert row[field] == records[row["id"]].get(field, []), field
        for step in row["steps"]:
            assert ("image" in step, len(step.get("frames", []))) == (has_pictures, frames)
            assert not has_pictures or min(step["image"].size) == media["picture_size"]
            assert all(min(frame.size) == media["frame_size"] for frame in step.get("frames", []))


def croissant(folder, record_set):
    """Reading the records is what checks hashes and columns; validation alone passes with wrong ones."""
    for record in mlcroissant.Dataset(folder / "croissant.json").records(record_set):
        yield {
            key.split("/")[1]: value.decode() if isinstance(value, bytes) else value for key, value in record.items()
        }


def check_croissant(folder, export, stats, headlines):
    for described in (folder, export):
        assert sorted(record["id"] for record in croissant(described, "procedures")) == sorted(headlines)
    steps = list(croissant(folder, "steps"))
    assert len({step["key"] for step in steps}) == sum(map(len, headlines.values()))
    assert all(headlines[step["procedure"]][step["position"]] == step["headline"] for step in steps)
    if stats["kind"] == "pairs":
        position, pairs = {step["key"]: step["position"] for step in steps}, list(croissant(folder, "pairs"))
        assert len(pairs) == sum(split["pairs"] for split in stats["splits"].values())
        assert all(pair["label"] == (position[pair["first"]] > position[pair["second"]]) for pair in pairs)


def main(folder, export):
    manifest = json.loads((folder / "manifest.json").read_text())
    index = map(json.loads, (folder / "index.jsonl").read_text(encoding="utf-8").splitlines())
    records = {entry["record"]["id"]: entry["record"] for entry in index}
    has, media = manifest["recipe"]["contents"], manifest["recipe"]["media"]
    frames = media["frames"] if has["frames"] else 0
    members = {"json", *["jpg"] * has["picture"], *(f"f{number:02}.jpg" for number in range(frames))}
    headlines = {}
    with tempfile.TemporaryDirectory() as cache:
        loaded, table = (datasets.load_dataset(str(path), cache_dir=cache) for path in (folder, export))
        for split, stats in manifest["stats"]["splits"].items():
            shards = [str(folder / shard["path"]) for shard in manifest["shards"] if shard["split"] == split]
            own = check("webdataset", webdataset.WebDataset(shards, shardshuffle=False).decode("pil"), stats, members)
            assert check("datasets", loaded[split], stats, members) == own
            check_rows(list(table[split]), own, records, has["picture"], frames, media)
            headlines |= own
    check_croissant(folder, export, manifest["stats"], headlines)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
