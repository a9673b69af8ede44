"""Follows a MindSpore run through the calls of its cells, among which are the loss and the optimizer."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from offramp.snapshot.describe import attributes, numbered, settings
from offramp.snapshot.fingerprint import View, array_view
from offramp.snapshot.randomness import Generator
from offramp.snapshot.recorder import Function, Recorder

_DRAWS = "rand randn randint rand_like randn_like randint_like randperm normal uniform standard_normal bernoulli"


def watch(recorder: Recorder, mindspore: Any) -> None:
    _Run(recorder, mindspore).watch()


class _Run:
    def __init__(self, recorder: Recorder, mindspore: Any) -> None:
        self.recorder, self.ms = recorder, mindspore
        self.models: list[weakref.ref[Any]] = []
        self.running = self.inside = False
        self.loaders = 0
        self.bookkeeping: set[str] = set()

    def watch(self) -> None:
        recorder, ms = self.recorder, self.ms
        recorder.viewers.append(self.view)
        generator = Generator(recorder, "mindspore", None)
        generator.watch_seed(ms, "set_seed")
        generator.watch_seed(ms, "manual_seed")
        Generator(recorder, "mindspore.dataset", None).watch_seed(ms.dataset.config, "set_seed", only_direct=True)
        # The graph compiler reads the functions that a cell names, and would stumble over a stand-in.
        if ms.get_context("mode") == ms.PYNATIVE_MODE:
            generator.watch_calls(ms.ops, "mindspore.ops", _DRAWS)
        recorder.around(ms.nn.Cell, "__call__", self.call)
        for name in ("create_tuple_iterator", "create_dict_iterator"):
            recorder.before(ms.dataset.Dataset, name, self.describe_loader)

    def view(self, value: Any) -> View | None:
        if not isinstance(value, self.ms.Tensor):
            return None
        if value.dtype == self.ms.bfloat16:  # NumPy has no such type: take the upper half of each float32
            return array_view((value.astype(self.ms.float32).asnumpy().view("uint32") >> 16).astype("uint16"))._replace(
                dtype="bfloat16"
            )
        return array_view(value.asnumpy())

    def is_optimizer(self, cell: Any) -> bool:
        return any(kind.__name__ == "Optimizer" for kind in type(cell).__mro__)

    def is_loss(self, cell: Any) -> bool:
        return isinstance(cell, self.ms.nn.LossBase)

    def call(self, original: Function, cell: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self.inside:
            return original(cell, *args, **kwargs)
        optimizers = self.recorder.attempt(self.observe, cell, args, kwargs)
        self.inside = True
        try:
            result = original(cell, *args, **kwargs)
        finally:
            self.inside = False
        if self.running and (self.is_loss(cell) or (optimizers and not self.is_optimizer(cell))):
            self.recorder.attempt(self.recorder.loss, result)
            self.recorder.end_micro_step()
        if self.running and optimizers:
            self.recorder.end_step(self.record_weights)
        return result

    def observe(self, cell: Any, args: Any, kwargs: Any) -> list[Any]:
        """Returns the optimizers that the call will run, as that of a TrainOneStepCell does."""
        parts = [part for _, part in cell.cells_and_names()]
        optimizers = [part for part in parts if self.is_optimizer(part)]
        facts = {numbered("optimizer", i): self.optimizer(part) for i, part in enumerate(optimizers)}
        facts.update(("loss", self.cell(part)) for part in parts if self.is_loss(part))
        if self.is_loss(cell):
            self.recorder.batch("loss", {"target": args[1:]})
        elif not self.is_optimizer(cell) and next(cell.get_parameters(), None) is not None:
            self.observe_model(self.backbone(cell))
            self.recorder.batch("call", {"args": args, "kwargs": kwargs})
        if facts:
            self.recorder.write("hyperparameters", facts, self.recorder.step)
        return optimizers

    def backbone(self, cell: Any) -> Any:
        """Without MindSpore's training wrappers."""
        while type(cell).__module__.startswith(("mindspore.nn.wrap", "mindspore.train")):
            inner = [cell._cells[name] for name in ("network", "_backbone", "_network") if name in cell._cells]
            if not inner:
                break
            cell = inner[0]
        return cell

    def cell(self, cell: Any) -> dict[str, Any]:
        self.bookkeeping = self.bookkeeping or set(vars(self.ms.nn.Cell())) - {"training"}
        return {key: value for key, value in attributes(cell).items() if key not in self.bookkeeping}

    def optimizer(self, optimizer: Any) -> dict[str, Any]:
        held = {**vars(optimizer), **optimizer._params, **getattr(optimizer, "param_groups", [{}])[0]}
        facts = {**self.cell(optimizer), **settings(getattr(optimizer, "defaults", {}))}
        for name, value in held.items():
            if isinstance(value, self.ms.Tensor) and value.size == 1 and not name.startswith("_"):
                facts["lr" if name == "learning_rate" else name] = float(f"{value.asnumpy().item():.7g}")
        if isinstance(schedule := getattr(optimizer, "learning_rate", None), self.ms.nn.Cell):
            facts["schedule"] = self.cell(schedule)
        return facts

    def observe_model(self, model: Any) -> None:
        if not any(part is model for known in self.living() for _, part in known.cells_and_names()):
            name = numbered("model", len(self.models))
            self.models.append(weakref.ref(model))
            facts = {f"{name}.{path}".rstrip("."): self.cell(part) for path, part in model.cells_and_names()}
            frozen = {f"{name}.{path}.frozen": True for path, w in model.parameters_and_names() if not w.requires_grad}
            self.recorder.write("hyperparameters", {**facts, **frozen})
        if not self.running:
            self.running = True
            group = sys.modules.get("mindspore.communication")
            joined = group is not None and group.GlobalComm.INITED
            self.recorder.begin(*((group.get_rank(), group.get_group_size()) if group and joined else ()))
            self.record_switches()
            self.record_weights()

    def living(self) -> list[Any]:
        return [model for model in (known() for known in self.models) if model is not None]

    def record_switches(self) -> None:
        context = self.ms.get_context
        devices = {"CPU": "cpu", "GPU": "cuda", "Ascend": "npu"}
        switches = {
            "device.type": lambda: devices[context("device_target")],
            "switch.graph_mode": lambda: context("mode") == self.ms.GRAPH_MODE,
            "switch.deterministic": lambda: context("deterministic") == "ON",
        }
        self.recorder.probe("env", switches)

    def record_weights(self) -> None:
        self.recorder.weights(model.parameters_and_names() for model in self.living())

    def describe_loader(self, dataset: Any, /, *_: Any, **__: Any) -> None:
        if self.running:
            return
        facts: dict[str, Any] = {}
        while dataset is not None:
            held = {key: value for key, value in vars(dataset).items() if key in ("batch_size", "num_shards")}
            facts.update(settings(held), drop_last=getattr(dataset, "drop_remainder", facts.get("drop_last")))
            facts["shuffle"] = (
                facts.get("shuffle")
                or type(dataset).__name__ == "ShuffleDataset"
                or bool("Random" in type(getattr(dataset, "sampler", None)).__name__)
            )
            dataset = next(iter(dataset.children), None)
        self.recorder.write("dataset", {numbered("loader", self.loaders): facts})
        self.loaders += 1
