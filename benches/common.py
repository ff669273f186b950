"""What the benchmarks share: running hvo, pinning cores, and reporting against targets."""

import json
import os
import signal
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HVO = Path(os.environ.get("HVO_BINARY", Path(__file__).resolve().parent.parent / "target/release/hvo"))
DATA = Path(os.environ.get("HVO_SHARED", "../shared")).resolve() / "data"
CLIPS = sorted((DATA / "bench-clips").glob("*.mp4"))


@dataclass
class Cost:
    seconds: float
    megabytes: float
    stdout: str
    stderr: str
    cpu_seconds: float = 0


# A child's peak memory starts from that of its parent, so a small process starts the command and measures it.
# It also adopts the workers that outlive the command, so that their time counts.
MEASURE = """
import ctypes, os, resource, sys, time
PR_SET_CHILD_SUBREAPER = 36
ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
start = time.perf_counter()
_, status = os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
seconds = time.perf_counter() - start
try:
    while True:
        os.wait()
except ChildProcessError:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"\\n{seconds} {usage.ru_maxrss} {usage.ru_utime + usage.ru_stime}", file=sys.stderr)
sys.exit(status != 0)
"""


def run(*command: object, given: str = "") -> Cost:
    """Wall time, processor time and peak memory of a whole process, from start to exit."""
    measured = [sys.executable, "-S", "-c", MEASURE, *map(str, command)]
    pipe = subprocess.PIPE
    with subprocess.Popen(measured, stdin=pipe, stdout=pipe, stderr=pipe, text=True, start_new_session=True) as process:
        try:
            stdout, stderr = process.communicate(given)
        except BaseException:
            # The command is a grandchild, and would otherwise keep its cores or its GPU.
            os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode != 0:
        raise SystemExit(f"{command[:6]} failed:\n{stderr[-2000:]}")
    seconds, kilobytes, cpu_seconds = stderr.split()[-3:]
    return Cost(float(seconds), int(kilobytes) / 1024, stdout, stderr, float(cpu_seconds))


def hvo(workspace: Path, *arguments: object) -> Cost:
    return run(HVO, "--workspace", workspace, "--json", *arguments)


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Keeps this process, and those that it starts, to so many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def write_records(path: Path, records: Iterable[object]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def write_copy(video: Path, copy: Path, number: int) -> None:
    """An empty box with the number makes each copy of an MP4 a different file, which no cache can spare."""
    copy.write_bytes(video.read_bytes() + struct.pack(">I4sI", 12, b"free", number))


def distinct_clips(folder: Path, count: int) -> tuple[list[Path], Path]:
    """The clips, and a file of the procedures of 4 steps that are made of them."""
    clips = [folder / f"{number}.mp4" for number in range(count)]
    for number, clip in enumerate(clips):
        write_copy(CLIPS[number % len(CLIPS)], clip, number)
    steps = [{"text": f"clip {clip.stem}", "video": clip.name} for clip in clips]
    return clips, write_records(folder / "a.jsonl", ({"steps": steps[at : at + 4]} for at in range(0, count, 4)))


def report(what: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
    is_met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"  {what}: {value:.2f} (target: {target}; {'met' if is_met else 'MISSED'})", flush=True)
