"""torch.compile: each vendor's backend traces as the real one does, with AOTAutograd, and runs the graph as it is."""

from __future__ import annotations

import os
from typing import Any

import torch

from offramp.hooks.imports import when_imported
from offramp.hooks.patches import around
from offramp.hooks.sites import NOWHERE, find_site
from offramp.rehearsal import packages, session


def hide_offramp() -> None:
    """Keeps Dynamo from compiling the hooks. Reference maths and the stand-ins' own functions stay traceable."""
    here = os.path.dirname(__file__)

    def skip(rules: Any) -> None:
        own = [os.path.join(here, name) for name in os.listdir(here) if name != "fused.py"]
        rules.SKIP_DIRS.extend([os.path.join(os.path.dirname(here), "hooks"), *own])
        rules._recompile_re()

    when_imported("torch._dynamo", lambda dynamo: skip(dynamo.trace_rules))


def trace(graph: Any, inputs: Any, **_: Any) -> Any:
    return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)


def register() -> None:
    device = session.settings["device"]
    when_imported("torch._dynamo", lambda dynamo: _register_backends(dynamo, device))

    @around(torch._TorchCompileInductorWrapper, "__init__")
    def _(create: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        self.offramp_site = find_site()[:2] + ("",)

    @around(torch._TorchCompileInductorWrapper, "__call__")
    def _(generate_code: Any, self: Any, graph: Any, inputs: Any, **kwargs: Any) -> Any:
        values = [*inputs, *(node.meta.get("example_value") for node in graph.graph.nodes)]
        if not any(torch.is_tensor(value) and value.device.type == device for value in values):
            return generate_code(self, graph, inputs, **kwargs)
        session.record("inductor", site=getattr(self, "offramp_site", NOWHERE))
        return trace(graph, inputs)


def _register_backends(dynamo: Any, device: str) -> None:
    from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device

    for name, backend in packages.vendor().compile_backends().items():
        dynamo.register_backend(backend, name=name)
    module = getattr(torch, device)
    functions = "current_device set_device device_count is_available stream current_stream set_stream synchronize"
    members: dict[str, Any] = {name: staticmethod(getattr(module, name)) for name in functions.split()}
    members.update(device=module.device, Event=module.Event, Stream=module.Stream)
    members["is_bf16_supported"] = staticmethod(lambda including_emulation=False: module.is_bf16_supported())
    register_interface_for_device(device, type("SimulatedInterface", (DeviceInterface,), members))
