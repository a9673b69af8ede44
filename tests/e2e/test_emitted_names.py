"""Every name that `port` or `run` writes exists: in the support module or, for Ascend, in the real wheels."""

import ast
import builtins
import re
import symtable

import pytest
import vendor_source
from snippets import read_snippets
from vendor_source import ROOT, rows

RELEASES = {row["line"]: row for row in rows("ascend/releases.tsv")}
# The smallest build of torch on PyPI. Its Python source is that of every platform.
SMALL_TORCH = ("--platform", "macosx_14_0_arm64")
VENDOR_NAME = re.compile(r"\btorch[._]npu(?:\.\w+)+")
# Where the support module keeps torch.npu in a portable port.
ACCELERATOR = re.compile(r"^(?:device_compat\.)?accelerator\b")
APIS = sorted({row["api"] for of in ("torch", "ascend", "gaudi", "portable") for row in rows(f"{of}/cuda-api.tsv")})
ASKED = {owner: {row["to"] for row in rows(f"{owner}/cuda-api.tsv")} for owner in ("gaudi", "ascend", "torch")}
# Functions of the support module that never run on Ascend.
FOR_GAUDI = ASKED["gaudi"] - ASKED["ascend"] - ASKED["torch"]


def uses_of(api):
    """Scripts that use a CUDA name in each way that a row's conditions tell apart."""
    name = api.replace("*", "other")
    if name.startswith("."):
        name = "x" + name
    owner, _, leaf = name.rpartition(".")
    start = f"import torch, {name.partition('.')[0]}\n"
    plain = f"{start}{name}()\nresult = {name}()\nvalue = {name}\n"
    yield plain
    yield plain + "scaler.load_state_dict(state)\nkind = torch.profiler.ProfilerActivity.CUDA\n"
    if owner and "(" not in name:
        yield f"from {owner} import {leaf}\n{leaf}()\n"


def write_inputs(project):
    files = {f"use{n}.py": text for n, text in enumerate(text for api in APIS for text in uses_of(api))}
    folders = [project({name: text for name, text in files.items() if "load_state" not in text}, "tables")]
    folders.append(project({name: text for name, text in files.items() if "load_state" in text}, "resuming"))
    cases = [case for case in read_snippets() if case.target == "ascend"]
    files = {f"case{n}/{path}": text.encode() for n, case in enumerate(cases) for path, text in case.sources().items()}
    return [*folders, project(files, "cases")]


def npu_branch(node):
    """The side of `a if ACCELERATOR == "npu" else b` that an Ascend machine takes, or None."""
    test = re.fullmatch(r"ACCELERATOR == '(\w+)'", ast.unparse(node.test)) if isinstance(node, ast.IfExp) else None
    return test and (node.body if test[1] == "npu" else node.orelse)


def names_in(tree):
    """Dotted names under torch and torch_npu, and `.member` for a member that is named after the NPU."""
    tree.body = [node for node in tree.body if getattr(node, "name", "") not in FOR_GAUDI]
    imported = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported.update({item.asname or item.name: item.name for item in node.names})
        elif isinstance(node, ast.ImportFrom):
            imported.update({item.asname or item.name: f"{node.module}.{item.name}" for item in node.names})
    names, pending = set(imported.values()), [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Attribute) and re.fullmatch(r"[\w.]+", ast.unparse(node)):
            first, _, rest = ast.unparse(node).removeprefix("support.").partition(".")
            names.add(f"{imported.get(first, first)}.{rest}")
        elif isinstance(node, ast.Constant) and VENDOR_NAME.fullmatch(str(node.value)):
            names.add(node.value)
        if isinstance(node, ast.Attribute) and "npu" in node.attr.split("_"):
            names.add(f".{node.attr}")
        pending += [npu_branch(node)] if npu_branch(node) else ast.iter_child_nodes(node)
    names = {ACCELERATOR.sub("torch.npu", name) for name in names}
    return {
        name for name in names if re.match(r"\.|torch(_npu)?\.(?!hpu|cuda)", name) and not name.endswith(("*", "."))
    }


