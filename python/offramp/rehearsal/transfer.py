"""torch_npu.contrib.transfer_to_npu, with its limits and its faults, as data/ascend/transfer.tsv lists them."""

from __future__ import annotations

import importlib
from typing import Any

import torch

from offramp.hooks.patches import around
from offramp.rehearsal import session
from offramp.rehearsal.packages import resolve

_DEVICE_KEYWORDS = ("device", "device_type", "map_location", "device_id")


def _translate(value: Any, integers: bool = False) -> Any:
    """Any string is translated, a file's name too."""
    if isinstance(value, str):
        return value.replace("cuda", "npu")
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device("npu", value.index)
    if isinstance(value, dict):
        return {_translate(key): _translate(item) if isinstance(item, str) else item for key, item in value.items()}
    return f"npu:{value}" if integers and type(value) is int else value


def _with_devices(function: Any, *args: Any, **kwargs: Any) -> Any:
    integers = function.__name__ in ("to", "to_empty")
    kwargs.update({name: _translate(kwargs[name], True) for name in _DEVICE_KEYWORDS if name in kwargs})
    if kwargs.get("device_ids") is not None:
        kwargs["device_ids"] = [_translate(each) for each in kwargs["device_ids"]]
    return function(*(_translate(argument, integers) for argument in args), **kwargs)


def _with_backend(function: Any, *args: Any, **kwargs: Any) -> Any:
    def rename(value: Any) -> Any:
        return _translate(value.replace("nccl", "hccl")) if type(value) is str else value

    return _with_devices(function, *map(rename, args), **{name: rename(value) for name, value in kwargs.items()})


def _translating_class(original: Any) -> Any:
    class Likeness(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, original)

        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return _with_devices(original, *args, **kwargs)

    return Likeness(original.__name__, (original,), {})


def _copy_names(source: Any, owner: Any) -> None:
    for name in source.__all__:
        setattr(owner, name, getattr(source, name))


def redirect() -> None:
    # These remember torch's own functions when they are first used.
    importlib.import_module("torch.utils._device")._device_constructors()
    importlib.import_module("torch._dynamo")
    for row in session.table("ascend/transfer"):
        path, _, name = row["name"].rpartition(".")
        owner, change = resolve(path), row["change"]
        if change == "replaced":
            setattr(owner, name, resolve(row["by"]))
        elif change == "names":
            _copy_names(resolve(row["by"]), resolve(row["name"]))
        elif change == "class":
            setattr(owner, name, _translating_class(getattr(owner, name)))
        elif hasattr(owner, name):
            around(owner, name)(_with_backend if change == "backend" else _with_devices)
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(torch.Tensor.to)
    torch.jit.script = torch.jit.script_method = lambda function, *args, **kwargs: function
    torch.amp.GradScaler = torch.GradScaler = _GradScaler


class _GradScaler(torch.npu.amp.GradScaler):
    def __init__(self, device: Any = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
