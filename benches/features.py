"""Frozen features of clips with 16 frames, beside the faster of PyTorch and ONNX Runtime on the same threads."""

import json
import os
import shutil
import sys
from pathlib import Path

from common import CLIPS, hvo, report, run, write_records

# Clips at each size: about a quarter of a minute of work.
SIZES = {"cpu": 48, "base": 4}


def compare(workspace: Path, device: str, *flags: object) -> tuple[float, float]:
    """Clips a second of hvo and of the script, on a dataset whose clips are all for training.

    hvo's time is what an export of features takes longer with an empty cache than with a full one.
    """
    export = ["export", "--format=benchmark", "--out", workspace / "export", f"--device={device}", *flags]
    shutil.rmtree(workspace / "cache/features", ignore_errors=True)
    ours = hvo(workspace, *export).seconds - hvo(workspace, *export).seconds
    encoder = json.loads((workspace / "export/benchmark.json").read_text())["vision_encoder"]
    folder = json.loads(hvo(workspace, "prefetch", "vota", *flags).stdout)["encoders"][encoder]
    script = Path(__file__).with_name("features_job.py")
    theirs = json.loads(run(sys.executable, script, workspace / "datasets/wikihvo", folder, device).stdout)
    print("  clips a second:", {name: round(theirs["clips"] / own, 2) for name, own in theirs["by_runtime"].items()})
    return theirs["clips"] / ours, theirs["clips"] / theirs["seconds"]


def build(workspace: Path, count: int) -> Path:
    """Each step is another span, so that no frame's features can be reused."""
    workspace.mkdir()
    for clip in CLIPS:
        shutil.copyfile(clip, workspace / clip.name)
    starts = [(clip.name, start / 2) for start in range(count) for clip in CLIPS][:count]
    steps = [{"text": f"{name} {start}", "video": name, "start": start, "end": start + 4} for name, start in starts]
    records = ({"split": "train", "steps": steps[at : at + 4]} for at in range(0, count, 4))
    hvo(workspace, "import", write_records(workspace / "a.jsonl", records))
    hvo(workspace, "build", "--split=1:0:0", "--groups-only", "--set=dataset.pairwise.enabled=false")
    return workspace


def measure(scratch: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    for size, count in SIZES.items():
        hvo(scratch, "prefetch", "vota", f"--pipeline={size}")
        ours, theirs = compare(build(scratch / size, count), "cpu", f"--pipeline={size}")
        print(f"  {size}, clips a second: hvo {ours:.2f}, the script {theirs:.2f}")
        report("times the script's rate", ours / theirs, at_least=1.2)
