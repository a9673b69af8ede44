"""Stand-ins for Huawei's TensorFlow adapters. src/rehearsal/tensorflow.cpp judges what they record."""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from offramp.hooks.imports import around_import, when_imported
from offramp.hooks.patches import around
from offramp.hooks.session import Session

# Each package, and the module here whose `modules()` lists what it holds.
_PACKAGES = {
    "npu_device.compat.v1": "npu_bridge",
    "npu_device": "npu_device",
    "npu_bridge": "npu_bridge",
    "hccl": "hccl",
}


def offer(session: Session) -> None:
    @contextmanager
    def importing(tensorflow: ModuleType) -> Iterator[None]:
        # The adapters' TensorFlow has Keras 2.
        if importlib.util.find_spec("tf_keras"):
            os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
        yield
        from offramp.rehearsal.tensorflow import watch

        session.write("tensorflow", sys.modules["tensorflow"].__version__)
        watch.refuse_servers()

    around_import("tensorflow", importing)
    when_imported("tf_keras.src.optimizers.optimizer", _give_schedules_a_float)
    if session.settings["target"] == "ascend":
        sys.meta_path.insert(0, _Adapters())


def _give_schedules_a_float(optimizers: Any) -> None:
    """In the adapters' TensorFlow a learning rate schedule gets its step as a float; later it gets an integer."""
    tf = optimizers.tf

    @around(optimizers._BaseOptimizer, "_compute_current_learning_rate")
    def _(compute: Any, self: Any) -> None:
        rate = getattr(self, "_current_learning_rate", None)
        if rate is None:
            return compute(self)
        rate.assign(tf.cast(self._learning_rate(tf.cast(self.iterations, tf.float32)), rate.dtype))


class _Adapters:
    def _members(self, name: str) -> dict[str, Any] | None:
        package = next((package for package in _PACKAGES if f"{name}.".startswith(f"{package}.")), None)
        if package is None:
            return None
        return importlib.import_module(f"{__name__}.{_PACKAGES[package]}").modules(package).get(name[len(package) :])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _PACKAGES and self._members(name) is None:
            return None
        return ModuleSpec(name, self, origin="offramp rehearse", is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        """A member that is `...` is a submodule, and one that is None cannot be simulated."""
        from offramp.rehearsal.packages import not_simulated

        for leaf, value in (self._members(module.__name__) or {}).items():
            name = f"{module.__name__}.{leaf}"
            if value is ...:
                value = importlib.import_module(name)
            setattr(module, leaf, not_simulated(name, "class") if value is None else value)
