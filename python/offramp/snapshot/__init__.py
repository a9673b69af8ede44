"""The snapshot's side inside a Python process. It records raw facts; src/pack removes secrets, packs and compares."""

from __future__ import annotations

import importlib
from functools import partial

from offramp.hooks.imports import when_imported
from offramp.hooks.session import Session
from offramp.snapshot import process, randomness
from offramp.snapshot.recorder import Recorder

_FRAMEWORKS = {"torch": "pytorch", "mindspore": "mindspore", "keras": "keras", "tf_keras": "keras"}

recorders: list[Recorder] = []


def start(session: Session) -> None:
    recorder = Recorder(session)
    recorders.append(recorder)

    def attach(adapter: str, framework: object) -> None:
        recorder.attempt(lambda: importlib.import_module(f"offramp.snapshot.{adapter}").watch(recorder, framework))

    recorder.attempt(process.watch, recorder)
    recorder.attempt(randomness.watch, recorder)
    for name, adapter in _FRAMEWORKS.items():
        when_imported(name, partial(attach, adapter))
