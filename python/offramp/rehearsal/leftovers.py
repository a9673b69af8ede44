"""Makes torch look like the build that the targets use, and records CUDA code that would fail in silence."""

from __future__ import annotations

from typing import Any

import torch

from offramp.hooks.patches import around
from offramp.hooks.sites import direct_site, find_site
from offramp.rehearsal import session


def watch() -> None:
    _hide_cuda()
    _offer_torchscript()

    def note_question(ask: Any, *args: Any) -> Any:
        if site := direct_site():
            session.record("cuda-query", f"torch.cuda.{ask.__name__}()", site=site)
        return ask(*args)

    around(torch.cuda, "is_available")(note_question)
    around(torch.cuda, "device_count")(note_question)

    @around(torch.cuda, "_lazy_init")
    def _(initialise: Any) -> None:
        session.record("cuda-use")
        initialise()

    def note_switch(kind: str) -> None:
        path, line, library = find_site()
        session.record(kind, site=(path, line, "" if library.startswith("torch/cuda/") else library))

    @around(torch.autocast, "__init__")
    def _(create: Any, self: Any, device_type: str, dtype: Any = None, enabled: bool = True, *a: Any, **k: Any) -> None:
        device = session.settings["device"]
        # A region that only switches CUDA's autocast off matters inside one that is on for the device.
        if device_type == "cuda" and (enabled or (hasattr(torch, device) and torch.is_autocast_enabled(device))):
            note_switch("cuda-autocast")
        create(self, device_type, dtype, enabled, *a, **k)

    @around(torch.amp.GradScaler, "__init__")
    def _(create: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        create(self, *args, **kwargs)
        if self._device == "cuda" and (args[5] if len(args) > 5 else kwargs.get("enabled", True)):
            note_switch("cuda-scaler")


def _hide_cuda() -> None:
    if hasattr(torch._C, "_cuda_getDeviceCount"):
        del torch._C._cuda_getDeviceCount
    torch.version.cuda = torch.version.hip = None
    torch._C._has_cuda = torch._C._has_cudnn = False
    if torch.distributed.is_available():
        torch.distributed.distributed_c10d._NCCL_AVAILABLE = False


def _offer_torchscript() -> None:
    """The targets' releases have these names. torch 2.16 withdrew them, but kept their code."""
    places = {
        "_script": "script script_method interface",
        "_trace": "trace trace_module",
        "_serialization": "save load",
    }
    for module, names in places.items():
        for name in names.split():
            vars(torch.jit).setdefault(name, getattr(getattr(torch.jit, module), name))
