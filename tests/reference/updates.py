"""Prints how many operations an update of VOTA's PyTorch twin dispatches in bfloat16.

    updates.py WORKSPACE

PyTorch's builds for CUDA refuse the stand-in device, so this counts on the CPU by the same rules. Views and allocations
count as nothing, and dropout and attention as one operation in each direction. The twin's copies to a device are not
counted, which favours it.
"""

import sys
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

sys.path.append(str(Path(__file__).resolve().parents[2] / "benches"))
from twin import Trainer
from twin_job import Job, chunks, example

FREE = ("empty", "new_empty", "_unsafe_view", "_local_scalar_dense", "_record_function")


class Counter(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.operations += not (operation.is_view or operation.__name__.startswith(FREE))
        return operation(*args, **(kwargs or {}))


def dropout(x, p=0.5, training=True, inplace=False):
    return torch.native_dropout(x, p, True)[0] if training and p else x


def attention(query, key, value, attn_mask=None, dropout_p=0.0, is_causal=False, **options):
    """A CPU has a fused kernel only without dropout."""
    return fused_attention(query, key, value, attn_mask, 0.0, is_causal, **options)


fused_attention = functional.scaled_dot_product_attention
functional.dropout, functional.scaled_dot_product_attention = dropout, attention

job = Job(Path(sys.argv[1]), "vota", "cpu")
settings = job.settings["train"]
first, *batches = chunks([example(steps) for steps in job.procedures("train")], settings["batch"])
trainer = Trainer(job.model.train(), settings, len(batches) + 1, bf16=True)
# The first update also makes the optimizer's state.
trainer.update([first], 0)
with Counter() as counter:
    for batch in batches:
        trainer.update([batch], 0)
print(counter.operations // len(batches))
