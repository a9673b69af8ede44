"""What the tests of rank tables and `offramp launch` share."""

import json
import re
import time
from pathlib import Path

FIXTURES = Path(__file__).parent / "fixtures" / "launch"


def table(*devices):
    """A sound table of version 1.0 with these device ids on each server. Every address is on loopback."""
    ranks = iter(range(100_000))
    servers = [
        {
            "server_id": f"127.0.0.{number}",
            "device": [
                {"device_id": str(one), "device_ip": f"127.0.{number}.{one + 1}", "rank_id": str(next(ranks))}
                for one in ids
            ],
        }
        for number, ids in enumerate(devices, 1)
    ]
    return {"status": "completed", "version": "1.0", "server_count": str(len(servers)), "server_list": servers}


def save(folder, contents, name="table.json"):
    (folder / name).write_text(json.dumps(contents, indent=1))
    return name


def lines_by_rank(output):
    ranks = {}
    for rank, line in re.findall(r"^\[rank (\d+)\] (.*)$", output, re.MULTILINE):
        ranks.setdefault(int(rank), []).append(line)
    return dict(sorted(ranks.items()))


def environments(output):
    """Each rank's variables, from what `env` printed."""
    return {
        rank: dict(line.split("=", 1) for line in lines if "=" in line) for rank, lines in lines_by_rank(output).items()
    }


def column(ranks, name):
    return [variables.get(name) for variables in ranks.values()]


def eventually(condition, seconds=30):
    limit = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < limit, "it did not come to pass"
        time.sleep(0.02)


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
