"""Calls fingerprint.so (src/pack/fingerprint/fingerprint.h) on memory that a tensor or array already has."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

_KINDS = {"int": 1, "uint": 2, "bool": 2, "float16": 3, "float32": 3, "float64": 3, "bfloat16": 4}
_MOST_SAMPLES = 1024
# Below these sizes, the figures would give the values away.
_SMALLEST_SAMPLE = 4
_SMALLEST_FULL_SKETCH = 32


class View(NamedTuple):
    owner: object
    address: int
    dtype: str
    item_size: int
    shape: Sequence[int]
    strides: Sequence[int]  # in bytes


class _Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("kind", ctypes.c_int32),
        ("item_size", ctypes.c_int32),
        ("dimensions", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
    ]


class _Result(ctypes.Structure):
    _fields_ = [
        ("hash", ctypes.c_uint64),
        ("nonfinite", ctypes.c_int64),
        ("statistics", ctypes.c_double * 4),
        ("sketch", ctypes.c_double * 4),
    ]


def array_view(array: Any) -> View:
    """For a NumPy array of numbers."""
    return View(array, array.ctypes.data, array.dtype.name, array.itemsize, array.shape, array.strides)


def bytes_view(data: bytes) -> View:
    return View(data, ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0, "bytes", 1, [len(data)], [1])


class Fingerprints:
    def __init__(self, library: str) -> None:
        self._function = ctypes.CDLL(library).offramp_fingerprint

    def of(self, view: View, by_sample: bool = False) -> dict[str, Any]:
        result = self._run(view, view.address, 0)
        count = math.prod(view.shape)
        facts = {
            "dtype": view.dtype,
            "shape": list(view.shape),
            "hash": f"{result.hash:016x}",
            "nonfinite": result.nonfinite,
            **dict(zip(("min", "max", "mean", "norm"), result.statistics)),
            "sketch": result.sketch[: 4 if count >= _SMALLEST_FULL_SKETCH else int("float" in view.dtype)],
        }
        if by_sample and view.shape and 0 < view.shape[0] <= min(_MOST_SAMPLES, count // _SMALLEST_SAMPLE):
            rows = (self._run(view, view.address + row * view.strides[0], 1) for row in range(view.shape[0]))
            facts["samples"] = [row.hash >> 40 for row in rows]
        return facts

    def digest(self, data: bytes) -> str:
        return self.of(bytes_view(data))["hash"]

    def _run(self, view: View, address: int, first_axis: int) -> _Result:
        dimensions = len(view.shape) - first_axis
        numbers = ctypes.c_int64 * dimensions
        shape, strides = numbers(*view.shape[first_axis:]), numbers(*view.strides[first_axis:])
        kind = _KINDS.get(view.dtype) or _KINDS.get(view.dtype.rstrip("0123456789"), 0)
        if view.item_size > 16 or dimensions > 64:
            raise ValueError(f"a tensor of {view.dtype} in {dimensions} dimensions")
        result = _Result()
        tensor = _Tensor(address, kind, view.item_size, dimensions, shape, strides)
        self._function(ctypes.byref(tensor), ctypes.byref(result))
        return result
