"""Usage: example.py PAGE FRAMES. Runs the loader in a page of the docs, in a folder with the dataset that it names."""

import json
import re
import sys
from pathlib import Path

code, _fine_tuning = re.findall(r"```python\n(.*?)```", Path(sys.argv[1]).read_text(encoding="utf-8"), re.DOTALL)
assert len([line for line in code.splitlines() if line]) <= 10
names = {}
exec(code, names)

stats = json.loads(Path("hvo-data/datasets/wikihvo/manifest.json").read_text())["stats"]["splits"]["train"]
procedures = list(names["loader"])
assert (len(procedures), sum(len(texts) for texts, _ in procedures)) == (stats["procedures"], stats["steps"])
assert all(frames.shape == (len(texts), int(sys.argv[2]), 224, 224, 3) for texts, frames in procedures)
assert all(not frames[0].equal(frames[-1]) for _, frames in procedures)
