"""Naming and picking devices."""

from __future__ import annotations

import importlib
import importlib.util
import os
from typing import Any

import torch


def _find_accelerator() -> str:
    for name, package in (("npu", "torch_npu"), ("hpu", "habana_frameworks.torch.core")):
        if importlib.util.find_spec(package.partition(".")[0]):
            importlib.import_module(package)
            if getattr(torch, name).is_available():
                return name
    return "cuda"


# The accelerator's device type. It is "cuda" on a machine that has none, so that no tensor's type equals it.
ACCELERATOR = _find_accelerator()
# torch.cuda, torch.npu or torch.hpu.
accelerator = getattr(torch, ACCELERATOR)
# Where to put tensors. Unlike is_available(), counting devices leaves the process free to fork.
DEVICE = ACCELERATOR if accelerator.device_count() else "cpu"
BACKEND = {"cuda": "nccl", "cpu": "gloo"}.get(DEVICE, "hccl")
# The backend's name, to compare with.
ACCELERATOR_BACKEND = "nccl" if ACCELERATOR == "cuda" else "hccl"


def index(card: Any) -> Any:
    """The index under which this process sees a card.

    On Gaudi a process has one card, which is always hpu:0. Until it is first used, naming an index picks it.
    """
    if ACCELERATOR != "hpu":
        return card
    if not isinstance(card, int) or card < 0:
        return device(card)
    chosen_by_launcher = "HLS_MODULE_ID" in os.environ and "LOCAL_RANK" in os.environ
    if not torch.hpu.is_initialized() and not chosen_by_launcher and torch.hpu.device_count() > 1:
        visible = os.environ.get("HABANA_VISIBLE_MODULES")
        os.environ["HLS_MODULE_ID"] = visible.split(",")[card] if visible else str(card)
    return 0


def indices(cards: Any) -> Any:
    """index() of each card in a list."""
    return cards and [index(each) for each in cards]


def _numbered(number: int) -> str:
    if ACCELERATOR == "npu":
        return f"npu:{number}"
    if ACCELERATOR == "hpu":
        return f"hpu:{index(number)}"
    return "cpu" if DEVICE == "cpu" else f"cuda:{number}"


def device(place: Any) -> Any:
    """Turns a card's index or a CUDA device into a device of this machine. Anything else passes through."""
    if isinstance(place, torch.device):
        return torch.device(device(str(place)))
    if isinstance(place, int):
        return place if place < 0 else _numbered(place)
    if not isinstance(place, str):
        return place
    kind, _, number = place.partition(":")
    if kind not in ("cuda", ACCELERATOR):
        return place
    return _numbered(int(number)) if number else DEVICE


def card(place: Any = None) -> Any:
    """The device that `.cuda(place)` meant."""
    return DEVICE if place is None else device(place)


def cuda(value: Any, *args: Any, **kwargs: Any) -> Any:
    """`value.cuda(...)`: an object's own method of that name is called, and PyTorch's objects move to the card."""
    method = getattr(type(value), "cuda", None)
    if method is not None and not (getattr(method, "__module__", None) or "torch.").startswith("torch."):
        return value.cuda(*args, **kwargs)
    kwargs.update(zip(("device", "non_blocking"), args))
    place = card(kwargs.pop("device", None))
    if torch.is_storage(value) or isinstance(value, torch.UntypedStorage):
        return torch.serialization.default_restore_location(value, str(place))
    return value.to(place, **kwargs)


def is_cuda(value: Any) -> Any:
    """`value.is_cuda`, for a value that may be a tensor or may have a field of that name."""
    return value.device.type == ACCELERATOR if isinstance(value, torch.Tensor) else value.is_cuda


def set_device(device: Any) -> None:
    """torch.hpu.set_device refuses any index but 0 on a host with fewer than eight cards."""
    index(device)


def _do_nothing(*args: Any, **kwargs: Any) -> None:
    """The CPU has no card to choose, reset or wait for."""


def use_prebuilt_kernels() -> None:
    """Keeps an Ascend 910 from compiling each operator on first use. Every process must call it."""
    if ACCELERATOR == "npu":
        torch.npu.set_compile_mode(jit_compile=False)


class _TensorType(type):
    """Stands for torch.cuda.FloatTensor and its kin: it takes sizes or data, and answers isinstance()."""

    dtype: torch.dtype
    host_type: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        if len(args) == 1 and isinstance(args[0], torch.Tensor):
            return args[0].to(card(device), cls.dtype)
        return cls.host_type(*args).to(card(device))

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.device.type == ACCELERATOR and value.dtype == cls.dtype


def _tensor_type(name: str) -> Any:
    host_type = getattr(torch, name)
    return _TensorType(name, (), {"dtype": host_type.dtype, "host_type": host_type})


BFloat16Tensor = _tensor_type("BFloat16Tensor")
BoolTensor = _tensor_type("BoolTensor")
ByteTensor = _tensor_type("ByteTensor")
CharTensor = _tensor_type("CharTensor")
DoubleTensor = _tensor_type("DoubleTensor")
FloatTensor = _tensor_type("FloatTensor")
HalfTensor = _tensor_type("HalfTensor")
IntTensor = _tensor_type("IntTensor")
LongTensor = _tensor_type("LongTensor")
ShortTensor = _tensor_type("ShortTensor")


def as_type(value: Any, kind: Any, *args: Any, **kwargs: Any) -> Any:
    """`value.type(kind)`, where `kind` may be one of the accelerator's tensor types or the name of one."""
    if isinstance(kind, str) and kind.startswith(("torch.cuda.", f"torch.{ACCELERATOR}.")):
        kind = _tensor_type(kind.rpartition(".")[2])
    if isinstance(kind, _TensorType):
        return value.to(DEVICE).type(kind.dtype, *args, **kwargs)
    return value.type(kind, *args, **kwargs)
