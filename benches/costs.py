"""what a clip of 10.7 s at 640x360 costs in each stage, on one core"""

import os
import shutil
from pathlib import Path

from common import CLIPS, cores, distinct_clips, hvo

COUNT = 80


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def measure(scratch: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    workspace = scratch / "all"
    build = ["build", "--split=1:0:0", "--set=dataset.pairwise.enabled=false"]
    with cores(1):
        imported = hvo(workspace, "import", distinct_clips(scratch, COUNT)[1]).seconds
        cold = hvo(workspace, *build).seconds
        shutil.rmtree(workspace / "datasets")
        warm = hvo(workspace, *build).seconds
        for stage, seconds in [("importing", imported), ("sampling", cold - warm), ("writing shards", warm)]:
            print(f"  {stage}: {1000 * seconds / COUNT:.1f} ms")
        for folder in ("cache/media", "datasets/wikihvo/"):
            print(f"  {folder}: {megabytes(workspace / folder) / COUNT:.2f} MB")
        for size in ("cpu", "base"):
            hvo(workspace, "prefetch", "vota", f"--pipeline={size}")
            export = ["export", "--format=benchmark", f"--out={scratch / size}", f"--pipeline={size}", "--device=cpu"]
            first, again = (hvo(workspace, *export).seconds for _ in range(2))
            # Copies of a clip have the same frames, and share their features.
            print(f"  features at the {size} size: {(first - again) / len(CLIPS):.2f} s", flush=True)
