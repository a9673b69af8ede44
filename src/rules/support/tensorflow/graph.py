from __future__ import annotations

import atexit
import functools
import os
from typing import Any

import tensorflow as tf
from npu_bridge import npu_init

from .horovod import BroadcastGlobalVariablesCallback
from .strategy import _Ranks


def size() -> int:
    return int(os.environ.get("RANK_SIZE") or os.environ.get("CM_WORKER_SIZE") or 1)


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _join_group() -> None:
    with tf.Graph().as_default():
        session, shutdown = npu_init.init_resource()
    atexit.register(npu_init.close_session, session)
    atexit.register(npu_init.shutdown_resource, session, shutdown)


def init(*args: Any, **kwargs: Any) -> bool:
    """Joins the other ranks, and tells whether there are any."""
    if size() > 1:
        _join_group()
    return size() > 1


def rank() -> int:
    return npu_init.get_npu_rank_id() if init() else 0


def local_rank() -> int:
    return npu_init.get_npu_local_rank_id() if init() else 0


def local_size() -> int:
    return npu_init.get_npu_local_rank_size() if init() else 1


def _sum(tensors: list[Any]) -> list[Any]:
    return npu_init.npu_allreduce(tensors, "sum")


def _value_of(tensor: Any) -> Any:
    return tf.compat.v1.keras.backend.get_session().run(tensor)


def broadcast_variables(variables: Any, root_rank: int = 0) -> Any:
    variables = list(variables)
    if size() == 1 or not variables:
        return tf.no_op()
    values = [npu_init.hccl_ops.broadcast([variable], root_rank)[0] for variable in variables]
    return tf.group([variable.assign(value) for variable, value in zip(variables, values)])


def broadcast_global_variables(root_rank: int = 0) -> Any:
    return broadcast_variables(tf.compat.v1.global_variables(), root_rank)


def _broadcast_now(variables: Any, root_rank: int) -> None:
    _value_of(broadcast_variables(variables, root_rank))


def _averaging(optimizer: Any) -> Any:
    return npu_init.npu_distributed_optimizer_wrapper(optimizer)


class BroadcastGlobalVariablesHook(tf.compat.v1.train.SessionRunHook):
    """Huawei's hook leaves out the step and the optimizer's state, which differ once one rank resumes alone."""

    def __init__(self, root_rank: int = 0, device: str = "") -> None:
        self._root_rank = root_rank

    def begin(self) -> None:
        self._broadcast = broadcast_global_variables(self._root_rank)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._broadcast)


def npu_hooks_append(hooks: Any = None) -> list[Any]:
    """Unlike Huawei's function, it keeps a tuple's items and leaves a list as it is."""
    return [*(hooks or ()), BroadcastGlobalVariablesHook()]


def npu_callbacks_append(given: Any = None) -> list[Any]:
    return [*(given or ()), BroadcastGlobalVariablesCallback()]


def NPULossScaleOptimizer(opt: Any, loss_scale: Any) -> Any:
    """Huawei's optimizer, from the arguments of MixedPrecisionLossScaleOptimizer."""
    if isinstance(loss_scale, str):
        loss_scale = tf.compat.v1.train.experimental.DynamicLossScale()
    if hasattr(loss_scale, "increment_period"):
        manager = npu_init.ExponentialUpdateLossScaleManager(
            init_loss_scale=loss_scale.initial_loss_scale,
            incr_every_n_steps=loss_scale.increment_period,
            decr_every_n_nan_or_inf=1,
            incr_ratio=loss_scale.multiplier,
            decr_ratio=1 / loss_scale.multiplier,
        )
    else:
        fixed = loss_scale.get_config()["loss_scale_value"] if callable(loss_scale) else loss_scale
        manager = npu_init.FixedLossScaleManager(loss_scale=fixed)
    return npu_init.NPULossScaleOptimizer(opt, manager, is_distributed=size() > 1)


class NPUStrategy(tf.compat.v1.distribute.OneDeviceStrategy):
    """Takes the place of a strategy over GPUs. Unlike Huawei's class of this name, it sums over the replicas."""

    def __init__(self, *ignored: Any, **also_ignored: Any) -> None:
        super().__init__("/cpu:0")
        if init():
            tf.compat.v1.distribute.Strategy.__init__(self, _Ranks(self, "/cpu:0"))
