"""Runs the benchmarks named on the command line, or all. The machine should be otherwise idle."""

import importlib
import sys
import tempfile
from pathlib import Path

NAMES = [
    "commands",
    "crawl",
    "frames",
    "shards",
    "cut",
    "segments",
    "scale",
    "pairs",
    "features",
    "vota",
    "joint",
    "language_model",
    "threads",
    "devices",
    "costs",
    "copies",
    "speech",
    "report",
]


def main() -> None:
    for name in sys.argv[1:] or NAMES:
        if name not in NAMES:
            raise SystemExit(f"there is no benchmark {name}; there are {', '.join(NAMES)}")
        benchmark = importlib.import_module(name)
        print(f"\n{name}: {benchmark.__doc__}".rstrip(), flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            benchmark.measure(Path(scratch))


if __name__ == "__main__":
    main()
