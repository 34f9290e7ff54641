"""Run each from the repository root, as `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

# The solver's benchmark must run where only torch and NumPy are installed.
sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("client", "server")]
