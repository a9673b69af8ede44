"""`npu_bridge`, the adapter for TensorFlow 1.15, which is also `npu_device.compat.v1`. It runs on any compat.v1."""

from __future__ import annotations

import atexit
import functools
import itertools
import os
import weakref
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.rewriter_config_pb2 import RewriterConfig

from offramp.hooks.patches import around
from offramp.rehearsal.tensorflow import hccl, watch
from offramp.rehearsal.tensorflow.hccl import WORLD

v1: Any = tf.compat.v1
# Whether the adapter's graph optimizer is there. TensorFlow 2 gets it from enable_v1(), and without it uses the CPU.
loaded = False
_ranks: dict[str, int] = {}


def npu_config_proto(config_proto: Any = None) -> Any:
    config = config_proto if isinstance(config_proto, v1.ConfigProto) else v1.ConfigProto()
    rewriting = config.graph_options.rewrite_options
    if all(optimizer.name != "NpuOptimizer" for optimizer in rewriting.custom_optimizers):
        rewriting.custom_optimizers.add().name = "NpuOptimizer"
    rewriting.remapping = rewriting.memory_optimization = RewriterConfig.OFF
    config.allow_soft_placement = True
    npu_graph_options(config.graph_options)
    return config


def npu_graph_options(graph_options: Any = None) -> Any:
    options = graph_options if isinstance(graph_options, v1.GraphOptions) else v1.GraphOptions()
    npu_optimizer_options(options.optimizer_options)
    return options


def npu_optimizer_options(optimizer_options: Any = None) -> Any:
    options = optimizer_options if isinstance(optimizer_options, v1.OptimizerOptions) else v1.OptimizerOptions()
    options.global_jit_level = v1.OptimizerOptions.OFF
    return options


def npu_run_config_init(run_config: Any = None) -> Any:
    config = run_config if isinstance(run_config, v1.estimator.RunConfig) else v1.estimator.RunConfig()
    config._session_config = npu_config_proto(config.session_config)
    return config


def set_keras_session_npu_config(config: Any = None) -> Any:
    opened = v1.Session(config=npu_config_proto(config))
    v1.keras.backend.set_session(opened)
    return opened


def npu_clear_session(config: Any = None) -> None:
    v1.keras.backend.clear_session()
    set_keras_session_npu_config(config)


def init_resource(config: Any = None) -> tuple[Any, Any]:
    opened = v1.Session(config=npu_config_proto(config))
    _ranks.update(rank_id=hccl.get_rank_id(), local_rank_id=hccl.get_local_rank_id())
    _ranks.update(rank_size=hccl.get_rank_size(), local_rank_size=hccl.get_local_rank_size())
    with opened.graph.as_default():
        return opened, tf.no_op()


def shutdown_resource(sess: Any, npu_shutdown: Any) -> None:
    sess.run(npu_shutdown)


def close_session(sess: Any) -> None:
    sess.close()


def allreduce(tensor: Any, reduction: str, fusion: int = 1, fusion_id: int = -1, group: str = WORLD) -> Any:
    return hccl.collective(f"allreduce {reduction}", [tensor], group)[0]


def allgather(tensor: Any, rank_size: int, group: str = WORLD, fusion: int = 0, fusion_id: int = -1) -> Any:
    return hccl.collective("allgather", [tensor], group)[0]


def broadcast(tensor: Any, root_rank: int, fusion: int = 2, fusion_id: int = 0, group: str = WORLD) -> list[Any]:
    if not isinstance(tensor, (list, tuple)):
        raise TypeError("broadcast takes a list of tensors")
    return hccl.collective(f"broadcast {root_rank}", tensor, group)


def npu_allreduce(
    values: Any, reduction: str = "mean", fusion: int = 1, fusion_id: int = -1, group: str = WORLD
) -> Any:
    many = isinstance(values, (list, tuple))
    if any(value is None for value in (values if many else [values])):
        raise ValueError("npu_allreduce cannot reduce None")
    return hccl.reduce_all(values, reduction, group) if many else hccl.reduce_all([values], reduction, group)[0]


