"""Starts the hook of each wrapper command around this process. src/wrap/session.h describes the other side."""

from __future__ import annotations

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

from offramp.hooks.session import Session


def start() -> None:
    folders = [folder for folder in os.environ.get("OFFRAMP_SESSIONS", "").split(":") if os.path.isdir(folder)]
    for folder in folders:
        session = Session(folder)
        importlib.import_module(session.settings["hook"]).start(session)
    _run_next_sitecustomize()


def _run_next_sitecustomize() -> None:
    others = [entry for entry in sys.path if not os.path.exists(os.path.join(entry, "offramp-settings"))]
    spec = PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
