"""The parts of offramp that live inside the training process."""

from __future__ import annotations


def __getattr__(name: str) -> object:
    if name != "ConfigChecker":
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    from offramp.snapshot.checker import ConfigChecker

    return ConfigChecker
