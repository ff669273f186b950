"""The floor that a model must clear: steps ranked by a ridge regression of their relative position on TF-IDF."""

import json
import random

from common import write_records
from lab import SPLIT, Json, Lab, show
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline


def texts(record: Json) -> list[str]:
    return [f"{step.get('headline', '')} {step.get('text', '')}" for step in record["steps"]]


def word_counts(lab: Lab, run: str) -> None:
    """Scores it on the lab's own split, and leaves its predictions under the name `run`."""
    exported = lab.folder / "export/procedures.jsonl"
    if not exported.exists():
        lab.hvo("export", "--format", "jsonl", "--out", exported.parent)
    with exported.open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    train = [texts(record) for record in records if record["split"] == "train"]
    places = [at / (len(steps) - 1) for steps in train for at in range(len(steps))]
    model = make_pipeline(TfidfVectorizer(), Ridge())
    model.fit([text for steps in train for text in steps], places)

    def prediction(record: Json) -> Json:
        truth = [f"{record['id']}#{at}" for at in range(len(record["steps"]))]
        place = dict(zip(truth, model.predict(texts(record)), strict=True))
        # Shuffled first, so that a tie does not fall the true way.
        shown = random.Random(record["id"]).sample(truth, len(truth))
        return {"predicted": sorted(shown, key=place.__getitem__), "truth": truth}

    file = write_records(lab.predictions(run), (prediction(record) for record in records if record["split"] == SPLIT))
    show("word counts", lab.hvo("score", file))
