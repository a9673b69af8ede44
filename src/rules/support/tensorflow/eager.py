from __future__ import annotations

import atexit
import contextlib
import functools
from typing import Any

import npu_device as npu
import tensorflow as tf
from hccl.manage import api as hccl

from .ranks import all_reduce
from .strategy import _Ranks


def init(*args: Any, **kwargs: Any) -> None:
    """Nothing is left to do: the entry script has opened the NPU, and with it the group."""


def rank() -> int:
    return npu.open().worker_id


def size() -> int:
    return npu.open().workers_num


def local_rank() -> int:
    return hccl.get_local_rank_id() if size() > 1 else 0


def local_size() -> int:
    return hccl.get_local_rank_size() if size() > 1 else 1


def _sum(tensors: list[Any]) -> list[Any]:
    return npu.distribute.all_reduce(tensors, "sum")


def _value_of(tensor: Any) -> Any:
    return tensor.numpy()


def broadcast_variables(variables: Any, root_rank: int = 0) -> None:
    # A mixed-precision layer's variable would be read in half precision.
    variables = [getattr(variable, "_variable", variable) for variable in variables]
    if variables:
        npu.distribute.broadcast(variables, root_rank)


def _broadcast_now(variables: Any, root_rank: int) -> None:
    broadcast_variables(variables, root_rank)


def _averaging(optimizer: Any) -> Any:
    return npu.distribute.npu_distributed_keras_optimizer_wrapper(optimizer)


_for_good = contextlib.ExitStack()


def start_alike() -> None:
    """From here on, every new variable gets the value that it has on rank 0."""

    def create(create_next: Any, **kwargs: Any) -> Any:
        variable = create_next(**kwargs)
        if variable.dtype.is_floating and tf.executing_eagerly():
            broadcast_variables([variable])
        return variable

    if size() > 1:
        _for_good.enter_context(tf.variable_creator_scope(create))


def distribute_keras() -> None:
    """From here on, Keras trains on all ranks, as it would in a strategy's scope."""
    if size() > 1:
        _for_good.enter_context(NPUStrategy().scope())
        atexit.register(_for_good.close)


def set_npu_loop_size(steps: Any) -> Any:
    """Tells the NPU how many batches the next loop inside a tf.function takes, and returns that number."""
    if int(steps) > 0:
        npu.set_npu_loop_size(int(steps))
    return steps


def with_loop_size(runner: Any) -> Any:
    """Makes an Orbit trainer or evaluator set the loop size before each of its loops."""

    def run(loop: Any, num_steps: Any) -> Any:
        return loop(set_npu_loop_size(num_steps))

    for name in ("train", "evaluate"):
        if hasattr(runner, name):
            setattr(runner, name, functools.partial(run, getattr(runner, name)))
    return runner


class NpuLossScaleOptimizer(npu.train.optimizer.NpuLossScaleOptimizer):
    """Huawei's class, which sees an overflow that gives no Inf, with the gradient aggregation of Keras's."""

    def apply_gradients(
        self, grads_and_vars: Any, name: Any = None, experimental_aggregate_gradients: Any = True
    ) -> Any:
        aggregate = experimental_aggregate_gradients
        if npu.is_inf_nan_enabled():
            keras_class: Any = super(npu.train.optimizer.NpuLossScaleOptimizer, self)
            return keras_class.apply_gradients(grads_and_vars, name=name, experimental_aggregate_gradients=aggregate)
        if aggregate and tf.distribute.has_strategy():
            gradients, variables = zip(*grads_and_vars)
            grads_and_vars = zip(all_reduce(gradients, "sum"), variables)
        return super().apply_gradients(grads_and_vars, name)


def NpuExperimentalLossScaleOptimizer(optimizer: Any, loss_scale: Any) -> Any:
    if isinstance(loss_scale, str):
        return NpuLossScaleOptimizer(optimizer)
    if hasattr(loss_scale, "increment_period"):
        return NpuLossScaleOptimizer(optimizer, True, loss_scale.initial_loss_scale, loss_scale.increment_period)
    return NpuLossScaleOptimizer(optimizer, False, float(loss_scale() if callable(loss_scale) else loss_scale))


def _combine_writes(variable: Any, reduction: str) -> None:
    """What the replicas write to a metric or to BatchNorm's statistics is combined, as MirroredStrategy does."""

    def write(method: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context():
            value = all_reduce([tf.convert_to_tensor(value, variable.dtype)], reduction)[0]
        return method(value, *args, **kwargs)

    for name in ("assign", "assign_add", "assign_sub"):
        setattr(variable, name, functools.partial(write, getattr(variable, name)))


class _Scope(contextlib.ExitStack):
    """A strategy's scope, in which every new variable gets the value that it has on rank 0."""

    seen: dict[int, Any] = {}
    waiting: list[Any] = []

    def __init__(self, scope: Any) -> None:
        super().__init__()
        self._scope = scope

    def __enter__(self) -> Any:
        self._broadcast()
        self._traced = not tf.executing_eagerly()
        self.enter_context(self._scope)
        self.enter_context(tf.variable_creator_scope(self._create))
        with tf.init_scope():  # where Keras builds a layer that is first called in a tf.function
            self.enter_context(tf.variable_creator_scope(self._create))
        self._unready: list[Any] = []
        return self

    def __exit__(self, *error: Any) -> Any:
        super().__exit__(*error)
        if error[0] is None:
            self._broadcast()
        self.waiting.extend(self._unready)

    def _create(self, create: Any, **kwargs: Any) -> Any:
        variable = create(**kwargs)
        if id(variable) in self.seen:
            return variable
        self.seen[id(variable)] = variable
        if not variable.trainable and variable.aggregation.name in ("SUM", "MEAN"):
            _combine_writes(variable, variable.aggregation.name.lower())
        if variable.dtype.is_floating and variable.aggregation.name != "SUM":
            # One that a tf.function creates has no value until the trace has ended.
            (self.waiting if tf.executing_eagerly() else self._unready).append(variable)
            if not self._traced and not tf.distribute.in_cross_replica_context():
                self._broadcast()
        return variable

    def _broadcast(self) -> None:
        if self.waiting:
            with tf.init_scope():
                broadcast_variables(self.waiting)
            self.waiting.clear()


class NPUStrategy(tf.distribute.OneDeviceStrategy):
    """Takes the place of a strategy over GPUs: each process is one replica, on an NPU of its own."""

    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        super().__init__("/cpu:0")  # An opened NPU takes the work of this device.
        if size() > 1:
            tf.distribute.Strategy.__init__(self, _Ranks(self, "/cpu:0"))

    def scope(self) -> Any:
        return _Scope(super().scope()) if size() > 1 else super().scope()
