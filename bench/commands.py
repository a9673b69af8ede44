"""The commands and Python calls that have no target of their own, against the start of Python."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import OFFRAMP, Figure, cost


def measure(scratch: Path) -> Iterator[Figure]:
    start = 1000 * cost(sys.executable, "-c", "pass", repeats=20).wall_seconds
    commands: dict[str, list[str | Path]] = {"explain": [OFFRAMP, "explain", "torch.cuda.empty_cache"]}
    for servers in (1, 4096):
        hosts, table = scratch / f"hosts{servers}", scratch / f"table{servers}.json"
        addresses = (",".join(f"127.{1 + n // 256}.{n % 256}.{card}" for card in range(1, 9)) for n in range(servers))
        hosts.write_text("".join(f"node{n} device_ips={line}\n" for n, line in enumerate(addresses)))
        commands[f"ranktable new, {8 * servers} ranks"] = [
            *(OFFRAMP, "ranktable", "new", "--hostfile", hosts, "-o", table, "--force")
        ]
        commands[f"ranktable check, {8 * servers} ranks"] = [OFFRAMP, "ranktable", "check", table]
    config, pack = scratch / "config.json", scratch / "a.zip"
    config.write_text(json.dumps({"lr": 0.1}))
    commands["snapshot without a command"] = [OFFRAMP, "snapshot", "-o", pack, config]
    commands["compare, of that"] = [OFFRAMP, "compare", pack, pack]
    call = f"from offramp import ConfigChecker; ConfigChecker.compare({str(pack)!r}, {str(pack)!r}, {str(scratch)!r})"
    commands["ConfigChecker.compare, of that"] = [sys.executable, "-c", call]
    for name, command in commands.items():
        yield Figure(f"{name} : python -c pass", 1000 * cost(*command).wall_seconds, start, "ms")

    torch = cost(sys.executable, "-c", "import torch").wall_seconds
    yield Figure("doctor : import torch", cost(OFFRAMP, "doctor", "--to", "ascend").wall_seconds, torch, "s")
