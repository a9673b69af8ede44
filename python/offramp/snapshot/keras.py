"""Follows a Keras run on TensorFlow or PyTorch: `fit`, `train_on_batch`, and loops that run eagerly."""

from __future__ import annotations

import importlib
import itertools
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.snapshot.describe import numbered, plain, settings
from offramp.snapshot.fingerprint import View, array_view
from offramp.snapshot.randomness import Generator
from offramp.snapshot.recorder import Function, Recorder

_FIT_SETTINGS = ("batch_size", "shuffle", "steps_per_epoch", "validation_split", "class_weight", "initial_epoch")


def watch(recorder: Recorder, keras: Any) -> None:
    if keras.backend.backend() in ("tensorflow", "torch"):
        _Run(recorder, keras).watch()


def _tensor_view(value: Any) -> View | None:
    if type(value).__name__ == "EagerTensor":
        array = importlib.import_module("numpy").asarray(value)
        return None if array.dtype.kind in "OSU" else array_view(array)
    return None


def _configuration(thing: Any) -> dict[str, Any]:
    try:
        held = {key: value for key, value in thing.get_config().items() if key not in ("name", "layers")}
    except (AttributeError, NotImplementedError):
        return {"type": plain(thing) if callable(thing) or isinstance(thing, str) else None}
    return {**settings(held), "type": type(thing).__name__}


