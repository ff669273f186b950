"""The pairwise model. As in its paper, both events are encoded again for every pair."""

import json
from itertools import combinations

import torch
import torch.nn.functional as F
import transformers
from torch import nn

from .parts import pad, read, text_encoder


class Layer(nn.Module):
    """A pre-norm encoder layer. PyTorch's own needs a width that divides by the heads, and 128 by 6 does not."""

    def __init__(self, s):
        super().__init__()
        width, inner, self.heads, self.rate = s["width"], s["heads"] * s["head_size"], s["heads"], s["dropout"]
        self.attention = nn.ModuleDict({name: nn.Linear(width, inner) for name in ("query", "key", "value")})
        self.attention["output"] = nn.Linear(inner, width)
        self.attention_norm, self.feed_forward_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.expand, self.contract = nn.Linear(width, s["hidden"]), nn.Linear(s["hidden"], width)
        self.dropout, self.drops_attention = nn.Dropout(self.rate), s["train"]["attention_dropout"]

    def forward(self, x, padding):
        normed = self.attention_norm(x)
        projected = (self.attention[name](normed) for name in ("query", "key", "value"))
        q, k, v = (one.unflatten(2, (self.heads, -1)).transpose(1, 2) for one in projected)
        seen = F.scaled_dot_product_attention(q, k, v, ~padding[:, None, None], self.rate * self.drops_attention)
        x = x + self.dropout(self.attention.output(seen.transpose(1, 2).flatten(2)))
        return x + self.dropout(self.contract(self.dropout(F.gelu(self.expand(self.feed_forward_norm(x))))))


class Pairwise(nn.Module):
    def __init__(self, s, folder):
        super().__init__()
        self.s, self.head, width = s, nn.ModuleDict(), s["width"]
        self.has_text, self.has_vision = s["inputs"]["text"], s["inputs"]["vision"] and s["head"] != "next-sentence"
        if self.has_text:
            self.text, self.start, self.separator = text_encoder(folder / "text", s["train"]["attention_dropout"])
            hidden = self.text.config.hidden_size
        if s["head"] == "next-sentence":
            self.head["pooler"] = nn.ModuleDict({"dense": nn.Linear(hidden, hidden)})
            self.head["seq_relationship"] = nn.Linear(hidden, 2)
            return
        if self.has_text:
            self.text_projection = nn.Linear(hidden, width)
        if self.has_vision:
            config = transformers.ResNetConfig.from_pretrained(folder / "vision")
            self.picture_projection = nn.Conv2d(config.hidden_sizes[2], width, 3, padding=1)
            self.picture_projection.cells = nn.Embedding(s["grid"] ** 2, width)
        if self.has_vision and s["tune_vision"]:
            self.vision = transformers.ResNetModel(config).eval()
            del self.vision.encoder.stages[3]
            self.preprocessing = json.loads((folder / "vision/preprocessor_config.json").read_text())
        if s["head"] == "transformer":
            self.head.update({name: nn.Embedding(2, width) for name in ("markers", "segments", "gains")})
            self.head["layers"] = nn.ModuleList(Layer(s) for _ in range(s["layers"]))
            self.head["norm"] = nn.LayerNorm(width)
        joined = 1 if s["head"] == "transformer" else 2 * (self.has_text + self.has_vision)
        self.head["classifier"] = nn.Linear(joined * width, 1)

    @staticmethod
    def rate_of(name):
        if name.startswith(("text.", "vision.", "head.pooler", "head.seq_relationship")):
            return "encoder_rate"
        return "ordering_rate" if name.startswith("head.") else "fusion_rate"

    @staticmethod
    def size_of(batch):
        return sum(len(example["steps"]) * (len(example["steps"]) - 1) // 2 for example in batch)

    def feature_maps(self, steps):
        grid = self.s["grid"]
        if not self.s["tune_vision"]:
            return torch.tensor([step["features"] for step in steps]).view(len(steps), -1, grid, grid)
        pixels = torch.stack([torch.tensor(step["pixels"]) for step in steps]).view(-1, 320, 320, 3) / 255
        pixels = (pixels - torch.tensor(self.preprocessing["mean"])) / torch.tensor(self.preprocessing["std"])
        pixels = F.interpolate(pixels.permute(0, 3, 1, 2), 256, mode="bilinear", antialias=True)
        return F.adaptive_avg_pool2d(self.vision(pixels).last_hidden_state, grid)

    def events(self, steps):
        """Section 3.2: for each step, a sequence for each modality."""
        modalities = []
        if self.has_text:
            sequences = [[self.start, *step["tokens"], self.separator] for step in steps]
            states = self.text_projection(read(self.text, sequences))
            modalities.append([row[1 : len(sequence)] for row, sequence in zip(states, sequences, strict=True)])
        if self.has_vision:
            cells = self.picture_projection(self.feature_maps(steps)).flatten(2).transpose(1, 2)
            modalities.append(cells + self.picture_projection.cells.weight)
        return list(zip(*modalities, strict=True))

    def log_odds(self, pairs):
        """Section 3.3."""
        if self.s["head"] == "next-sentence":
            halves = [([self.start, *a["tokens"], self.separator], [*b["tokens"], self.separator]) for a, b in pairs]
            states = read(self.text, [a + b for a, b in halves], [[0] * len(a) + [1] * len(b) for a, b in halves])
            follows, does_not = self.head.seq_relationship(self.head.pooler.dense(states[:, 0]).tanh()).T
            return follows - does_not
        events = self.events([step for pair in pairs for step in pair])
        pairs = list(zip(events[::2], events[1::2], strict=True))
        if self.s["head"] == "concat":
            return self.head.classifier(torch.stack([torch.cat([x.mean(0) for x in a + b]) for a, b in pairs]))[:, 0]
        cls, sep = self.head.markers.weight.split(1)

        def marked(event, tokens):
            return torch.cat(tokens) * self.head.gains.weight[event] + self.head.segments.weight[event]

        x, padding = pad([torch.cat([marked(0, [cls, *a, sep]), marked(1, [*b, sep])]) for a, b in pairs])
        for layer in self.head.layers:
            x = layer(x, padding)
        return self.head.classifier(self.head.norm(x[:, 0]))[:, 0]

    def forward(self, batch, epochs):
        pairs, labels = [], []
        for example in batch:
            for a, b in combinations(range(len(example["steps"])), 2):
                pairs.append((example["steps"][a], example["steps"][b]))
                labels.append(int(example["truth"].index(a) > example["truth"].index(b)))
        # The paper's two classes, of which 0 is the right order.
        return F.cross_entropy(F.pad(self.log_odds(pairs)[:, None], (0, 1)), torch.tensor(labels))

    def after_update(self):
        pass
