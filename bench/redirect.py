"""What `offramp run` adds to a call, and to the start of a process, on a simulated device."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure, cost

WORKLOADS = Path(__file__).parent / "workloads"
# It imports the standard modules that both torch and offramp use, and has any attribute.
EMPTY_TORCH = """
import argparse, contextlib, copy, ctypes, functools, linecache, pickle, subprocess, typing, warnings

class Anything(type):
    def __getattr__(cls, name):
        return __getattr__(name)

def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return Anything(name, (), {"__init__": lambda *_: None})
"""


def measure(scratch: Path) -> Iterator[Figure]:
    for device, target in (("npu", "ascend"), ("hpu", "gaudi")):
        wrappers: list[str | Path] = [OFFRAMP, "rehearse", "--to", target, "--", OFFRAMP, "run", "--to", target, "--"]
        command = [*wrappers, sys.executable, WORKLOADS / "device_calls.py", device]
        times = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        for call, (redirected, plain) in times.items():
            yield Figure(f"run: {call} on {device}, added", redirected - plain, plain, "us", most_value=0.4)

    # Empty packages in place of torch and the vendor's leave only offramp's own share of the start.
    (scratch / "torch_npu.py").write_text("")
    (scratch / "torch.py").write_text(EMPTY_TORCH)
    script = scratch / "train.py"
    script.write_text("import torch\n")
    python = ["env", f"PYTHONPATH={scratch}", sys.executable, str(script)]
    plain_start = cost(*python, repeats=20).wall_seconds * 1e3
    wrapped = cost(*python[:2], OFFRAMP, "run", "--to", "ascend", "--", *python[2:], repeats=20).wall_seconds * 1e3
    yield Figure("run: start, added", wrapped - plain_start, plain_start, "ms", most_value=50)
    script.write_text("import torch, offramp\nofframp.activate('ascend')\n")
    activated = cost(*python, repeats=20).wall_seconds * 1e3
    yield Figure("activate: start to exit, added", activated - plain_start, plain_start, "ms")
