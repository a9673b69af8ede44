"""CANN's `hccl` package, and the collective operators that both adapters build on."""

from __future__ import annotations

import functools
import itertools
import json
import os
from typing import Any

import numpy as np
import tensorflow as tf

from offramp.rehearsal import loopback, session
from offramp.rehearsal.tensorflow import watch
from offramp.rehearsal.tensorflow.hub import Group, GroupError

WORLD = "hccl_world_group"


def get_rank_size(group: str = WORLD) -> int:
    if "RANK_SIZE" in os.environ and "CM_WORKER_SIZE" in os.environ:
        raise ValueError("RANK_SIZE and CM_WORKER_SIZE are both set")
    return int(os.environ.get("RANK_SIZE", os.environ.get("CM_WORKER_SIZE", "1")))


def get_rank_id(group: str = WORLD) -> int:
    return int(os.environ.get("RANK_ID") or os.environ.get("ASCEND_DEVICE_ID", "0")) if get_rank_size() > 1 else 0


def _ranks_here() -> list[int]:
    if get_rank_size() == 1 or "RANK_TABLE_FILE" not in os.environ:
        return list(range(get_rank_size()))
    with open(os.environ["RANK_TABLE_FILE"], encoding="utf-8-sig") as file:
        servers = [[int(card["rank_id"]) for card in server["device"]] for server in json.load(file)["server_list"]]
    if sorted(itertools.chain(*servers)) != list(range(get_rank_size())) or get_rank_id() >= get_rank_size():
        raise RuntimeError("RANK_ID and RANK_SIZE do not match the rank table")
    return next(ranks for ranks in servers if get_rank_id() in ranks)


def get_local_rank_size(group: str = WORLD) -> int:
    return len(_ranks_here())


def get_local_rank_id(group: str = WORLD) -> int:
    return _ranks_here().index(get_rank_id())


@functools.cache
def join() -> Group:
    if ("CM_CHIEF_IP" in os.environ) == ("RANK_TABLE_FILE" in os.environ):
        raise RuntimeError("several ranks need either RANK_TABLE_FILE or CM_CHIEF_IP, and not both")
    for name in ["RANK_ID"] if "RANK_TABLE_FILE" in os.environ else ["CM_CHIEF_PORT", "CM_CHIEF_DEVICE"]:
        if not os.environ.get(name):
            raise RuntimeError(f"several ranks need {name}")
    _ranks_here()
    session.write("rank", str(get_rank_id()), str(get_rank_size()))
    with loopback.waiting(session, "the other ranks"):
        group = Group(os.path.join(session.folder, "hccl"), get_rank_id(), get_rank_size())
    watch.weights.job = str(group.job)
    return group


def collective(operation: str, values: Any, group: str = WORLD) -> list[Any]:
    """`operation` is "allreduce sum" or the like, "broadcast <root>" or "allgather"."""
    tensors = [tf.convert_to_tensor(value) for value in values]
    site = watch.site()
    name, _, argument = operation.partition(" ")
    if group != WORLD:
        raise ValueError(f"there is no group {group}")
    if name == "allreduce":
        if argument not in ("sum", "prod", "max", "min"):
            raise ValueError(f"HCCL has no reduction {argument!r}")
        known = ["int8", "int32", "float16", "float32"] + ["bfloat16"] * (session.settings["bfloat16"] == "yes")
        for tensor in tensors:
            if tensor.dtype.base_dtype.name not in known:
                raise TypeError(f"HCCL cannot reduce {tensor.dtype.name}, only {', '.join(known)}")
    if not tensors or get_rank_size() == 1:
        return tensors
    members = join()
    # A session runs independent operators in any order, so there each has a channel of its own.
    channel = tf.compat.v1.get_default_graph().unique_name("hccl") if watch.in_session_graph() else None

    def exchange(*arrays: Any) -> Any:
        if name == "allreduce":
            watch.weights.note_start()
        try:
            waiting = loopback.waiting(session, f"a collective ({name})")
            results, alike = members.call(channel, operation, [np.asarray(array) for array in arrays], waiting)
        except GroupError as error:
            session.record(error.args[0], name, error.args[1], site)
            raise
        session.record(f"tf-{name}", "alike" if alike else "different", site=site)
        return results if len(results) > 1 else results[0]

    results = tf.nest.flatten(tf.numpy_function(exchange, tensors, [tensor.dtype.base_dtype for tensor in tensors]))
    for result, tensor in zip(results, tensors):
        result.set_shape([None, *tensor.shape[1:]] if name == "allgather" else tensor.shape)
    return results


def reduce_all(values: Any, reduction: str, group: str = WORLD) -> list[Any]:
    """Also takes "mean", and lets None through."""
    given = [value for value in values if value is not None]
    totals = iter(collective("allreduce " + reduction.replace("mean", "sum"), given, group))
    results = [None if value is None else next(totals) for value in values]
    return [total if total is None or reduction != "mean" else total / get_rank_size() for total in results]


API = {f.__name__: f for f in (get_rank_size, get_rank_id, get_local_rank_size, get_local_rank_id)} | dict.fromkeys(
    ("create_group", "destroy_group", "get_world_rank_from_group_rank", "get_group_rank_from_world_rank")
)


def modules(package: str) -> dict[str, dict[str, Any]]:
    return {"": {}, ".manage": {}, ".manage.api": API}
