"""How many altered copies of real frames the split ties to their originals, and how many unrelated frames."""

import json
import random
from collections.abc import Callable
from pathlib import Path

from common import DATA, hvo, write_records
from PIL import Image, ImageEnhance, ImageOps

COPIES = 100


def cropped(picture: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    width, height = picture.size
    return picture.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


ALTERATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "resized to 60%": lambda picture: ImageOps.scale(picture, 0.6),
    "5% brighter": lambda picture: ImageEnhance.Brightness(picture).enhance(1.05),
    "mirrored": ImageOps.mirror,
    "between bars": lambda picture: ImageOps.expand(picture, (picture.width // 6, 0)),
    "cropped by 5% a side": lambda picture: cropped(picture, 0.05, 0.05, 0.05, 0.05),
    "cropped by 10% on one side": lambda picture: cropped(picture, 0, 0, 0.1, 0),
    "cropped by 10% a side": lambda picture: cropped(picture, 0.1, 0.1, 0.1, 0.1),
}


def leaks(folder: Path, originals: list[Path], others: list[Image.Image]) -> int:
    """The originals are given to training and the others to test, so each tie rejects an original."""
    folder.mkdir()
    words = random.Random(0)
    records = []
    for split, pictures in [("train", map(Image.open, originals)), ("test", others)]:
        for number, picture in enumerate(pictures):
            picture.save(folder / f"{split}-{number}.jpg", quality=80)
            steps = [{"text": words.randbytes(8).hex(), "image": f"{split}-{number}.jpg"} for _ in range(2)]
            records.append({"split": split, "steps": steps})
    hvo(folder, "import", write_records(folder / "a.jsonl", records))
    built = hvo(folder, "build", "--require=image", "--split=1:0:1", "--set=dataset.pairwise.enabled=false")
    return int(json.loads(built.stdout)["datasets"]["wikihvo"]["rejected"].get("leak", 0))


def measure(scratch: Path) -> None:
    folder = DATA / "procedures/youcook2"
    with (folder / "procedures.jsonl").open(encoding="utf-8") as lines:
        # One frame of each video.
        frames = [folder / json.loads(line)["steps"][0]["image"] for line in lines]
    for at, (name, alter) in enumerate(ALTERATIONS.items()):
        found = leaks(scratch / str(at), frames[:COPIES], [alter(Image.open(frame)) for frame in frames[:COPIES]])
        print(f"  {name}: {found} of {COPIES} tied", flush=True)
    half = len(frames) // 2
    wrong = leaks(scratch / "unrelated", frames[:half], list(map(Image.open, frames[half:])))
    print(f"  frames of other videos: {wrong} of {half} tied")
