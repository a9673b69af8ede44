"""What the parts of the benchmark share."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

OFFRAMP = Path(sys.executable).parent / "offramp"


@dataclass
class Figure:
    name: str
    value: float
    baseline: float
    unit: str
    most_ratio: float | None = None
    most_value: float | None = None

    def __str__(self) -> str:
        ratio = self.value / self.baseline
        target = ""
        if self.most_ratio is not None:
            target = f"ratio <= {self.most_ratio:g}: {'met' if ratio <= self.most_ratio else 'MISSED'}"
        elif self.most_value is not None:
            target = f"< {self.most_value:g} {self.unit}: {'met' if self.value < self.most_value else 'MISSED'}"
        value, baseline = (f"{number:.4g} {self.unit}" for number in (self.value, self.baseline))
        return f"{self.name:<52}{value:>12}{baseline:>12}{ratio:>8.2f}  {target}"


@dataclass
class Cost:
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def cost(*command: str | Path, repeats: int = 5, before: Callable[[], object] = lambda: None) -> Cost:
    """The least time and the most memory over several runs. Exit status 1 only means findings."""
    runs = []
    for _ in range(repeats):
        before()
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        runs.append((time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 1):
            raise subprocess.CalledProcessError(process.returncode, command)
    wall, cpu, peak = zip(*runs)
    return Cost(min(wall), min(cpu), max(peak))
