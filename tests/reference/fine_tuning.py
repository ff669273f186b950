"""Usage: fine_tuning.py PAGE. Runs the TRL sample in a page of the docs, in a folder that holds the export chat/."""

import re
import sys
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText

_loader, code = re.findall(r"```python\n(.*?)```", Path(sys.argv[1]).read_text(encoding="utf-8"), re.DOTALL)
names = {}
exec(code, names)

trainer = names["trainer"]
assert trainer.state.global_step == 2
tuned = trainer.model.model.connector.state_dict()
published = AutoModelForImageTextToText.from_pretrained(names["name"]).model.connector.state_dict()
# Only images reach the connector, so it has changed only if the export's frames were read.
assert any(not torch.equal(tuned[key].cpu(), published[key].to(tuned[key].dtype)) for key in tuned)
print(Path("replies.jsonl").read_text(encoding="utf-8"))
