"""How the Gaudi bridge differs from the common device: see data/gaudi/names.tsv for the names that lead here."""

from __future__ import annotations

import atexit
import enum
import fcntl
import importlib
import os
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from offramp.hooks.patches import around
from offramp.hooks.sites import Site, direct_site, find_site
from offramp.rehearsal import compilers, device, library, loops, session
from offramp.rehearsal.packages import is_set

_card = -1
_lazy = False
_unmarked: tuple[str, Site] | None = None  # the call that still waits for its mark_step
_graphs: set[tuple[Site, int]] = set()
_closures: list[Any] = []


def autoload() -> None:
    if os.environ.get("PT_HPU_AUTOLOAD", "0" if is_set("PT_HPU_LAZY_MODE") else "1") == "1":
        importlib.import_module("habana_frameworks.torch")


def on_import(module: Any) -> None:
    global _lazy
    if module.__name__ != "habana_frameworks.torch":
        return
    _lazy = is_set("PT_HPU_LAZY_MODE")
    device.install(module.hpu, "lazy" if _lazy else "eager")
    library.switch("lazy", _lazy)
    library.switch("narrow_int64", _lazy and not is_set("PT_ENABLE_INT64_SUPPORT"))
    session.write("mode", "lazy" if _lazy else "eager")
    initialize_distributed()
    _wrap_torch()
    if _lazy:
        loops.listeners.append(_follow_loop)
        atexit.register(_follow_loop, "exit")


def is_lazy() -> bool:
    return _lazy


def _wrap_torch() -> None:
    library.switch("tanh_gelu", os.environ.get("PT_HPU_FORCE_TANH_FOR_GELU", "1").lower() not in ("0", "false"))

    @around(torch.distributed, "init_process_group")
    def _(create: Any, *args: Any, **kwargs: Any) -> Any:
        if not args and "backend" not in kwargs:
            session.record("bridge-signature", "init_process_group", "needs its backend named")
        if "device_id" in kwargs:
            session.record("bridge-device-id")
        return create(*args, **kwargs)

    @around(torch.distributed, "new_group")
    def _(create: Any, *args: Any, **kwargs: Any) -> Any:
        for name in kwargs.keys() - {"ranks", "timeout", "backend", "pg_options"}:
            session.record("bridge-signature", "new_group", f"does not take {name}")
        return create(*args, **kwargs)

    @around(torch, "save")
    def _(save: Any, obj: Any, *args: Any, **kwargs: Any) -> Any:
        if _lazy:
            obj = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().cpu(), obj)
        elif any(torch.is_tensor(leaf) and leaf.dim() > 3 and not leaf.is_cpu for leaf in tree_leaves(obj)):
            session.record("device-save")
        return save(obj, *args, **kwargs)

    @around(torch.jit, "script")
    def _(script: Any, *args: Any, **kwargs: Any) -> Any:
        if site := direct_site():
            session.record("torchscript", site=site)
        # TorchScript finds names in its caller's frame, which is now two further up.
        return script(*args, **{**kwargs, "_frames_up": kwargs.get("_frames_up", 0) + 2})

    @around(torch.utils.data.dataloader._MultiProcessingDataLoaderIter, "__init__")
    def _(start_workers: Any, self: Any, loader: Any) -> None:
        start_workers(self, loader)
        if (
            device.is_initialized()
            and (loader.multiprocessing_context or torch.multiprocessing).get_start_method() == "fork"
        ):
            session.record("forked-loader")


def compile_backends() -> dict[str, Any]:
    def hpu_backend(graph: Any, inputs: Any, options: Any = None, **_: Any) -> Any:
        known = {row["option"] for row in session.table("gaudi/compile-options")}
        for option in set(options or ()) - known:
            session.record("compile-option", option)
        if _lazy:
            session.record("lazy-compile")
        return compilers.trace(graph, inputs)

    return {"hpu_backend": hpu_backend}


# One card for each process.


def device_count() -> int:
    return int(session.settings["devices"])


def usable_devices() -> int:
    return 1


def card(index: int) -> int:
    return _card


def _visible_cards() -> list[int]:
    return [int(module) for module in os.environ.get("HABANA_VISIBLE_MODULES", "0,1,2,3,4,5,6,7").split(",")]


def _chosen_card() -> int:
    return int(os.environ.get("HLS_MODULE_ID") or -1)


