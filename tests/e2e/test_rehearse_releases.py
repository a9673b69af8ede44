"""The rehearsal against other releases of torch, and its stand-in against Huawei's real package."""

import ast
import json
import shutil
import subprocess
import sys

import pytest
import vendor_source
from rehearsing import TARGETS
from vendor_source import KEPT, rows


@pytest.mark.parametrize(("target", "package"), [("ascend", "torch_npu"), ("gaudi", "habana_frameworks.torch")])
def test_stand_in_has_every_name_that_a_port_emits(target, package):
    names = {row["name"]: row["kind"] for row in rows(f"{target}/names.tsv")}
    device = {"ascend": "npu", "gaudi": "hpu"}[target]
    emitted = {row["to"].replace(f"torch.{device}.", f"{package}.{device}.") for row in rows(f"{target}/cuda-api.tsv")}
    emitted = {name for name in emitted if name.startswith(package) and name.replace(".", "").isidentifier()}
    assert len(emitted) > 30
    assert {name for name in emitted - set(names) if names.get(name.rpartition(".")[0], "module") == "module"} == set()


def python_with(build):
    """An interpreter whose torch is PyPI's (a CUDA build) or conda-forge's CPU build, with the oldest Python."""
    source, release = build.split("-")
    folder = KEPT / build
    python = folder / "bin" / "python"
    if source == "conda" and not shutil.which("micromamba"):
        pytest.skip("needs micromamba")
    if not (folder / "ready").exists():
        if source == "conda":
            packages = [f"python={'3.9' if release == '2.7' else '3.12'}", f"pytorch-cpu={release}", "numpy", "pytest"]
            subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", *packages], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", f"torch=={release}.*", "numpy", "pytest"], check=True)
        (folder / "ready").touch()
    return python


@pytest.mark.extended
@pytest.mark.parametrize("build", ["pypi-2.7", "pypi-2.10", "conda-2.7", "conda-2.10"])
def test_other_torch_builds_and_trains(rehearse, free_port, build):
    python = python_with(build)
    for device, target in TARGETS.items():
        result = rehearse(f"--to {target}", [python, "device.py", device], status=0)
        assert result.stdout == "checked 13\n", result.stderr
        assert rehearse(f"--to {target}", [python, f"{target}_api.py"], status=0).stdout == "ok\n"
        assert rehearse(f"--to {target}", [python, "ranks.py", device, free_port], status=0).stdout.count("ok\n") == 2


DESCRIBE = """
    import importlib, inspect, json, sys, torch_npu
    def describe(value):
        try:
            return str(inspect.signature(value.__new__ if "__new__" in vars(value) else value)).replace("(self, ", "(")
        except (TypeError, ValueError):
            return None
    modules = [importlib.import_module(name) for name in sys.argv[1:]]
    print(json.dumps({m.__name__: {name: describe(getattr(m, name)) for name in dir(m)} for m in modules}))
"""


def parameter_names(signature):
    arguments = ast.parse(f"def f{signature}: pass").body[0].args
    return [each.arg for each in arguments.args if each.arg != "self"], [each.arg for each in arguments.kwonlyargs]


@pytest.mark.extended
@pytest.mark.parametrize("line", ["2.1", "2.7", rows("ascend/releases.tsv")[-1]["line"]])
def test_stand_in_matches_the_real_wheel(rehearse, line):
    version = next(row["torch_npu"] for row in rows("ascend/releases.tsv") if row["line"] == line)
    root = vendor_source.wheel("torch_npu", version)

    packages = ["torch_npu.npu", "torch_npu.npu.amp", "torch_npu.optim", "torch_npu.profiler", "torch_npu.distributed"]
    result = rehearse(f"--to ascend --torch {line}", ["python", "train.py", "torch_npu", *packages], script=DESCRIBE)
    ours = json.loads(result.stdout)
    table = {row["name"]: row for row in rows("ascend/names.tsv")}
    operators = {name: text for name, text in vendor_source.npu_operators(root).items() if name[0] != "_"}
    real = {*operators, *vendor_source.members(root, "torch_npu")}
    assert set(operators) <= set(ours["torch_npu"])
    assert {name for name in ours["torch_npu"] if name.startswith("npu_")} <= real
    signatures = {f"torch_npu.{name}": text for name, text in operators.items()}
    for package in packages:
        real = {name for name in vendor_source.members(root, package) if name[0] != "_"}
        signatures.update({f"{package}.{n}": vendor_source.definition(root, f"{package}.{n}")[1] for n in real})
        modules = {n for n in {*real, *ours[package]} if table.get(f"{package}.{n}", {}).get("kind") == "module"}
        made_in_cpp = {name for name in ours[package] if name.endswith("Tensor")}
        assert {name for name in ours[package] if name[0] != "_"} - modules - made_in_cpp == real - modules, package

    # The table holds the newest signature of each name.
    if line == rows("ascend/releases.tsv")[-1]["line"]:
        simulated = [name for name in signatures if table[name]["signature"] != "-"]
        assert len(simulated) > 90
        for name in simulated:
            owner, _, leaf = name.rpartition(".")
            assert table[name]["signature"] == signatures[name]
            assert parameter_names(ours[owner][leaf].replace("Ellipsis", "...")) == parameter_names(signatures[name])