def npu_distributed_optimizer_wrapper(optimizer: Any) -> Any:
    """It averages where gradients are computed, so it misses those that go straight to apply_gradients."""
    optimizer = v1.keras.optimizers.get(optimizer) if isinstance(optimizer, str) else optimizer

    def averaged(compute: Any, *args: Any, **kwargs: Any) -> list[Any]:
        return hccl.reduce_all(compute(*args, **kwargs), "mean")

    def averaged_pairs(compute: Any, *args: Any, **kwargs: Any) -> list[Any]:
        gradients, variables = zip(*compute(*args, **kwargs))
        return list(zip(hccl.reduce_all(gradients, "mean"), variables))

    for name in ("compute_gradients", "_compute_gradients", "get_gradients"):
        if hasattr(optimizer, name):
            around(optimizer, name)(averaged if name == "get_gradients" else averaged_pairs)
    return optimizer


def NPUDistributedOptimizer(optimizer: Any, is_weight_update_sharding: bool = False, name: Any = None) -> Any:
    return npu_distributed_optimizer_wrapper(optimizer)


def KerasDistributeOptimizer(optimizer: Any, name: str = "NpuKerasOptimizer", **kwargs: Any) -> Any:
    return npu_distributed_optimizer_wrapper(optimizer)


def _assign_from(root_rank: int, variables: list[Any]) -> Any:
    return tf.group([v.assign(value) for v, value in zip(variables, broadcast(variables, root_rank))])


class NPUBroadcastGlobalVariablesHook(v1.train.SessionRunHook):
    def __init__(self, root_rank: Any = None, index: Any = None) -> None:
        self._root_rank = root_rank

    def begin(self) -> None:
        self._broadcast = _assign_from(self._root_rank, v1.trainable_variables())

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._broadcast)


class NPUBroadcastGlobalVariablesCallback(v1.keras.callbacks.Callback):
    def __init__(self, root_rank: int) -> None:
        super().__init__()
        self.root_rank, self.broadcast_done = root_rank, False

    def on_batch_begin(self, batch: int, logs: Any = None) -> None:
        if not self.broadcast_done:
            v1.keras.backend.get_session().run(_assign_from(self.root_rank, self.model.variables))
        self.broadcast_done = True


def npu_hooks_append(hooks_list: Any = ()) -> list[Any]:
    kept = hooks_list if isinstance(hooks_list, list) else []
    kept.append(NPUBroadcastGlobalVariablesHook(0))
    return kept


def npu_callbacks_append(callbacks_list: Any = ()) -> list[Any]:
    kept = callbacks_list if isinstance(callbacks_list, list) else []
    kept.append(NPUBroadcastGlobalVariablesCallback(0))
    return kept


class NPUStrategy(v1.distribute.OneDeviceStrategy):
    """It counts the ranks as replicas, and reduces nothing between them."""

    def __init__(self, device: str = "/cpu:0") -> None:
        super().__init__(device)
        counted = {"_num_replicas_in_sync": hccl.get_rank_size()}
        self.extended.__class__ = type("NPUExtended", (type(self.extended),), counted)


def FixedLossScaleManager(loss_scale: float, enable_overflow_check: bool = True) -> Any:
    return v1.train.experimental.FixedLossScale(loss_scale)


def ExponentialUpdateLossScaleManager(
    init_loss_scale: float,
    incr_every_n_steps: int,
    decr_every_n_nan_or_inf: int = 2,
    incr_ratio: float = 2,
    decr_ratio: float = 0.8,
) -> Any:
    return v1.train.experimental.DynamicLossScale(init_loss_scale, incr_every_n_steps, incr_ratio)


def NPULossScaleOptimizer(opt: Any, loss_scale_manager: Any, is_distributed: bool = False) -> Any:
    return v1.train.experimental.MixedPrecisionLossScaleOptimizer(opt, loss_scale_manager)


def dropout(x: Any, keep_prob: Any, noise_shape: Any = None, seed: Any = None, name: Any = None) -> Any:
    if tf.executing_eagerly():
        raise RuntimeError("npu_ops.dropout works only in a graph")
    return v1.nn.dropout(x, noise_shape=noise_shape, seed=seed, name=name, rate=1 - keep_prob)


def gelu(x: Any) -> Any:
    return tf.compat.v2.nn.gelu(x, approximate=True)


