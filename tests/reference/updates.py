"""Makes updates of VOTA's PyTorch twin on the stand-in device, which counts their operations.

updates.py DEVICE_LIBRARY WORKSPACE UPDATES
"""

import ctypes
import sys
from pathlib import Path

library, workspace, updates = sys.argv[1:]
# Before PyTorch first asks which devices there are.
ctypes.CDLL(library)
sys.path.append(str(Path(__file__).resolve().parents[2] / "benches"))

from twin import Trainer  # noqa: E402
from twin_job import Job, chunks, example  # noqa: E402

job = Job(Path(workspace), "vota", "mps")
settings = job.settings["train"]
batches = chunks([example(steps) for steps in job.procedures("train")], settings["batch"])
trainer = Trainer(job.model.train(), settings, len(batches), bf16=True)
for batch in batches[: int(updates)]:
    trainer.update([batch], 0)
