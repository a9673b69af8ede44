"""offramp.activate(): `offramp run` for a process that has started already."""

from __future__ import annotations

import ast
import atexit
import dis
import gc
import linecache
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from offramp import redirect
from offramp.hooks.session import Session
from offramp.hooks.sites import stack, user_path
from offramp.program import find_program


def activate(flags: list[str], caller: FrameType) -> None:
    if hasattr(redirect, "session"):
        if redirect.session.settings["target"] != flags[1]:
            raise RuntimeError(f"this process runs on {redirect.session.settings['target']} already")
        return
    redirect.start(_open_session(flags))
    _edit_functions_that_exist()
    ipython: Any = sys.modules.get("IPython")
    if ipython and ipython.get_ipython():
        _edit_cells(ipython.get_ipython(), caller)
    else:
        _edit_the_rest(caller)


def _open_session(flags: list[str]) -> Session:
    command = find_program()
    opened = subprocess.run([command, "redirect", *flags, "--", "open"], capture_output=True)
    if opened.returncode:
        raise ValueError(os.fsdecode(opened.stderr).strip())
    sys.stderr.write(os.fsdecode(opened.stderr))
    environment = dict(entry.split("=", 1) for entry in os.fsdecode(opened.stdout).split("\0")[:-1])
    session, owner = Session(environment["OFFRAMP_SESSIONS"].rpartition(":")[2]), os.getpid()
    if problem := redirect.missing_vendor(session.settings):
        shutil.rmtree(session.folder)
        raise RuntimeError(problem)
    os.environ.update(environment)

    @atexit.register
    def _() -> None:
        if os.getpid() == owner:
            subprocess.run([command, "redirect", "--", "close", session.folder])
            shutil.rmtree(session.folder, ignore_errors=True)

    return session


def _all_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _all_code(inner)


def _edit_functions_that_exist() -> None:
    from offramp.redirect import sources

    modules: dict[str, list[CodeType]] = {}
    for function in [item for item in gc.get_objects() if type(item) is FunctionType]:
        old = function.__code__
        if old.co_filename not in modules:
            name = str(function.__globals__.get("__name__"))
            code = sources.edited_module(name, old.co_filename) if os.path.isfile(old.co_filename) else None
            modules[old.co_filename] = list(_all_code(code)) if code else []
        same = [
            new
            for new in modules[old.co_filename]
            if (new.co_name, new.co_firstlineno, new.co_freevars) == (old.co_name, old.co_firstlineno, old.co_freevars)
        ]
        if len(same) == 1:
            function.__code__ = same[0]


def _imports_in(names: dict[str, Any]) -> str:
    """One line that says what earlier cells took from torch."""
    imports = ["pass"]
    for name, value in names.items():
        if type(value) is ModuleType and value.__name__.partition(".")[0] == "torch":
            imports.append(f"import {value.__name__} as {name}")
        elif isinstance(value, (type, FunctionType)) and str(value.__module__).startswith("torch."):
            imports.append(f"from {value.__module__} import {value.__name__} as {name}")
    return "; ".join(line for line in imports if "<" not in line) + "\n"


def _edit_cells(shell: Any, caller: FrameType) -> None:
    from offramp.redirect import sources

    def edit(lines: list[str]) -> list[str]:
        source = _imports_in(shell.user_ns) + "".join(lines)
        text = sources.edited(f"<cell {shell.execution_count}>", source.encode())[0]
        return text.decode().splitlines(keepends=True)[1:] or lines

    shell.input_transformers_post.append(edit)
    # IPython runs a cell's statements one by one, from a list.
    running = next((frame for frame in stack(caller) if frame.f_code.co_name == "run_ast_nodes"), None)
    if running:
        waiting = running.f_locals["to_run"]
        tree = ast.parse("".join(edit(linecache.getlines(caller.f_code.co_filename))))
        later = [node for node in tree.body if node.lineno > caller.f_lineno]
        done = [(node, mode) for node, mode in waiting if node.lineno <= caller.f_lineno]
        if later:
            waiting[len(done) :] = [(node, "exec") for node in later[:-1]] + [(later[-1], waiting[-1][1])]


def _source_of(frame: FrameType) -> bytes:
    path = frame.f_code.co_filename
    if path == "<string>" and "-c" in getattr(sys, "orig_argv", ()):
        return os.fsencode(sys.orig_argv[sys.orig_argv.index("-c") + 1])
    return "".join(linecache.getlines(path)).encode() if user_path(path) else b""


def _statements_after(body: list[ast.stmt], frame: FrameType) -> list[ast.stmt] | None:
    """What follows the call of activate(), if it is a statement that no loop, `with` or `try` holds."""
    for number, node in enumerate(body):
        if not node.lineno <= frame.f_lineno <= (node.end_lineno or 0):
            continue
        if isinstance(node, ast.If):
            inner = _statements_after(node.body, frame)
            return None if inner is None else inner + body[number + 1 :]
        if isinstance(node, ast.Expr) and "activate" in ast.unparse(node):
            return body[number + 1 :]
    return None


def _edit_the_rest(caller: FrameType) -> None:
    """Code that is running cannot be edited, so the rest of a script runs from here, and then the script ends."""
    from offramp.redirect import sources

    for frame in stack(caller):
        path, source = frame.f_code.co_filename, _source_of(frame)
        text = sources.edited(path, source)[0] if source else b""
        if not text:
            continue
        if frame is caller and frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] == "__main__":
            tree = ast.parse(text)
            rest = _statements_after(tree.body, frame)
            if rest is not None:
                flags = frame.f_code.co_flags & annotations.compiler_flag
                exec(compile(ast.Module(rest, []), path, "exec", flags, dont_inherit=True), frame.f_globals)
                sys.exit()
        before, after = source.splitlines(), text.splitlines()
        for _, line in dis.findlinestarts(frame.f_code):
            if line and line > frame.f_lineno and before[line - 1] != after[line - 1]:
                raise RuntimeError(
                    f"{path}:{line} is already running, so it cannot be redirected. Call offramp.activate() at the "
                    "top level of the script, or start the script with `offramp run`."
                )
