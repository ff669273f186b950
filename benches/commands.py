"""every command and kind of input, from start to exit, on a small input and on one ten times as large."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import inputs
from common import HVO, Cost, report, run

SCALES = (1, 10)
Command = tuple[str, list[object]]


def data_commands(material: Path) -> Iterator[Command]:
    """Each import has a workspace of its own, whose name is that of its input."""
    for name in inputs.IMPORTED:
        yield f"import {name}", [f"--workspace={name}", "import", material / name]
    yield "import --cut 5", ["--workspace=cut", "import", material / "whole", "--cut=5"]
    yield "import --cut shots", ["--workspace=shots", "import", material / "whole", "--cut=shots"]
    yield "import --align", ["--workspace=aligned", "import", material / "narrated", "--align"]
    yield "parse", ["parse", material / "steps.jsonl"]
    yield "frames", ["frames", *sorted((material / "whole").iterdir()), "--out=frames"]
    yield "build, text", ["--workspace=steps.jsonl", "build", "--require=text"]
    yield "build, images", ["--workspace=images", "build", "--require=image", "--split=1:1:1"]
    yield "build, video", ["--workspace=cut", "build", "--split=1:1:1"]
    for kind, workspace in (("text", "--workspace=steps.jsonl"), ("video", "--workspace=cut")):
        for command in ("status", "stats", "stats --shortcuts", "verify", "gc"):
            yield f"{command}, {kind}", [workspace, *command.split()]
        for form in ("jsonl", "parquet", "links", "chat", "benchmark", *(["wikihvo"] * (kind == "video"))):
            yield f"export {form}, {kind}", [workspace, "export", f"--format={form}", f"--out={kind}-{form}"]
    yield "import parquet", ["--workspace=parquet", "import", "text-parquet"]
    yield "remove", ["--workspace=steps.csv", "remove", "steps"]


def model_commands(material: Path, scale: int) -> Iterator[Command]:
    text, video = "--workspace=steps.jsonl", "--workspace=cut"
    yield "train word-counts", [text, "train", "word-counts"]
    yield "train joint, text", [text, "train", "joint", f"--max-steps={2 * scale}"]
    yield "eval", [text, "eval", "joint", "--predictions=answers.jsonl"]
    yield "score", ["score", "answers.jsonl"]
    yield "compare", [text, "compare", "joint", "word-counts"]
    yield "report, text", [text, "report"]
    yield "train continuity", [video, "train", "continuity"]
    yield "train joint, video", [video, "train", "joint", "--epochs=1"]
    yield "report, video", [video, "report"]
    yield "order by a run", [text, "order", "joint", material / "few.jsonl"]
    yield "order text", ["order", material / "few.jsonl"]
    yield "check text", ["check", material / "few.jsonl"]
    yield "order clips", ["order", material / "clips"]
    yield "order images", ["order", material / "stills"]
    yield "align", ["align", material / "narrated/talk.webm"]
    yield "transcribe", ["transcribe", material / "talk.wav"]


def fixed_commands() -> Iterator[Command]:
    """These have no input whose size could change."""
    for command in ("init --size=cpu", "settings", "completions bash", "prefetch joint", "doctor", "run --dry-run"):
        yield command, ["--workspace=fixed", *command.split()]


def cost_of(arguments: list[object]) -> Cost:
    return run(HVO, *arguments, "--set=size=cpu")


def cells(cost: Cost) -> str:
    return f"{cost.seconds:8.2f}{cost.cpu_seconds:8.2f}{cost.megabytes:7.0f}"


def measure(scratch: Path) -> None:
    costs: dict[str, list[Cost]] = {}
    for scale in SCALES:
        folder = scratch / str(scale)
        material = inputs.write(folder / "material", scale)
        os.chdir(folder)
        for name, arguments in (*data_commands(material), *model_commands(material, scale)):
            costs.setdefault(name, []).append(cost_of(arguments))
        if scale == SCALES[0]:
            costs |= {name: [cost_of(arguments)] for name, arguments in fixed_commands()}
        os.chdir(scratch.parent)
        shutil.rmtree(folder)
    print(f"  {'':28}{'seconds, CPU seconds, MB':>23}{'ten times the input':>23}")
    for name, own in costs.items():
        print(f"  {name:28}{''.join(map(cells, own))}")
    growth = {name: own[1].seconds / own[0].seconds for name, own in costs.items() if len(own) > 1}
    worst = max(growth, key=growth.__getitem__)
    report(f"the largest ratio of the two times, that of {json.dumps(worst)}", growth[worst], at_most=12)
