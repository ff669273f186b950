"""Usage: torch_files.py DIR. Saves one state dict in each of PyTorch's formats, and as safetensors."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

out = Path(sys.argv[1])
state = torch.nn.Sequential(torch.nn.Linear(300, 7), torch.nn.BatchNorm1d(7)).state_dict()
state["tied"] = state["0.weight"]
state["view"] = state["0.weight"].T[5:200:3]
state["half"] = torch.nn.Parameter(torch.randn(70_000).half())

save_file({name: tensor.detach().contiguous().clone() for name, tensor in state.items()}, out / "expected.safetensors")
torch.save(state, out / "zip.bin")
torch.save(state, out / "legacy.bin", _use_new_zipfile_serialization=False)
torch.save(dict(state), out / "protocol-4.bin", pickle_protocol=4)
torch.save({"weight": state["half"], "path": Path("a")}, out / "code.bin")
