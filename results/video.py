"""Experiments on real video: a robot arm, and people's vlogs."""

import json

from common import DATA, write_records
from lab import SPLIT, Lab, orders, show

DROID = DATA / "clips/droid"
VLOGS = DATA / "clips/vlogs/procedures.jsonl"


def video() -> None:
    """the robot arm's clips; with HVO_RESULTS_ON=test also the vlogs, on which nothing is fitted"""
    lab = Lab("droid")
    lab.build(DROID / "procedures.jsonl", "video")
    lab.race(["random", "continuity", "joint", "vota"])
    lab.learn("pairwise", "pairwise", "pairwise")
    for run in ("continuity", "joint"):
        lab.show(run, run, "--check")
        if SPLIT == "test":
            show(f"{run} on vlogs", lab.hvo("eval", run, "--check", f"--input={VLOGS}"))


def continuity() -> None:
    """the threshold and calibration that continuity has without a run, from all the robot's episodes outside test"""
    lab = Lab("continuity")
    with (DROID / "procedures.jsonl").open(encoding="utf-8") as lines:
        records = [record | {"split": "validation"} for record in map(json.loads, lines) if record["split"] != "test"]
    lab.hvo("import", write_records(lab.folder / "a.jsonl", records), "--media", DROID)
    lab.hvo("build", "--split", "0:1:0")
    lab.train("continuity", "continuity")
    print("  calibration:", json.loads((lab.folder / "runs/continuity/model/alarm.json").read_text()), flush=True)


def gaps() -> None:
    """how far matching the clips' edges orders the vlogs, as more time is left out between the clips"""
    for gap in (0, 0.2, 0.4, 0.6, 0.8):
        lab = Lab(f"gap-{gap}")
        lab.hvo("import", VLOGS.parent / "videos", "--cut", 5, "--gap", gap)
        lab.hvo("build", "--split", "0:1:0", "--set", "dataset.pairwise.enabled=false")
        edges = lab.hvo("stats", "--shortcuts")["datasets"]["wikihvo"]["shortcuts"]["edges"]
        print(f"  gap {gap}: n {edges['n']}, {orders(edges)}", flush=True)
