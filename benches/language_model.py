"""8 steps ordered with no training, beside llama.cpp's likelihoods of such texts. Both are timed from start to exit."""

import json
import os
import statistics
import struct
import sys
from itertools import accumulate
from pathlib import Path

from common import DATA, hvo, report, run, write_records

STEPS, PROCEDURES = 8, 5
# As in model/src/methods/language_model/likelihood.rs.
PLACES, NEAR = ["Step 1:", "Step 9:", "Last step:"], 2


def counted(items: list[bytes]) -> bytes:
    return struct.pack("<I", len(items)) + b"".join(items)


def string(text: str) -> bytes:
    return struct.pack("<I", len(text.encode())) + text.encode()


def task(prefix: str, endings: list[str]) -> bytes:
    """A task of llama-perplexity, which reads the prefix once. Its labels and second list of endings are not needed."""
    labels = struct.pack("<i", 0) * len(endings)
    return string(prefix) + counted(list(map(string, endings))) + labels + counted([])


def tasks_file(title: str, steps: list[str]) -> bytes:
    """hvo pairs the steps that it finds near each other. These are as many pairs, of steps that are truly near."""
    tasks = [task(f"{title}\n\n{place}", steps) for place in PLACES]
    for at, first in enumerate(steps):
        near = steps[max(0, at - NEAR) : at] + steps[at + 1 : at + 1 + NEAR]
        tasks.append(task(f"{title}\n\nSteps:\n- {first}\n-", near))
    offsets = accumulate(map(len, tasks[:-1]), initial=4 * (1 + len(tasks)))
    return counted([struct.pack("<I", offset) for offset in offsets]) + b"".join(tasks)


def measure(scratch: Path) -> None:
    model, tasks = scratch / "model.gguf", scratch / "tasks.bin"
    run(sys.executable, Path(__file__).parent.parent / "tests/reference/gguf_model.py", model)
    flags = ["--model", model, "--binary-file", tasks, "--threads", len(os.sched_getaffinity(0)), "--parallel", STEPS]
    records = map(json.loads, (DATA / "procedures/wikihow-food.jsonl").read_bytes().splitlines())
    ours, theirs = [], []
    for record in [record for record in records if len(record["steps"]) == STEPS][:PROCEDURES]:
        title, steps = record["title"], [step["headline"] for step in record["steps"]]
        ours.append(hvo(scratch, "order", write_records(scratch / "a.jsonl", [{"title": title, "steps": steps}])))
        tasks.write_bytes(tasks_file(title, steps))
        theirs.append(run("llama-perplexity", "--multiple-choice", "--no-warmup", "--ctx-size", 256, *flags))
        # It exits with 0 even if it could not read or score the tasks.
        if "Final result" not in theirs[-1].stdout + theirs[-1].stderr:
            raise SystemExit(f"llama.cpp scored nothing:\n{theirs[-1].stderr[-2000:]}")
    means = [statistics.mean(cost.seconds for cost in costs) for costs in (ours, theirs)]
    for name, seconds, costs in zip(["hvo", "llama.cpp in float16"], means, [ours, theirs], strict=True):
        print(f"  {name}: {seconds:.1f} s in {max(cost.megabytes for cost in costs):.0f} MB")
    report("times llama.cpp's speed", means[1] / means[0], at_least=1)
