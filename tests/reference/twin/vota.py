"""VOTA. Equation numbers are the paper's."""

import copy
import json
import math
from itertools import accumulate, pairwise

import torch
import torch.nn.functional as F
from torch import nn

from .parts import pad, pad_numbers, read, text_encoder


def encoder(width, heads, hidden, layers, dropout, **options):
    layer = nn.TransformerEncoderLayer(width, heads, hidden, dropout, batch_first=True, **options)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


def decoder(width, heads, hidden, layers, dropout):
    return nn.TransformerDecoder(nn.TransformerDecoderLayer(width, heads, hidden, dropout, batch_first=True), layers)


def matrices(width, *names, score=False):
    shapes = dict.fromkeys(names, width) | ({"score": 1} if score else {})
    return nn.ModuleDict({name: nn.Linear(width, outputs, bias=False) for name, outputs in shapes.items()})


def feature_width(folder):
    config = json.loads((folder / "config.json").read_text())
    if config.get("model_type") in ("clip", "siglip"):
        return (
            config["projection_dim"]
            if config["model_type"] == "clip"
            else config["vision_config"].get("hidden_size", 768)
        )
    return config.get("num_features") or config["hidden_sizes"][-1]


def sinusoids(length, width, device):
    angles = torch.arange(length, device=device)[:, None] / 10_000 ** (torch.arange(0, width, 2, device=device) / width)
    return torch.stack([angles.sin(), angles.cos()], 2).flatten(1)


class StepEncoder(nn.Module):
    """Equations 3 and 4."""

    def __init__(self, s, width, positions, feature_width=None):
        super().__init__()
        self.projection = feature_width and nn.Linear(feature_width, width)
        self.projection_norm = feature_width and nn.LayerNorm(width)
        self.dropout = nn.Dropout(s["dropout"])
        self.class_token, self.positions = nn.Embedding(1, width), nn.Embedding(positions, width)
        self.layers = encoder(width, s["heads"], s["step_hidden"], s["step_layers"], s["dropout"])

    def forward(self, x, padding):
        if self.projection:
            x = self.dropout(self.projection_norm(self.projection(x)))
        x, padding = torch.cat([self.class_token.weight.expand(len(x), 1, -1), x], 1), F.pad(padding, (1, 0))
        return self.layers(x + self.positions.weight[: x.shape[1]], src_key_padding_mask=padding), padding


class Towers(nn.Module):
    def __init__(self, s, width, feature_width):
        super().__init__()
        self.video = StepEncoder(s, width, 1 + {"frames": 64, "patches": 49}[s["visual"]], feature_width)
        self.text = StepEncoder(s, width, 1024) if s["inputs"]["text"] else None
        self.video_head, self.text_head = (
            nn.Linear(width, width) if s["projection_heads"] else nn.Identity() for _ in "vt"
        )

    def forward(self, frames, tokens):
        video, text = self.video(*frames), self.text(*tokens)
        summaries = F.normalize(self.video_head(video[0][:, 0])), F.normalize(self.text_head(text[0][:, 0]))
        return video, text, summaries


