"""Builds the vendor's package from data/<vendor>/names.tsv: its names and signatures over our behaviour."""

from __future__ import annotations

import importlib
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from offramp.hooks.session import Session

_session: Session


def offer(session: Session) -> None:
    global _session
    _session = session
    sys.meta_path.insert(0, _Package())
    for other in session.settings["other_packages"].split(","):
        if PathFinder.find_spec(other) is not None:
            sys.modules[other] = None  # type: ignore[assignment]


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "0").lower() in ("1", "true")


def vendor() -> Any:
    return importlib.import_module(f"offramp.rehearsal.{_session.settings['target']}")


def resolve(name: str) -> Any:
    """The object with this dotted name, importing what that takes."""
    owner, _, leaf = name.rpartition(".")
    if owner:
        parent = resolve(owner)
        if hasattr(parent, leaf):
            return getattr(parent, leaf)
    return importlib.import_module(name)


class _Package:
    def __init__(self) -> None:
        self._modules: dict[str, dict[str, dict[str, str]]] = {}

    def _members(self, module: str) -> dict[str, dict[str, str]]:
        if not self._modules:
            for row in _session.table(f"{_session.settings['target']}/names"):
                owner, _, leaf = row["name"].rpartition(".")
                self._modules.setdefault(owner, {})[leaf] = row
        here = "lazy" if is_set("PT_HPU_LAZY_MODE") else "eager", _session.settings["torch"]
        rows = self._modules.get(module, {})
        return {leaf: row for leaf, row in rows.items() if not set(here) & set(row["absent"].split(","))}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] != _session.settings["package"]:
            return None
        owner, _, leaf = name.rpartition(".")
        # A package can hold a class of the same name as one of its modules; the module then has members.
        row = self._members(owner).get(leaf)
        if row is None or (row["kind"] != "module" and not self._members(name)):
            return None
        return ModuleSpec(name, self, origin="offramp rehearse", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        members = self._members(spec.name)

        class StandIn(ModuleType):
            def __setattr__(self, name: str, value: Any) -> None:
                # Importing a module must not hide the class that its package names after it.
                if not isinstance(value, ModuleType) or members.get(name, {}).get("kind", "module") == "module":
                    super().__setattr__(name, value)

        return StandIn(spec.name)

    def exec_module(self, module: Any) -> None:
        members = self._members(module.__name__)

        def build(leaf: str) -> Any:
            row = members.get(leaf)
            if row is None or row["behaviour"] == "on import":
                raise AttributeError(f"module '{module.__name__}' has no attribute '{leaf}'")
            value = _build(row)
            if row["kind"] != "state":
                vars(module)[leaf] = value
            return value

        module.__getattr__ = build
        loaded = [leaf for leaf, row in members.items() if row["behaviour"] != "on import"]
        module.__dir__ = lambda: sorted({*vars(module), *loaded})
        module.__all__ = [leaf for leaf in loaded if not leaf.startswith("_") and members[leaf]["kind"] != "module"]
        if module.__name__ != "habana_frameworks":
            import torch  # noqa: F401

            vendor().on_import(module)


def _build(row: dict[str, str]) -> Any:
    name, kind, behaviour = row["name"], row["kind"], row["behaviour"]
    if kind == "module":
        return importlib.import_module(name)
    if kind == "alias":
        return resolve(behaviour)
    if behaviour == "-":
        return not_simulated(name, kind)
    if behaviour.startswith("="):
        constant = eval(behaviour[1:])
        target = constant if kind == "value" else lambda *args, **kwargs: constant
    else:
        target = resolve(behaviour if behaviour.startswith("torch.") else f"offramp.rehearsal.{behaviour}")
    if kind == "state":
        return target()
    return target if row["signature"] == "-" else _with_signature(name, kind, row["signature"], target)


def not_simulated(name: str, kind: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> None:
        _session.record("not-simulated", name)
        raise NotImplementedError(f"{name} exists on the target, but a rehearsal cannot run it")

    return type(name.rpartition(".")[2], (), {"__init__": refuse}) if kind == "class" else refuse


def _with_signature(name: str, kind: str, signature: str, target: Any) -> Any:
    """Vendors name the same parameter differently, so a function's arguments go on by position; a class's by name."""
    import ast

    import torch

    module, _, leaf = name.rpartition(".")
    parameters = ast.parse(f"def f{signature}: pass").body[0].args  # type: ignore[attr-defined]
    passed = [f"{p.arg}={p.arg}" if kind == "class" else p.arg for p in parameters.args]
    passed += [f"*{parameters.vararg.arg}"] if parameters.vararg else []
    passed += [f"{p.arg}={p.arg}" for p in parameters.kwonlyargs]
    passed += [f"**{parameters.kwarg.arg}"] if parameters.kwarg else []
    call = ", ".join(passed)
    if kind == "class" and isinstance(target, type):
        method = "__new__" if "__new__" in vars(target) else "__init__"
        source = f"class {leaf}(_target):\n def {method}(self, {signature[1:]}: return _target.{method}(self, {call})"
    else:
        source = f"def {leaf}{signature}: return _target({call})"
    scope = {"__name__": module, "_target": target, "torch": torch}
    exec(compile(source, os.path.join(os.path.dirname(__file__), name), "exec"), scope)
    return scope[leaf]
