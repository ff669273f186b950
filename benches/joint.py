"""joint beside PyTorch: from a robot's raw clips to a scored model, and an epoch on cooking headlines."""

import json
import os
import sys
from pathlib import Path

from common import DATA, hvo, report, run, write_records

DROID = DATA / "clips/droid"
# Every second episode keeps the peer's work under ten minutes.
EVERY = 2


def job(name: str, *arguments: object) -> dict[str, float]:
    result: dict[str, float] = json.loads(run(sys.executable, Path(__file__).with_name(name), *arguments).stdout)
    return result


def folder_of(workspace: Path, encoder: str) -> Path:
    name = json.loads(hvo(workspace, "settings", "joint", "--pipeline=cpu").stdout)["joint"]["inputs"][encoder]
    return Path(json.loads(hvo(workspace, "prefetch", "joint", "--pipeline=cpu").stdout)["encoders"][name])


def from_clips(workspace: Path) -> None:
    workspace.mkdir()
    episodes = list(map(json.loads, (DROID / "procedures.jsonl").read_bytes().splitlines()))[::EVERY]
    records = write_records(workspace / "episodes.jsonl", episodes)
    encoder = folder_of(workspace, "vision_encoder")
    costs = [
        hvo(workspace, "import", records, "--media", DROID),
        hvo(workspace, "build", "--set=dataset.pairwise.enabled=false"),
        hvo(workspace, "train", "joint", "--pipeline=cpu", "--device=cpu"),
        hvo(workspace, "eval", "joint", "--device=cpu"),
    ]
    ours, tau = sum(cost.seconds for cost in costs), json.loads(costs[-1].stdout)["all"]["tau"]
    (workspace / "vota.json").write_text(hvo(workspace, "settings", "vota", "--pipeline=cpu").stdout)
    (workspace / "vision").symlink_to(encoder)
    theirs = job("clips_job.py", workspace, DROID)
    stages = " + ".join(f"{cost.seconds:.1f}" for cost in costs)
    print(f"  joint: {stages} s, tau {tau:.3f}; VOTA in PyTorch: {theirs['seconds']:.1f} s, tau {theirs['tau']:.3f}")
    report("times VOTA's speed", theirs["seconds"] / ours, at_least=5)
    report("lead in tau", tau - theirs["tau"], at_least=0)


def on_headlines(workspace: Path) -> None:
    hvo(workspace, "import", DATA / "procedures/wikihow-food.jsonl")
    hvo(workspace, "build", "--require=text")
    flags = ["--pipeline=cpu", "--device=cpu", "--set=step_text=headline", "--epochs=1"]
    # The peer is the network alone.
    network_alone = ["--set=joint.probe_weight=0", "--set=joint.readings=1"]
    ours = json.loads(hvo(workspace, "train", "joint", *flags, *network_alone).stdout)["seconds"]
    tau = json.loads(hvo(workspace, "eval", "joint", "--on=validation", "--device=cpu").stdout)["all"]["tau"]
    theirs = job("joint_job.py", workspace / "datasets/wikihvo", folder_of(workspace, "text_encoder"))
    print(f"  an epoch: hvo {ours:.1f} s, tau {tau:.3f}; PyTorch: {theirs['seconds']:.1f} s, tau {theirs['tau']:.3f}")
    report("times PyTorch's speed", theirs["seconds"] / ours, at_least=2)
    report("lead in validation tau", tau - theirs["tau"], at_least=-0.01)


def measure(scratch: Path) -> None:
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    from_clips(scratch / "clips")
    on_headlines(scratch / "headlines")
