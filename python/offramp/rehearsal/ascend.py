"""How torch_npu differs from the common device: see data/ascend/names.tsv for the names that lead here."""

from __future__ import annotations

import importlib
import itertools
import os
import re
import warnings
from types import SimpleNamespace
from typing import Any

import torch

from offramp.hooks.patches import around
from offramp.hooks.sites import direct_site
from offramp.rehearsal import compilers, device, library, loops, session

FEATURES = session.settings["features"].split(",")
_jit_compile = session.settings["jit_compile"] == "yes"


def autoload() -> None:
    if "autoload" in FEATURES:
        importlib.import_module("torch_npu")


def on_import(module: Any) -> None:
    if module.__name__ == "torch_npu":
        module.__version__ = session.settings["version"]
        _install(module.npu)
        if os.environ.get("TORCH_TRANSFER_TO_NPU") == "1":
            importlib.import_module("torch_npu.contrib.transfer_to_npu")
    elif module.__name__ == "torch_npu.contrib.transfer_to_npu":
        importlib.import_module("offramp.rehearsal.transfer").redirect()


def _install(npu: Any) -> None:
    torch.utils.rename_privateuse1_backend("npu")
    device.install(npu, "eager")
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    torch.nn.parameter.UninitializedTensorMixin._allowed_methods.append(torch.Tensor.npu)
    torch.nn.Module.npu = _module_to_npu
    torch.distributed.is_hccl_available = lambda: True
    library.switch("jit_compile", _jit_compile)
    loops.listeners.append(lambda what: _note_jit() if what == "backward()" else None)

    # What nn.DataParallel moves tensors with.
    torch._C._scatter = lambda tensor, devices, sizes, dim, streams: [
        chunk.to(f"npu:{index}")
        for chunk, index in zip(tensor.split(sizes, dim) if sizes else tensor.chunk(len(devices), dim), devices)
    ]
    torch._C._gather = lambda tensors, dim, to: torch.cat(
        [t.to("cpu" if to == -1 else f"npu:{to}") for t in tensors], dim
    )
    torch._C._broadcast_coalesced = lambda tensors, devices, size: [
        [t.to(f"npu:{i}") for t in tensors] for i in devices
    ]

    if "integer-device" not in FEATURES:

        @around(torch.Tensor, "to")
        def _(move: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
            if type(args[0] if args else kwargs.get("device")) is int and (site := direct_site()):
                session.record("integer-device", site=site)
            return move(self, *args, **kwargs)


def _note_jit() -> None:
    if _jit_compile:
        session.record("jit-compile")


def _module_to_npu(self: Any, device: int | None = None) -> Any:
    ignored = device is None or "module-index" not in FEATURES
    place = torch.device("npu") if ignored else torch.device("npu", device)
    return self._apply(lambda tensor: tensor.npu(place))


def compile_backends() -> dict[str, Any]:
    return dict.fromkeys(("npu", "npugraphs", "npugraph_ex"), compilers.trace)


# Devices.


def _visible_cards() -> list[int]:
    count = int(session.settings["devices"])
    chosen = os.environ.get("ASCEND_RT_VISIBLE_DEVICES")
    if chosen is None:
        return list(range(count))
    cards = [int(card) for card in itertools.takewhile(str.isdigit, chosen.split(","))]
    return [card for card in cards if card < count] if cards == sorted(set(cards)) else []


_cards: list[int] | None = None  # fixed once the device is open


def device_count() -> int:
    return len(_visible_cards() if _cards is None else _cards)


usable_devices = device_count


def card(index: int) -> int:
    return (_cards or _visible_cards())[index]


def open_device() -> None:
    global _cards
    _cards = _visible_cards()
    library.switch("count", len(_cards))
    session.write("cards", ",".join(map(str, _cards)))


def set_device(place: Any) -> None:
    device.initialize()
    if (index := device.index_of(place)) >= 0:
        torch.accelerator.set_device_index(index)


class DeviceContext:
    def __init__(self, device: Any = None, obj: Any = None) -> None:
        self.idx = _index_of(device) if obj is None else obj.get_device()

    def __enter__(self) -> None:
        self._previous = device.current_device()
        set_device(self.idx)

    def __exit__(self, *_: object) -> None:
        set_device(self._previous)


_index_of = device.index_of


def can_access_peer(first: Any, second: Any) -> bool:
    return device.valid_index(first) != device.valid_index(second)


def properties(place: Any = None) -> Any:
    device.initialize()
    cores = {"cube_core_num": 20, "vector_core_num": 40, "multi_processor_count": 40, "L2_cache_size": 192 << 20}
    version = {"major": None, "minor": None} if "null-capability-fields" in FEATURES else {}
    return SimpleNamespace(
        name=device.device_name(place), total_memory=device.CAPACITY, uuid="0" * 32, **cores, **version
    )


def capability(place: Any = None) -> tuple[int, int] | None:
    warnings.warn("get_device_capability does not describe an NPU.", stacklevel=3)
    chosen = re.fullmatch(r"(\d+)\.(\d+)", os.environ.get("TORCH_NPU_DEVICE_CAPABILITY", ""))
    return (int(chosen[1]), int(chosen[2])) if chosen and "capability-variable" in FEATURES else None


def default_generators() -> tuple[Any, ...]:
    return tuple(device.generators()) if device.is_initialized() else ()


def memory_stats(place: Any = None) -> dict[str, int]:
    current, peak, allocations, frees = device.memory(place)
    kinds = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
    stats = {f"{kind}.all.{when}": size for kind in kinds for when, size in (("current", current), ("peak", peak))}
    return {
        **stats,
        "allocation.all.allocated": allocations,
        "allocation.all.freed": frees,
        "num_alloc_retries": 0,
        "num_ooms": 0,
    }


# Switches.


def set_compile_mode(jit_compile: bool) -> None:
    global _jit_compile
    if jit_compile and session.settings["jit_compile"] == "never":
        raise RuntimeError(f"{session.settings['title']} has prebuilt kernels only, so jit_compile must be False")
    _jit_compile = bool(jit_compile)
    library.switch("jit_compile", _jit_compile)


def is_jit_compile_false() -> bool:
    return not _jit_compile


def set_option(options: dict[str, Any]) -> None:
    if not isinstance(options, dict):
        raise TypeError("npu option must be a dict.")
    if "jitCompile" in options:
        set_compile_mode(options["jitCompile"] == "enable")


class _Hf32Switch:
    """Any other attribute is ignored when set and reads as None."""

    def __init__(self, default: bool) -> None:
        self.allow_hf32 = default

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "allow_hf32" and not isinstance(value, bool):
            raise TypeError(f"allow_hf32 must be a bool, but got {type(value).__name__}")
        if name in ("allow_hf32", "cube_math_type"):
            vars(self)[name] = value

    def __getattr__(self, name: str) -> None:
        return None


matmul, conv, config = _Hf32Switch(False), _Hf32Switch(True), SimpleNamespace()
fft_plan_cache = SimpleNamespace(size=0, max_size=10, clear=lambda: None)


def cann_version(module: str = "CANN") -> str:
    """The newest CANN that came out with this line of torch_npu, or else the newest known."""
    releases = session.table("ascend/cann-releases")
    paired = [row for row in releases if f",{session.settings['torch']}." in f",{row['torch_npu']}"]
    return (paired or releases)[-1]["cann"]


# Mixed precision.


def amp_dtypes() -> list[Any]:
    return [torch.float16, *([torch.bfloat16] if device.is_bf16_supported() else []), torch.float32]


class Autocast(torch.autocast):
    def __init__(self, enabled: bool, dtype: Any, cache_enabled: bool) -> None:
        super().__init__("npu", dtype, enabled, cache_enabled)


def custom_fwd(function: Any = None, *, cast_inputs: Any = None) -> Any:
    return torch.amp.custom_fwd(function, device_type="npu", cast_inputs=cast_inputs)


def custom_bwd(function: Any) -> Any:
    return torch.amp.custom_bwd(function, device_type="npu")


class GradScaler(torch.amp.grad_scaler.GradScaler):
    def __init__(self, dynamic: bool, **options: Any) -> None:
        super().__init__("npu", **options)
        self._dynamic = dynamic

    def update(self, new_scale: Any = None) -> None:
        fixed = self._enabled and not self._dynamic and new_scale is None
        super().update(self.get_scale() if fixed else new_scale)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "dynamic": self._dynamic} if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self._enabled and ("dynamic" in state_dict or "foreign-scaler-state" not in FEATURES):
            self._dynamic = state_dict["dynamic"]


class _LegacyType(type):
    dtype: Any

    def __instancecheck__(cls, value: Any) -> bool:
        return torch.is_tensor(value) and value.is_npu and value.dtype == cls.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device="cpu").new(*args).npu(device)


def __getattr__(name: str) -> Any:
    """FloatTensor and its like. Tensor.type() goes by the class's name."""
    if not name.endswith("Tensor"):
        raise AttributeError(name)
    return _LegacyType(f"torch.npu.{name}", (), {"dtype": getattr(torch, name).dtype, "is_npu": True, "is_cuda": False})
