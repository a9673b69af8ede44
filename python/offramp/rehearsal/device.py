"""What `torch.npu` and `torch.hpu` have in common. The names tables choose from it and give the signatures."""

from __future__ import annotations

import contextlib
import ctypes
import os
import time
from collections.abc import Iterable
from typing import Any

import torch

from offramp.hooks.patches import around
from offramp.rehearsal import library, packages, session

TYPE = session.settings["device"]
CAPACITY = int(session.settings["memory_gib"]) << 30

_initialized = _forked = False


def install(module: Any, mode: str) -> None:
    """Registers the simulated device, with `module` as its `torch.<type>`."""
    from offramp.rehearsal import collectives, compilers, recurrent

    with open(os.path.join(session.folder, f"chip-{mode}"), "rb") as facts:
        library.native.offramp_install(facts.read(), CAPACITY >> 30)
    library.switch("count", packages.vendor().usable_devices())
    torch._register_device_module(TYPE, module)
    os.register_at_fork(after_in_child=_after_fork)
    recurrent.register()
    collectives.register()
    compilers.register()

    # The device is seeded last, so that it finds the host in the same state and shares its stream.
    @around(torch.random, "manual_seed")
    def _(seed_everything: Any, seed: int) -> Any:
        host = seed_everything(seed)
        manual_seed_all(seed)
        return host

    torch.manual_seed = torch.random.manual_seed

    # Printing is one read, and the arithmetic that picks its format is no finding.
    @around(torch._tensor_str, "_tensor_str")
    def _(describe: Any, tensor: Any, indent: int) -> str:
        return describe(tensor.cpu() if tensor.device.type == TYPE and tensor.numel() else tensor, indent)


def _after_fork() -> None:
    global _initialized, _forked
    _forked, _initialized = _forked or _initialized, False
    library.switch("forked", _forked)


def initialize() -> None:
    global _initialized
    if _forked:
        message = f"Cannot re-initialize {TYPE.upper()} in forked subprocess. Use the 'spawn' start method"
        session.record("forked", TYPE.upper(), message)
        raise RuntimeError(message)
    if not _initialized:
        _initialized = True
        packages.vendor().open_device()


def is_initialized() -> bool:
    return _initialized


def is_forked() -> bool:
    return _forked


def is_available() -> bool:
    return packages.vendor().device_count() > 0


def index_of(device: Any, optional: bool = True, allow_cpu: bool = False) -> int:
    if isinstance(device, int):
        return device
    device = torch.device(TYPE if device is None else device)
    if device.type == "cpu" and allow_cpu:
        return -1
    if device.type != TYPE:
        raise ValueError(f"Expected a {TYPE} device, but got: {device}")
    if device.index is None and not optional:
        raise ValueError(f"Expected a torch.device with a specified index or an integer, but got: {device}")
    return current_device() if device.index is None else device.index


def valid_index(device: Any) -> int:
    index = index_of(device)
    if not 0 <= index < packages.vendor().device_count():
        raise AssertionError("Invalid device id")
    return index


def current_device() -> int:
    initialize()
    return torch.accelerator.current_device_index()


def synchronize(device: Any = None) -> None:
    initialize()
    valid_index(device)
    library.native.offramp_cut_graph()
    session.record("sync", "synchronize")


def device_name(device: Any = None) -> str:
    valid_index(device)
    return session.settings["device_name"]


def is_bf16_supported(*_: Any) -> bool:
    return session.settings["bfloat16"] == "yes"


def is_autocast_enabled() -> bool:
    return torch.is_autocast_enabled(TYPE)


def set_autocast_enabled(enabled: bool) -> None:
    torch.set_autocast_enabled(TYPE, enabled)


def autocast_dtype() -> Any:
    return torch.get_autocast_dtype(TYPE)


def set_autocast_dtype(dtype: Any) -> None:
    torch.set_autocast_dtype(TYPE, dtype)


def identity(value: Any, *_: Any, **__: Any) -> Any:
    return value


def no_effect(*_: Any, **__: Any) -> Any:
    return contextlib.nullcontext()


class Settings:
    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)


# Random numbers.


