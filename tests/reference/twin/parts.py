"""What both twins use: padding, encoders, and the names that hvo gives to stock modules' tensors."""

import re

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.models.bart.modeling_bart import BartEncoder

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
    padded, lengths = pad_sequence(sequences, batch_first=True), torch.tensor([len(one) for one in sequences])
    return padded, (torch.arange(lengths.max()) >= lengths[:, None]).to(padded.device)


def pad_numbers(sequences, device):
    """The same for lists of integers, with one copy to the device."""
    return tuple(part.to(device) for part in pad([torch.tensor(sequence) for sequence in sequences]))


def text_encoder(folder, drops_attention=True):
    """BERT or BART's encoder, and the ids of the start token and of the separator."""
    config = transformers.AutoConfig.from_pretrained(folder)
    # hvo looks no padding up, so it has no row that never learns.
    config.pad_token_id = None
    if config.model_type == "bart":
        config.attention_dropout *= drops_attention
        return BartEncoder(config), config.bos_token_id, config.eos_token_id
    config.attention_probs_dropout_prob *= drops_attention
    vocabulary = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
    return transformers.BertModel(config, add_pooling_layer=False), vocabulary.index("[CLS]"), vocabulary.index("[SEP]")


def read(encoder, sequences, segments=None):
    tokens, padding = pad_numbers(sequences, encoder.device)
    types = {"token_type_ids": pad_numbers(segments, encoder.device)[0]} if segments else {}
    return encoder(tokens, attention_mask=~padding, **types).last_hidden_state
