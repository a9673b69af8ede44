"""`snapshot` and `compare` beside msprobe, which is installed in build/msprobe. Times are CPU times."""

from __future__ import annotations

import json
import os
import random
import runpy
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from collections.abc import Iterator
from pathlib import Path

import openpyxl
from harness import OFFRAMP, Figure, cost

ROOT = Path(__file__).resolve().parents[1]
SEEDED = ROOT / "tests/e2e/fixtures/pack/seeded.py"
PEER = ROOT / "build/msprobe"
RANKS, STEPS, TENSORS = 64, 10, 300

FINGERPRINTS = """
import json, sys, time, torch
from msprobe.core.config_check.checkers.weights_checker import collect_weights_data
from offramp.snapshot.fingerprint import Fingerprints
from offramp.snapshot.pytorch import tensor_view

fingerprints = Fingerprints(sys.argv[1] + "/fingerprint.so")
def ours(model):
    return [fingerprints.of(tensor_view(torch, weight)) for weight in model.parameters()]
def seconds(work):
    start = time.process_time()
    work(model)
    return time.process_time() - start

model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, bias=False) for _ in range(6)))
figures = {}
for dtype in ("float32", "bfloat16"):
    model.to(getattr(torch, dtype))
    figures[dtype] = [min(times) for times in zip(*((seconds(ours), seconds(collect_weights_data)) for _ in range(7)))]
print(json.dumps(figures))
"""

# Counts what a step costs once the recording is over: its time, and the Python calls that it makes.
LATER_STEPS = """
import cProfile, json, time, torch
model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
def train(steps):
    start = time.process_time()
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.randn(8, 16)), torch.randint(4, (8,))).backward()
        optimizer.step()
    return (time.process_time() - start) / steps * 1e6
train(10)
with cProfile.Profile() as profile:
    train(1)
print(json.dumps([min(train(100) for _ in range(40)), sum(entry.callcount for entry in profile.getstats())]))
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def install_peer() -> None:
    """It shares this environment's torch, and changes nothing here."""
    if not (PEER / "bin/msprobe").exists():
        output(sys.executable, "-m", "venv", PEER)
        shared = "".join(f"{folder}\n" for folder in sys.path if folder.endswith("-packages"))
        Path(sysconfig.get_path("purelib", vars={"base": PEER}), "shared.pth").write_text(shared)
        output(PEER / "bin/pip", "install", "--quiet", "mindstudio-probe==26.2.0")


def peer_compares(bench: Path, other: Path, folder: Path) -> list[str | Path]:
    return [PEER / "bin/msprobe", "config_check", "-c", bench, other, "-o", folder]


def detection(scratch: Path) -> Iterator[Figure]:
    cases = runpy.run_path(str(SEEDED))
    different, harmless = cases["DIFFERENT"], cases["HARMLESS"]
    for tool, python in (("offramp", sys.executable), ("msprobe", PEER / "bin/python")):
        (scratch / tool).mkdir()
        output(python, SEEDED, tool, scratch / tool)
    code = "import sys\nfrom msprobe.core.config_check import ConfigChecker as C\nfor name in sys.argv[2:]:\n try: "
    code += "C.compare(f'{sys.argv[1]}/base.zip', f'{sys.argv[1]}/{name}.zip', f'{sys.argv[1]}/{name}/result')\n"
    code += " except Exception as error: print(name, repr(error), file=sys.stderr)"
    output(PEER / "bin/python", "-c", code, scratch / "msprobe", *different, *harmless)

    def peer_alarms(name: str) -> bool:
        book = scratch / "msprobe" / name / "result/result.xlsx"
        return book.exists() and any(row[1] != "pass" for row in [*openpyxl.load_workbook(book)["summary"].values][1:])

    def verdict(name: str) -> str:
        packs = (scratch / "offramp" / f"{pack}.zip" for pack in ("base", name))
        return subprocess.run([OFFRAMP, "compare", *packs], stdout=subprocess.PIPE, text=True).stdout.split("\n")[0]

    missed = sum(cause not in verdict(name) for name, (_, cause) in different.items())
    peer_missed = sum(not peer_alarms(name) for name in different)
    yield Figure(f"of {len(different)} differences, missed or not named first", missed, peer_missed, "", most_value=1)
    alarms = sum(verdict(name) != "The runs agree." for name in harmless)
    yield Figure(
        f"of {len(harmless)} harmless pairs, alarms", alarms, sum(map(peer_alarms, harmless)), "", most_value=1
    )


