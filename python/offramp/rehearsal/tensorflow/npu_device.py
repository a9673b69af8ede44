"""`npu_device`, the adapter for TensorFlow 2.6.5, with its signatures and its faults."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from offramp.hooks.patches import around
from offramp.rehearsal import session
from offramp.rehearsal.tensorflow import hccl, watch
from offramp.rehearsal.tensorflow.hccl import WORLD

unconverted = tf.autograph.experimental.do_not_convert

_handles: dict[int, NpuDeviceHandle] = {}
_default: NpuDeviceHandle | None = None
_saturates = session.settings["saturates"] == "yes"


class _Options:
    """data/tensorflow/options.tsv. The fields of a group are not checked."""

    def __init__(self, allowed: dict[str, str] | None = None) -> None:
        vars(self)["_allowed"] = allowed

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (self._allowed and name not in self._allowed):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Options())

    def __setattr__(self, name: str, value: Any) -> None:
        if self._allowed and name not in self._allowed:
            raise ValueError(f"NpuConfig has no option {name}")
        if self._allowed and self._allowed[name] != "-":
            choices = self._allowed[name].split(",")
            if str(int(value) if isinstance(value, bool) else value) not in choices:
                raise ValueError(f"{name} is {value!r}, and must be one of {', '.join(choices)}")
        if _handles:
            session.record("tf-late-option", name, site=watch.site())
        vars(self)[name] = value


@functools.cache
def global_options() -> _Options:
    return _Options({row["option"]: row["values"] for row in session.table("tensorflow/options")})


class NpuDeviceHandle:
    def __init__(self, device_id: int) -> None:
        self._device_id = device_id
        self.workers_num, self.worker_id = hccl.get_rank_size(), hccl.get_rank_id()

    def name(self) -> str:
        return f"/job:localhost/replica:0/task:0/device:NPU:{self._device_id}"

    def is_cluster_worker(self) -> bool:
        return self.workers_num > 1

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        watch.watch_eager_code()
        before, watch.on_device = watch.on_device, True
        try:
            yield
        finally:
            watch.on_device = before

    def as_default(self) -> NpuDeviceHandle:
        global _default
        if _default is None:

            @around(ops, "device")
            def _(place: Any, name: Any) -> Any:
                return contextlib.nullcontext() if isinstance(name, str) and "cpu" not in name.lower() else place(name)

        watch.watch_eager_code()
        _default, watch.on_device = self, True
        return self


@unconverted
def open_device(device_id: int | None = None) -> NpuDeviceHandle:
    device_id = int(os.environ.get("ASCEND_DEVICE_ID", "0")) if device_id is None else device_id
    if _handles and device_id not in _handles:
        raise RuntimeError(f"cannot open NPU {device_id}: this process has opened NPU {next(iter(_handles))}")
    if not _handles:
        if context.context()._context_handle is not None:
            session.record("tf-late-open", site=watch.site())
        context.ensure_initialized()
        if hccl.get_rank_size() > 1:
            hccl.join()
        _handles[device_id] = NpuDeviceHandle(device_id)
    return _handles[device_id]


def _in_group(call: str) -> bool:
    if _default is None and hccl.get_rank_size() > 1:
        session.record("tf-early-call", call, site=watch.site())
    return _default is not None and _default.is_cluster_worker()


def set_npu_loop_size(loop_size: int) -> None:
    if int(loop_size) > 0:
        watch.loop_size = int(loop_size)


def set_device_sat_mode(mode: int) -> None:
    global _saturates
    _saturates = mode == 0


def is_inf_nan_enabled() -> bool:
    return not _saturates


@unconverted
def all_reduce(values: Any, reduction: str = "mean", fusion: int = 1, fusion_id: int = -1, group: str = WORLD) -> Any:
    if not _in_group("all_reduce"):
        return values
    if isinstance(values, (list, tuple)):
        return hccl.reduce_all(values, reduction, group)
    return hccl.reduce_all([values], reduction, group)[0]


@unconverted
def broadcast(values: Any, root_rank: int = 0, fusion: int = 2, fusion_id: int = 0, group: str = WORLD) -> None:
    if _in_group("broadcast"):
        variables = values if isinstance(values, (list, tuple)) else [values]
        for variable, value in zip(variables, hccl.collective(f"broadcast {root_rank}", variables, group)):
            variable.assign(value)


def shard_and_rebatch_dataset(dataset: Any, global_bs: int) -> tuple[Any, int]:
    if not _in_group("shard_and_rebatch_dataset"):
        return dataset, global_bs
    size = hccl.get_rank_size()
    if global_bs % size:
        raise ValueError(f"a batch of {global_bs} cannot be split between {size} NPUs")
    return dataset.shard(size, hccl.get_rank_id()), int(global_bs) // size


def npu_distributed_keras_optimizer_wrapper(
    optimizer: Any, reduce_reduction: str = "mean", fusion: int = 1, fusion_id: int = -1, group: str = WORLD
) -> Any:
    optimizer = tf.keras.optimizers.get(optimizer)
    if "apply_gradients" in vars(optimizer):
        session.record("tf-wrapped-twice", reduce_reduction, site=watch.site())
    apply = optimizer.apply_gradients

    @unconverted
    def apply_gradients(grads_and_vars: Any, *args: Any, **kwargs: Any) -> Any:
        gradients, variables = zip(*grads_and_vars)
        return apply(zip(all_reduce(gradients, reduce_reduction, group=group), variables), *args, **kwargs)

    optimizer.apply_gradients = apply_gradients
    return optimizer


class NPUBroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    """Huawei's never broadcasts, because its one method is defined inside its constructor."""

    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank = root_rank


