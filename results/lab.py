"""A workspace for one experiment. Every step of hvo continues where it stopped, so running it again is cheap."""

import json
import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from common import HVO, write_records

ROOT = Path(os.environ.get("HVO_RESULTS", "target/results")).resolve()
# Tuning must not see the test split, so that is asked for by name.
SPLIT = os.environ.get("HVO_RESULTS_ON", "validation")

Json = dict[str, Any]


class Lab:
    def __init__(self, name: str, pipeline: str = "cpu") -> None:
        self.folder, self.pipeline = ROOT / name, pipeline
        self.folder.mkdir(parents=True, exist_ok=True)

    def hvo(self, *arguments: object) -> Json:
        """The command's JSON, with its peak memory in `megabytes`, and its minutes of processor time in `minutes`."""
        memory = self.folder / f".memory-{os.getpid()}"
        timed = ["/usr/bin/time", "--format", "%M %U %S", "--output", memory]
        command = [*timed, HVO, "--workspace", self.folder, "--pipeline", self.pipeline, "--json", *arguments]
        # With one thread a run is the same bit for bit, however many cores there are.
        environment = {"OMP_NUM_THREADS": "1", **os.environ}
        done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, env=environment, check=False)
        if done.returncode != 0:
            raise SystemExit(f"hvo {arguments[0]} failed in {self.folder}")
        kilobytes, *seconds = map(float, memory.read_text().split())
        result: Json = json.loads(done.stdout) | {"megabytes": int(kilobytes) // 1024, "minutes": sum(seconds) / 60}
        memory.unlink()
        return result

    def build(self, source: Path | Iterable[Json], require: str, *flags: str) -> None:
        if not (self.folder / "datasets/wikihvo").exists():
            self.hvo("import", source if isinstance(source, Path) else write_records(self.folder / "a.jsonl", source))
            self.hvo("build", "--require", require, *flags)

    def train(self, model: str, run: str, *flags: object) -> Json:
        """As it was when the run ended: asking a finished run again would not measure its memory."""
        kept = self.folder / f"{run}.json"
        if not kept.exists():
            kept.write_text(json.dumps(self.hvo("train", model, "--run", run, *flags)))
        trained: Json = json.loads(kept.read_text())
        return trained

    def predictions(self, run: str) -> Path:
        return self.folder / f"{run}.predictions.jsonl"

    def show(self, label: str, run: str, *flags: str) -> Json:
        scores = self.hvo("eval", run, "--on", SPLIT, *(flags or ["--predictions", str(self.predictions(run))]))
        show(label, scores)
        return scores

    def learn(self, label: str, model: str, run: str, *flags: object) -> Json:
        trained = self.train(model, run, *flags)
        return self.show(f"{label} (epoch {trained['epoch']} kept; {trained['minutes']:.0f} min)", run)

    def compare(self, *arguments: object, on: str = SPLIT) -> None:
        """Prints the table of `hvo compare`."""
        command = [HVO, "--workspace", self.folder, "--pipeline", self.pipeline, "compare", "--on", on, *arguments]
        subprocess.run(list(map(str, command)), env={"OMP_NUM_THREADS": "1", **os.environ}, check=True)

    def race(self, models: Iterable[str], *flags: object) -> None:
        """Trains each model under its own name, and prints their table."""
        models = list(models)
        for model in models:
            trained = self.train(model, model, *flags)
            print(f"  {model}: epoch {trained['epoch']} kept; {trained['minutes']:.0f} min", flush=True)
        self.compare(*models, "--acc", "both")

    def show_difference(self, label: str, run: str, other: str) -> None:
        difference = self.hvo("score", self.predictions(run), "--against", self.predictions(other))["difference"]
        print(f"  {label}: {orders(difference)}", flush=True)


def figure(scores: Json, key: str) -> str:
    scale, digits = (1, 3) if key == "tau" else (100, 1)
    value, low, high = (f"{scale * number:.{digits}f}" for number in (scores[key], *scores["intervals"][key]))
    return f"{value} [{low}, {high}]"


def orders(scores: Json) -> str:
    return ", ".join(f"{key} {figure(scores, key)}" for key in ("acc", "pmr", "tau", "lcs"))


def show(label: str, scores: Json, split: str = SPLIT) -> None:
    lines = [f"  {label}: {split} split of {scores['fingerprint'][:16]}, n {scores['all']['n']}", orders(scores["all"])]
    if pairs := scores.get("pairs"):
        lines.append("pairs: " + ", ".join(f"{scope} {figure(pairs[scope], 'accuracy')}" for scope in pairs))
    if found := scores.get("retrieval"):
        recalls = ", ".join(f"{key} {figure(found, key)}" for key in ("r1", "r5", "r10"))
        lines.append(f"retrieval among {found['candidates']:.0f}: {recalls}")
    lines += [f"{key}: {scores[key]}" for key in ("beam", "cut", "seen_left_out", "constraints") if key in scores]
    if calibration := scores.get("calibration"):
        lines.append(f"calibration error: {calibration['error']:.3f}, n {calibration['n']}")
    for fault, share in scores.get("check", {}).items():
        found = share if fault == "n" else "{:.1%} [{:.1%}, {:.1%}]".format(share["value"], *share["interval"])
        lines.append(f"alarms, {fault}: {found}")
    if ensemble := scores.get("ensemble"):
        lines.append(f"right in: {ensemble['right_in']}")
    print("\n    ".join(lines), flush=True)
