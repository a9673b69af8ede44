"""Reads which names a wheel defines, without importing it."""

import ast
import functools
import zipfile


class Wheel:
    def __init__(self, path):
        self.archive = zipfile.ZipFile(path)
        self.files = set(self.archive.namelist())
        self.module = functools.cache(self._module)

    def _module(self, dotted):
        """A module's statements and its package, or None."""
        path = dotted.replace(".", "/")
        for name, package in ((f"{path}/__init__.py", dotted), (f"{path}.py", dotted.rpartition(".")[0])):
            if name in self.files:
                return ast.parse(self.archive.read(name)).body, package
        return None

    def member(self, owner, name):
        """A module's dotted name, a class or function, True for anything else, or None if there is no such name."""
        if isinstance(owner, ast.ClassDef):
            return self._bound(owner.body, name, "")
        if not isinstance(owner, str):
            return True  # of an object made at run time, which the source does not show
        body, package = self.module(owner)
        return self._bound(body, name, package) or (f"{owner}.{name}" if self.module(f"{owner}.{name}") else None)

    def _bound(self, body, name, package):
        for node in reversed(body):
            found = None
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                found = node if node.name == name else None
            elif isinstance(node, (ast.Assign, ast.AnnAssign)):
                stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
                found = any(n.id == name for n in stored)
            elif isinstance(node, ast.ImportFrom):
                found = self._imported(node, name, package)
            elif isinstance(node, (ast.If, ast.Try)):
                found = self._bound(node.body + node.orelse, name, package)
            if found:
                return found
        return None

    def _imported(self, node, name, package):
        base = package.rsplit(".", node.level - 1)[0] if node.level else ""
        source = ".".join(filter(None, [base, node.module]))
        for item in node.names:
            if (item.asname or item.name) == name:
                if self.module(f"{source}.{item.name}") and source == package:
                    return f"{source}.{item.name}"
                return self.member(source, item.name) if self.module(source) and source != package else True
            if item.name == "*" and self.module(source):
                body, inner = self.module(source)
                listed = [n.value for n in body if isinstance(n, ast.Assign) and ast.unparse(n.targets[0]) == "__all__"]
                public = repr(name) in ast.unparse(listed[0]) if listed else not name.startswith("_")
                if public and (found := self._bound(body, name, inner)):
                    return found
        return None

    def find(self, dotted):
        top, *rest = dotted.split(".")
        return functools.reduce(lambda owner, name: owner and self.member(owner, name), rest, top)
