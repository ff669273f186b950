"""Usage: stream.py PAGE HVO. Runs the sample in a page of the docs, beside a run that sorts letters."""

import os
import re
import sys
from pathlib import Path

(code,) = re.findall(r"```python\n(.*?)```", Path(sys.argv[1]).read_text(encoding="utf-8"), re.DOTALL)
os.environ["PATH"] = f"{Path(sys.argv[2]).parent}:{os.environ['PATH']}"
names = {}
exec(code, names)

assert names["ask"]({"steps": ["f", "a", "h", "c"]})["order"] == [1, 3, 0, 2]
assert "no steps" in names["ask"]({"steps": []})["error"]
