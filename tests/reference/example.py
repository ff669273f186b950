"""Usage: example.py PAGE. Runs the loader in a page of the docs, in a folder that holds the dataset which it names."""

import json
import re
import sys
from pathlib import Path

(code,) = re.findall(r"```python\n(.*?)```", Path(sys.argv[1]).read_text(encoding="utf-8"), re.DOTALL)
assert len([line for line in code.splitlines() if line]) <= 10
names = {}
exec(code, names)

stats = json.loads(Path("hvo-data/datasets/wikihvo/manifest.json").read_text())["stats"]["splits"]["train"]
procedures = list(names["loader"])
assert (len(procedures), sum(len(texts) for texts, _ in procedures)) == (stats["procedures"], stats["steps"])
assert all(frames.shape == (len(texts), 16, 224, 224, 3) for texts, frames in procedures)
assert all(not frames[0].equal(frames[-1]) for _, frames in procedures)
