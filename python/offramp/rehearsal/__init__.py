"""The rehearsal's side inside a Python process. It records raw events; src/rehearsal judges them."""

from __future__ import annotations

import atexit
import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from offramp.hooks.imports import around_import
from offramp.hooks.session import Session
from offramp.rehearsal import coverage, crashes, files, library, loopback, packages, tensorflow

session: Session


def start(started: Session) -> None:
    global session
    session = started
    session.write("process", os.environ.get("RANK", "spawned" if "--multiprocessing-fork" in sys.argv else ""))
    files.protect(session)
    crashes.watch(session)
    loopback.enforce(session)
    packages.offer(session)
    around_import("torch", _importing_torch)
    tensorflow.offer(session)
    coverage.watch(session)
    atexit.register(_note_missing_torch)


def _note_missing_torch() -> None:
    if "torch" not in sys.modules and importlib.util.find_spec("torch") is None:
        session.write("no-torch", sys.executable)


@contextmanager
def _importing_torch(torch: ModuleType) -> Iterator[None]:
    library.load(session, torch.__path__[0])
    # torch would load every installed plug-in.
    switch = "TORCH_DEVICE_BACKEND_AUTOLOAD"
    chosen = os.environ.get(switch)
    os.environ[switch] = "0"
    try:
        yield
    finally:
        del os.environ[switch]
        if chosen is not None:
            os.environ[switch] = chosen

    from offramp.rehearsal import compilers, leftovers, loops

    session.write("torch", torch.__version__)
    leftovers.watch()
    loops.watch()
    compilers.hide_offramp()
    library.native.offramp_observe()
    if chosen in (None, "1"):
        packages.vendor().autoload()
