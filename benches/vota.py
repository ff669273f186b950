"""VOTA beside its PyTorch twin, on the text of wikiHow's articles with clips, with 16 frames for each step."""

import json
import os
import shutil
import statistics
import sys
from itertools import islice
from pathlib import Path

from common import DATA, Cost, hvo, report, run, write_records

# Training procedures at each size: whole pools of batches, and about a minute of work.
SIZES = {"cpu": 64, "base": 32}
TEST_PROCEDURES = 64
STEPS = "Drain it.\nBoil some water.\nServe it hot.\nAdd the pasta.\nStir in the sauce.\nWait ten minutes.\n"


def twin(job: str, workspace: Path, name: str = "vota", device: str = "cpu", given: str = "") -> Cost:
    return run(sys.executable, Path(__file__).with_name("twin_job.py"), job, workspace, name, device, given=given)


def share_waiting(run_folder: Path) -> float:
    last = json.loads((run_folder / "metrics.jsonl").read_text().splitlines()[-1])
    return float(100 * last["seconds_waiting"] / last["seconds"])


def build(workspace: Path, count: int) -> Path:
    """Every step has the same clip, so that the frozen encoder, which is not what is timed, runs once."""
    workspace.mkdir()
    shutil.copyfile(DATA / "bench-clips/bframes-0.mp4", workspace / "clip.mp4")
    with (DATA / "procedures/wikihow-video-articles.jsonl").open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in islice(lines, TEST_PROCEDURES + count)]
    for number, record in enumerate(records):
        record["split"] = "test" if number < TEST_PROCEDURES else "train"
        record["steps"] = [step | {"video": "clip.mp4", "start": 0, "end": 2} for step in record["steps"]]
    hvo(workspace, "import", write_records(workspace / "a.jsonl", records))
    lenient = "--set=dataset.wikihvo.filters.reject_repeated_clips=false"
    hvo(workspace, "build", "--split=1:0:1", "--groups-only", "--set=dataset.pairwise.enabled=false", lenient)
    return workspace


def train(workspace: Path, size: str, *flags: object) -> Cost:
    return hvo(workspace, "train", "vota", f"--pipeline={size}", "--device=cpu", "--epochs", 1, *flags)


def training(workspace: Path, size: str, count: int) -> Cost:
    ours, identical, padded = train(workspace, size), twin("identical", workspace), twin("random", workspace)
    own, same, random = (json.loads(cost.stdout) for cost in (ours, identical, padded))
    assert own["steps"] == same["steps"] == random["steps"]
    rates = ", ".join(f"{count / one['seconds']:.2f}" for one in (own, same, random))
    print(f"  {size}, procedures a second of hvo, the twin on its batches, and the twin on random ones: {rates}")
    report("times the twin's rate on random batches", random["seconds"] / own["seconds"], at_least=1.3)
    report("times its rate on the same batches", same["seconds"] / own["seconds"], at_least=1.5)
    least = min(identical.megabytes, padded.megabytes)
    report(f"peak memory, {ours.megabytes:.0f} MB, over the twin's {least:.0f}", ours.megabytes / least, at_most=1)
    report("percent of the time waiting for data", share_waiting(workspace / "runs/vota"), at_most=2)
    return ours


def answering(workspace: Path) -> None:
    # hvo's time is its whole process's, and the twin's only its search.
    ours, theirs = hvo(workspace, "eval", "vota", "--device=cpu").seconds, json.loads(twin("score", workspace).stdout)
    print(f"  scoring {TEST_PROCEDURES} procedures: hvo {ours:.1f} s, the twin {theirs['seconds']:.1f}")
    report("times the twin's rate", theirs["seconds"] / ours, at_least=1.3)

    train(workspace, "cpu", "--run=text", "--set=vota.inputs.vision=false", "--max-steps", 2)
    (workspace / "steps.txt").write_text(STEPS)
    own = [hvo(workspace, "order", "text", workspace / "steps.txt", "--device=cpu") for _ in range(3)]
    twins = [twin("order", workspace, "text", given=STEPS) for _ in range(3)]
    assert json.loads(own[0].stdout)["procedures"][0]["order"] == json.loads(twins[0].stdout)
    ours, slower = (statistics.median(cost.seconds for cost in costs) for costs in (own, twins))
    report(
        f"ordering 6 steps, {ours:.2f} s from start to exit, over the twin's {slower:.2f}", ours / slower, at_most=0.33
    )


def measure(scratch: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    # The first run of the twin then leaves its libraries compiled, as a user has them.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    costs = {size: training(build(scratch / size, count), size, count) for size, count in SIZES.items()}
    answering(scratch / "cpu")
    updates = json.loads(costs["cpu"].stdout)["steps"]
    larger = train(build(scratch / "larger", 20 * SIZES["cpu"]), "cpu", "--max-steps", updates)
    report(
        "peak memory on 20 times the data, for as many updates", larger.megabytes / costs["cpu"].megabytes, at_most=1.2
    )