def _layers(layer: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """By position, as Keras numbers the names that it makes up."""
    yield path, layer
    for index, part in enumerate(layer._flatten_layers(include_self=False, recursive=False)):
        yield from _layers(part, f"{path}{index}.")


class _Run:
    def __init__(self, recorder: Recorder, keras: Any) -> None:
        self.recorder, self.keras = recorder, keras
        self.backend = keras.backend.backend()
        self.models: list[weakref.ref[Any]] = []
        self.running = self.inside = False

    def watch(self) -> None:
        recorder, keras = self.recorder, self.keras
        recorder.viewers.append(_tensor_view)
        Generator(recorder, "keras", None).watch_seed(keras.utils, "set_random_seed")
        when_imported(
            "tensorflow", lambda tf: Generator(recorder, "tensorflow", None).watch_seed(tf.random, "set_seed")
        )
        recorder.around(keras.Model, "fit", self.fit)
        recorder.around(keras.Model, "train_on_batch", self.train_on_batch)
        for name in ("predict", "evaluate", "predict_on_batch", "test_on_batch"):
            recorder.around(keras.Model, name, self.quietly)
        recorder.around(keras.layers.Layer, "__call__", self.call)
        recorder.around(keras.optimizers.Optimizer, "apply_gradients", self.apply)
        recorder.around(keras.optimizers.Optimizer, "apply", self.apply)

    def quietly(self, work: Function, /, *args: Any, **kwargs: Any) -> Any:
        before, self.inside = self.inside, True
        try:
            return work(*args, **kwargs)
        finally:
            self.inside = before

    def is_eager(self) -> bool:
        return self.backend != "tensorflow" or sys.modules["tensorflow"].executing_eagerly()

    def fit(self, original: Function, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(("x", "y", "batch_size"), args)), **kwargs}
        defaults = {"shuffle": True, "batch_size": 32 if hasattr(given.get("x"), "shape") else None}
        setup = {name: given.get(name, defaults.get(name)) for name in _FIT_SETTINGS}
        self.recorder.attempt(self.describe_data, given, setup)

        def make(original_make: Function, *args: Any, **kwargs: Any) -> Any:
            made = original_make(*args, **kwargs)
            inner = model.train_function

            def train(*arguments: Any) -> Any:
                return self.train(model, inner, *arguments) if self.recorder.active else inner(*arguments)

            replaced.append(inner)
            object.__setattr__(model, "train_function", train)
            return made and train  # Keras 2 assigns what it gets

        replaced: list[Any] = []
        vars(model)["make_train_function"] = lambda *a, **k: make(type(model).make_train_function, model, *a, **k)
        try:
            return self.quietly(original, model, *args, **kwargs)
        finally:
            del vars(model)["make_train_function"]
            if replaced:
                object.__setattr__(model, "train_function", replaced[0])

    def describe_data(self, given: dict[str, Any], setup: dict[str, Any]) -> None:
        self.recorder.write("dataset", {"loader": settings(setup)})
        if getattr(given.get("x"), "shape", None):
            self.recorder.write("dataset", {"loader.samples": given["x"].shape[0]})

    def train(self, model: Any, function: Function, source: Any) -> Any:
        """One call of the compiled training function, which takes a list or an iterator of batches."""
        batches = source if isinstance(source, list) else []
        if not batches and (again := self.recorder.attempt(self.replay, source, batches)) is not None:
            batches += itertools.islice(source, int(getattr(model, "steps_per_execution", None) or 1))
            source = again
        self.recorder.attempt(self.observe_model, model)
        for batch in batches:
            self.recorder.attempt(self.observe_batch, model, batch)
        logs = function(source)
        self.after_batch(model.optimizer, logs)
        return logs

    def replay(self, source: Any, batches: list[Any]) -> Any:
        """An iterator over `batches` of the same type as `source`, so that nothing is traced again."""
        if not hasattr(source, "element_spec"):
            return iter(batches)
        tf = sys.modules["tensorflow"]
        if not isinstance(source, tf.data.Iterator):  # it is distributed
            return None
        return iter(tf.data.Dataset.from_generator(lambda: batches, output_signature=source.element_spec))

    def train_on_batch(self, original: Function, model: Any, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        self.recorder.attempt(self.observe_batch, model, (x, y))
        result = self.quietly(original, model, x, y, *args, **kwargs)
        self.after_batch(model.optimizer, {"loss": result} if isinstance(result, float) else {})
        return result

    def call(self, original: Function, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self.inside and isinstance(layer, self.keras.Model) and layer.built and self.is_eager():
            self.recorder.attempt(self.observe_call, layer, args)
        return self.quietly(original, layer, *args, **kwargs)

    def observe_call(self, model: Any, args: Any) -> None:
        if not any(type(argument).__name__ == "KerasTensor" for argument in args):
            self.observe_model(model)
            self.recorder.batch("call", {"args": args})

    def apply(self, original: Function, optimizer: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self.quietly(original, optimizer, *args, **kwargs)
        if not self.inside and self.running and self.is_eager():
            self.after_batch(optimizer, {})
        return result

    def observe_batch(self, model: Any, batch: Any) -> None:
        inputs, *labels = batch if isinstance(batch, (list, tuple)) else (batch,)
        self.observe_model(model)
        self.recorder.batch("call", {"args": {0: inputs}})
        self.recorder.batch("loss", dict(zip(("target", "weight"), labels)))

    def observe_model(self, model: Any) -> None:
        if not any(known() is model for known in self.models):
            self.describe_model(model, numbered("model", len(self.models)))
            self.models.append(weakref.ref(model))
        if not self.running:
            self.running = True
            strategy = getattr(model, "distribute_strategy", None)
            self.recorder.begin(None, getattr(strategy, "num_replicas_in_sync", None))
            self.record_switches()
            self.record_weights()

    def describe_model(self, model: Any, name: str) -> None:
        facts = {f"{name}.{path}".rstrip("."): _configuration(layer) for path, layer in _layers(model) if path}
        loss = getattr(model, "loss", None)
        losses = list(loss.values()) if isinstance(loss, dict) else loss if isinstance(loss, (list, tuple)) else [loss]
        facts.update({f"loss.{index}": _configuration(item) for index, item in enumerate(losses) if item})
        self.recorder.write("hyperparameters", facts)

    def record_switches(self) -> None:
        keras, tf = self.keras, sys.modules.get("tensorflow") if self.backend == "tensorflow" else None
        switches = {
            "switch.backend": lambda: self.backend,
            "switch.default_dtype": keras.backend.floatx,
            "switch.autocast": lambda: keras.mixed_precision.global_policy().name.replace("float32", "off"),
        }
        if tf is not None:
            switches["switch.tf32_matmul"] = tf.config.experimental.tensor_float_32_execution_enabled
            switches["switch.threads"] = tf.config.threading.get_intra_op_parallelism_threads
            switches["switch.deterministic"] = lambda: sys.modules[
                "tensorflow.python.framework.config"
            ].is_op_determinism_enabled()
            switches["device.type"] = lambda: self.tensorflow_device(tf)
        self.recorder.probe("env", switches)

    def tensorflow_device(self, tf: Any) -> str:
        if "npu_device" in sys.modules or "npu_bridge" in sys.modules:
            return "npu"
        return tf.config.list_physical_devices()[-1].device_type.lower().replace("gpu", "cuda")

    def record_weights(self) -> None:
        def tensors(model: Any) -> Iterator[tuple[str, Any]]:
            seen = set()
            for path, layer in reversed(list(_layers(model))):
                for index, weight in enumerate(weight for weight in layer.weights if id(weight) not in seen):
                    seen.add(id(weight))
                    value = weight.value() if callable(weight.value) else weight.value
                    name = weight.name.rpartition("/")[2].partition(":")[0]
                    name = name if not name.startswith("variable") else f"variable{index}"
                    yield path + name, value.read_value() if hasattr(value, "read_value") else value

        models = (known() for known in self.models)
        self.recorder.weights(sorted(tensors(model), key=lambda item: item[0]) for model in models if model is not None)

    def after_batch(self, optimizer: Any, logs: Any) -> None:
        self.recorder.attempt(self.describe_step, optimizer, logs)
        self.recorder.end_micro_step()
        if self.recorder.micro_step >= (getattr(optimizer, "gradient_accumulation_steps", None) or 1):
            self.recorder.end_step(self.record_weights)

    def describe_step(self, optimizer: Any, logs: Any) -> None:
        facts = _configuration(optimizer)
        # Keras holds it in single precision.
        facts["lr"] = float(f"{float(optimizer.learning_rate):.7g}")
        schedule = facts.pop("learning_rate", None)
        held = {"optimizer": facts, "scheduler": schedule if isinstance(schedule, dict) else {}}
        self.recorder.write("hyperparameters", held, self.recorder.step)
        self.recorder.loss(logs.get("loss"))