class Vota(nn.Module):
    def __init__(self, s, folder):
        super().__init__()
        self.s, self.has_text, self.has_vision = s, s["inputs"]["text"], s["inputs"]["vision"]
        if self.has_vision:
            width = self.feature_width = feature_width(folder / "vision")
        if self.has_text:
            self.paragraph, self.start, self.separator = text_encoder(folder / "text", s["train"]["attention_dropout"])
            width = self.paragraph.config.hidden_size
        if self.has_vision:
            self.steps = Towers(s, width, self.feature_width)
        self.is_aligned = self.has_text and self.has_vision and s["lambda"] < 1
        if self.is_aligned:
            self.momentum, self.oldest, self.pending = copy.deepcopy(self.steps).requires_grad_(False), 0, []
            for name in ("video_queue", "text_queue"):
                self.register_buffer(name, F.normalize(torch.randn(s["queue"], width)))
        if self.has_text and self.has_vision and s["fusion"] != "none":
            layers = nn.ModuleDict({"layers": decoder(width, s["heads"], s["step_hidden"], 2, s["dropout"])})
            self.fusion = layers if s["fusion"] == "decoder" else matrices(width, "query", "key", "value")
            self.fusion["norm"] = nn.LayerNorm(width)
        self.pooling = matrices(width, "hidden", score=True)
        sizes = width, s["heads"], s["sequence_hidden"], s["sequence_layers"], s["dropout"]
        layers = encoder(*sizes, activation="gelu", norm_first=True)
        self.sequence = nn.ModuleDict({"layers": layers, "norm": nn.LayerNorm(width)})
        self.decoder = decoder(width, s["heads"], s["decoder_hidden"], s["decoder_layers"], s["dropout"])
        further = ["own", "relation"] if s["pointer_terms"] else []
        self.pointer = matrices(width, "state", "candidate", *further, score=True)
        for module in self.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout *= s["train"]["attention_dropout"]

    @property
    def device(self):
        return self.pointer.score.weight.device

    @staticmethod
    def rate_of(name):
        parts = {"paragraph": "encoder_rate", "decoder": "ordering_rate", "pointer": "ordering_rate"}
        return parts.get(name.split(".")[0], "fusion_rate")

    @staticmethod
    def size_of(batch):
        return len(batch)

    def token_states(self, batch):
        """Section 3.2.1: for each step, the states of its tokens and its separator."""
        spans = [[[*step["tokens"], self.separator] for step in example["steps"]] for example in batch]
        states = read(self.paragraph, [[self.start, *(token for span in steps for token in span)] for steps in spans])
        rows = []
        for procedure, steps in enumerate(spans):
            ends = list(accumulate(map(len, steps), initial=procedure * states.shape[1] + 1))
            rows += [range(start, end) for start, end in pairwise(ends)]
        rows, padding = pad_numbers(rows, self.device)
        return F.embedding(rows, states.flatten(0, 1)), padding

    def contrast(self, summaries, frames, tokens, epochs):
        """Equations 5 to 8."""
        with torch.no_grad():
            keys = self.momentum.eval()(frames, tokens)[2]
        self.pending.append(keys)
        memories = torch.cat([keys[1], self.text_queue]), torch.cat([keys[0], self.video_queue])
        softness, losses = self.s["soft_targets"] * min(epochs, 1), []
        for query, own_key, memory in zip(summaries, keys, memories, strict=True):
            soft = (own_key @ memory.T / self.s["sigma"]).softmax(1)
            targets = softness * soft + (1 - softness) * torch.eye(*soft.shape, device=self.device)
            losses.append(F.cross_entropy(query @ memory.T / self.s["sigma"], targets))
        return sum(losses) / 2

    def fuse(self, text, video):
        """Equations 9 and 10."""
        (t, text_padding), (v, video_padding) = text, video
        if self.s["fusion"] == "none":
            return torch.cat([t, v], 1), torch.cat([text_padding, video_padding], 1)
        if self.s["fusion"] == "decoder":
            fused = self.fusion.layers(t, v, tgt_key_padding_mask=text_padding, memory_key_padding_mask=video_padding)
        else:
            q, k, value = self.fusion.query(t), self.fusion.key(v), self.fusion.value(v)
            seen = F.scaled_dot_product_attention(q, k, value, ~video_padding[:, None])
            fused = t + F.dropout(seen, self.s["dropout"], self.training)
        return self.fusion.norm(fused), text_padding

    def encode(self, batch, epochs):
        """Each step's vector and token states, and in training the contrastive loss."""
        steps, contrast = [step for example in batch for step in example["steps"]], None
        states = self.token_states(batch) if self.has_text else None
        if self.has_vision:
            frames = pad([torch.as_tensor(step["features"]).view(-1, self.feature_width) for step in steps])
            frames = [part.to(self.device) for part in frames]
        if self.has_text and self.has_vision:
            video, text, summaries = self.steps(frames, states)
            contrast = self.contrast(summaries, frames, states, epochs) if self.is_aligned and self.training else None
            h, padding = self.fuse(text, video)
        else:
            h, padding = states if self.has_text else self.steps.video(*frames)
        # Equations 11 and 12.
        weights = self.pooling.score(self.pooling.hidden(h).tanh()).masked_fill(padding[..., None], -math.inf)
        return (weights.softmax(1) * h).sum(1), states, contrast

    def forward(self, batch, epochs):
        """Equation 19."""
        vectors, states, contrast = self.encode(batch, epochs)
        ordering = self.ordering_loss(vectors, states, [example["truth"] for example in batch])
        return ordering if contrast is None else self.s["lambda"] * ordering + (1 - self.s["lambda"]) * contrast

    def decode(self, placed, x, padding=None):
        """The state before each choice, given the vectors of the steps that are placed."""
        inputs = F.pad(placed, (0, 0, 1, 0))
        _, length, width = inputs.shape
        causal = torch.ones(length, length, dtype=torch.bool, device=self.device).triu(1)
        inputs = inputs + sinusoids(length, width, self.device)
        return self.decoder(inputs, x, tgt_mask=causal, tgt_is_causal=True, memory_key_padding_mask=padding)

    @torch.inference_mode()
    def search(self, steps):
        """The best order of one procedure, with the whole beam as one batch. It has no `pointer_terms`."""
        s = self.encode([{"steps": steps}], 0)[0]
        x = self.sequence.norm(self.sequence.layers(s[None]))
        keys, scores = self.pointer.candidate(x), s.new_zeros(1)
        prefixes = torch.zeros(1, 0, dtype=torch.long, device=self.device)
        for placed in range(len(s) - 1):
            d = self.decode(s[prefixes], x.expand(len(prefixes), -1, -1))[:, -1]
            logits = self.pointer.score((self.pointer.state(d)[:, None] + keys).tanh()).squeeze(2)
            totals = scores[:, None] + logits.scatter(1, prefixes, -math.inf).log_softmax(1)
            scores, chosen = totals.flatten().topk(min(self.s["beam"], len(prefixes) * (len(s) - placed)))
            prefixes = torch.cat([prefixes[chosen // len(s)], chosen[:, None] % len(s)], 1)
        best = prefixes[0].tolist()
        return best + [step for step in range(len(s)) if step not in best]

    def ordering_loss(self, vectors, states, truths):
        """Equations 13 to 17, and 20."""
        counts = [len(truth) for truth in truths]
        s, padding = pad(vectors.split(counts))
        x = self.sequence.norm(self.sequence.layers(s, src_key_padding_mask=padding))
        truth, steps = pad_numbers(truths, self.device)[0], s.shape[1]
        d = self.decode(s.gather(1, truth[..., None].expand_as(s))[:, :-1], x, padding)

        # [procedures, time, candidates]. Rows of padding keep every candidate, so that their softmax is defined.
        chosen = F.one_hot(truth, steps)
        is_out = ((chosen.cumsum(1) - chosen).bool() | padding[:, None]) & ~padding[..., None]
        terms = self.pointer.state(d)[:, :, None] + self.pointer.candidate(x)[:, None]
        if self.s["pointer_terms"]:
            terms = terms + self.pointer.own(s)[:, None] + self.pointer.relation(relations(states, counts, ~is_out))
        logits = self.pointer.score(terms.tanh()).squeeze(3).masked_fill(is_out, -math.inf)
        losses = F.cross_entropy(logits.transpose(1, 2), truth, reduction="none").masked_fill(padding, 0).sum(1)
        return (losses / ((~padding).sum(1) - 1) if self.s["loss_per_step"] else losses).mean()

    @torch.no_grad()
    def after_update(self):
        if not self.is_aligned:
            return
        for follower, leader in zip(self.momentum.parameters(), self.steps.parameters(), strict=True):
            follower.lerp_(leader, 1 - self.s["momentum"])
        video, text = (torch.cat(keys)[: self.s["queue"]] for keys in zip(*self.pending, strict=True))
        slots = (self.oldest + torch.arange(len(video), device=self.device)) % self.s["queue"]
        self.video_queue[slots], self.text_queue[slots] = video.float(), text.float()
        self.oldest, self.pending = self.oldest + len(video), []


@torch.no_grad()
def relations(states, counts, is_open):
    """The released code's term: each candidate's mean, over the open steps, of the tokens of both."""
    result = torch.zeros(*is_open.shape, states[0].shape[2], device=is_open.device)
    states = (step[~padding] for step, padding in zip(*states, strict=True))
    for procedure, count in enumerate(counts):
        own = [next(states) for _ in range(count)]
        for a, b in ((a, b) for a in range(count) for b in range(count) if a != b):
            result[procedure, :, a] += is_open[procedure, :, b, None] * torch.cat([own[a], own[b]]).mean(0) / count
    return result
