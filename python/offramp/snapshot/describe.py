"""Turns an object's settings into plain values for JSON. Tensors and bulk data are left out."""

from __future__ import annotations

import enum
import functools
import os
import types
from collections.abc import Mapping
from typing import Any

_LONGEST_LIST = 32
_LARGEST_MAPPING = 2000
_NAMED = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type)
SKIPPED: Any = object()


def plain(value: Any, depth: int = 6) -> Any:
    """SKIPPED for what is no setting."""
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, _NAMED):
        return value.__name__
    if isinstance(value, functools.partial):
        return {"type": plain(value.func), **settings(value.keywords, depth - 1)}
    if kind.__name__ in ("dtype", "device", "Float", "BFloat"):
        return str(value).removeprefix("torch.")
    if kind.__module__ == "numpy" and value.shape == ():
        return plain(value.item())
    if depth > 0 and isinstance(value, (list, tuple)) and len(value) <= _LONGEST_LIST:
        items = [plain(item, depth - 1) for item in value]
        return SKIPPED if any(item is SKIPPED for item in items) else items
    if depth > 0 and isinstance(value, Mapping) and len(value) <= _LARGEST_MAPPING:
        return settings(value, depth - 1)
    if depth > 0 and kind.__name__.endswith(("Namespace", "Config", "Arguments")):
        return attributes(value, depth - 1)
    return SKIPPED


def settings(mapping: Mapping[Any, Any], depth: int = 6) -> dict[str, Any]:
    values = ((str(key), plain(value, depth)) for key, value in mapping.items() if not str(key).startswith("_"))
    return {key: value for key, value in values if value is not SKIPPED}


def attributes(thing: object, depth: int = 2) -> dict[str, Any]:
    return {**settings(getattr(thing, "__dict__", {}), depth), "type": type(thing).__name__}


def numbered(name: str, index: int) -> str:
    """optimizer, optimizer2, ..."""
    return f"{name}{index + 1}" if index else name
