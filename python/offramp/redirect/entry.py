"""Edits the main program, which Python does not import."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.redirect import runtime, sources


def edit_main() -> None:
    when_imported("runpy", _edit_paths_that_runpy_runs)
    program = sys.argv[0] if getattr(sys, "argv", None) else ""
    if program in ("-c", "-", ""):
        sys.addaudithook(_run_text)
    elif os.path.isfile(program) and not program.endswith((".pyc", ".pyz", ".zip")):
        sys.path_hooks.insert(0, _Script(program).claim)


def _edit_paths_that_runpy_runs(runpy: Any) -> None:
    """A spawned process gets its main module in this way."""

    def compile_edited(source: bytes, path: str, mode: str) -> CodeType:
        return sources.edited(path, source)[1] or compile(source, path, mode, dont_inherit=True)

    runpy.compile = compile_edited


def _run_text(event: str, arguments: tuple[Any, ...]) -> None:
    """`python -c` and `python -` announce their program just before they run it."""
    if event == "cpython.run_command":
        code = None if "multiprocessing" in arguments[0][:40] else sources.edited("<string>", arguments[0].encode())[1]
    elif event == "cpython.run_stdin" and not sys.stdin.isatty() and not sys.flags.inspect:
        source = sys.stdin.buffer.read()
        code = sources.edited("<stdin>", source)[1] or compile(source, "<stdin>", "exec", dont_inherit=True)
    else:
        return
    if code:
        exec(code, vars(sys.modules["__main__"]))
        sys.exit()


class _Script:
    """Python first asks the path hooks whether its argument is something to import `__main__` from."""

    def __init__(self, program: str) -> None:
        self.path = os.path.abspath(program)
        self.asked = False
        self.code: CodeType | None = None

    def claim(self, entry: str) -> _Script:
        if self.asked or os.path.abspath(entry) != self.path:
            raise ImportError
        self.asked, self.path = True, entry
        self.code = sources.edited_module("__main__", entry)
        if self.code is None:
            raise ImportError
        return self

    def find_spec(self, name: str, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=self.path) if name == "__main__" else None  # type: ignore[arg-type]

    def get_code(self, name: str) -> CodeType:
        runtime.support.run_script = self.run
        return compile("__offramp__.run_script(globals())", "<offramp>", "exec")

    def run(self, names: dict[str, Any]) -> None:
        """Puts everything as it is for a script."""
        sys.path_importer_cache[self.path] = None
        sys.path.remove(self.path)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(os.path.realpath(self.path)))
        loader = SourceFileLoader("__main__", self.path)
        names.update(__file__=self.path, __spec__=None, __package__=None, __cached__=None, __loader__=loader)
        assert self.code
        exec(self.code, names)
