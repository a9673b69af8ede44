"""The parts of offramp that live inside the training process."""

from __future__ import annotations

import sys


def activate(to: str, *, chip: str | None = None, torch: str | None = None, mode: str | None = None) -> None:
    """Redirects CUDA to "ascend" or "gaudi" from here on, as `offramp run` does. For a notebook, or a script's top."""
    from offramp.redirect import activation

    chosen = {"--to": to, "--chip": chip, "--torch": torch, "--mode": mode}
    activation.activate([word for flag, value in chosen.items() if value for word in (flag, value)], sys._getframe(1))


def __getattr__(name: str) -> object:
    if name != "ConfigChecker":
        raise AttributeError(f"module 'offramp' has no attribute {name!r}")
    from offramp.snapshot.checker import ConfigChecker

    return ConfigChecker
