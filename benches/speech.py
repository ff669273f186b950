"""whisper-base, greedy: word errors beside transformers, and 12 minutes of a screencast beside faster-whisper."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path

import jiwer
import torch
from common import DATA, hvo, report, seconds_of
from ctranslate2.converters import TransformersConverter
from faster_whisper import BatchedInferencePipeline, WhisperModel, decode_audio
from transformers import WhisperForConditionalGeneration, WhisperProcessor

MODEL = "openai/whisper-base"
NARRATED = DATA / "narrated"
SCREENCAST = NARRATED / "linux-basic-commands.webm"


def by_hvo(workspace: Path, files: list[Path]) -> list[str]:
    heard = hvo(workspace, "transcribe", *files, f"--set=speech.model={MODEL}", "--device=cpu")
    return [" ".join(cue["text"] for cue in one["speech"]) for one in json.loads(heard.stdout)["recordings"]]


def by_transformers(files: list[Path]) -> list[str]:
    model, processor = WhisperForConditionalGeneration.from_pretrained(MODEL), WhisperProcessor.from_pretrained(MODEL)

    def hear(file: Path) -> str:
        features = processor(decode_audio(str(file)), sampling_rate=16_000, return_tensors="pt").input_features
        return str(processor.batch_decode(model.generate(features), skip_special_tokens=True)[0])

    return [hear(file) for file in files]


def by_faster_whisper(folder: Path, precision: str, threads: int) -> str:
    """From loading the model on. Its defaults write no times within a window, which hvo does."""
    model = WhisperModel(str(folder), device="cpu", compute_type=precision, cpu_threads=threads)
    segments, _ = BatchedInferencePipeline(model).transcribe(str(SCREENCAST), batch_size=8, beam_size=1)
    return " ".join(segment.text for segment in segments)


def word_errors(scripts: list[str], heard: list[str]) -> float:
    """In percent, after Whisper's own normalizer."""
    normalized = WhisperProcessor.from_pretrained(MODEL).tokenizer.normalize
    return 100 * float(jiwer.wer(list(map(normalized, scripts)), list(map(normalized, heard))))


def measure_errors(scratch: Path) -> None:
    recordings = [json.loads(line) for line in (NARRATED / "speech/speech.jsonl").read_text().splitlines()]
    files, scripts = [NARRATED / "speech" / one["file"] for one in recordings], [one["text"] for one in recordings]
    ours, theirs = word_errors(scripts, by_hvo(scratch, files)), word_errors(scripts, by_transformers(files))
    print(f"  word errors on {len(files)} recordings: hvo {ours:.1f}%, transformers {theirs:.1f}%")
    report("points more", ours - theirs, at_most=1)


def measure_speed(scratch: Path, threads: int) -> None:
    converted = scratch / "converted"
    TransformersConverter(MODEL, copy_files=["tokenizer.json", "preprocessor_config.json"]).convert(str(converted))
    script = re.sub(r"(?m)^\d+\n.*-->.*$", "", SCREENCAST.with_suffix(".srt").read_text())
    ways: dict[str, Callable[[], str]] = {
        "hvo": lambda: by_hvo(scratch, [SCREENCAST])[0],
        "float32": lambda: by_faster_whisper(converted, "float32", threads),
        "int8": lambda: by_faster_whisper(converted, "int8", threads),
    }
    seconds = {}
    for name, hear in ways.items():
        heard: list[str] = []
        seconds[name] = seconds_of(lambda: heard.append(hear()))  # noqa: B023 (it is called at once)
        print(f"  {name}: {seconds[name]:.1f} s, {word_errors([script], heard):.1f}% of words unlike the script")
    report("times the rate of faster-whisper in float32", seconds["float32"] / seconds["hvo"], at_least=1)


def measure(scratch: Path) -> None:
    threads = len(os.sched_getaffinity(0))
    os.environ["OMP_NUM_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    measure_speed(scratch, threads)
    measure_errors(scratch)
