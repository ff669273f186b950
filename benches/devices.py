"""Two processes of one thread beside one, and the start of a command that needs no model."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

from common import DATA, HVO, cores, hvo, report, seconds_of

ROUNDS = 3
STARTS = 30
# The exchange and the optimizer cost the same whatever the batch, so the gain grows with it.
TRAININGS = {
    "vota, batches of 8": ["vota", "--set=vota.inputs.vision=false", "--max-steps=20"],
    "vota, batches of 64": ["vota", "--set=vota.inputs.vision=false", "--set=vota.train.batch=64", "--max-steps=5"],
    "pairwise, batches of 512 pairs": ["pairwise", "--set=pairwise.train.batch=512", "--max-steps=5"],
}


def seconds_of_updates(workspace: Path, flags: list[str], devices: int) -> float:
    shutil.rmtree(workspace / "runs", ignore_errors=True)
    found = hvo(workspace, "train", *flags, "--pipeline=cpu", "--device=cpu", f"--devices={devices}")
    return float(json.loads(found.stdout)["seconds"])


def milliseconds_of(*command: object) -> float:
    line = list(map(str, command))
    times = [seconds_of(lambda: subprocess.run(line, capture_output=True, check=True)) for _ in range(STARTS)]
    return 1000 * statistics.median(times)


def measure(scratch: Path) -> None:
    hvo(scratch, "import", DATA / "procedures/youcook2/procedures.jsonl")
    hvo(scratch, "build", "--require=text", "--split=48:1:1")
    for command in ("--version", "status", "stats"):
        report(f"milliseconds of hvo {command}", milliseconds_of(HVO, "--workspace", scratch, command), at_most=50)
    print(f"  milliseconds of hvo-full --version: {milliseconds_of(HVO.with_name('hvo-full'), '--version'):.0f}")

    os.environ["OMP_NUM_THREADS"] = "1"
    with cores(2):
        for name, flags in TRAININGS.items():
            rounds = [[seconds_of_updates(scratch, flags, devices) for devices in (1, 2)] for _ in range(ROUNDS)]
            report(f"{name}, times one process", statistics.median(one / two for one, two in rounds), at_least=1.7)
    del os.environ["OMP_NUM_THREADS"]
