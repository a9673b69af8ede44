"""Reads the public names and signatures of a vendor's package from its source, which cannot be imported."""

import ast
import re
from pathlib import Path


def module_file(root, module):
    path = Path(root, *module.split("."))
    return next((file for file in (path / "__init__.py", path.with_suffix(".py")) if file.is_file()), None)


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


def members(root, module):
    """{name: (kind, signature)}. A name imported from elsewhere in the package is ("alias", its full name)."""
    file = module_file(root, module)
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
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


def exported(root, module):
    """What `from module import *` gives."""
    for node in ast.parse(module_file(root, module).read_bytes()).body:
        if isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "__all__":
            return ast.literal_eval(node.value)
    return [name for name in members(root, module) if not name.startswith("_")]


def definition(root, name):
    """(kind, signature, defining name), following aliases."""
    module, _, leaf = name.rpartition(".")
    kind, detail = members(root, module).get(leaf, ("module" if module_file(root, name) else "value", "-"))
    return definition(root, detail) if kind == "alias" else (kind, detail, name)


def npu_operators(root):
    """{name: signature} of the operators that torch_npu generates from their schemas."""
    text = Path(root, "torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml").read_text()
    operators = {}
    for section in re.findall(r"^(?:custom|custom_autograd):\n(.*?)^\w", text, re.M | re.S):
        for name, overload, schema in re.findall(r"func: '?(\w+)(\.\w+)?\((.*?)\) *->", section):
            parameters = [
                part.strip().rpartition(" ")[2] for part in re.split(r",\s+(?![^\[]*\])", re.sub(" *= *", "=", schema))
            ]
            if name not in operators or not overload:
                operators[name] = f"({', '.join(parameters)})".replace("''", "'")
    return operators
