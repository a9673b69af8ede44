"""What `offramp launch` costs beside torchrun."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure, cost

# torchrun's store would listen on every interface, so it runs in a network that has only loopback.
LOOPBACK_ONLY = Path(__file__).parents[1] / "tests/e2e/fixtures/launch/loopback_only.py"


def measure(scratch: Path) -> Iterator[Figure]:
    ours = cost(OFFRAMP, "launch", "--to", "ascend", "-n", "8", "--", "true", repeats=20)
    own_user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    isolated = ["unshare", "--net", *own_user, sys.executable, str(LOOPBACK_ONLY)]
    theirs = cost(
        *isolated, OFFRAMP.with_name("torchrun"), "--nproc_per_node=8", "--master_addr=127.0.0.1", "--no_python", "true"
    )
    yield Figure(
        "launch 8 ranks, start to exit", ours.wall_seconds * 1e3, theirs.wall_seconds * 1e3, "ms", most_value=50
    )
    yield Figure("launch 8 ranks, peak memory", ours.peak_megabytes, theirs.peak_megabytes, "MB")
