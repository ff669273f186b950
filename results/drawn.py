"""Procedures whose text is noise, and whose clips show a jar that fills by random amounts."""

import random
from collections.abc import Iterator
from pathlib import Path

from generate import draw, encode
from lab import Json

SPLITS = ["train"] * 120 + ["validation"] * 20 + ["test"] * 60
STEPS, FRAMES = 4, 8
WORDS = ["amber", "basket", "cloud", "drum", "engine", "forest", "garden", "harbour", "island", "jacket", "kettle"]


def procedures(folder: Path) -> Iterator[Json]:
    for number, split in enumerate(SPLITS):
        rng, steps = random.Random(number), []
        level = rng.uniform(0, 0.2)
        for step in range(STEPS):
            rise, clip = rng.uniform(0.1, 0.2), folder / f"clips/{number}-{step}.mp4"
            frames = [draw(f"scene {number}", level + rise * at / FRAMES, rng.random()) for at in range(FRAMES)]
            clip.unlink(missing_ok=True)
            encode(frames, clip, "-c:v", "libx264", "-pix_fmt", "yuv420p")
            steps.append({"headline": " ".join(rng.choices(WORDS, k=6)), "video": f"clips/{clip.name}"})
            level += rise
        yield {"id": f"drawn-{number}", "split": split, "steps": steps}