def fingerprinting() -> Iterator[Figure]:
    session = output(OFFRAMP, "snapshot-begin")
    code = f"import sys; sys.path.insert(0, {session!r})\n{FINGERPRINTS}"
    figures = json.loads(output(PEER / "bin/python", "-c", code, session).splitlines()[-1])
    shutil.rmtree(session)
    for dtype, times_faster in (("float32", 2), ("bfloat16", 15)):
        ours, peer = figures[dtype]
        yield Figure(f"fingerprint 100M {dtype} weights", ours * 1000, peer * 1000, "ms", most_ratio=1 / times_faster)


def write_large_packs(ours: Path, peers: Path, seed: int) -> None:
    """The same made-up run in both formats. No two ranks are alike, and after step 0 no two packs are."""
    with zipfile.ZipFile(ours, "w", zipfile.ZIP_DEFLATED) as a, zipfile.ZipFile(peers, "w", zipfile.ZIP_DEFLATED) as b:
        a.writestr("manifest.json", json.dumps({"format": "offramp-pack", "version": 1, "steps": STEPS}))
        for rank in range(RANKS):
            for step in range(STEPS):
                source = random.Random(f"{rank} {step} {step and seed}")
                names = (f"model.layers.{i // 10}.block{i % 10}.weight" for i in range(TENSORS))
                figures = {n: {key: source.random() for key in ("max", "min", "mean", "norm")} for n in names}
                b.writestr(f"weights/step{step}/rank{rank}/weight.json", json.dumps(figures, indent=4))
                for held in figures.values():
                    sketch = [round(source.random(), 10) for _ in range(4)]
                    held.update({key: round(value, 10) for key, value in held.items()})
                    held.update(dtype="float32", shape=[512, 512], hash=f"{source.getrandbits(64):016x}")  # type: ignore[call-overload]
                    held.update(nonfinite=0, sketch=sketch)  # type: ignore[call-overload]
                a.writestr(f"weights/rank{rank}/step{step}.json", json.dumps(figures, separators=(",", ":")))


def comparing(scratch: Path) -> Iterator[Figure]:
    packs = {name: (scratch / f"ours_{name}.zip", scratch / f"peer_{name}.zip") for name in ("a", "b")}
    for seed, pair in enumerate(packs.values()):
        write_large_packs(*pair, seed)
    folder = scratch / "result"

    def clear() -> None:
        shutil.rmtree(folder, ignore_errors=True)

    peer = cost(*peer_compares(packs["a"][1], packs["b"][1], folder), repeats=1, before=clear)
    for index, kind in enumerate(("our", "msprobe's")):
        ours = cost(OFFRAMP, "compare", packs["a"][index], packs["b"][index], "-o", folder, before=clear)
        name = f"compare {RANKS} ranks by {STEPS} steps, {kind} packs"
        yield Figure(name, ours.cpu_seconds, peer.cpu_seconds, "s", most_ratio=1 / 20)
        yield Figure("  its memory", ours.peak_megabytes, peer.peak_megabytes, "MiB", most_ratio=1 / 4)


def afterwards(scratch: Path) -> Iterator[Figure]:
    plain: list[str | Path] = [sys.executable, "-c", LATER_STEPS]
    recorded = [OFFRAMP, "snapshot", "-o", scratch / "later.zip", "--", *plain]
    runs = [[json.loads(output(*command)) for command in (recorded, plain)] for _ in range(3)]
    ours, alone = (min(side) for side in zip(*runs))
    yield Figure("a step after the recording, against none", ours[0], alone[0], "us", most_ratio=1.02)
    yield Figure("  its function calls", ours[1], alone[1], "", most_ratio=1)


def measure(scratch: Path) -> Iterator[Figure]:
    os.environ["OMP_NUM_THREADS"] = "1"
    install_peer()
    yield from comparing(scratch)
    yield from fingerprinting()
    yield from afterwards(scratch)
    yield from detection(scratch)
