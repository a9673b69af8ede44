"""Ways to put offramp's functions among the script's."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from offramp.hooks.imports import when_imported

Function = TypeVar("Function", bound=Callable[..., Any])


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """A decorator: `owner.name(...)` then calls `wrapper(original, ...)`, and keeps its name and signature."""

    def install(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        setattr(owner, name, patched)

    return install


def opaque(function: Function) -> Function:
    """Keeps torch.compile out of a callback that can fire in the middle of compiled code, and out of its callees."""
    code = function.__code__

    def skip(types: Any) -> None:
        strategy = types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)
        sys.modules["torch._C"]._dynamo.eval_frame.set_code_exec_strategy(code, strategy)

    when_imported("torch._dynamo.types", skip)
    return function
