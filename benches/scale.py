"""import and build of 20,000 and of 200,000 text procedures, each of real steps drawn at random."""

import gzip
import json
import random
from pathlib import Path

from common import DATA, Cost, hvo, report, write_records


def measure(scratch: Path) -> None:
    with gzip.open(DATA / "procedures/wikihow-general.jsonl.gz", "rt", encoding="utf-8") as lines:
        real = [json.loads(line)["steps"] for line in lines]
    steps = [step for procedure in real for step in procedure]
    rng = random.Random(0)

    costs: dict[str, list[Cost]] = {"import": [], "build": []}
    for count in (20_000, 200_000):
        records = ({"id": at, "steps": rng.choices(steps, k=len(rng.choice(real)))} for at in range(count))
        file = write_records(scratch / f"{count}.jsonl", records)
        costs["import"].append(hvo(scratch / str(count), "import", file))
        costs["build"].append(hvo(scratch / str(count), "build", "--require", "text"))

    for (command, (small, large)), megabytes in zip(costs.items(), (300, 1024), strict=True):
        print(f"  {command}: {small.seconds:.1f} s and {large.seconds:.1f} s")
        report("peak megabytes for 200,000", large.megabytes, at_most=megabytes)
        report("time over that of 20,000", large.seconds / small.seconds, at_most=12)
