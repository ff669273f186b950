"""What both twins use: padding, encoders, and the names that hvo gives to stock modules' tensors."""

import re

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

# From a stock module's name for a tensor to hvo's.
RENAMES = [
    (r"\.layers\.layers\.", ".layers."),
    (r"^decoder\.layers\.", "decoder."),
    (r"self_attn\.out_proj", "attention.output"),
    (r"multihead_attn\.out_proj", "memory.attention.output"),
    (r"self_attn\.in_proj_", "attention.{}."),
    (r"multihead_attn\.in_proj_", "memory.attention.{}."),
    (r"linear1", "expand"),
    (r"linear2", "contract"),
    (r"norm1", "attention_norm"),
    (r"^((?:decoder|fusion)\..*)norm2", r"\1memory.attention_norm"),
    (r"norm[23]", "feed_forward_norm"),
    (r"^momentum\.", "alignment.momentum."),
    (r"^(\w+_queue)$", r"alignment.\1"),
]


def hvo_names(name):
    """One name, or three for the stacked query, key and value."""
    for pattern, replacement in RENAMES:
        name = re.sub(pattern, replacement, name)
    return [name.format(part) for part in ("query", "key", "value")] if "{}" in name else [name]


def take(tensors, name):
    return torch.cat([tensors[part] for part in hvo_names(name)])


def own_tensors(model):
    """Without BatchNorm's counters, which nothing reads."""
    return {name: tensor for name, tensor in model.state_dict().items() if tensor.is_floating_point()}


def load(model, tensors):
    """Every tensor of the twin must be hvo's, and every one of hvo's must be used."""
    own = own_tensors(model)
    unused = set(tensors) - {part for name in own for part in hvo_names(name)} - {"alignment.oldest"}
    assert not unused, unused
    for name, tensor in own.items():
        assert take(tensors, name).shape == tensor.shape, name
        tensor.copy_(take(tensors, name))


def pad(sequences):
    """`[sequences, longest, ...]`, and a mask that is true for padding."""
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    return pad_sequence(sequences, batch_first=True), torch.arange(lengths.max()) >= lengths[:, None]


def bert(folder):
    """The encoder, and the ids of [CLS] and [SEP]."""
    vocabulary = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
    config = transformers.BertConfig.from_pretrained(folder)
    # hvo looks no padding up, so it has no row that never learns.
    config.pad_token_id = None
    model = transformers.BertModel(config, add_pooling_layer=False)
    return model, vocabulary.index("[CLS]"), vocabulary.index("[SEP]")


def read(encoder, sequences, segments=None):
    tokens, padding = pad([torch.tensor(sequence) for sequence in sequences])
    segments = segments and pad([torch.tensor(sequence) for sequence in segments])[0]
    return encoder(tokens, attention_mask=~padding, token_type_ids=segments).last_hidden_state
