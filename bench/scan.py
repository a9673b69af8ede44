"""`scan` and `port` on timm's source, against CPython's parser; and their start-up, against Python's."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure, cost

EXAMPLE = Path(__file__).parent.parent / "examples" / "shapes"
PARSE_ALL = (
    "import ast, pathlib, sys\nfor path in pathlib.Path(sys.argv[1]).rglob('*.py'): ast.parse(path.read_bytes())"
)
TARGET = ("--to", "ascend")


def measure(scratch: Path) -> Iterator[Figure]:
    timm = importlib.util.find_spec("timm")
    assert timm and timm.origin, "timm is not installed"
    copies = scratch / "copies"
    for number in range(10):
        shutil.copytree(Path(timm.origin).parent, copies / str(number) / "timm", ignore=shutil.ignore_patterns("*.pyc"))
    tree, out = copies / "0", scratch / "out"

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)

    parse = cost(sys.executable, "-c", PARSE_ALL, tree)
    scan = cost(OFFRAMP, "scan", tree, *TARGET, "--jobs", "2")
    yield Figure("scan timm, CPU time : ast.parse", scan.cpu_seconds, parse.cpu_seconds, "s", most_ratio=1.3)
    yield Figure("scan timm, 2 threads : ast.parse", scan.wall_seconds, parse.wall_seconds, "s", most_ratio=0.75)
    yield Figure("scan timm, memory : ast.parse", scan.peak_megabytes, parse.peak_megabytes, "MB", most_value=100)

    tenfold = cost(OFFRAMP, "scan", copies, *TARGET, "--jobs", "2", repeats=2)
    yield Figure("ten copies, memory : one", tenfold.peak_megabytes, scan.peak_megabytes, "MB", most_value=100)
    yield Figure(
        "ten copies, CPU time : ten times one", tenfold.cpu_seconds, 10 * scan.cpu_seconds, "s", most_ratio=1.2
    )

    port = cost(OFFRAMP, "port", tree, *TARGET, "--jobs", "2", "-o", out, before=clear)
    yield Figure("port timm : scan", port.wall_seconds, scan.wall_seconds, "s", most_ratio=1.5)

    start = 1000 * cost(sys.executable, "-c", "pass", repeats=20).wall_seconds
    one_file = cost(OFFRAMP, "scan", EXAMPLE / "train.py", *TARGET, repeats=20)
    yield Figure("scan one file : python -c pass", 1000 * one_file.wall_seconds, start, "ms", most_value=20)
    project = Path(os.environ.get("BENCH_PROJECT", EXAMPLE))
    small = cost(OFFRAMP, "port", project, *TARGET, "-o", out, before=clear, repeats=20)
    yield Figure(f"port {project.name} : python -c pass", 1000 * small.wall_seconds, start, "ms", most_value=50)
