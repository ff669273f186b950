"""Usage: benchmark.py PAGE. Runs the model in a page of the docs, in a folder that holds an exported benchmark."""

import re
import sys
from pathlib import Path

(code,) = re.findall(r"```python\n(.*?)```", Path(sys.argv[1]).read_text(encoding="utf-8"), re.DOTALL)
assert len([line for line in code.splitlines() if line]) <= 30
exec(code, {})
