from __future__ import annotations

from typing import Any

import tensorflow as tf

from .eager import _sum, rank, size


def all_reduce(values: Any, reduction: str = "mean") -> Any:
    """The "sum" or "mean" of each value over the ranks. None stays None."""
    if size() == 1:
        return values

    def for_hccl(tensor: Any) -> Any:
        if tensor.dtype in (tf.float16, tf.float32):
            return tensor
        return tf.cast(tensor, tf.float32 if tensor.dtype.is_floating else tf.int32)

    def restored(total: Any, dtype: Any) -> Any:
        if reduction == "sum":
            return tf.cast(total, dtype)
        return tf.cast(total, dtype if dtype.is_floating else tf.float32) / size()

    tensors = [tf.convert_to_tensor(value) for value in tf.nest.flatten(values) if value is not None]
    totals = iter(zip(_sum([for_hccl(tensor) for tensor in tensors]), [tensor.dtype for tensor in tensors]))
    return tf.nest.map_structure(lambda value: None if value is None else restored(*next(totals)), values)


def _gather(tensor: Any, axis: int = 0) -> Any:
    """The ranks' tensors, joined along `axis`: each fills its own part of the result, and the parts are summed."""
    tensor = tf.convert_to_tensor(tensor)
    lengths = all_reduce([tf.one_hot(rank(), size(), dtype=tf.int32) * tf.shape(tensor)[axis]], "sum")[0]
    around = tf.stack([tf.reduce_sum(lengths[: rank()]), tf.reduce_sum(lengths[rank() + 1 :])])
    padding = tf.one_hot(axis, tf.rank(tensor), dtype=tf.int32)[:, None] * around
    return all_reduce([tf.pad(tensor, padding)], "sum")[0]


def split_batches(dataset: Any, allow_empty: bool = False) -> Any:
    """This rank's part of every batch. So the global batch, and the number of steps, stay what they were."""
    if size() == 1:
        return dataset
    me, ranks = rank(), size()

    def part(batch: Any) -> Any:
        if batch is None:
            return None
        length = tf.compat.dimension_value(batch.shape[0]) if batch.shape.ndims else None
        if length and length % ranks == 0:
            return batch[length // ranks * me : length // ranks * (me + 1)]
        length = tf.shape(batch)[0]
        begin, end = length * me // ranks, length * (me + 1) // ranks
        return batch[begin : end if allow_empty else tf.maximum(end, begin + 1)]

    unpacked = type(dataset.element_spec) is tuple
    return dataset.map(lambda *batch: tf.nest.map_structure(part, batch if unpacked else batch[0]))


def _take_turns(dataset: Any) -> Any:
    """Deals whole batches out to the ranks. A last round is filled up with empty ones if sizes may vary, or dropped."""
    me, unpacked = rank(), type(dataset.element_spec) is tuple
    shapes = [spec.shape for spec in tf.nest.flatten(dataset.element_spec)]
    fills = tf.executing_eagerly() and all(shape.ndims and shape[0] is None for shape in shapes)

    def emptied(*batch: Any) -> Any:
        return tf.nest.map_structure(lambda part: part[:0], batch if unpacked else batch[0])

    def mine(*windows: Any) -> Any:
        batches = tf.data.Dataset.zip(windows if unpacked else windows[0])
        return (batches.skip(me).concatenate(batches.map(emptied)) if fills else batches.skip(me)).take(1)

    return dataset.window(size(), drop_remainder=not fills).flat_map(mine)
