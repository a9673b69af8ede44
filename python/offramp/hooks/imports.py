"""Runs code around the import of a module, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Around = Callable[[ModuleType], AbstractContextManager[object]]

_hooks: dict[str, list[Around]] = {}


def around_import(name: str, hook: Around) -> None:
    """Enters `hook(module)` while the module's body runs. "*" stands for every top-level module that has a file."""
    # First, also before a finder that an outer wrapper has added since.
    sys.meta_path[:] = [_finder, *(finder for finder in sys.meta_path if finder is not _finder)]
    _hooks.setdefault(name, []).append(hook)


def when_imported(name: str, action: Callable[[Any], object]) -> None:
    """Calls `action(module)` once the module is imported, which may be now. Actions run in the order given."""

    @contextmanager
    def afterwards(module: ModuleType) -> Iterator[None]:
        yield
        action(module)

    if sys.modules.get(name) is None:
        around_import(name, afterwards)
    else:
        action(sys.modules[name])


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        general = [] if "." in name else _hooks.get("*", [])
        if name in self._asking or not (general or name in _hooks):
            return None
        self._asking.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module") and (spec.has_location or name in _hooks):
            spec.loader = _Loader(spec.loader, general + _hooks.get(name, [])[::-1])  # type: ignore[assignment]
        return spec


_finder = _Finder()


class _Loader:
    def __init__(self, loader: Any, hooks: list[Around]) -> None:
        self._loader, self._hooks = loader, hooks

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with ExitStack() as entered:
            for hook in self._hooks:
                entered.enter_context(hook(module))
            self._loader.exec_module(module)
