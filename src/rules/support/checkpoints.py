"""Saving, and resuming from what a GPU saved."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable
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


def _with_tensors(value: Any, convert: Callable[[Any], Any], copies: dict[int, Any]) -> Any:
    """A copy of the containers, modules and optimizers in `value`, with each tensor converted."""
    if id(value) in copies:
        return copies[id(value)]
    if isinstance(value, torch.Tensor):
        result = convert(value)
    elif isinstance(value, dict):
        result = copies[id(value)] = copy.copy(value)
        for key, item in value.items():
            if isinstance(key, torch.Tensor):  # as in an optimizer's state
                del result[key]
                key = _with_tensors(key, convert, copies)
            result[key] = _with_tensors(item, convert, copies)
    elif type(value) in (list, tuple):
        result = type(value)(_with_tensors(item, convert, copies) for item in value)
    elif isinstance(value, tuple) and hasattr(value, "_make"):
        result = value._make(_with_tensors(item, convert, copies) for item in value)
    elif isinstance(value, (torch.nn.Module, torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)):
        result = copies[id(value)] = copy.copy(value)
        vars(result).update({name: _with_tensors(item, convert, copies) for name, item in vars(result).items()})
    else:
        return value
    copies[id(value)] = result
    return result


def _moved(tensor: Any, place: Any, moved: dict[Any, Any]) -> Any:
    # Tied weights are different objects in a state_dict, and stay one tensor.
    same = (tensor.data_ptr() or id(tensor), tensor.dtype, tensor.shape, tensor.stride())
    if same not in moved:
        moved[same] = tensor.detach().to(place)
    result = moved[same].detach().requires_grad_(tensor.requires_grad)
    return torch.nn.Parameter(result, tensor.requires_grad) if isinstance(tensor, torch.nn.Parameter) else result


def on_cpu(value: Any) -> Any:
    """A copy of a checkpoint with its tensors on the CPU. Gaudi may fail to save the ones that it holds permuted."""
    if ACCELERATOR != "hpu":
        return value
    moved: dict[Any, Any] = {}

    def convert(tensor: Any) -> Any:
        if tensor.device.type != "hpu" and not hasattr(tensor, "_was_on_card"):
            return tensor
        result = _moved(tensor, "cpu", moved)
        if tensor.device.type == "hpu":
            result._was_on_card = True  # saved with the tensor, for load()
        return result

    return _with_tensors(value, convert, {})


def _back_on_card(value: Any, place: Any) -> Any:
    moved: dict[Any, Any] = {}
    result = _with_tensors(value, lambda t: _moved(t, place, moved) if hasattr(t, "_was_on_card") else t, {})
    return result if moved else value


def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
    """torch.load that puts on the accelerator whatever was saved from one, and leaves the rest where it was."""
    if ACCELERATOR == "cuda" and DEVICE == "cuda":
        return torch.load(f, map_location, *args, **kwargs)
    _accept_gpu_checkpoints()
    if isinstance(map_location, dict):
        moves = {tag: device(place) for tag, place in map_location.items()}
        map_location = {**{tag.replace("cuda", ACCELERATOR): place for tag, place in moves.items()}, **moves}
    loaded = torch.load(f, device(map_location), *args, **kwargs)
    if ACCELERATOR == "hpu" and (map_location is None or isinstance(map_location, dict)):
        return _back_on_card(loaded, (map_location or {}).get("hpu:0", "hpu"))
    return loaded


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
