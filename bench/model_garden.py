"""`port` on the Model Garden's ResNet, and `scan` on its whole package against CPython's parser."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure, cost
from scan import PARSE_ALL, TARGET


def measure(scratch: Path) -> Iterator[Figure]:
    tree, out = scratch / "garden", scratch / "out"
    install = ["install", "--quiet", "--no-deps", "--no-compile", "--target", str(tree), "tf-models-official==2.6.0"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def clear() -> None:
        shutil.rmtree(out, ignore_errors=True)

    resnet = tree / "official" / "vision" / "image_classification" / "resnet"
    flags = ("--distributed", "--main", "resnet_ctl_imagenet_main.py", "-o", out)
    start = 1000 * cost(sys.executable, "-c", "pass", repeats=20).wall_seconds
    port = cost(OFFRAMP, "port", resnet, *TARGET, *flags, before=clear, repeats=20)
    yield Figure("port resnet : python -c pass", 1000 * port.wall_seconds, start, "ms", most_value=40)

    parse = cost(sys.executable, "-c", PARSE_ALL, tree, repeats=10)
    scan = cost(OFFRAMP, "scan", tree, *TARGET, "--jobs", "2", repeats=10)
    yield Figure("scan Model Garden, CPU time : ast.parse", scan.cpu_seconds, parse.cpu_seconds, "s", most_ratio=1.3)
    yield Figure(
        "scan Model Garden, 2 threads : ast.parse", scan.wall_seconds, parse.wall_seconds, "s", most_ratio=0.75
    )
    yield Figure(
        "scan Model Garden, memory : ast.parse", scan.peak_megabytes, parse.peak_megabytes, "MB", most_value=100
    )
