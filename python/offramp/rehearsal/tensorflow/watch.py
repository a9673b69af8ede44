"""Watches what TensorFlow traces and runs once the simulated NPU is in use."""

from __future__ import annotations

import atexit
import collections
import dis
import functools
import hashlib
import os
import weakref
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.autograph.impl import api as autograph
from tensorflow.python.data.ops import iterator_ops
from tensorflow.python.eager import context
from tensorflow.python.framework import op_callbacks
from tensorflow.python.training import server_lib
from tensorflow.python.util import tf_stack

from offramp.hooks.patches import around
from offramp.hooks.sites import NOWHERE, Site, user_path
from offramp.rehearsal import session

# These only move or describe a tensor, as when float64 input is cast at once.
_MOVES = {"Cast", "Const", "ExpandDims", "Identity", "Reshape", "Squeeze", "StridedSlice"}
_MOVES |= {"IteratorGetNext", "OptionalGetValue", "Placeholder", "PyFunc", "EagerPyFunc"}

loop_size = max(int(os.environ.get("NPU_LOOP_SIZE", "1")), 1)
on_device = False


def site(frames: Any = None) -> Site:
    """The user's innermost line. TensorFlow's own record of the stack sees through AutoGraph's rewriting."""
    for frame in reversed(list(tf_stack.extract_stack() if frames is None else frames)):
        path = user_path(frame[0])
        if path and not os.path.basename(path).startswith("npu_compat"):
            return path, frame[1], ""
    return NOWHERE


def _graphs() -> Iterator[Any]:
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while hasattr(graph, "outer_graph"):
        yield graph
        graph = graph.outer_graph  # type: ignore[union-attr]


def _in_input_pipeline() -> bool:
    return any(graph.name.startswith("Dataset_") for graph in _graphs())


def in_session_graph() -> bool:
    with tf.init_scope():
        return not tf.executing_eagerly()


def refuse_servers() -> None:
    """TensorFlow's own clusters listen on every interface, and call the hosts that TF_CONFIG names."""

    def refuse(original: Any, *args: Any, **kwargs: Any) -> None:
        session.record("tf-cluster", site=site())
        raise RuntimeError("a rehearsal contacts no other machine, so it starts no TensorFlow cluster")

    around(server_lib.Server, "__init__")(refuse)
    for name in ("set_server_def", "enable_collective_ops"):
        around(context.Context, name)(refuse)

    @around(tf.compat.v1.Session.__base__, "__init__")
    def _(create: Any, self: Any, target: Any = "", *args: Any, **kwargs: Any) -> None:
        if "://" in str(target):
            refuse(create)
        create(self, target, *args, **kwargs)


def note_operator(kind: str, outputs: Any, where: Any) -> None:
    """`where` gives the site, if the operator is part of a graph."""
    session.cell("operator", kind).count += 1
    for tensor in outputs if where and kind not in _MOVES else ():
        if tensor.dtype.base_dtype in (tf.float64, tf.complex64, tf.complex128):
            kind_of_event = "tf-scalar-dtype" if tensor.shape.rank == 0 else "tf-dtype"
            session.record(kind_of_event, tensor.dtype.base_dtype.name, site=where())


class _Weights:
    """Fingerprints of what is being trained, by which the ranks are compared."""

    job = ""

    def __init__(self) -> None:
        self._trained: dict[int, Any] = {}
        self._site = NOWHERE
        self._started = False

    def add(self, sources: Any) -> None:
        if not self._trained:
            self._site = site()
        self._trained.update((id(v), v) for v in tf.nest.flatten(sources) if isinstance(v, tf.Variable))

    def note(self, kind: str, arrays: Any, where: Site, part: str = "") -> None:
        digest = hashlib.sha256()
        for array in arrays:
            digest.update(array.tobytes())
        session.record(kind, digest.hexdigest()[:16], self.job + part, where)

    def note_trained(self, kind: str) -> None:
        if self.job and self._trained:
            self.note(kind, (variable.numpy() for variable in self._trained.values()), self._site)

    def note_start(self) -> None:
        if self._trained and not self._started:
            self._started = True
            self.note_trained("tf-first-weights")


weights = _Weights()


class Batches:
    """The sizes of the batches that one place takes, and their number."""

    def __init__(self, looped: bool = False) -> None:
        self.site, self._looped, self._largest = site(), looped, 0

    def note(self, size: Any) -> Any:
        if 0 < size < self._largest:
            session.record("tf-short-batch", str(size), str(self._largest), self.site)
        self._largest = max(self._largest, size)
        if self._looped:
            _taken_in_loops[self] += 1
        return size

    def trace(self, element: Any) -> list[Any]:
        """The operators, if any are needed, that take note of a batch when the graph runs."""
        first = next(
            (part for part in tf.nest.flatten(element) if isinstance(part, tf.Tensor) and part.shape.rank), None
        )
        if first is not None and tf.executing_eagerly():
            self.note(first.shape[0])
        elif self._looped or (first is not None and first.shape.as_list()[0] is None):
            return [tf.numpy_function(self.note, [0 if first is None else tf.shape(first)[0]], tf.int32)]
        return []


_taken_in_loops: collections.Counter[Batches] = collections.Counter()


@functools.cache
def watch_eager_code() -> None:
    def on_operator(kind: Any, inputs: Any, attrs: Any, outputs: Any, op_name: Any = None, graph: Any = None) -> None:
        if on_device and isinstance(kind, str) and not kind.startswith("__") and not _in_input_pipeline():
            note_operator(kind, outputs, site if graph is not None else None)

    op_callbacks.add_op_callback(on_operator)
    atexit.register(weights.note_trained, "tf-last-weights")
    eager_batches: weakref.WeakKeyDictionary[Any, Batches] = weakref.WeakKeyDictionary()
    function = type(tf.function(lambda: None))

    @around(tf.GradientTape, "gradient")
    @autograph.do_not_convert
    def _(gradient: Any, self: Any, target: Any, sources: Any, *args: Any, **kwargs: Any) -> Any:
        weights.add(sources)
        return gradient(self, target, sources, *args, **kwargs)

    @around(iterator_ops.OwnedIterator, "_next_internal")
    def _(take: Any, self: Any) -> Any:
        element = take(self)
        if tf.executing_eagerly():
            if self not in eager_batches:
                eager_batches[self] = Batches()
            eager_batches[self].trace(element)
        elif not _in_input_pipeline():
            Batches(looped=any(type(graph).__name__ == "WhileBodyFuncGraph" for graph in _graphs())).trace(element)
        return element

    @around(function, "__init__")
    def _(create: Any, *args: Any, **kwargs: Any) -> None:
        create(*args, **{name: value for name, value in kwargs.items() if not name.endswith("_compile")})

    @around(function, "__call__")
    @autograph.do_not_convert
    def _(run: Any, *args: Any, **kwargs: Any) -> Any:
        result = run(*args, **kwargs)
        for steps in set(_taken_in_loops.values()) - {loop_size}:
            session.record("tf-loop-size", str(steps), str(loop_size), site())
        _taken_in_loops.clear()
        return result

    # AutoGraph runs a rewritten copy of a function, so the lines of the original count as reached when it is traced.
    @around(autograph, "_convert_actual")
    def _(convert: Any, entity: Any, *args: Any) -> Any:
        codes = [entity.__code__] if user_path(getattr(getattr(entity, "__code__", None), "co_filename", "<")) else []
        for code in codes:
            codes += [inner for inner in code.co_consts if isinstance(inner, type(code))]
            for _, line in dis.findlinestarts(code):
                session.write("line", site=(user_path(code.co_filename), line or 0, ""))
        return convert(entity, *args)
