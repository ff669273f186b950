"""Training on a CPU: quiet and beside one busy process, and in bfloat16 where the processor has instructions for it."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common import DATA, cores, hvo, report

ROUNDS = 3
# hvo leaves OpenMP alone if one of these is set. The number is GNU's default, and LLVM's OpenMP then keeps its own.
POLICIES = {"hvo": {}, "spinning": {"GOMP_SPINCOUNT": "300000"}, "passive": {"OMP_WAIT_POLICY": "passive"}}


def train(workspace: Path, *flags: object) -> Any:
    shutil.rmtree(workspace / "runs", ignore_errors=True)
    text_only = "--set=vota.inputs.vision=false"
    return json.loads(hvo(workspace, "train", "vota", "--pipeline=cpu", "--device=cpu", text_only, *flags).stdout)


def seconds_by_policy(workspace: Path) -> dict[str, float]:
    """The policies take turns, so that a drift of the machine meets them alike."""
    times: dict[str, list[float]] = {name: [] for name in POLICIES}
    for _ in range(ROUNDS):
        for name, variables in POLICIES.items():
            os.environ.update(variables)
            times[name].append(train(workspace, "--max-steps=20")["seconds"])
            for variable in variables:
                del os.environ[variable]
    return {name: statistics.median(own) for name, own in times.items()}


@contextmanager
def a_busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            yield
        finally:
            busy.kill()


def precisions(workspace: Path) -> None:
    if not {"avx512_bf16", "amx_bf16"} & set(Path("/proc/cpuinfo").read_text().split()):
        print("  NOT RUN: bfloat16, for which this processor has no instructions")
        return
    for precision in ("fp32", "bf16"):
        found = train(workspace, f"--set=vota.train.precision={precision}")
        print(f"  {precision}: {found['seconds']:.1f} s, validation tau {found['validation']['all']['tau']:.3f}")


def measure(scratch: Path) -> None:
    hvo(scratch, "import", DATA / "procedures/youcook2/procedures.jsonl")
    hvo(scratch, "build", "--require=text")
    with cores(2):
        quiet = seconds_by_policy(scratch)
        with a_busy_process():
            busy = seconds_by_policy(scratch)
    for name in POLICIES:
        print(f"  {name}, seconds for 20 updates: {quiet[name]:.2f} quiet, {busy[name]:.2f} beside a busy process")
    report("time on a quiet machine, over that with spinning", quiet["hvo"] / quiet["spinning"], at_most=1.05)
    report("time beside a busy process, over that on a quiet machine", busy["hvo"] / quiet["hvo"], at_most=1.9)
    precisions(scratch)
