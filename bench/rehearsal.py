"""The simulated devices against the plain CPU: agreement, time and memory."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure

WORKLOADS = Path(__file__).parent / "workloads"
TARGETS = {"npu": "ascend", "hpu": "gaudi"}


def command(device: str, *arguments: str | Path) -> list[str | Path]:
    wrapper: list[str | Path] = [] if device == "cpu" else [OFFRAMP, "rehearse", "--to", TARGETS[device], "--"]
    return [*wrapper, sys.executable, *arguments]


def seconds(device: str, *arguments: str) -> float:
    """Of CPU time, which other jobs disturb less than wall time. Nothing here runs in parallel."""
    start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(command(device, *arguments), check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start


def take_turns(workload: str, rounds: int) -> dict[str, float]:
    """The least time of each device's process, asked in turn so that all meet the same machine."""
    workers = {
        device: subprocess.Popen(
            command(device, WORKLOADS / "timed.py", device, workload),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        for device in ("cpu", *TARGETS)
    }
    best = dict.fromkeys(workers, float("inf"))
    for _ in range(rounds):
        for device, worker in workers.items():
            assert worker.stdin and worker.stdout
            print(file=worker.stdin, flush=True)
            best[device] = min(best[device], float(worker.stdout.readline()))
    for worker in workers.values():
        worker.communicate()
    return best


def last_numbers(device: str, workload: str) -> list[float]:
    """The workload's last line. What it prints before that is shown."""
    output = subprocess.run(command(device, WORKLOADS / workload, device), capture_output=True, text=True).stdout
    *remarks, numbers = output.splitlines()
    print(*remarks, sep="\n", end="\n" * bool(remarks))
    return [float(number) for number in numbers.split()]


def measure(scratch: Path) -> Iterator[Figure]:
    os.environ.update(OMP_NUM_THREADS="1", XDG_CACHE_HOME=str(scratch))
    start = "import torch; torch.ones(1, device={!r}).sum()"
    first = seconds("npu", "-c", start.format("npu"))
    runs = [[seconds(device, "-c", start.format(device)) for device in ("cpu", "npu")] for _ in range(7)]
    plain, later = map(min, zip(*runs))
    yield Figure("rehearse: first use, added to a start", first - plain, plain, "s", most_value=20)
    yield Figure("rehearse: later, added to a start", later - plain, plain, "s", most_value=0.2)

    step, tiny = take_turns("resnet", 20), take_turns("tiny", 40)
    for device in TARGETS:
        yield Figure(f"rehearse: ResNet-50 step on {device}", step[device], step["cpu"], "s", most_ratio=1.05)
        added = (tiny[device] - tiny["cpu"]) * 1e6
        yield Figure(f"rehearse: added to a tiny operator on {device}", added, tiny["cpu"] * 1e6, "us", most_value=1.5)
    early, late = last_numbers("npu", "long_run.py")
    yield Figure("rehearse: memory at step 10,000 and at step 1,000", late, early, "MB", most_ratio=1.01)
    for device in TARGETS:
        differing, entries = last_numbers(device, "opinfo.py")
        yield Figure(f"rehearse: OpInfo entries unlike the CPU on {device}", differing, entries, "", most_ratio=0.01)