def npu_callbacks_append(callbacks_list: Any = ()) -> list[Any]:
    kept = callbacks_list if isinstance(callbacks_list, list) else []
    kept.append(NPUBroadcastGlobalVariablesCallback(0))
    return kept


_scope_has_broadcast = False


def npu_broadcast_scope_wrapper(strategy: Any) -> Any:
    """It broadcasts once in a process, so it misses what is built after the first scope has ended."""
    if not isinstance(strategy, tf.distribute.Strategy) or "scope" in vars(strategy):
        return strategy
    created, inner = [], strategy.scope

    def create(create_next: Any, **kwargs: Any) -> Any:
        created.append(create_next(**kwargs))
        return created[-1]

    @contextlib.contextmanager
    def scope() -> Iterator[None]:
        global _scope_has_broadcast
        with tf.variable_creator_scope(create), inner():
            yield
        if not _scope_has_broadcast:
            _scope_has_broadcast = True
            broadcast([variable for variable in created if variable.trainable])

    strategy.scope = scope
    return strategy


def broadcast_keras_model(model: Any, root_rank: int = 0) -> Any:
    if isinstance(model, tf.keras.Model) and model.built:
        broadcast(model.trainable_variables)
    return model


_KerasLossScale: Any = tf.keras.mixed_precision.LossScaleOptimizer


class NpuLossScaleOptimizer(_KerasLossScale):
    """A CPU overflows to Inf, so Keras's test stands in for the chip's flag."""

    def __new__(cls, inner_optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        # Newer releases of Keras pick one of two classes by the inner optimizer, and so must a subclass.
        chosen = type(_KerasLossScale(inner_optimizer.from_config(inner_optimizer.get_config())))
        return object.__new__(cls if issubclass(cls, chosen) else type(cls.__name__, (cls, chosen), {}))

    def __init__(
        self, inner_optimizer: Any, dynamic: bool = True, initial_scale: Any = None, dynamic_growth_steps: Any = None
    ) -> None:
        super().__init__(inner_optimizer, dynamic, initial_scale, dynamic_growth_steps)
        self.last_step_finite = tf.Variable(False, trainable=False)

    @unconverted
    def apply_gradients(self, grads_and_vars: Any, name: Any = None) -> Any:
        if not _saturates:
            return super().apply_gradients(grads_and_vars, name=name)
        pairs = list(grads_and_vars)
        overflows = [~tf.reduce_all(tf.math.is_finite(tf.convert_to_tensor(g))) for g, _ in pairs if g is not None]
        finite = tf.equal(all_reduce(tf.cast(tf.reduce_any(overflows), tf.int32), "sum"), 0)
        self.last_step_finite.assign(finite)
        # Every rank skips the step if one overflowed, and a strategy gets no chance to combine the gradients.
        poison = tf.where(finite, 1.0, float("nan"))
        pairs = [(g if g is None else tf.convert_to_tensor(g) * tf.cast(poison, g.dtype), v) for g, v in pairs]
        return super().apply_gradients(pairs, name=name, experimental_aggregate_gradients=False)


def enable_v1() -> None:
    tf.compat.v1.disable_v2_behavior()
    importlib.import_module("offramp.rehearsal.tensorflow.npu_bridge").loaded = True  # type: ignore[attr-defined]


@contextlib.contextmanager
def _no_effect(options: Any = None) -> Iterator[None]:
    yield


def _named(*members: Any) -> dict[str, Any]:
    return {member.__name__: member for member in members}


def modules(package: str) -> dict[str, dict[str, Any]]:
    device = _named(global_options, set_npu_loop_size, set_device_sat_mode, is_inf_nan_enabled)
    device |= {"open": open_device, "npu_compat_function": tf.function, "npu_run_context": _no_effect}
    collectives = _named(all_reduce, broadcast, shard_and_rebatch_dataset, npu_distributed_keras_optimizer_wrapper)
    scopes = {"keep_dtype_scope": _no_effect, "npu_recompute_scope": _no_effect}
    loss_scale = _named(NpuLossScaleOptimizer)
    return {
        "": device | scopes | dict.fromkeys(("distribute", "train", "ops", "compat", "configs"), ...),
        ".npu_device": device | {"global_npu_ctx": lambda: _default},
        ".distribute": collectives | dict.fromkeys(("grouping_gradients_apply", "grouping_broadcast")),
        ".distribute.hccl": collectives | _named(npu_callbacks_append),
        ".distribute.npu_callbacks": _named(
            NPUBroadcastGlobalVariablesCallback, npu_broadcast_scope_wrapper, broadcast_keras_model
        ),
        ".train": {"optimizer": ...},
        ".train.optimizer": loss_scale,
        ".train.optimizer.npu_loss_scale_optimizer": loss_scale | {"NpuExperimentalLossScaleOptimizer": None},
        ".ops": {"gelu": lambda x: tf.nn.gelu(x, approximate=not tf.executing_eagerly())},
        ".compat": _named(enable_v1),
        ".configs": {"run_context_options": _Options},
    }
