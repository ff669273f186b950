"""Encoders with random weights and procedures of random words and pictures, for a check that downloads nothing."""

import json
import random
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers as hf

WORDS = [f"w{number}" for number in range(2_000)]
PICTURES = 64
# WikiHVO's procedures have 5.0 steps of 66.7 words on average.
STEP_COUNTS = [2, 3, 3, 4, 4, 5, 5, 6, 7, 11]
WORD_COUNTS = (12, 122)


def models(is_large: bool) -> dict[str, Any]:
    """The defaults of `transformers` are BART-large, BERT-base, CLIP ViT-B and ResNet-50."""
    tower = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    halves = {
        f"{half}_{key}": value for half in ("encoder", "decoder") for key, value in [("layers", 1), ("ffn_dim", 64)]
    }
    small: dict[str, dict[str, Any]] = {
        "bart": {"d_model": 48, "vocab_size": 4_096, **halves},
        "bert": tower | {"hidden_size": 48, "vocab_size": 4_096},
        "clip": tower,
        "resnet": {"embedding_size": 8, "hidden_sizes": [16, 16, 32, 32], "depths": [1, 1, 1, 1]},
    }
    sizes = {name: {} if is_large else own for name, own in small.items()}
    return {
        "bart": hf.BartModel(hf.BartConfig(**sizes["bart"])),
        "bert": hf.BertModel(hf.BertConfig(**sizes["bert"])),
        "clip": hf.CLIPModel(hf.CLIPConfig(text_config=tower, vision_config=sizes["clip"] | {"patch_size": 16})),
        "resnet": hf.ResNetModel(hf.ResNetConfig(**sizes["resnet"])),
    }


def write_encoders(folder: Path, is_large: bool) -> None:
    """Each as NAME, and as NAME-still, which has no dropout."""
    torch.manual_seed(0)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for name, model in models(is_large).items():
        own, still = folder / name, folder / f"{name}-still"
        model.save_pretrained(own)
        (own / "vocab.txt").write_text("\n".join(["[CLS]", "[PAD]", "[SEP]", "[UNK]", *WORDS]))
        (own / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
        still.mkdir()
        for file in own.iterdir():
            (still / file.name).symlink_to(file)
        config = json.loads((own / "config.json").read_text())
        (still / "config.json").unlink()
        (still / "config.json").write_text(json.dumps(config | {key: 0 for key in config if "dropout" in key}))


def png(rng: random.Random, side: int = 32) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    # 32 stripes, which keep a large picture small on disk.
    rows = b"".join((b"\0" + rng.randbytes(3 * side)) * (side // 32) for _ in range(32))
    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def procedures(folder: Path, splits: dict[str, int]) -> Iterator[dict[str, object]]:
    rng = random.Random(0)
    for number in range(PICTURES):
        (folder / f"{number}.png").write_bytes(png(rng))
    for split, count in splits.items():
        for number in range(count):
            texts = [" ".join(rng.choices(WORDS, k=rng.randint(*WORD_COUNTS))) for _ in range(rng.choice(STEP_COUNTS))]
            steps = [{"text": text, "image": f"{rng.randrange(PICTURES)}.png"} for text in texts]
            yield {"id": f"{split}-{number}", "split": split, "steps": steps}


def procedures_of_new_pictures(folder: Path, pictures: int) -> Iterator[dict[str, object]]:
    """No two steps share a picture, so that the cache of features spares none."""
    rng = random.Random(0)
    for first in range(0, pictures, 8):
        numbers = range(first, first + 8)
        for number in numbers:
            (folder / f"{number}.png").write_bytes(png(rng, side=224))
        yield {"split": "train", "steps": [{"text": f"step {number}", "image": f"{number}.png"} for number in numbers]}