def _take(number: int) -> bool:
    lock = os.open(os.path.join(session.folder, f"card-{number}"), os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        return False
    return True


def open_device() -> None:
    global _card
    visible = _visible_cards() if "HABANA_VISIBLE_MODULES" in os.environ else list(range(device_count()))
    wanted = visible if _chosen_card() < 0 else [_chosen_card()]
    _card = next((number for number in wanted if number < device_count() and _take(number)), -1)
    if _card < 0:
        _card = wanted[0]
        session.record("card-absent" if _card >= device_count() else "card-busy", str(_card))
    session.write("cards", str(_card))
    importlib.import_module("torch.utils.checkpoint").DefaultDeviceType.set_device_type("hpu")


def set_device(place: Any) -> None:
    index = device.index_of(place)
    if _chosen_card() >= 0:
        return
    if "HABANA_VISIBLE_MODULES" not in os.environ and device_count() < 8:
        assert index == 0, "As HABANA_VISIBLE_MODULES is not provided, the only supported device idx is 0."
    else:
        os.environ["HLS_MODULE_ID"] = str(_visible_cards()[index])


class DeviceContext:
    def __init__(self, device: Any = None, obj: Any = None) -> None:
        index = _index_of(device) if obj is None else obj.get_device()
        assert index in (0, _chosen_card()), f"Requested device_id={index} is different from {_chosen_card()}"

    def __enter__(self) -> None:
        """There is no other device to switch to."""

    def __exit__(self, *_: object) -> None:
        """Nor one to switch back to."""


_index_of = device.index_of


def initialize_distributed(world_size: Any = None, rank: Any = None, local_rank: Any = None) -> tuple[int, int, int]:
    names = ("WORLD_SIZE", "RANK", "LOCAL_RANK")
    given = (world_size, rank, local_rank)
    from_mpi = [os.environ.get(f"OMPI_COMM_WORLD_{name}") for name in ("SIZE", "RANK", "LOCAL_RANK")]
    if None not in given:
        os.environ.update(zip(names, map(str, given)))
    elif not all(name in os.environ for name in names):
        if None not in from_mpi:
            os.environ.update(zip(names, map(str, from_mpi)))
        os.environ.setdefault("MASTER_ADDR", "localhost")
        os.environ.setdefault("MASTER_PORT", "12345")
    world_size, rank, local_rank = (int(os.environ.get(name, default)) for name, default in zip(names, (1, -1, -1)))
    if local_rank >= 0 and world_size > 1 and "HLS_MODULE_ID" not in os.environ:
        visible = _visible_cards() if "HABANA_VISIBLE_MODULES" in os.environ else range(local_rank + 1)
        assert local_rank < len(visible), "There are not enough devices in HABANA_VISIBLE_MODULES."
        os.environ["HLS_MODULE_ID"] = str(visible[local_rank])
    return world_size, rank, local_rank


# Names that CUDA has, with other contracts.


def device_name(place: Any = None) -> str:
    device.initialize()
    return device.device_name(place)


def capability(place: Any = None) -> str:
    device_name(place)
    return session.settings["version"]


def properties(place: Any = None) -> str:
    return f"(sramSize=50331648, dramSize={device.CAPACITY}, deviceType={device_name(place)})"


def can_access_peer(first: Any, second: Any) -> bool:
    assert device.valid_index(first) != device.valid_index(second), "Both the ids are same."
    return True


def architectures() -> list[str]:
    return [device_name()]


def memory_stats(place: Any = None) -> dict[str, int]:
    device.valid_index(place)
    current, peak, allocations, frees = device.memory(0)
    counts = {"NumAllocs": allocations, "NumFrees": frees, "ActiveAllocs": allocations - frees}
    totals = {"TotalSystemAllocs": allocations, "TotalSystemFrees": frees, "TotalActiveAllocs": allocations - frees}
    return {"Limit": device.CAPACITY, "InUse": current, "MaxInUse": peak, "MaxAllocSize": peak, **counts, **totals}


def pool_size(place: Any = None) -> int:
    return memory_stats(place)["Limit"]


_TYPES = {f"synDevice{row['title']}": int(row["number"]) for row in session.table("gaudi/device-types")}
DeviceType = enum.IntEnum("DeviceType", _TYPES)  # type: ignore[misc]


def device_type() -> int:
    return DeviceType[f"synDevice{session.settings['title']}"]


def __getattr__(name: str) -> Any:
    """FloatTensor and its like, which take their argument as data and never as a size."""
    if not name.endswith("Tensor"):
        raise AttributeError(name)

    def create(cls: Any, *args: Any, **kwargs: Any) -> Any:
        data = torch.tensor(*args, **{**kwargs, "device": "hpu", "dtype": getattr(torch, name).dtype})
        return torch.Tensor._make_subclass(cls, data)

    return type(name, (torch.Tensor,), {"__new__": create})


# Lazy mode.


def _follow_loop(what: str) -> None:
    global _unmarked
    if what.endswith("()"):
        _unmarked = what, find_site()
    elif _unmarked is not None:
        session.record("unmarked-step", _unmarked[0], site=_unmarked[1])
        _unmarked = None


def mark_step(*_: Any) -> None:
    if _lazy:
        _end_graph()


def _end_graph() -> None:
    global _unmarked
    _unmarked, site = None, find_site()
    session.tick += 1
    session.record("mark-step", site=site)
    graph = (site, library.native.offramp_cut_graph())
    if graph[1] != 0 and graph not in _graphs and len(_graphs) < 4096:
        _graphs.add(graph)
        session.record("new-graph", site=site)
    while _closures:
        _closures.pop(0)()


def add_step_closure(closure: Any, arguments: Any) -> None:
    if _lazy:
        _closures.append(lambda: closure(*arguments))