def names_in_file(path):
    try:
        return names_in(ast.parse(path.read_bytes())) if path.exists() else set()
    except SyntaxError:
        assert "case" in str(path), path  # a case may be written for a later Python
        return set()


def names_of_ports(offramp, project, line):
    names = set()
    for folder in write_inputs(project):
        before = {path.relative_to(folder): names_in_file(path) for path in folder.rglob("*.py")}
        for number, flags in enumerate(["ascend", "ascend --chip 910", "portable --chip 910"]):
            output = folder.with_name(f"{folder.name}-{number}")
            result = offramp("port", folder, "-o", output, "--torch", line, "--format", "json", "--to", *flags.split())
            manual = [finding for finding in result.findings if finding["level"] == "manual"]
            for path in output.rglob("*.py"):
                # A use that is left to the user may reach the vendor's module through a ported import.
                left = " ".join(finding["message"] for finding in manual if output / finding["path"] == path)
                new = names_in_file(path) - before.get(path.relative_to(output), set())
                names |= {name for name in new if f".{name.rpartition('.')[2]} " not in left}
            names.update(*(VENDOR_NAME.findall(finding["remedy"]) for finding in result.findings))
    return names


def names_of_run(offramp, line):
    support = ast.parse(offramp("redirect", "--to", "ascend", "--torch", line, "support", status=0).stdout.rstrip("\0"))
    return names_in(support).union(*map(names_in_file, (ROOT / "python/offramp/redirect").glob("*.py")))


def advised_operators(line):
    def number(version):
        return [int(part) for part in version.split(".")]

    for row in rows("fused.tsv"):
        if all(number(line) >= number(oldest) for oldest in re.findall(r">=([\d.]+)", row["when"])):
            yield from VENDOR_NAME.findall(f"{row['replacement']} {row['note']}")


@pytest.mark.extended
@pytest.mark.parametrize("line", RELEASES)
def test_release_has_every_emitted_name(offramp, project, line):
    vendor = vendor_source.wheel("torch_npu", RELEASES[line]["torch_npu"])
    torch = vendor_source.wheel("torch", RELEASES[line]["torch"], *SMALL_TORCH)
    operators = vendor_source.npu_operators(vendor)

    def exists(name):
        if name.startswith((".", "torch_npu._C.")):
            return vendor_source.mentions(vendor, name.rpartition(".")[2])
        name = re.sub(r"^torch\.npu\b", "torch_npu.npu", name)
        if name.startswith("torch_npu."):
            return name.removeprefix("torch_npu.") in operators or vendor_source.defines(vendor, name)
        return vendor_source.defines(torch, name)

    made_up = ["torch.npu.clock_rate_in_hertz", "torch.npu.mstx.synchronize", "torch.amp.Unscaler", ".npu_handle_of"]
    assert not any(map(exists, made_up))
    names = names_of_ports(offramp, project, line) | names_of_run(offramp, line) | set(advised_operators(line))
    print(f"torch {line}: {len(names)} names")
    lacking = sorted(name for name in names if not exists(name))
    assert not lacking, " ".join(lacking)

    # The inputs reach every rewrite that holds for all releases.
    always = {row["to"] for row in rows("ascend/cuda-api.tsv") if row["action"] == "rename" and row["when"] == "-"}
    assert {re.sub(r".*\)", "", name) for name in always} - names == set()


def globals_read(table):
    names = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced() and symbol.is_global()}
    return names.union(*map(globals_read, table.get_children()))


@pytest.mark.parametrize("target", ["ascend", "gaudi", "portable"])
def test_the_support_module_is_whole_for_each_name_alone(offramp, project, target):
    modules = 0
    for number, api in enumerate(APIS):
        root = project({"a.py": next(uses_of(api))}, f"use{number}")
        offramp("port", root, "--to", target, "--in-place", "--force")
        for module in root.glob("device_compat.py"):
            table = symtable.symtable(module.read_text(), module.name, "exec")
            bound = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_local()} | set(dir(builtins))
            asked = re.findall(r"\bdevice_compat\.(\w+)", (root / "a.py").read_text())
            assert globals_read(table).union(asked) - bound == set(), api
            modules += 1
    assert modules > 30
