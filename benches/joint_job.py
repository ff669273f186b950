"""The seconds that joint's updates on headlines take in plain PyTorch, with random padded batches.

joint_job.py DATASET ENCODER UPDATES
"""

import json
import random
import sys
import time
from collections import defaultdict
from itertools import accumulate, pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn

BATCH, HIDDEN, MAX_TOKENS = 8, 256, 512
# A procedure is the tokens of its title, and then those of each step.
Tokens = list[list[int]]


class PairMlp(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.output = nn.Linear(width, HIDDEN), nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, 1)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        return self.output(F.gelu(self.first(steps)[:, None] + self.second(steps))).squeeze(2)


class Joint(nn.Module):  # type: ignore[misc]
    def __init__(self, folder: str) -> None:
        super().__init__()
        self.text = hf.AutoModel.from_pretrained(folder, add_pooling_layer=False)
        self.text.get_input_embeddings().requires_grad_(False)
        width = self.text.config.hidden_size
        self.before, self.next = PairMlp(width), PairMlp(width)
        self.earliness, self.expectation, self.ends = nn.Linear(width, 1), nn.Linear(width, width), nn.Linear(width, 2)

    def forward(self, batch: list[Tokens]) -> torch.Tensor:
        rows = [torch.tensor([token for part in parts for token in part]) for parts in batch]
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        losses = []
        for parts, states in zip(batch, self.text(tokens, tokens != 0).last_hidden_state, strict=True):
            spans = pairwise(accumulate(map(len, parts)))
            losses.append(self.loss(torch.stack([states[start:end].mean(0) for start, end in spans])))
        return torch.stack(losses).mean()

    def loss(self, steps: torch.Tensor) -> torch.Tensor:
        """The steps are in their true order, which costs the same as any other."""
        count = len(steps)
        before = self.before(steps) + self.earliness(steps)
        pairs = F.softplus(before.T - before).triu(1).sum() / (count * (count - 1) / 2)
        directions = F.normalize(steps - steps.mean(0))
        follows = self.next(steps) + 3 * (directions + self.expectation(directions)) @ directions.T
        is_first, is_last = self.ends(steps).T
        logits = torch.cat([torch.cat([follows, is_last[:, None]], 1), F.pad(is_first, (0, 1))[None]])
        successors = (torch.arange(count + 1) + 1) % (count + 1)
        return pairs + F.cross_entropy(logits, successors) + F.cross_entropy(logits.T, successors.argsort())


def procedures_in(dataset: Path, folder: str) -> list[Tokens]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    headlines = defaultdict(list)
    for step in map(json.loads, (dataset / "steps.jsonl").read_bytes().splitlines()):
        headlines[step["procedure"]].append(step["headline"])
    records = [json.loads(line)["record"] for line in (dataset / "index.jsonl").read_bytes().splitlines()]
    texts = [[record["title"], *headlines[record["id"]]] for record in records if record["split"] == "train"]
    procedures = [
        [title, *(step[1:] for step in steps)] for title, *steps in (tokenizer(own).input_ids for own in texts)
    ]
    return [parts for parts in procedures if sum(map(len, parts)) <= MAX_TOKENS]


def main() -> None:
    dataset, folder, updates = sys.argv[1:]
    random.seed(0)
    # Like hvo at this size, it trains without the encoder's dropout.
    procedures, model = procedures_in(Path(dataset), folder), Joint(folder).eval()
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 2e-4, fused=True)
    start = time.perf_counter()
    for _ in range(int(updates)):
        model(random.sample(procedures, BATCH)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        optimizer.zero_grad()
    print(json.dumps({"seconds": time.perf_counter() - start}))


if __name__ == "__main__":
    main()
