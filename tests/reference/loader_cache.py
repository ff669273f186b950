"""Usage: loader_cache.py HVO WORKSPACE... Loads like-named datasets through one cache, and then a rebuilt one."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets


def rows_of(folder, cache):
    return [row for split in datasets.load_dataset(str(folder), cache_dir=cache).values() for row in split]


def stale_formats(workspace, cache):
    """Returns the formats whose loaded rows differ from the dataset's index."""
    folder = workspace / "datasets/wikihvo"
    records = [json.loads(line)["record"] for line in (folder / "index.jsonl").read_text().splitlines()]
    titles = {record["id"]: record.get("title", "") for record in records}
    described = {record["id"]: (titles[record["id"]], record.get("licence", "")) for record in records}
    from_shards = {row["json"]["procedure"]: row["json"]["title"] for row in rows_of(folder, cache)}
    from_parquet = {row["id"]: (row["title"], row["licence"]) for row in rows_of(workspace / "table", cache)}
    is_stale = {"shards": from_shards != titles, "Parquet": from_parquet != described}
    return [name for name in is_stale if is_stale[name]]


def main(hvo, workspaces):
    with tempfile.TemporaryDirectory() as cache:
        stale = {workspace.name: stale_formats(workspace, cache) for workspace in workspaces}
        first = workspaces[0]
        for line in ("import more.jsonl", "build --require text", f"export --format parquet --out {first}/table"):
            subprocess.run([hvo, *line.split(), "--workspace", first], check=True, capture_output=True)
        stale["rebuilt"] = stale_formats(first, cache)
    assert not any(stale.values()), stale


if __name__ == "__main__":
    main(sys.argv[1], [Path(name) for name in sys.argv[2:]])
