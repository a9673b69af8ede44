"""Run as `python -c` by `offramp doctor --facts`, with the device type, the vendor's import and questions as arguments.

A question is `KIND:SUBJECT`. This only observes: src/doctor/facts.cpp knows which answer the tables expect.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

DEVICE, VENDOR_IMPORT, *QUESTIONS = sys.argv[1:]
UNTRIED = "untried"


def resolve(name: str) -> Any:
    owner, _, leaf = name.rpartition(".")
    parent = resolve(owner) if owner else None
    if owner and not hasattr(parent, leaf):  # a package may name a class after the module that holds it
        parent = importlib.import_module(owner)
    return getattr(parent, leaf) if hasattr(parent, leaf) else importlib.import_module(name)


def matrix(dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Positive definite, with distinct values between 0 and 1, so that most operators take it."""
    return torch.tensor([[0.9, 0.1, 0.2], [0.1, 0.8, 0.3], [0.2, 0.3, 0.7]], dtype=dtype)


def arguments_for(function: Callable[..., Any]) -> Callable[[torch.Tensor], tuple[Any, ...]] | None:
    """The first plain argument list with which the function gives a tensor on the CPU."""
    shapes: list[Callable[[torch.Tensor], tuple[Any, ...]]] = [
        lambda x: (x,),
        lambda x: (x, x.clone()),
        lambda x: (x, 1),
        lambda x: (x, x.clone(), x.clone()),
    ]
    for shape in shapes:
        try:
            if first_tensor(function(*shape(matrix()))) is not None:
                return shape
        except Exception:
            continue
    return None


def first_tensor(result: Any) -> torch.Tensor | None:
    first = result[0] if isinstance(result, (tuple, list)) and result else result
    return first if isinstance(first, torch.Tensor) else None


def is_complex(result: Any) -> bool:
    tensor = first_tensor(result)
    return tensor is not None and tensor.is_complex()


def ask_name(name: str) -> str:
    try:
        resolve(name)
    except ModuleNotFoundError as error:
        return "absent" if name.startswith(error.name or "") else UNTRIED
    return "present"


def ask_api(name: str) -> str:
    function = resolve(name) if ask_name(name) == "present" else None
    shape = arguments_for(function) if function else None
    # These take a tensor on the CPU, or give one whose dtype has a fact of its own.
    if not function or not shape or name.endswith("pin_memory") or is_complex(function(*shape(matrix()))):
        return UNTRIED
    result: Any = first_tensor(function(*shape(matrix().to(DEVICE))))
    result.cpu()
    return "runs"


def ask_autocast(subject: str) -> str:
    """The dtype of the result, for inputs of the other precision than the one that the table promises."""
    policy, name = subject.split(".")
    function = getattr(torch.ops.aten, name, None)
    shape = arguments_for(function) if function else None
    if not function or not shape:
        return UNTRIED
    low = torch.get_autocast_dtype(DEVICE) if hasattr(torch, "get_autocast_dtype") else torch.float16
    arguments = shape(matrix(torch.float32 if policy == "lower" else low).to(DEVICE))
    with torch.autocast(DEVICE, dtype=low):
        result: Any = first_tensor(function(*arguments))
    return {low: "lower", torch.float32: "float32"}.get(result.dtype, UNTRIED)


def ask_dtype(name: str) -> str:
    if name == "float64":
        x = matrix().to(DEVICE).double()
        return "exact" if ((x + 1e-12) - x).cpu().sum().item() > 0 else "narrowed"
    x = matrix(getattr(torch, name)).to(DEVICE)
    (x * x + x).cpu()
    return "runs"


def ask_setup(subject: str) -> str:
    module = getattr(torch, DEVICE)
    if subject == "device":
        return str(module.get_device_name(0))
    return str(torch.__version__ if subject == "torch" else getattr(resolve(subject), "__version__", ""))


def main() -> None:
    warnings.simplefilter("ignore")
    exec(VENDOR_IMPORT)
    kinds = {"name": ask_name, "api": ask_api, "autocast": ask_autocast, "dtype": ask_dtype, "setup": ask_setup}
    for question in QUESTIONS:
        kind, subject = question.split(":")
        try:
            answer = kinds[kind](subject)
        except Exception as error:  # its text could hold the owner's paths
            answer = f"raises {type(error).__name__}"
        print("\nofframp-probe", question, " ".join(answer.split()), flush=True)


main()
