"""`offramp run` inside a Python process: each module is edited by the port's rules as it is imported."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.patches import around
from offramp.hooks.session import Session

session: Session


def missing_vendor(settings: dict[str, str]) -> str:
    """What to tell the user if this interpreter has torch but not the vendor's package; otherwise nothing."""
    package, target = settings["package"].partition(".")[0], settings["target"]
    if importlib.util.find_spec(package) or not importlib.util.find_spec("torch"):
        return ""
    return (
        f"{package} is not installed for {sys.executable}; `offramp doctor --to {target}` says what this machine "
        f"lacks, and `offramp rehearse --to {target} -- offramp run ...` needs no device"
    )


def start(started: Session) -> None:
    global session
    session = started
    if problem := missing_vendor(session.settings):
        session.write("no-vendor", detail=problem)
        os._exit(2)

    from offramp.redirect import entry, runtime, sources

    runtime.install()
    sources.edit_imports()
    entry.edit_main()
    _carry_variables_over()
    when_imported("torch._sources", sources.edit_torchscript)
    when_imported("torch", _load_vendor)
    when_imported(session.settings["package"], lambda _: runtime.redirect_torch())


def _load_vendor(_: Any) -> None:
    # If it is there, it may be what is importing torch.
    if session.settings["package"] not in sys.modules:
        importlib.import_module(session.settings["package"])


def _carry_variables_over() -> None:
    from offramp.redirect import runtime, sources

    prefixes = tuple(session.settings["variables"].split(","))

    @around(os, "putenv")
    def _(put: Any, key: Any, value: Any) -> None:
        put(key, value)
        if os.fsdecode(key).startswith(prefixes):
            counterpart, *finding = sources.ask("variable", os.fsdecode(key), os.fsdecode(value))
            if counterpart:
                os.environ[os.fsdecode(counterpart)] = os.fsdecode(value)
            if finding:
                level, rule, message, remedy = map(os.fsdecode, finding)
                runtime.record(runtime.Finding(level, rule, "", 0, 1, message, remedy))
