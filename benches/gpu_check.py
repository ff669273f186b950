"""Usage: gpu_check.py [PART...]. Checks hvo's training on a GPU, through its commands.

The parts, with the most telling first, are doctor, agreement, clips, speed, memory, resuming, batching, scoring,
devices and baselines. Each is stopped before 8 minutes have passed, and a part that fails does not stop the next.

All weights are random, so it needs neither a network nor FFmpeg. Without a GPU, it does at a small size what a CPU can.
A wrong result fails it; a missed target of speed is only reported.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import features
import torch
from common import HVO, Cost, hvo, report, seconds_of, write_records
from random_weights import procedures, procedures_of_new_pictures, write_encoders
from safetensors.torch import load_file
from vota import share_waiting, twin

HAS_GPU = torch.cuda.is_available()
DEVICE = "cuda" if HAS_GPU else "cpu"
PARTS = "doctor agreement clips speed memory resuming batching scoring devices baselines".split()  # noqa: SIM905
# With Python's start and the making of the encoders, that is under 8 minutes.
PART_SECONDS = 420
# Built datasets of real clips, which `make gpu-kit` puts here.
CLIPS = Path(__file__).resolve().parent.parent / "clips"
WIKIHVO = {"train": 2_924, "validation": 365, "test": 365}
SPLITS = WIKIHVO if HAS_GPU else {"train": 128, "validation": 16, "test": 16}
# Those of WikiHVO's training and validation splits, at 5 steps and 16 frames.
FRAMES = (WIKIHVO["train"] + WIKIHVO["validation"]) * 5 * 16
TRIALS = ["transfers", "products", "attention", "convolution", "optimizer", "all-reduce"]
BASELINES = "b-tsort berson re-bart bhaonet nacon berson-clip-vil mhaonet lxmert uniter mhaonet-video svo".split()  # noqa: SIM905
SMALL = {
    "vota": ["step_hidden=64", "sequence_hidden=64", "decoder_hidden=64", "queue=256"],
    "pairwise": ["layers=1", "grid=4", "train.batch=4", "max_pairs=4"],
    "joint": ["hidden=64"],
    "baselines": ["width=48", "layers=1", "hidden=64", "decoder_hidden=64", "fusion_layers=1", "grid=2"],
}
# How far the first update's loss and gradient norm may be from those of float32 on the CPU.
TOLERANCES = {"fp32": (1e-3, 1e-2), "bf16": (3e-2, 0.2)}


class Check:
    def __init__(self, scratch: Path) -> None:
        self.scratch, self.failures = scratch, 0
        write_encoders(scratch / "small", is_large=False)
        if HAS_GPU:
            write_encoders(scratch / "large", is_large=True)
        self.few = self.build("few", lambda folder: procedures(folder, {"train": 40, "test": 8}))

    def build(self, name: str, records: Callable[[Path], Iterable[object]]) -> Path:
        workspace = self.scratch / name
        workspace.mkdir()
        hvo(workspace, "import", write_records(workspace / "a.jsonl", records(workspace)))
        as_given = ["--split=1:0:0", "--groups-only"]
        hvo(workspace, "build", "--require=image", *as_given, "--set=dataset.pairwise.enabled=false")
        return workspace

    @cached_property
    def many(self) -> Path:
        return self.build("many", lambda folder: procedures(folder, SPLITS))

    def settings(self, model: str, is_still: bool, is_small: bool = False) -> list[str]:
        """joint and the papers' two models have their own size on a GPU. The baselines are always small."""
        is_large = HAS_GPU and model not in BASELINES and not is_small
        text, vision = ("bart", "clip") if model in ("vota", "re-bart") else ("bert", "resnet")
        folder = self.scratch / ("large" if is_large else "small")
        end = "-still" if is_still else ""
        # Under [baselines], a key reaches only the methods that have it.
        table = "baselines" if model in BASELINES else model
        settings = [f"inputs.text_encoder={folder / text}{end}", f"inputs.vision_encoder={folder / vision}"]
        if is_still:
            settings += ["dropout=0", "media_dropout=0", "feature_dropout=0"] if model == "joint" else ["dropout=0"]
        if not is_large:
            settings += SMALL[table]
        return ["--pipeline=paper", *(f"--set={table}.{one}" for one in settings)]

    def command(self, model: str, run: str, is_still: bool, *flags: object) -> list[object]:
        return ["train", model, f"--run={run}", "--dataset=wikihvo", *self.settings(model, is_still), *flags]

    def verify(self, what: str, value: float, limit: float) -> None:
        self.failures += not value <= limit
        print(f"  {what}: {value:.1e} (at most {limit:g}; {'right' if value <= limit else 'WRONG'})", flush=True)

    def doctor(self) -> None:
        line = [HVO, "--workspace", self.few, "--json", "doctor", f"--device={DEVICE}"]
        checks = json.loads(subprocess.run(list(map(str, line)), stdout=subprocess.PIPE, check=False).stdout)["checks"]
        faults = [check for check in checks if check["verdict"] == "fault"]
        for fault in faults:
            print(f"  {fault['name']}: {fault['found']} {fault.get('remedy') or ''}")
        passed = {check["name"] for check in checks if check["verdict"] == "ok"}
        self.verify("faults, and trials that did not pass", len(faults) + len(set(TRIALS) - passed), 0)

    def first_update(self, model: str, device: str, precision: str) -> list[float]:
        run = f"{model}-{device}-{precision}"
        flags = [f"--device={device}", f"--set={model}.train.precision={precision}"]
        hvo(self.few, *self.command(model, run, True, "--max-steps=1", *flags))
        return self.first_point(run)

    def first_point(self, run: str) -> list[float]:
        step = json.loads((self.few / "runs" / run / "metrics.jsonl").read_text().splitlines()[0])
        return [step["loss"], step["gradient_norm"]]

    def agree(self, model: str) -> None:
        expected = self.first_update(model, "cpu", "fp32")
        for precision in ["fp32"] * HAS_GPU + ["bf16"]:
            found = self.first_update(model, DEVICE, precision)
            for what, a, b, limit in zip(
                ("loss", "gradient norm"), found, expected, TOLERANCES[precision], strict=True
            ):
                self.verify(f"{model}, {precision} on {DEVICE} beside fp32 on cpu, {what}", abs(a / b - 1), limit)
        if HAS_GPU:
            orders = []
            for device in ("cpu", "cuda"):
                file = self.scratch / f"{model}.jsonl"
                hvo(self.few, "eval", f"{model}-cpu-fp32", f"--device={device}", "--predictions", file)
                orders.append(file.read_text().splitlines())
            # An untrained model has near ties, which rounding may turn.
            differing = sum(a != b for a, b in zip(*orders, strict=True)) / len(orders[0])
            self.verify(f"{model}, share of orders that differ between the devices", differing, 0.25)

    def agreement(self) -> None:
        for model in ("joint", "vota", "pairwise"):
            self.agree(model)

    def baselines(self) -> None:
        # Most of their time goes to starting CUDA.
        with ThreadPoolExecutor(4 if HAS_GPU else 1) as pool:
            list(pool.map(self.agree, BASELINES))

    def clips(self) -> None:
        """The main job, on real frames without text."""
        if not CLIPS.exists():
            print("  NOT RUN: there are no real clips here. `make gpu-kit` takes them from SHARED")
            return
        workspace = self.scratch / "clips"
        shutil.copytree(CLIPS, workspace / "datasets")
        for model in ("vota", "pairwise"):
            hvo(workspace, "train", model, *self.settings(model, False), f"--device={DEVICE}", "--epochs=8")
            lines = (workspace / "runs" / model / "metrics.jsonl").read_text().splitlines()
            losses = [point["loss"] for point in map(json.loads, lines) if "epoch" in point]
            self.verify(f"{model}, its last epoch's loss over its first's", losses[-1] / losses[0], 1.5)
            scores = json.loads(hvo(workspace, "eval", model, f"--device={DEVICE}").stdout)["all"]
            print(f"  {model}, with random encoders: tau {scores['tau']:.2f} on {scores['n']} procedures")

    def resuming(self) -> None:
        def command(run: str, epochs: int) -> list[object]:
            return self.command("vota", run, False, f"--device={DEVICE}", f"--epochs={epochs}")

        hvo(self.few, *command("brief", 1))
        hvo(self.few, *command("unbroken", 5))
        line, metrics = [HVO, "--workspace", self.few, *command("resumed", 5)], self.few / "runs/resumed/metrics.jsonl"
        with subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as training:
            while training.poll() is None and not (metrics.exists() and metrics.stat().st_size):
                time.sleep(0.005)
            training.send_signal(signal.SIGINT)
            said = training.communicate()[1].decode()
        if "which is saved" not in said:
            raise SystemExit(f"training was not stopped on its way:\n{said}")
        hvo(self.few, *command("resumed", 5))
        brief, unbroken, resumed = (
            torch.cat(
                [
                    one.flatten()
                    for _, one in sorted(load_file(self.few / f"runs/{run}/model/weights.safetensors").items())
                ]
            )
            for run in ("brief", "unbroken", "resumed")
        )
        # A GPU adds gradients up in no fixed order.
        distance = float((resumed - unbroken).norm() / (brief - unbroken).norm())
        self.verify(
            "a resumed run's distance from an unbroken one, over that of a run of one epoch", distance, 0.1 * HAS_GPU
        )

    def batching(self) -> None:
        hvo(self.few, *self.command("vota", "batching", False, f"--device={DEVICE}", "--max-steps=3"))
        records = [json.loads(line) for line in (self.few / "a.jsonl").read_text().splitlines()]

        def orders(some: list[object]) -> list[object]:
            file = write_records(self.few / "some.jsonl", some)
            found = json.loads(hvo(self.few, "order", "batching", file, f"--device={DEVICE}").stdout)
            return [one["order"] for one in found["procedures"]]

        alone = [orders([record])[0] for record in records[:4]]
        differing = sum(a != b for a, b in zip(alone, orders(records), strict=False))
        self.verify("orders that differ when the procedure shares a batch", differing, 0)

    def memory(self) -> None:
        """Gives one large batch the memory that lies midway between what it needs and what one procedure does."""
        if not HAS_GPU:
            print("  NOT RUN. `make test` checks it on a stand-in device")
            return

        def train(run: str, batch: int) -> Cost:
            flags = ["--device=cuda", "--max-steps=2", "--set=vota.train.precision=fp32"]
            return hvo(self.few, *self.command("vota", run, True, *flags, f"--set=vota.train.batch={batch}"))

        _, least = with_memory(lambda: train("single", 1))
        _, most = with_memory(lambda: train("whole", 40))
        share = (least + most) / 2 * 2**20 / torch.cuda.get_device_properties(0).total_memory
        os.environ["PYTORCH_CUDA_ALLOC_CONF"] = f"per_process_memory_fraction:{share:.4f}"
        said = train("pieces", 40).stderr.count("split into micro-batches")
        del os.environ["PYTORCH_CUDA_ALLOC_CONF"]
        self.verify("times that it says so, beyond or short of once", abs(said - 1), 0)
        compared = zip(self.first_point("pieces"), self.first_point("whole"), TOLERANCES["fp32"], strict=True)
        for what, (found, expected, limit) in zip(("loss", "gradient norm"), compared, strict=True):
            self.verify(f"in micro-batches beside whole, {what}", abs(found / expected - 1), limit)

    def devices(self) -> None:
        """Two GPUs speak through NCCL, and two processes on the CPU through Gloo."""
        device = "cuda" if torch.cuda.device_count() > 1 else "cpu"
        if device == "cpu":
            print("  NOT RUN: two GPUs. Gloo stands in for NCCL here, and `doctor` tries NCCL in a group of one")
        for model in ("vota", "pairwise"):
            # A GPU draws its dropout for each process.
            is_still = device == "cuda"
            for count in (1, 2):
                flags = [f"--device={device}", f"--devices={count}", f"--set={model}.train.precision=fp32"]
                flags += self.settings(model, is_still, is_small=device == "cpu")
                hvo(self.few, "train", model, f"--run={model}-on-{count}", "--dataset=wikihvo", "--max-steps=3", *flags)
            points = (self.first_point(f"{model}-on-{count}") for count in (2, 1))
            compared = zip(("loss", "gradient norm"), *points, TOLERANCES["fp32"], strict=True)
            for what, found, expected, limit in compared:
                self.verify(f"{model}, two processes on {device} beside one, {what}", abs(found / expected - 1), limit)

    def frames_a_second(self) -> float:
        pictures = 16_384 if HAS_GPU else 1_024
        workspace = self.build("pictures", lambda folder: procedures_of_new_pictures(folder, pictures))
        ours, theirs = features.compare(workspace, DEVICE, *self.settings("vota", False))
        print(f"  frozen features, pictures a second: hvo {ours:.0f}, a PyTorch script {theirs:.0f}")
        if HAS_GPU:
            report("times the script's rate", ours / theirs, at_least=1.3)
        return ours

    def speed(self) -> None:
        workspace = self.many
        command = self.command("vota", "vota", False, f"--device={DEVICE}", "--epochs=1")
        (ours, own_memory), (identical, same_memory), (padded, random_memory) = (
            with_memory(lambda: hvo(workspace, *command)),
            with_memory(lambda: twin("identical", workspace, device=DEVICE)),
            with_memory(lambda: twin("random", workspace, device=DEVICE)),
        )
        flops = json.loads(twin("flops", workspace, device=DEVICE).stdout)
        own, same, random = (json.loads(cost.stdout) for cost in (ours, identical, padded))
        for name, found, memory in [
            ("hvo", own, own_memory),
            ("the twin on the same batches", same, same_memory),
            ("the twin on random batches", random, random_memory),
        ]:
            share = SPLITS["train"] * flops["procedure"] / found["seconds"] / flops["peak"]
            rate, peak = found["steps"] / found["seconds"], f"a large product's {flops['peak'] / 1e12:.2f} TFLOP/s"
            print(f"  {name}: {rate:.1f} updates a second, {memory:.0f} MB, {share:.1%} of {peak}")
        if HAS_GPU:
            report("times the twin's rate on random batches", random["seconds"] / own["seconds"], at_least=2)
            report("times its rate on the same batches", same["seconds"] / own["seconds"], at_least=2)
            report("peak memory over the twin's", own_memory / min(same_memory, random_memory), at_most=1)
            report("percent of the time waiting for data", share_waiting(workspace / "runs/vota"), at_most=2)
        seconds_of_features = FRAMES / self.frames_a_second()
        if HAS_GPU:
            minutes = (10 * ours.seconds + seconds_of_features) / 60
            report(f"minutes for 10 runs of one epoch, and {FRAMES} frames at the rate above", minutes, at_most=5)

    def scoring(self) -> None:
        hvo(self.many, *self.command("vota", "scoring", False, f"--device={DEVICE}", "--max-steps=20"))
        ours = hvo(self.many, "eval", "scoring", f"--device={DEVICE}").seconds
        theirs = json.loads(twin("score", self.many, "scoring", DEVICE).stdout)["seconds"]
        print(f"  seconds: hvo {ours:.1f} with its start-up, the twin {theirs:.1f} without")
        if HAS_GPU:
            report("times the twin's rate", theirs / ours, at_least=1.3)

    def run(self, part: str) -> None:
        print(f"\n{part}")
        signal.alarm(PART_SECONDS)
        try:
            print(f"  took {seconds_of(getattr(self, part)):.0f} s")
        except (SystemExit, Exception) as error:
            self.failures += 1
            print(f"  FAILED with {type(error).__name__}: {error}")
        signal.alarm(0)


def time_out(*_: object) -> None:
    raise TimeoutError(f"it was stopped after {PART_SECONDS} s")


def with_memory(work: Callable[[], Cost]) -> tuple[Cost, float]:
    """The most of the GPU's memory that was in use meanwhile, or without one the process's own, in megabytes."""
    with ThreadPoolExecutor() as pool:
        working, most = pool.submit(work), 0.0
        while HAS_GPU and not working.done():
            query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
            most = max(most, *map(float, subprocess.check_output(query, text=True).split()))
            time.sleep(0.5)
        return working.result(), most or working.result().megabytes


def main() -> None:
    if set(sys.argv[1:]) - set(PARTS):
        raise SystemExit(__doc__)
    signal.signal(signal.SIGALRM, time_out)
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name() if HAS_GPU else 'a CPU'}")
    with tempfile.TemporaryDirectory() as scratch:
        check = Check(Path(scratch))
        for part in sys.argv[1:] or PARTS:
            check.run(part)
    if not HAS_GPU:
        print("\nPyTorch finds no GPU. NOT RUN: anything on CUDA, the papers' sizes, and every target of speed.")
    if check.failures:
        raise SystemExit(f"{check.failures} of the checks failed")


if __name__ == "__main__":
    main()
