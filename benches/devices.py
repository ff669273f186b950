"""Two processes of one thread beside one, and the start of a command that needs no model."""

import json
import os
import shutil
import statistics
import subprocess
from pathlib import Path

import vota
from common import DATA, HVO, cores, hvo, report, seconds_of

ROUNDS = 3
STARTS = 30
# The first 10 are not timed, since in them each process asks the system for its memory.
UPDATES = 20


def seconds_of_updates(workspace: Path, flags: list[str], devices: int) -> float:
    shutil.rmtree(workspace / "runs", ignore_errors=True)
    on_the_cpu = ["--pipeline=cpu", "--device=cpu", f"--devices={devices}"]
    hvo(workspace, "train", *flags, *on_the_cpu, "--run=timed", f"--max-steps={UPDATES}")
    points = map(json.loads, (workspace / "runs/timed/metrics.jsonl").read_text().splitlines())
    seconds = {point["steps"]: point["seconds"] for point in points}
    return float(seconds[UPDATES] - seconds[10])


def milliseconds_of(*command: object) -> float:
    line = list(map(str, command))
    times = [seconds_of(lambda: subprocess.run(line, capture_output=True, check=True)) for _ in range(STARTS)]
    return 1000 * statistics.median(times)


def measure(scratch: Path) -> None:
    hvo(scratch, "import", DATA / "procedures/youcook2/procedures.jsonl")
    hvo(scratch, "build", "--require=text")
    for command in ("--version", "status", "stats"):
        report(f"milliseconds of hvo {command}", milliseconds_of(HVO, "--workspace", scratch, command), at_most=50)
    print(f"  milliseconds of hvo-full --version: {milliseconds_of(HVO.with_name('hvo-full'), '--version'):.0f}")

    # The exchange and the optimizer cost the same whatever the batch holds, so the gain grows with that.
    trainings = {
        "vota, articles with clips": (vota.build(scratch / "articles", 160), ["vota"]),
        "vota, 3 short steps of text": (scratch, ["vota", "--set=vota.inputs.vision=false"]),
        "pairwise, the same": (scratch, ["pairwise"]),
    }
    os.environ["OMP_NUM_THREADS"] = "1"
    with cores(2):
        for name, (workspace, flags) in trainings.items():
            rounds = [[seconds_of_updates(workspace, flags, devices) for devices in (1, 2)] for _ in range(ROUNDS)]
            alone = statistics.median(one for one, _ in rounds) / (UPDATES - 10)
            gain = statistics.median(one / two for one, two in rounds)
            report(f"{name}, times one process, whose update takes {alone:.2f} s", gain, at_least=1.5)
    del os.environ["OMP_NUM_THREADS"]
