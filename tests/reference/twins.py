"""Usage: twins.py DIR... Trains a twin on the batches that hvo recorded in each folder, and compares the two."""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from twin import Pairwise, Trainer, Vota
from twin.parts import load, own_tensors, take

LOSS, GRADIENT, WEIGHT = 1e-5, 1e-5, 2e-5
# AdamW scales every gradient to about 1, rounding errors too. A key's bias, for one, has no other gradient.
SMALLEST_TRUE_GRADIENT = 1e-6

# With AVX-512, oneDNN's backward pass of a strided 1x1 convolution overruns memory on as few channels as these have.
torch.backends.mkldnn.enabled = False


def check(folder):
    case = json.loads((folder / "case.json").read_text())
    ((kind, settings),) = case["method"].items()
    start, gradients, end = (load_file(folder / f"{name}.safetensors") for name in ("start", "gradients", "end"))

    def fresh():
        model = {"vota": Vota, "pairwise": Pairwise}[kind](settings, folder)
        load(model, start)
        return model

    model = fresh()
    model(case["epochs"][0][0][0], 0.5).backward()
    learned = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    gradient = max((weight.grad - take(gradients, name)).abs().max() for name, weight in learned.items())

    model, loss = fresh(), 0
    trainer = Trainer(model, settings["train"], sum(map(len, case["epochs"])))
    is_noise = {name: torch.zeros_like(weight, dtype=torch.bool) for name, weight in learned.items()}

    def note_noise(*_):
        for name, weight in model.named_parameters():
            if weight.grad is not None:
                is_noise[name] |= (weight.grad != 0) & (weight.grad.abs() < SMALLEST_TRUE_GRADIENT)

    trainer.optimizer.register_step_pre_hook(note_noise)
    for epoch, (updates, expected) in enumerate(zip(case["epochs"], case["losses"], strict=True)):
        losses = [trainer.update(batches, epoch + at / len(updates)).item() for at, batches in enumerate(updates)]
        loss = max(loss, abs(sum(losses) / len(losses) - expected))

    def distance(tensors, name, tensor):
        noise = is_noise.get(name.replace("momentum.", "steps."), torch.tensor(False))
        return (tensor - take(tensors, name)).abs().masked_fill(noise, 0).max()

    weight, moved = (max(distance(other, *one) for one in own_tensors(model).items()) for other in (end, start))
    left_out = sum(mask.sum() for mask in is_noise.values()) / sum(mask.numel() for mask in is_noise.values())
    print(
        f"{kind}: losses {loss:.0e}, gradients {gradient:.0e}, weights {weight:.0e}; {left_out:.1%} left out as noise"
    )
    return loss < LOSS and gradient < GRADIENT and weight < WEIGHT and moved > 20 * WEIGHT and left_out < 0.2


if __name__ == "__main__":
    torch.set_num_threads(1)
    results = [check(Path(folder)) for folder in sys.argv[1:]]
    assert results and all(results), results
