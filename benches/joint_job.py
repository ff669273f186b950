"""One epoch of joint's network on headlines in plain PyTorch, with random padded batches: its seconds and its tau.

joint_job.py DATASET ENCODER
"""

import json
import random
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers as hf
from torch import nn

BATCH, HIDDEN, MAX_TOKENS, WARMUP = 8, 256, 512, 60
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

    def forward(self, batch: Sequence[Tokens]) -> Iterator[torch.Tensor]:
        """Reads each procedure in a random order, and yields its `[steps, width]` in the true one."""
        orders = [torch.randperm(len(parts) - 1) for parts in batch]
        shown = [[title, *(steps[at] for at in order)] for (title, *steps), order in zip(batch, orders, strict=True)]
        rows = [torch.tensor([token for part in parts for token in part]) for parts in shown]
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        for parts, order, states in zip(shown, orders, self.text(tokens, tokens != 0).last_hidden_state, strict=True):
            spans = pairwise(accumulate(map(len, parts)))
            yield torch.stack([states[start:end].mean(0) for start, end in spans])[order.argsort()]

    def log_odds(self, steps: torch.Tensor) -> torch.Tensor:
        """`[steps, steps]`: of the row's step coming before the column's."""
        before = self.before(steps) + self.earliness(steps)
        return before - before.T

    def tau(self, steps: torch.Tensor) -> float:
        """Of the steps sorted by their expected rank."""
        order = self.log_odds(steps).sigmoid().sum(0).argsort().tolist()
        return statistics.mean(1 if earlier < later else -1 for earlier, later in combinations(order, 2))

    def loss(self, steps: torch.Tensor) -> torch.Tensor:
        count = len(steps)
        earlier, later = torch.triu_indices(count, count, 1)
        pairs = F.softplus(-self.log_odds(steps)[earlier, later]).mean()
        directions = F.normalize(steps - steps.mean(0))
        follows = self.next(steps) + 3 * (directions + self.expectation(directions)) @ directions.T
        is_first, is_last = self.ends(steps).T
        logits = torch.cat([torch.cat([follows, is_last[:, None]], 1), F.pad(is_first, (0, 1))[None]])
        successors = (torch.arange(count + 1) + 1) % (count + 1)
        return pairs + (F.cross_entropy(logits, successors) + F.cross_entropy(logits.T, successors.argsort())) / 4


def procedures_in(dataset: Path, split: str, folder: str) -> list[Tokens]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    headlines = defaultdict(list)
    rows = map(json.loads, (dataset / "steps.jsonl").read_bytes().splitlines())
    for step in sorted(rows, key=lambda step: step["position"]):
        headlines[step["procedure"]].append(step["headline"])
    records = [json.loads(line)["record"] for line in (dataset / "index.jsonl").read_bytes().splitlines()]
    texts = [[record["title"], *headlines[record["id"]]] for record in records if record["split"] == split]
    procedures = [
        [title, *(step[1:] for step in steps)] for title, *steps in (tokenizer(own).input_ids for own in texts)
    ]
    return [parts for parts in procedures if sum(map(len, parts)) <= MAX_TOKENS]


def main() -> None:
    dataset, folder = sys.argv[1:]
    random.seed(0)
    torch.manual_seed(0)
    train, validation = (procedures_in(Path(dataset), split, folder) for split in ("train", "validation"))
    random.shuffle(train)
    batches = [train[at : at + BATCH] for at in range(0, len(train), BATCH)]
    # Like hvo at this size, it trains without the encoder's dropout.
    model = Joint(folder).eval()
    heads = [weight for name, weight in model.named_parameters() if not name.startswith("text.")]
    optimizer = torch.optim.AdamW([{"params": model.text.parameters(), "lr": 2e-4}, {"params": heads}], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda at: min(1, (at + 1) / WARMUP) * (1 - at / len(batches))
    )
    start = time.perf_counter()
    for batch in batches:
        torch.stack([model.loss(steps) for steps in model(batch)]).mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    seconds = time.perf_counter() - start
    with torch.no_grad():
        tau = statistics.mean(model.tau(steps) for parts in validation for steps in model([parts]))
    print(json.dumps({"seconds": seconds, "tau": tau}))


if __name__ == "__main__":
    main()
