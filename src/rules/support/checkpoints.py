"""Saving, and resuming from what a GPU saved."""

from __future__ import annotations

import copy
import functools
import sys
from typing import Any

import torch

from .devices import ACCELERATOR, DEVICE, accelerator, card, device


def _restore_from_gpu(storage: Any, tag: str) -> Any:
    if not tag.startswith("cuda"):
        return None
    if ACCELERATOR == "hpu":
        return torch.serialization.default_restore_location(storage, "hpu")
    present = int(tag.partition(":")[2] or 0) < accelerator.device_count()
    return torch.serialization.default_restore_location(storage, device(tag) if present else DEVICE)


@functools.cache
def _accept_gpu_checkpoints() -> None:
    # PyTorch's own reader of "cuda" tags has priority 20, and no two readers may share a priority.
    priority = 19 + hash(__name__) % 10**6 / 10**6
    torch.serialization.register_package(priority, lambda storage: None, _restore_from_gpu)


def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    """torch.load that puts on the accelerator whatever was saved from a GPU, and leaves the rest where it was."""
    if ACCELERATOR == "cuda" and DEVICE == "cuda":
        return torch.load(f, map_location, *args, **kwargs)
    _accept_gpu_checkpoints()
    if isinstance(map_location, dict):
        moves = {tag: device(place) for tag, place in map_location.items()}
        map_location = {**{tag.replace("cuda", ACCELERATOR): place for tag, place in moves.items()}, **moves}
    return torch.load(f, device(map_location), *args, **kwargs)


def _host_copy(value: Any, copies: dict[Any, Any]) -> Any:
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, torch.Tensor) and value.device.type == "hpu":
        # Tied weights are different objects in a state_dict, and stay one in the file.
        same = (value.data_ptr() or id(value), value.dtype, value.shape, value.stride())
        if same not in copies:
            copies[same] = value.detach().cpu()
        result = copies[same].detach().requires_grad_(value.requires_grad)
        if isinstance(value, torch.nn.Parameter):
            result = torch.nn.Parameter(result, value.requires_grad)
    elif isinstance(value, dict):
        result = copies[id(value)] = copy.copy(value)
        for key, item in value.items():
            result[key] = _host_copy(item, copies)
    elif type(value) in (list, tuple):
        result = type(value)(_host_copy(item, copies) for item in value)
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        result = value._make(_host_copy(item, copies) for item in value)
    elif isinstance(value, (torch.nn.Module, torch.optim.Optimizer)):
        result = copies[id(value)] = copy.copy(value)
        vars(result).update({name: _host_copy(item, copies) for name, item in vars(result).items()})
    else:
        return value
    copies[id(value)] = result
    return result


def on_cpu(value: Any) -> Any:
    """A copy of a checkpoint with its tensors on the CPU. Gaudi may fail to save the ones that it holds permuted."""
    if ACCELERATOR != "hpu":
        return value
    return _host_copy(value, {})


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    """Restores a generator. A GPU's state does not fit this one, so its seed and offset become a seed."""
    state, place = new_state.cpu(), card(device)
    if state.numel() == accelerator.get_rng_state(place).numel():
        accelerator.set_rng_state(state, place)
        return
    seed, offset = (int.from_bytes(bytes(half.tolist()), sys.byteorder) for half in state[-16:].chunk(2))
    accelerator.manual_seed((seed + offset) % 2**63)


def set_rng_state_all(new_states: Any) -> None:
    if ACCELERATOR == "hpu":
        set_rng_state(list(new_states)[0])
        return
    for number, state in zip(range(accelerator.device_count()), new_states):
        with accelerator.device(number):
            set_rng_state(state, number)
