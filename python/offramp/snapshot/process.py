"""The process itself: its variables, command line, parsed arguments and the configs that it reads."""

from __future__ import annotations

import atexit
import builtins
import io
import os
import sys
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.sites import find_site, user_path
from offramp.snapshot.describe import settings
from offramp.snapshot.recorder import Function, Recorder

_CONFIGS = (".yaml", ".yml", ".json", ".toml")
_LARGEST_CONFIG = 1 << 20
_MOST_CONFIGS = 64


def watch(recorder: Recorder) -> None:
    configs: set[str] = set()

    def config(path: str, flag: str = "") -> None:
        path = os.path.abspath(path)
        is_new = path.lower().endswith(_CONFIGS) and path not in configs and len(configs) < _MOST_CONFIGS
        if is_new and os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_CONFIG:
            configs.add(path)
            with open(path, encoding="utf-8", errors="replace") as file:
                recorder.write("config", {"path": path, "flag": flag, "text": file.read()})

    def opened(file: Any = None, mode: str = "r", *_: Any, **__: Any) -> None:
        if recorder.started or "r" not in mode or not isinstance(file, (str, os.PathLike)):
            return
        path = user_path(os.fsdecode(file)) if os.fsdecode(file).lower().endswith(_CONFIGS) else ""
        folders = (os.getcwd(), os.path.dirname(os.path.abspath(sys.argv[0])))
        if any(path.startswith(folder + os.sep) and "/." not in path[len(folder) :] for folder in folders):
            config(path)

    def describe() -> None:
        recorder.session.write("process", str(os.getpid()), str(os.getppid()))
        recorder.write("variables", dict(os.environ))
        recorder.write("python", {"version": sys.version.split()[0], "path": "\n".join(map(str, sys.path))})
        recorder.write("command", {"words": "\0".join(sys.argv[1:])})
        for flag, word in zip(sys.argv, sys.argv[1:]):
            config(word.rpartition("=")[2], word.rpartition("=")[0] or flag)

    def arguments(values: Any) -> None:
        if find_site()[0]:
            recorder.session.write("process", str(os.getpid()), str(os.getppid()))
            recorder.write("arguments", settings(values))

    def parse(original: Function, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        recorder.attempt(lambda: arguments(vars(result[0])))
        return result

    recorder.before(builtins, "open", opened)
    recorder.before(io, "open", opened)
    when_imported("argparse", lambda module: recorder.around(module.ArgumentParser, "parse_known_args", parse))
    when_imported(
        "click.core", lambda module: recorder.before(module.Command, "invoke", lambda _, ctx: arguments(ctx.params))
    )
    recorder.describe_process = describe
    recorder.at_start.append(describe)
    atexit.register(lambda: recorder.started or recorder.attempt(describe))
