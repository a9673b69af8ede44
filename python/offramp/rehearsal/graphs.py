"""Captured graphs: a list of operator calls, replayed on the same tensors."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from offramp.rehearsal import session

_capturing: list[Graph] = []


class _Capture(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []
        self.overwritten: list[tuple[Any, Any]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator is torch.ops.aten._local_scalar_dense.default and not args[0].is_cpu:
            raise RuntimeError("A value cannot be read on the host while a graph is being captured")
        for i, parameter in enumerate(operator._schema.arguments):
            if parameter.alias_info is not None and parameter.alias_info.is_write:
                written = tree_leaves(args[i] if i < len(args) else (kwargs or {}).get(parameter.name))
                self.overwritten += [(tensor, tensor.clone()) for tensor in written if torch.is_tensor(tensor)]
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view and operator.namespace != "profiler":
            self.calls.append((operator, args, kwargs or {}, result))
        return result


class Graph:
    def capture_begin(self, *_: Any, **__: Any) -> None:
        self._capture = _Capture().__enter__()
        _capturing.append(self)

    @torch.no_grad()
    def capture_end(self) -> None:
        _capturing.remove(self)
        self._capture.__exit__(None, None, None)
        # A capture runs nothing.
        while self._capture.overwritten:
            tensor, before = self._capture.overwritten.pop()
            if tensor.shape == before.shape:
                tensor.data.copy_(before)

    @torch.inference_mode()
    def replay(self, asynchronous: bool = False) -> None:
        session.tick += 1
        for operator, args, kwargs, result in self._capture.calls:
            for kept, fresh in zip(tree_leaves(result), tree_leaves(operator(*args, **kwargs))):
                if torch.is_tensor(kept) and kept is not fresh:
                    kept.copy_(fresh)

    def reset(self) -> None:
        self._capture = _Capture()


class NpuGraph(Graph):
    def pool(self) -> tuple[int, int]:
        return 0, id(self)


class Capturing:
    def __init__(self, npu_graph: Any = None, hpu_graph: Any = None, **_: Any) -> None:
        self._graph = npu_graph or hpu_graph

    def __enter__(self) -> None:
        self._graph.capture_begin()

    def __exit__(self, *_: object) -> None:
        self._graph.capture_end()


def is_capturing() -> bool:
    return bool(_capturing)


class ModuleCacher:
    def __init__(self, **_: Any) -> None:
        """Modules run as they are."""

    def __call__(self, model: Any, *_: Any, **__: Any) -> Any:
        return model
