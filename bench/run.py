"""Runs each part of the benchmark, or those named, and prints its figures beside baselines from the same run.

A part is a file in this folder whose `measure(scratch)` yields `harness.Figure`s.
"""

import importlib
import sys
import tempfile
from pathlib import Path


def main() -> int:
    known = sorted({path.stem for path in Path(__file__).parent.glob("*.py")} - {"run", "harness"})
    parts = sys.argv[1:] or known
    if not set(parts) <= set(known):
        print(f"choose parts from: {', '.join(known)}", file=sys.stderr)
        return 2
    print(f"{'':<52}{'offramp':>12}{'baseline':>12}{'ratio':>8}  target")
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            for figure in importlib.import_module(part).measure(Path(scratch)):
                print(figure, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
