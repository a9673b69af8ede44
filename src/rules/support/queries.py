"""The parts of torch.cuda that a vendor lacks, or has with another contract."""

from __future__ import annotations

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import torch

from .devices import ACCELERATOR, accelerator, index


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The CUDA capability from which on code expects what this chip has: 8.0 with bfloat16, otherwise 7.0."""
    return (8, 0) if accelerator.is_bf16_supported() else (7, 0)


def get_device_properties(device: Any = None) -> Any:
    """The card's properties, with the `major` and `minor` of get_device_capability()."""
    major, minor = get_device_capability(device)
    if ACCELERATOR == "hpu":
        name, total = torch.hpu.get_device_name(index(device)), torch.hpu.mem_get_info()[1]
        return types.SimpleNamespace(name=name, total_memory=total, major=major, minor=minor)
    own = accelerator.get_device_properties(device)
    fields = {name: getattr(own, name) for name in dir(own) if not name.startswith("_")}
    return types.SimpleNamespace(**{**fields, "major": major, "minor": minor})


def like_cuda(module: Any, **stand_ins: Any) -> Any:
    """The stand-ins if `module` is the vendor's, whose own functions of those names differ from CUDA's."""
    return types.SimpleNamespace(**stand_ins) if module is accelerator and ACCELERATOR != "cuda" else module


def card_name(device: Any = None) -> str:
    """torch.npu.get_device_name has another name for its parameter."""
    return accelerator.get_device_name(device)


def has_bfloat16(including_emulation: bool = True) -> bool:
    """The vendor's is_bf16_supported takes no argument."""
    return accelerator.is_bf16_supported()


def wait_for(device: Any = None) -> None:
    """torch.hpu.synchronize takes no argument."""
    accelerator.synchronize()


def new_event(enable_timing: bool = False, blocking: bool = False) -> Any:
    """torch.hpu.Event takes only `enable_timing`; `blocking` never changed a result."""
    return accelerator.Event(enable_timing=enable_timing)


def empty_cache() -> None:
    """A Gaudi process holds its card's whole memory until it ends."""


def ipc_collect() -> None:
    """Gaudi shares no memory between processes."""


def is_current_stream_capturing() -> bool:
    """Gaudi captures graphs in lazy mode only."""
    return False


def is_nccl_available() -> bool:
    return torch.distributed.is_backend_available("hccl")


_open_ranges: list[Any] = []


def range_start(msg: str) -> Any:
    """Opens a range in PyTorch's profiler, in place of NVTX."""
    return torch.profiler.record_function(msg).__enter__()


def range_end(range_id: Any) -> None:
    range_id.__exit__(None, None, None)


def range_push(msg: str) -> int:
    _open_ranges.append(range_start(msg))
    return len(_open_ranges) - 1


def range_pop() -> int:
    if not _open_ranges:
        return -1
    range_end(_open_ranges.pop())
    return len(_open_ranges)


def mark(msg: str) -> None:
    range_end(range_start(msg))


@contextlib.contextmanager
def nvtx_range(msg: str, *args: Any, **kwargs: Any) -> Iterator[None]:
    with torch.profiler.record_function(msg.format(*args, **kwargs)):
        yield
