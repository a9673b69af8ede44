"""Gets each module's edited code from the offramp command, and keeps it for the next run."""

from __future__ import annotations

import contextlib
import importlib.util
import linecache
import marshal
import os
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from offramp.hooks.patches import around
from offramp.hooks.sites import user_path
from offramp.redirect import runtime, session

_LEFT_ALONE = set(session.settings["aware"].split(","))
_STANDARD = os.path.dirname(os.__file__) + os.sep
_FIELDS = 7  # of a finding in src/redirect/rewrite.h

edited_paths: set[str] = set()


def ask(*request: str, text: bytes = b"", flags: tuple[str, ...] = ()) -> list[bytes]:
    import subprocess

    command = [session.settings["offramp"], "redirect", *session.settings["flags"].split(), *flags, "--", *request]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, check=True).stdout.split(b"\0")[:-1]


def _cache_file(path: str) -> str:
    name = importlib.util.source_hash(f"{path} {session.settings['flags']} {sys.flags.optimize}".encode()).hex()
    return os.path.join(session.settings["cache"] or session.folder, "run", name)


def _edit(path: str, source: bytes) -> Any:
    text, unsafe, *fields = ask("source", path, text=source)
    rows = [[os.fsdecode(field) for field in fields[at : at + _FIELDS]] for at in range(0, len(fields), _FIELDS)]
    return text, compile(text, path, "exec", dont_inherit=True) if text else None, bool(unsafe), rows


def _cached(path: str, source: bytes, make: Callable[[], Any]) -> Any:
    stamp, cache = importlib.util.source_hash(session.settings["build"].encode() + source), _cache_file(path)
    with contextlib.suppress(OSError, EOFError, ValueError, TypeError), open(cache, "rb") as file:
        known, entry = marshal.loads(file.read())
        if known == stamp:
            return entry
    entry = make()
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(cache), 0o700, exist_ok=True)
        with open(f"{cache}.{os.getpid()}", "wb") as fresh:
            marshal.dump((stamp, entry), fresh)
        os.replace(fresh.name, cache)
    return entry


def support_code() -> CodeType:
    """The port's support module. Its file name is this session's, so that its frames count as offramp's."""

    def renamed(code: CodeType) -> CodeType:
        inner = tuple(renamed(part) if isinstance(part, CodeType) else part for part in code.co_consts)
        return code.replace(co_filename=f"{runtime.__file__}:support", co_consts=inner)

    return renamed(_cached("<support>", b"", lambda: compile(ask("support")[0], "", "exec", dont_inherit=True)))


def edited(path: str, source: bytes) -> tuple[bytes, CodeType | None]:
    """The edited text and its code, or nothing if there is nothing to edit."""
    text, code, unsafe, rows = _cached(path, source, lambda: _edit(path, source))
    for number, level, rule, line, column, message, remedy in rows:
        runtime.findings[int(number)] = finding = runtime.Finding(
            level, rule, path, int(line) - path.startswith("<cell"), int(column), message, remedy
        )
        if rule == "unsafe-edit":
            runtime.record(finding)
    runtime.unsafe_to_spawn |= unsafe and bool(user_path(path))
    if code:
        edited_paths.add(path)
    return text, code


def edited_module(name: str, path: str) -> CodeType | None:
    own = user_path(path)
    if name.partition(".")[0] in _LEFT_ALONE or (not own and path.startswith(_STANDARD) and "-packages/" not in path):
        return None
    with open(path, "rb") as file:
        source = file.read()
    return edited(path, source)[1] if own or b"torch" in source else None


def edit_imports() -> None:
    @around(SourceFileLoader, "get_code")
    def _(get_code: Any, loader: Any, name: str) -> Any:
        return edited_module(name or loader.name, loader.path) or get_code(loader, name)


def edit_torchscript(module: Any) -> None:
    """TorchScript compiles a function's text, so it is shown one with the edits that it can compile."""
    texts: dict[str, list[str]] = {}

    @around(module, "get_source_lines_and_file")
    def _(get_lines: Any, function: Any, *args: Any, **kwargs: Any) -> Any:
        path = get_lines(function, *args, **kwargs)[2]
        if path not in edited_paths:
            return get_lines(function, *args, **kwargs)
        if path not in texts:
            text = ask("source", path, text="".join(linecache.getlines(path)).encode(), flags=("--torchscript",))[0]
            texts[path] = text.decode().splitlines(keepends=True) or linecache.getlines(path)
        written = linecache.cache[path]
        linecache.cache[path] = (0, None, texts[path], path)
        try:
            return get_lines(function, *args, **kwargs)
        finally:
            linecache.cache[path] = written
