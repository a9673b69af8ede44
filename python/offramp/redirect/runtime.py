"""`__offramp__`, which edited code calls: these functions, and on first use the port's whole support module."""

from __future__ import annotations

import builtins
import importlib
import sys
from types import ModuleType
from typing import Any, NamedTuple

from offramp.hooks.sites import find_site, user_path
from offramp.redirect import session


class _Builtin(ModuleType):
    def __call__(self) -> None:
        """Dynamo follows a built-in name only if it is callable."""


DEVICE, BACKEND = session.settings["device"], session.settings["backend"]
support: Any = _Builtin("__offramp__")
# Whether a file that has run would misbehave in a spawned DataLoader worker.
unsafe_to_spawn = False

_torch_device: Any = None
_translated: dict[str, str] = {"cuda": DEVICE, "cpu": "cpu", DEVICE: DEVICE}
_devices: dict[Any, Any] = {}  # looking a torch.device up is quicker than asking for its type


class Finding(NamedTuple):
    level: str
    rule: str
    path: str
    line: int
    column: int
    message: str
    remedy: str


findings: dict[int, Finding] = {}


class Unsupported(RuntimeError):
    """The script reached something that the target has no equivalent of."""


class UnsupportedImport(Unsupported, ImportError):
    pass


def record(finding: Finding) -> str:
    """Counts a finding, and returns the user's line."""
    path, line, library = find_site()
    if finding.path and not user_path(finding.path):
        library = f"{finding.path.rpartition('-packages/')[2]}:{finding.line}" if finding.path[0] != "<" else ""
    elif finding.path:
        path, line, library = user_path(finding.path), finding.line, ""
    subject = f"{finding.level} {1 if library else finding.column}"
    session.record(finding.rule, subject, f"{finding.message}\x1f{finding.remedy}", (path, line, library))
    return f"{path}:{line}" if path else library


def _is_compiling() -> bool:
    return getattr(support.torch.compiler, "is_compiling", bool)()  # torch 2.1 cannot tell


def hit(number: int, acts: bool = True) -> None:
    if _torch_device is not None and _is_compiling():
        return
    finding = findings[number]
    is_own = finding.path[0] == "<" or user_path(finding.path)
    of_library = finding.rule == "cuda-library" and " with these arguments" not in finding.message
    # A library may have a way round what its own code lacks.
    refused = finding.level == "manual" and acts and (is_own or finding.message.startswith("torch.cuda"))
    place = record(finding if refused or finding.level != "manual" else finding._replace(level="review"))
    if refused:
        raise (UnsupportedImport if of_library else Unsupported)(f"{place}: {finding.message}. {finding.remedy}")


def _translate_device(place: Any) -> Any:
    result = place if place.type != "cuda" else support.device(place)
    if not _is_compiling():
        _devices[place] = result
    return result


def named(place: Any) -> Any:
    """A CUDA device, its name, or a device_map's, as the target's. Anything else passes through."""
    kind = type(place)
    if kind is _torch_device:
        return _devices.get(place) or _translate_device(place)
    if kind is str:
        if place not in _translated and place.startswith(("cuda:", f"{DEVICE}:")):
            _translated[place] = support.device(place)
        return _translated.get(place, place)
    return {key: named(item) for key, item in place.items()} if kind is dict else place


def placed(place: Any) -> Any:
    """named(), where a bare number is a card too."""
    kind = type(place)
    if kind is _torch_device:
        return _devices.get(place) or _translate_device(place)
    if kind is str and place in _translated:
        return _translated[place]
    if kind is int:
        return support.device(place)
    return {key: placed(item) for key, item in place.items()} if kind is dict else named(place)


def backend_named(backend: Any) -> Any:
    if isinstance(backend, str) and "nccl" in backend.lower():
        return backend.lower().replace("nccl", BACKEND).replace("cuda:", f"{DEVICE}:")
    return backend


def keywords(given: Any) -> Any:
    translators = {"device": placed, "device_type": named, "device_map": placed, "backend": backend_named}
    return {key: translators[key](value) if key in translators else value for key, value in given.items()}


def positional(given: Any) -> Any:
    return [named(value) for value in given]


def as_cuda(value: Any) -> Any:
    """The target's device or backend under the name that CUDA code compares it with."""
    if not isinstance(value, str):
        return value
    if value == DEVICE or value.startswith(f"{DEVICE}:"):
        return "cuda" + value[len(DEVICE) :]
    return "nccl" if value == BACKEND else value


def key_in(container: Any, key: Any) -> Any:
    if isinstance(key, str) and isinstance(container, dict) and key not in container and as_cuda(key) in container:
        return as_cuda(key)
    return key


def _load_support(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "core":
        support.core = importlib.import_module(f"{session.settings['package']}.core")
    elif "card" not in vars(support):
        from offramp.redirect.sources import support_code

        exec(support_code(), vars(support))
        spawning = support.data_loader
        support.data_loader = lambda *args, **kwargs: _data_loader(spawning, *args, **kwargs)
    if name not in vars(support):
        raise AttributeError(name)
    return vars(support)[name]


def _data_loader(spawning: Any, *args: Any, **kwargs: Any) -> Any:
    if not unsafe_to_spawn and hasattr(sys.modules["__main__"], "__file__"):
        return spawning(*args, **kwargs)
    loader = support.torch.utils.data.DataLoader(*args, **kwargs)
    if loader.num_workers:
        message = "these workers stay forked, which Gaudi does not support, because the script is not safe to spawn"
        remedy = 'Start the work under `if __name__ == "__main__":`, or load with num_workers=0.'
        record(Finding("review", "loader-workers", "", 0, 1, message, remedy))
    return loader


def install() -> None:
    own = (hit, named, placed, backend_named, keywords, positional, as_cuda, key_in)
    vars(support).update({function.__name__: function for function in own}, __getattr__=_load_support)
    sys.modules[support.__name__] = support
    setattr(builtins, support.__name__, support)


def redirect_torch() -> None:
    """What no edit can reach, as it may be called by name or from a library that is left alone."""
    global _torch_device
    import torch

    _load_support("card")
    _torch_device = torch.device
    current = torch.device(DEVICE)

    def cuda(self: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        if device is None and not non_blocking and not kwargs:
            return self.to(current)
        return self.to(support.card(device), non_blocking=non_blocking, **kwargs)

    def storage_cuda(self: Any, device: Any = None, non_blocking: bool = False) -> Any:
        return support.cuda(self, device)

    # support.cuda() knows PyTorch's methods by their module.
    cuda.__module__ = storage_cuda.__module__ = "torch._tensor"
    torch.Tensor.cuda = torch.nn.Module.cuda = cuda
    torch.UntypedStorage.cuda = torch.TypedStorage.cuda = storage_cuda
    support._accept_gpu_checkpoints()
    if session.settings["jit_compile"] == "yes":
        support.use_prebuilt_kernels()