def generators() -> list[Any]:
    with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
        return [torch.ops.offramp.default_generator(index) for index in range(packages.vendor().usable_devices())]


def generator(device: Any = None) -> Any:
    index, known = index_of(device) if _initialized or isinstance(device, int) else 0, generators()
    if index >= len(known):
        raise RuntimeError(f"This process has no random state for {TYPE}:{index}")
    return known[index]


def manual_seed(seed: int) -> Any:
    return generator().manual_seed(int(seed))


def manual_seed_all(seed: int) -> None:
    for each in generators():
        each.manual_seed(int(seed))


def seed() -> int:
    return generator().seed()


def seed_all() -> None:
    manual_seed_all(seed())


def initial_seed() -> int:
    return generator().initial_seed()


def rng_state(device: Any = None) -> Any:
    initialize()
    return generator(device).get_state()


def rng_states() -> list[Any]:
    return [each.get_state() for each in generators()]


def set_rng_state(state: Any, device: Any = None) -> None:
    generator(device).set_state(state)


def set_rng_states(states: Iterable[Any]) -> None:
    for index, state in enumerate(states):
        set_rng_state(state, index)


# Memory.


def memory(device: Any = None, reset_peak: bool = False) -> list[int]:
    """The bytes in use, their peak, and the counts of allocations and frees."""
    figures = (ctypes.c_int64 * 4)()
    library.native.offramp_memory(valid_index(device), reset_peak, figures)
    return list(figures)


def memory_allocated(device: Any = None) -> int:
    return memory(device)[0]


def peak_memory(device: Any = None) -> int:
    return memory(device)[1]


def reset_peak_memory(device: Any = None) -> None:
    memory(device, reset_peak=True)


def free_and_total_memory(device: Any = None) -> tuple[int, int]:
    return CAPACITY - memory_allocated(device), CAPACITY


def memory_summary(device: Any = None, *_: Any) -> str:
    return f"Simulated {TYPE}: {memory_allocated(device)} bytes in use, {peak_memory(device)} at the peak"


# Streams and events.


class Stream(torch.Stream):
    def __new__(cls, device: Any = None, priority: int = 0, **fields: Any) -> Any:
        initialize()
        if fields:
            return super().__new__(cls, **fields)
        return super().__new__(cls, torch.device(TYPE, index_of(device) if TYPE == "npu" else 0), priority=priority)

    def __getattr__(self, name: str) -> int:
        if name != f"{TYPE}_stream":
            raise AttributeError(f"'Stream' object has no attribute '{name}'")
        return self.stream_id

    def record_event(self, event: Any = None) -> Any:
        event = event or getattr(torch, TYPE).Event()
        event.record(self)
        return event

    def wait_event(self, event: Any) -> None:
        """Work is never pending."""


class Event(torch.Event):
    def __new__(cls, enable_timing: bool = False, **_: Any) -> Any:
        return super().__new__(cls, TYPE, enable_timing=enable_timing)

    def __getattr__(self, name: str) -> int:
        if name != f"{TYPE}_event":
            raise AttributeError(f"'Event' object has no attribute '{name}'")
        return self.event_id

    # torch.Event's own methods refuse a subclass as the other event.
    def record(self, stream: Any = None) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end_event: Any) -> float:
        return (end_event._time - self._time) * 1000


def current_stream(device: Any = None, default: bool = False) -> Any:
    now = torch.accelerator.current_stream(index_of(device))
    fields = {"device_index": now.device_index, "device_type": now.device_type}
    return getattr(torch, TYPE).Stream(stream_id=0 if default else now.stream_id, **fields)


def default_stream(device: Any = None) -> Any:
    return current_stream(device, default=True)


def set_stream(stream: Any) -> None:
    if stream is not None:
        torch.accelerator.set_stream(stream)


class StreamContext:
    def __init__(self, stream: Any = None, stream_ctx: Any = None) -> None:
        self.stream = stream if stream_ctx is None else stream_ctx

    def __enter__(self) -> None:
        self._previous = current_stream()
        set_stream(self.stream)

    def __exit__(self, *_: object) -> None:
        set_stream(self._previous)