@functools.cache
def _watch_sessions() -> None:
    base = v1.Session.__base__
    inspected: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
    unfinished: list[Any] = []
    numbers = itertools.count()

    @around(base, "__init__")
    def _(create: Any, self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        config = npu_config_proto(config)
        if hccl.get_rank_size() > 1:
            hccl.join()
            # A collective holds its thread while it waits.
            config.inter_op_parallelism_threads, config.use_per_session_threads = 256, True
            unfinished.append(self)
        create(self, target, graph, config)

    @around(base, "_extend_graph")
    def _(extend: Any, self: Any) -> None:
        extend(self)
        if loaded and inspected.get(self.graph, 0) < self.graph.version:
            operators = self.graph.get_operations()
            for operator in operators[inspected.get(self.graph, 0) :]:
                watch.note_operator(operator.type, operator.outputs, functools.partial(_site_of, operator))
            inspected[self.graph] = len(operators)

    @around(base, "close")
    def _(close: Any, self: Any) -> None:
        if self in unfinished:
            note_weights(self)
        close(self)

    def note_weights(opened: Any) -> None:
        unfinished.remove(opened)
        update = next((op for op in opened.graph.get_operations() if "Apply" in op.type), None)
        if update is not None:
            try:
                arrays = opened.run(opened.graph.get_collection(v1.GraphKeys.TRAINABLE_VARIABLES))
            except tf.errors.FailedPreconditionError:
                return  # This session never initialised them.
            watch.weights.note("tf-last-weights", arrays, _site_of(update), f"/{next(numbers)}")

    @around(v1.data.Iterator, "get_next")
    def _(take: Any, *args: Any, **kwargs: Any) -> Any:
        element = take(*args, **kwargs)
        with tf.control_dependencies(watch.Batches().trace(element)):
            return tf.nest.map_structure(
                lambda part: tf.identity(part) if isinstance(part, tf.Tensor) else part, element
            )

    @atexit.register
    def _() -> None:
        for opened in list(unfinished):
            note_weights(opened)


def _become_tensorflow_one() -> None:
    """`npu_bridge` comes with TensorFlow 1.15, whose names a later release keeps under compat.v1."""
    v1.disable_v2_behavior()
    for name in dir(v1):
        if not name.startswith("_") and name != "compat":
            setattr(tf, name, getattr(v1, name))


def _site_of(operator: Any) -> Any:
    return watch.site(operator.traceback or ())


def modules(package: str) -> dict[str, dict[str, Any]]:
    global loaded
    bridge = package == "npu_bridge"
    if bridge and not loaded:
        loaded = True
        _become_tensorflow_one()
    _watch_sessions()
    collectives = {"allreduce": allreduce, "allgather": allgather, "broadcast": broadcast}
    parts: dict[str, dict[str, Any]] = {
        ".hccl.hccl_ops": collectives | dict.fromkeys(("reduce", "reduce_scatter", "send", "receive", "all_to_all_v")),
        ".estimator.npu_ops": {"dropout": dropout, "initialize_system": tf.no_op, "shutdown_system": tf.no_op},
        ".estimator.npu_unary_ops.npu_unary_ops": {"gelu": gelu},
        ".estimator.npu.npu_strategy": {"NPUStrategy": NPUStrategy},
    }
    init: dict[str, Any] = {name: value for name, value in globals().items() if name.startswith(("npu_", "NPU"))}
    for member in (
        set_keras_session_npu_config,
        init_resource,
        shutdown_resource,
        close_session,
        KerasDistributeOptimizer,
    ):
        init[member.__name__] = member
    del init["NPUStrategy"], init["NPULossScaleOptimizer"]
    if bridge:
        init |= {
            f.__name__: f for f in (NPULossScaleOptimizer, FixedLossScaleManager, ExponentialUpdateLossScaleManager)
        }
    for name in ("rank_id", "local_rank_id", "rank_size", "local_rank_size"):
        init[f"get_npu_{name}"] = functools.partial(_ranks.get, name, int(name.endswith("size")))
    for name, members in parts.items():
        init[name.rpartition(".")[2]] = type(name, (), {leaf: staticmethod(f) for leaf, f in members.items() if f})
    init |= hccl.API | {"tf": v1, "os": os, "RewriterConfig": RewriterConfig}
    init |= dict.fromkeys(("NPUEstimator", "NPUEstimatorSpec", "NPURunConfig", "NPUOptimizer"))
    init["experimental_options"] = {"disable_model_pruning": False}
    folders = (
        "",
        ".hccl",
        ".estimator",
        ".estimator.npu",
        ".estimator.npu_unary_ops",
        ".estimator.npu.npu_convert_dropout",
    )
    return {name: {} for name in folders} | parts | {".npu_init": init}
