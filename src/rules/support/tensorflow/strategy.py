from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf
from tensorflow.python.distribute.one_device_strategy import OneDeviceExtended

from .eager import rank, size
from .ranks import _gather, _take_turns, all_reduce, split_batches


class _InputContext(tf.distribute.InputContext):
    """Notices whether an input function asks which shard is its own."""

    asked = False

    @property
    def input_pipeline_id(self) -> int:
        self.asked = True
        return rank()


def _own_input(input_fn: Any, _: Any) -> Any:
    context = _InputContext(size(), rank(), size())
    dataset = input_fn(context)
    if not context.asked:
        return _take_turns(dataset)
    if tf.executing_eagerly():
        # A rank whose shard ended early would leave the others waiting.
        lengths = set(_gather([dataset.cardinality()]).numpy())
        if len(lengths) > 1 or tf.data.UNKNOWN_CARDINALITY in lengths:
            return _take_turns(input_fn(tf.distribute.InputContext(num_replicas_in_sync=size())))
    return dataset


_keras_calls = [""]


@functools.lru_cache(maxsize=None)  # noqa: UP033
def _watch_keras() -> None:
    """Keras asks for its data in the same way whether it trains, evaluates or predicts."""

    def watched(method: Any) -> Any:
        @functools.wraps(method)
        def call(*args: Any, **kwargs: Any) -> Any:
            _keras_calls.append(method.__name__)
            try:
                return method(*args, **kwargs)
            finally:
                _keras_calls.pop()

        return call

    for name in ("fit", "evaluate", "predict"):
        setattr(tf.keras.Model, name, watched(getattr(tf.keras.Model, name)))


class _Ranks(OneDeviceExtended):
    """One replica of as many as there are ranks, so that losses and gradients are scaled as they were on GPUs."""

    def __init__(self, strategy: Any, device: str) -> None:
        super().__init__(strategy, device)
        _watch_keras()

    @property
    def _num_replicas_in_sync(self) -> int:
        return size()

    def _call_for_each_replica(self, fn: Any, args: Any, kwargs: Any) -> Any:
        with tf.distribute.ReplicaContext(self._container_strategy(), rank()):
            return fn(*args, **kwargs)

    def _reduce_to(self, reduce_op: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        return all_reduce([value], reduce_op.name.lower())[0]

    def _batch_reduce_to(self, reduce_op: Any, value_destination_pairs: Any, *args: Any, **kwargs: Any) -> Any:
        return all_reduce([value for value, _ in value_destination_pairs], reduce_op.name.lower())

    def _gather_to_implementation(self, value: Any, destinations: Any, axis: int, options: Any) -> Any:
        return _gather(value, axis)

    def _experimental_distribute_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if _keras_calls[-1] != "predict":  # Every rank expects all the predictions.
            dataset = split_batches(dataset, allow_empty=_keras_calls[-1] != "fit")
        return super()._experimental_distribute_dataset(dataset, *args, **kwargs)

    def _make_dataset_iterator(self, dataset: Any) -> Any:
        return super()._make_dataset_iterator(split_batches(dataset))

    def _distribute_datasets_from_function(self, dataset_fn: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._distribute_datasets_from_function(functools.partial(_own_input, dataset_fn), *args, **kwargs)

    def _make_input_fn_iterator(self, input_fn: Any, *args: Any, **kwargs: Any) -> Any:
        return super()._make_input_fn_iterator(functools.partial(_own_input, input_fn), *args, **kwargs)
