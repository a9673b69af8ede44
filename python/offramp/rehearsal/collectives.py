"""The `hccl` backend: gloo on loopback, over host aliases of the device tensors."""

from __future__ import annotations

import atexit
import sys
import time
import warnings
import weakref
from typing import Any

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_leaves, tree_map_only

from offramp.hooks.patches import around
from offramp.hooks.sites import stack
from offramp.rehearsal import device, library, packages, session
from offramp.rehearsal.loopback import waiting

_TRANSFERS = ("send", "recv_", "recv_any_source_")
# Every rank must give these a tensor of the same size and dtype.
_SYMMETRIC = ("allreduce_", "broadcast_", "reduce_", "_allgather_base_", "_reduce_scatter_base_")
_REDUCTIONS = {int(value): name for name, value in dist.ReduceOp.RedOpType.__members__.items()}

_library = torch.library.Library("c10d", "IMPL")
_twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def register() -> None:
    def create(store: Any, rank: int, size: int, timeout: Any) -> Any:
        return dist.ProcessGroupGloo(store, rank, size, timeout)

    dist.Backend.register_backend(session.settings["backend"], create, devices=[device.TYPE])
    key = torch._C._dispatch_key_for_device(device.TYPE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about replacing PyTorch's kernels
        for full_name in torch._C._dispatch_get_all_op_names():
            space, name = full_name.split("::")
            if space == "c10d" and "." not in name and name != "check_for_nan":
                _library.impl(name, _kernel(name), key)

    @around(torch.nn.DataParallel, "__init__")
    def _(wrap: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        wrap(self, *args, **kwargs)
        if len(self.device_ids) > 1:
            session.record("data-parallel")


def _twin(group: Any, place: Any) -> Any:
    """A group that takes CPU tensors, which the user's group still refuses."""
    backend = group._get_backend(place)
    if group not in _twins:
        # gloo's threads drop their tensors just after a collective ends, and abort if Python is ending by then.
        atexit.unregister(time.sleep)
        atexit.register(time.sleep, 0.1)
        twin = _twins[group] = dist.ProcessGroup(dist.HashStore(), group.rank(), group.size())
        twin._register_backend(torch.device("cpu"), dist.ProcessGroup.BackendType.GLOO, backend)
        twin._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
    return _twins[group]


def _agree(twin: Any, call: str, place: Any) -> None:
    """Compares this call with the other ranks', since a mismatch would hang or corrupt."""
    mine = torch.tensor(list(f"{call}@{packages.vendor().card(place.index)}".encode().ljust(120)), device="cpu")
    everyone = [torch.empty_like(mine) for _ in range(twin.size())]
    try:
        with waiting(session, call):
            twin.allgather([everyone], [mine]).wait()
    except RuntimeError:
        session.record("rank-lost", call)
        raise
    calls, cards = zip(*(bytes(theirs.tolist()).decode().rstrip().split("@") for theirs in everyone))
    for rank, theirs in enumerate(calls):
        if theirs != calls[0]:
            message = f"rank 0 calls {calls[0]} while rank {rank} calls {theirs}"
            session.record("collective-mismatch", call, message)
            raise RuntimeError(f"The ranks disagree: {message}")
    if cards.index(cards[twin.rank()]) != twin.rank():
        session.record("shared-card", cards[twin.rank()])


def _kernel(name: str) -> Any:
    operator = getattr(torch.ops.c10d, name).default
    parameters = [argument.name for argument in operator._schema.arguments]

    def alias(tensor: Any) -> Any:
        if tensor.is_sparse or tensor.device.type != device.TYPE:
            message = f"{name.strip('_')} over hccl takes dense {device.TYPE} tensors only"
            session.record("mixed-devices", name.strip("_"), message)
            raise RuntimeError(message)
        host = torch.ops.offramp.host_alias(tensor.detach())
        # gloo splits along the first dimension, and HCCL by bytes.
        return host.view(-1) if name in ("_allgather_base_", "_reduce_scatter_base_") else host

    def run(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(parameters, args), **kwargs)
        outputs = [leaf for leaf in tree_leaves(args[0]) if torch.is_tensor(leaf)]
        first = next(leaf for leaf in tree_leaves(args) if torch.is_tensor(leaf))
        reduction = _REDUCTIONS[torch.ops.offramp.reduction(given["reduce_op"])] if "reduce_op" in given else ""
        dtype = str(first.dtype).removeprefix("torch.")
        caller = "fsdp" if any("/distributed/fsdp/" in f.f_code.co_filename for f in stack(sys._getframe())) else ""
        session.record("collective", name.strip("_"), f"{reduction},{dtype},{caller}")
        with library.unobserved():
            twin = _twin(dist.ProcessGroup.unbox(given["process_group"]), first.device)
            hosts = {**tree_map_only(torch.Tensor, alias, given), "process_group": twin.boxed()}
            if reduction == "AVG":
                hosts["reduce_op"] = torch.classes.c10d.ReduceOp()
            if name in _TRANSFERS:
                return operator(**hosts)
            facts = [reduction, *([f"{first.numel()} {dtype}"] if name in _SYMMETRIC else [])]
            facts += [f"root {given['root_rank']}"] if "root_rank" in given else []
            _agree(twin, f"{name.strip('_')}({', '.join(filter(None, facts))})", first.device)
            narrow = hosts[parameters[0]]
            if reduction and first.dtype == torch.int16:  # which gloo cannot reduce
                hosts = tree_map_only(torch.Tensor, torch.Tensor.int, hosts)
            result = operator(**hosts)
            if result is None:
                return None
            dist.Work.unbox(result[-1] if isinstance(result, tuple) else result).wait()
            if reduction == "AVG":
                for output in tree_leaves(hosts[parameters[0]]):
                    output.div_(twin.size(), rounding_mode=None if output.is_floating_point() else "trunc")
            if narrow is not hosts[parameters[0]]:
                torch._foreach_copy_(tree_leaves(narrow), tree_leaves(hosts[parameters[0]]))
        done = torch.futures.Future()
        done.set_result(outputs)
        work = torch._C._distributed_c10d._create_work_from_future(done).boxed()
        return (args[0], work) if isinstance(result, tuple) else work

    return run
