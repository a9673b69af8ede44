from __future__ import annotations

import types
from typing import Any

import tensorflow as tf

from .eager import _averaging, _broadcast_now, _value_of, rank, size
from .ranks import _gather, all_reduce

Average = "mean"
Sum = "sum"
Adasum = "adasum"
# Compression only saves traffic, so gradients travel as they are.
Compression = types.SimpleNamespace(none=None, fp16=None)


def nccl_built() -> bool:
    return False


def is_initialized() -> bool:
    return True


def shutdown() -> None:
    """The group ends with the process."""


def _reduction(op: Any, average: Any = None) -> str:
    if op == Adasum:
        raise NotImplementedError("HCCL has no Adasum")
    return op or (Sum if average is False else Average)


def _like(given: Any, result: Any) -> Any:
    return result if tf.is_tensor(given) else _value_of(result)


def allreduce(tensor: Any, average: Any = None, *, op: Any = None, name: Any = None, compression: Any = None) -> Any:
    return _like(tensor, all_reduce([tf.convert_to_tensor(tensor)], _reduction(op, average))[0])


def allgather(tensor: Any, name: Any = None) -> Any:
    return _like(tensor, _gather(tensor))


def broadcast(tensor: Any, root_rank: int, name: Any = None) -> Any:
    mine = tf.convert_to_tensor(tensor) if rank() == root_rank else tf.zeros_like(tensor)
    return _like(tensor, all_reduce([mine], Sum)[0])


def DistributedOptimizer(
    optimizer: Any, name: Any = None, *, op: Any = None, backward_passes_per_step: int = 1, **tuning: Any
) -> Any:
    if _reduction(op) != Average or backward_passes_per_step != 1:
        raise NotImplementedError("Huawei's optimizer wrapper averages, at every step")
    return _averaging(optimizer)


class DistributedGradientTape:
    def __init__(self, gradtape: Any, *, op: Any = None, **tuning: Any) -> None:
        self._tape, self._op = gradtape, _reduction(op)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tape, name)

    def __enter__(self) -> Any:
        self._tape.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._tape.__exit__(*error)

    def gradient(self, *args: Any, **kwargs: Any) -> Any:
        return all_reduce(self._tape.gradient(*args, **kwargs), self._op)


def load_model(
    filepath: Any, custom_optimizers: Any = None, custom_objects: Any = None, compression: Any = None
) -> Any:
    known = {optimizer.__name__: optimizer for optimizer in custom_optimizers or ()}
    model = tf.keras.models.load_model(filepath, custom_objects={**known, **(custom_objects or {})})
    _averaging(model.optimizer)
    return model


class BroadcastGlobalVariablesCallback(tf.keras.callbacks.Callback):
    """Broadcasts the weights before the first batch, and what that batch created after it."""

    def __init__(self, root_rank: int = 0, device: str = "") -> None:
        super().__init__()
        self._root_rank, self._done = root_rank, False

    def on_train_begin(self, logs: Any = None) -> None:
        if self.model.built:
            _broadcast_now(self.model.variables, self._root_rank)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if not self._done:
            state = self.model.optimizer.variables
            _broadcast_now([*self.model.variables, *(state() if callable(state) else state)], self._root_rank)
        self._done = True


class MetricAverageCallback(tf.keras.callbacks.Callback):
    def __init__(self, device: str = "") -> None:
        super().__init__()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs:
            names = sorted(logs)
            logs.update(zip(names, allreduce([float(logs[name]) for name in names]).tolist()))


class LearningRateScheduleCallback(tf.keras.callbacks.Callback):
    """Sets the learning rate to `initial_lr * multiplier(epoch)` from `start_epoch` until `end_epoch`."""

    def __init__(
        self,
        initial_lr: float,
        multiplier: Any,
        start_epoch: int = 0,
        end_epoch: Any = None,
        staircase: bool = True,
        momentum_correction: bool = True,
        steps_per_epoch: Any = None,
    ) -> None:
        super().__init__()
        self._rate_at: Any = lambda epoch: initial_lr * (multiplier(epoch) if callable(multiplier) else multiplier)
        self._start, self._end = start_epoch, float("inf") if end_epoch is None else end_epoch
        self._staircase = staircase or not callable(multiplier)
        self._corrects, self._steps = momentum_correction, steps_per_epoch
        self._momentum = None

    def _steps_per_epoch(self) -> int:
        return self._steps or self.params.get("steps") or self.params["samples"] // self.params["batch_size"]

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self._start <= self._epoch < self._end or (self._staircase and batch > 0):
            return
        backend, optimizer = tf.keras.backend, self.model.optimizer
        before = backend.get_value(optimizer.lr)
        rate = self._rate_at(self._epoch if self._staircase else self._epoch + batch / self._steps_per_epoch())
        backend.set_value(optimizer.lr, rate)
        if self._corrects and tf.is_tensor(getattr(optimizer, "momentum", None)):
            self._momentum = backend.get_value(optimizer.momentum)
            backend.set_value(optimizer.momentum, self._momentum * rate / before)

    def on_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._momentum is not None:
            tf.keras.backend.set_value(self.model.optimizer.momentum, self._momentum)
        self._momentum = None

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None:
            logs["lr"] = tf.keras.backend.get_value(self.model.optimizer.lr)


class LearningRateWarmupCallback(LearningRateScheduleCallback):
    """Raises the learning rate evenly from `initial_lr / size()` to `initial_lr`."""

    def __init__(
        self,
        initial_lr: float,
        warmup_epochs: int = 5,
        momentum_correction: bool = True,
        steps_per_epoch: Any = None,
        verbose: int = 0,
    ) -> None:
        def multiplier(epoch: float) -> float:
            progress = (epoch + 1 / self._steps_per_epoch()) / warmup_epochs
            return (1 + progress * (size() - 1)) / size()

        super().__init__(initial_lr, multiplier, 0, warmup_epochs, False, momentum_correction, steps_per_epoch)


callbacks = types.SimpleNamespace(
    BroadcastGlobalVariablesCallback=BroadcastGlobalVariablesCallback,
    MetricAverageCallback=MetricAverageCallback,
    LearningRateScheduleCallback=LearningRateScheduleCallback,
    LearningRateWarmupCallback=LearningRateWarmupCallback,
)
