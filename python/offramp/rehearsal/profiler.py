"""torch_npu.profiler and torch.npu.mstx. The trace is the CPU profiler's."""

from __future__ import annotations

import contextlib
import enum
from typing import Any

import torch

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU NPU")


class _AnyLevel:
    """Stands for the enumerations of _ExperimentalConfig, whose values a rehearsal ignores."""

    def __getattr__(self, name: str) -> str:
        if name.startswith("_"):
            raise AttributeError(name)
        return name


levels = _AnyLevel()


def supported_activities() -> set[Any]:
    return set(ProfilerActivity)


def trace_handler(folder: str | None, worker: str | None, *_: Any) -> Any:
    return torch.profiler.profiler.tensorboard_trace_handler(folder or ".", worker)


class Profile:
    _METHODS = (
        "start stop step step_num add_metadata add_metadata_json preset_metadata_json export_chrome_trace "
        "export_stacks export_memory_timeline get_trace_id set_custom_trace_id_callback"
    )

    def __init__(self, schedule: Any, on_trace_ready: Any, with_stack: bool, **options: Any) -> None:
        self._host = torch.profiler.profiler.profile(
            activities=[torch._C._profiler.ProfilerActivity(0)],
            schedule=schedule,
            on_trace_ready=on_trace_ready and (lambda _: on_trace_ready(self)),
            with_stack=with_stack,
            record_shapes=options["record_shapes"],
            profile_memory=options["profile_memory"],
        )

    def __getattr__(self, name: str) -> Any:
        if name not in self._METHODS.split():
            raise AttributeError(f"'profile' object has no attribute '{name}'")
        return getattr(self._host, name)

    def __enter__(self) -> Profile:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Annotation(contextlib.ContextDecorator, contextlib.nullcontext[None]):
    def __init__(self, message: str = "", stream: Any = None, domain: str = "default") -> None:
        super().__init__()


class Marks:
    annotate = mstx_range = Annotation

    @staticmethod
    def mark(message: str, stream: Any = None, domain: str = "default") -> int:
        return 0

    range_push = range_start = mark

    @staticmethod
    def range_pop(domain: str = "default") -> int:
        return 0

    @staticmethod
    def range_end(range_id: int, domain: str = "default") -> None:
        return None
