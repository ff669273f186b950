"""Usage: events.py RUN. Reads a run's events with TensorBoard, and checks them against its metrics.jsonl."""

import json
import math
import sys
from pathlib import Path

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

run = Path(sys.argv[1])
events = EventAccumulator(str(run)).Reload()
lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
for tag, expected in {
    "train/loss": [(line["steps"], line["loss"]) for line in lines if line["kind"] == "step"],
    "validation/tau": [(line["steps"], line["validation"]["all"]["tau"]) for line in lines if line["kind"] == "epoch"],
}.items():
    assert expected[-1][0] > 128, "a step's number should take two bytes"
    for event, (step, value) in zip(events.Scalars(tag), expected, strict=True):
        assert event.step == step and math.isclose(event.value, value, abs_tol=1e-5), (tag, event)
