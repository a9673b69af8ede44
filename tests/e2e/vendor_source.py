"""Reads the public names and signatures of a vendor's package from its source, which cannot be imported."""

import ast
import functools
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
KEPT = ROOT / "build" / "releases"


def rows(table):
    lines = [line.split("\t") for line in (ROOT / "data" / table).read_text().splitlines() if not line.startswith("#")]
    return [dict(zip(lines[0], line)) for line in lines[1:]]


def wheel(package, version, *options):
    """The root of a wheel from PyPI. The file is kept under build/."""
    pattern = f"{package}-{version}-*.whl"
    if not any(KEPT.glob(pattern)):
        download = ["download", "-q", "--no-deps", "--python-version", "3.11", "--only-binary", ":all:", "-d", KEPT]
        subprocess.run([sys.executable, "-m", "pip", *download, *options, f"{package}=={version}"], check=True)
    return zipfile.Path(next(KEPT.glob(pattern)))


def module_file(root, module):
    path = module.replace(".", "/")
    files = (root / (path + ending) for ending in ("/__init__.py", ".py", "/__init__.pyi", ".pyi"))
    return next((file for file in files if file.is_file()), None)


def statements(body):
    for node in body:
        if isinstance(node, (ast.If, ast.Try)):
            yield from statements(node.body + node.orelse)
        else:
            yield node


def signature(arguments, constants, skip=0):
    """Without annotations. A default that is neither a literal nor one of torch's is written `...`."""
    arguments = ast.parse(f"def f({ast.unparse(arguments)}): pass").body[0].args
    arguments.args, arguments.posonlyargs = (arguments.posonlyargs + arguments.args)[skip:], []
    for node in ast.walk(arguments):
        if isinstance(node, ast.arg):
            node.annotation = None

    def plain(default):
        default = constants.get(getattr(default, "id", None), default)
        unknown = default and any(isinstance(n, ast.Name) and n.id != "torch" for n in ast.walk(default))
        return ast.Constant(...) if unknown else default

    arguments.defaults = [plain(default) for default in arguments.defaults]
    arguments.kw_defaults = [plain(default) for default in arguments.kw_defaults]
    return f"({ast.unparse(arguments)})"


@functools.lru_cache(maxsize=256)
def members(root, module):
    """{name: (kind, signature)}. A name imported from elsewhere in the package is ("alias", its full name)."""
    file = module_file(root, module)
    package = module if file.name.startswith("__init__.") else module.rpartition(".")[0]
    found, constants = {}, {}
    for node in statements(ast.parse(file.read_bytes()).body):
        if isinstance(node, ast.FunctionDef):
            found[node.name] = "function", signature(node.args, constants)
        elif isinstance(node, ast.ClassDef):
            makers = [m for m in node.body if getattr(m, "name", "") in ("__init__", "__new__")]
            found[node.name] = "class", signature(makers[0].args, constants, skip=1) if makers else "-"
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            for target in getattr(node, "targets", None) or [node.target]:
                if isinstance(target, ast.Name):
                    found[target.id], constants[target.id] = ("value", "-"), node.value
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            source = ".".join(filter(None, (base, node.module)))
            if source.partition(".")[0] != module.partition(".")[0]:
                continue
            if not module_file(root, source):  # compiled code
                found.update({name.asname or name.name: ("value", "-") for name in node.names if name.name != "*"})
                continue
            for name in node.names:
                for each in exported(root, source) if name.name == "*" else [name.name]:
                    if source != module:
                        found[name.asname or each] = "alias", f"{source}.{each}"
    return found


@functools.lru_cache(maxsize=256)
def listed(root, module):
    """The names that the module's `__all__` spells out, or None without one."""
    for node in ast.parse(module_file(root, module).read_bytes()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "__all__":
            return [part.value for part in ast.walk(node.value) if isinstance(part, ast.Constant)]
    return None


def exported(root, module):
    """What `from module import *` gives."""
    names = listed(root, module)
    return [name for name in members(root, module) if not name.startswith("_")] if names is None else names


def definition(root, name):
    """(kind, signature, defining name), following aliases."""
    module, _, leaf = name.rpartition(".")
    kind, detail = members(root, module).get(leaf, ("module" if module_file(root, name) else "value", "-"))
    return definition(root, detail) if kind == "alias" else (kind, detail, name)


@functools.lru_cache(maxsize=2)
def all_text(root):
    files = [name for name in root.root.namelist() if name.endswith((".py", ".pyi", "/libtorch_npu.so"))]
    return b"\n".join(map(root.root.read, files))


def mentions(root, word):
    return re.search(rb"%s\b" % word.encode(), all_text(root)) is not None


def class_members(root, name):
    """None if the class may inherit or make up others."""
    module, _, leaf = name.rpartition(".")
    body = statements(ast.parse(module_file(root, module).read_bytes()).body)
    node = next(node for node in body if isinstance(node, ast.ClassDef) and node.name == leaf)
    names = {getattr(part, key, None) for part in ast.walk(node) for key in ("name", "id", "attr")}
    return None if node.bases or "__getattr__" in names else names


def defines(root, name):
    """Whether the dotted name exists. Of an object made at run time, any member that the wheel mentions does."""
    module, *rest = name.split(".")
    while rest:
        leaf, *rest = rest
        kind, detail = members(root, module).get(leaf, (None, None))
        if kind == "alias":
            module, _, leaf = detail.rpartition(".")
            rest.insert(0, leaf)
        elif kind is None and module_file(root, f"{module}.{leaf}"):
            module += f".{leaf}"
        elif kind is None and leaf not in (listed(root, module) or []):
            return False
        else:
            known = class_members(root, f"{module}.{leaf}") if kind == "class" and rest else None
            return rest[0] in known if known else all(mentions(root, word) for word in rest)
    return True


def npu_operators(root):
    """{name: signature} of the operators that torch_npu generates from their schemas."""
    text = (root / "torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml").read_text()
    operators = {}
    for section in re.findall(r"^(?:custom|custom_autograd):\n(.*?)^\w", text, re.M | re.S):
        for name, overload, schema in re.findall(r"func: '?(\w+)(\.\w+)?\((.*?)\) *->", section):
            parameters = [
                part.strip().rpartition(" ")[2] for part in re.split(r",\s+(?![^\[]*\])", re.sub(" *= *", "=", schema))
            ]
            if name not in operators or not overload:
                operators[name] = f"({', '.join(parameters)})".replace("''", "'")
    return operators
