"""Training on several devices. Until start_ranks() has found more than one rank, all of this passes through."""

from __future__ import annotations

import atexit
import collections
import contextlib
import copy
import gc
import inspect
import io
import itertools
import multiprocessing
import os
import random
import sys
import types
import weakref
import zlib
from typing import Any

import torch
import torch.distributed as dist

from .devices import ACCELERATOR, BACKEND, DEVICE, accelerator

# Kept outside this module, so that its copies in other folders share it. `host` is a group for values on the CPU,
# and `part` is this rank's fraction of the latest batch.
_ranks = vars(dist).setdefault(
    "_device_compat_ranks",
    types.SimpleNamespace(
        rank=0, size=1, local=0, host=None, part=1.0, trained=[], known=0, parallel=None, hooked=set()
    ),
)


def agreed(value: Any) -> Any:
    """Rank 0's value, on every rank: for a decision that the ranks must take alike."""
    if _ranks.size == 1:
        return value
    box = [value.detach().cpu() if torch.is_tensor(value) else value]
    dist.broadcast_object_list(box, 0, _ranks.host, torch.device("cpu"))
    return box[0].to(value.device) if torch.is_tensor(value) else box[0]


def own_card(place: Any) -> Any:
    """This rank's card in place of the one that the script names, by its index or as a device."""
    if ACCELERATOR == "hpu":
        return place
    # A module may name its device on import, before the ranks have started.
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return place
    local = int(os.environ["LOCAL_RANK"])
    if isinstance(place, torch.device):
        return torch.device(own_card(str(place)))
    if isinstance(place, str) and place.startswith(("cuda:", "npu:")):
        return f"{place.partition(':')[0]}:{local}"
    return local if isinstance(place, int) and place >= 0 else place


def _restore_on_own_card(storage: Any, tag: str) -> Any:
    own = f"{ACCELERATOR}:{_ranks.local}"
    if tag == own or tag.partition(":")[0] not in ("cuda", ACCELERATOR):
        return None
    return torch.serialization.default_restore_location(storage, own)


def _share_random_state() -> None:
    sources = [(torch.get_rng_state, torch.set_rng_state), (random.getstate, random.setstate)]
    if DEVICE != "cpu":
        sources.append((accelerator.get_rng_state, accelerator.set_rng_state))
    if "numpy" in sys.modules:
        sources.append((sys.modules["numpy"].random.get_state, sys.modules["numpy"].random.set_state))
    for (_, restore), state in zip(sources, agreed([read() for read, _ in sources])):
        restore(state)


def _seed_all(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    if DEVICE != "cpu":
        accelerator.manual_seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)


def start_ranks() -> None:
    """Joins the ranks that torchrun started, each on its own card and all with rank 0's random state."""
    is_worker = multiprocessing.current_process().name != "MainProcess"
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or is_worker or _ranks.size > 1:
        return
    _ranks.local = int(os.environ["LOCAL_RANK"])
    if ACCELERATOR == "hpu":
        import habana_frameworks.torch.distributed.hccl  # noqa: F401
    if ACCELERATOR != "hpu" and DEVICE != "cpu":
        accelerator.set_device(_ranks.local)
        torch.serialization.register_package(18, lambda storage: None, _restore_on_own_card)
    dist.init_process_group(backend=BACKEND)
    atexit.register(dist.destroy_process_group)
    _ranks.rank, _ranks.size, _ranks.host = dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo")
    # A tensor claims the card, so that an index in the script can no longer pick another.
    torch.empty(1, device=DEVICE)
    _share_random_state()


def distribute(trained: Any) -> Any:
    """Keeps a model, or the parameters of an optimizer, equal on all ranks.

    It returns the same object, so attributes, checkpoint keys and pickles stay as they were. The
    DistributedDataParallel that holds the parameters is applied to the loss, by synchronized().
    """
    if isinstance(trained, (tuple, list, dict)):
        for each in trained.values() if isinstance(trained, dict) else trained:
            distribute(each)
    elif _ranks.size > 1 and (isinstance(trained, (torch.nn.Module, torch.Tensor)) or hasattr(trained, "param_groups")):
        _ranks.trained.append(trained)
    return trained


def call_on_own_card(
    module: Any, inputs: Any, device_ids: Any = None, output_device: Any = None, dim: int = 0, module_kwargs: Any = None
) -> Any:
    """torch.nn.parallel.data_parallel, once the ranks divide the batch."""
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))


def _forget_dropped() -> None:
    """Lets go of the models that the script has replaced, at the same moment on every rank."""
    if len(_ranks.trained) == _ranks.known:
        return
    references = [weakref.ref(each) for each in _ranks.trained]
    _ranks.trained = []
    gc.collect()
    _ranks.trained = [each() for each in references if each() is not None]
    _ranks.known = len(_ranks.trained)


def _models() -> list[Any]:
    return [model for model in _ranks.trained if isinstance(model, torch.nn.Module)]


def _parameters() -> list[Any]:
    found = [weight for model in _models() for weight in model.parameters()]
    for trained in _ranks.trained:
        found += [weight for group in getattr(trained, "param_groups", ()) for weight in group["params"]]
        found += [trained] if torch.is_tensor(trained) else []
    return [weight for weight in dict.fromkeys(found) if not torch.nn.parameter.is_lazy(weight)]


def _group_for(tensor: Any) -> Any:
    return _ranks.host if tensor.device.type == "cpu" else None


def _copy_from_first_rank(tensors: list[Any]) -> None:
    # Through `.data`, because a pending backward pass may have saved them.
    for tensor in tensors:
        flat = tensor.data.contiguous()
        dist.broadcast(flat, 0, _group_for(tensor))
        tensor.data.copy_(flat)


def _share_buffers() -> None:
    kinds = collections.defaultdict(list)
    for buffer in (buffer for model in _models() for buffer in model.buffers()):
        if buffer.is_floating_point() and not torch.nn.parameter.is_lazy(buffer):
            kinds[buffer.device, buffer.dtype].append(buffer.data)
    for buffers in kinds.values():
        flat = torch.cat([buffer.reshape(-1) for buffer in buffers])
        _copy_from_first_rank([flat])
        for buffer, values in zip(buffers, flat.split([buffer.numel() for buffer in buffers])):
            buffer.copy_(values.view_as(buffer))


class _Weights(torch.nn.Module):
    """What DistributedDataParallel wraps. The loss passes through it, so a model may be called in any way."""

    def forward(self, loss: Any) -> Any:
        return loss


@torch.enable_grad()
def _parallel() -> Any:
    """The DistributedDataParallel over all that is trained. Unfreezing or moving a parameter takes a new one."""

    def accumulators(weights: list[Any]) -> set[Any]:
        return {each.view_as(each).grad_fn.next_functions[0][0] for each in weights if each.requires_grad}

    weights = _parameters()
    if accumulators(weights) <= _ranks.hooked:
        return _ranks.parallel
    # A GAN freezes its networks in turn, so what was trained once stays in.
    earlier = set(_ranks.parallel.weights) if _ranks.parallel else set()
    weights = [weight for weight in weights if weight.requires_grad or weight in earlier]
    frozen = [weight.requires_grad_() for weight in weights if not weight.requires_grad]
    if ACCELERATOR != "hpu" and weights[0].device.index not in (None, _ranks.local):
        raise RuntimeError(f"rank {_ranks.rank} has its model on {weights[0].device}; name the device without an index")
    _copy_from_first_rank(weights)
    holder = _Weights()
    # Not through register_parameter, because an optimizer also takes plain tensors.
    holder._parameters.update({f"weight{number}": weight for number, weight in enumerate(weights)})
    wrap = torch.nn.parallel.DistributedDataParallel
    options = {"init_sync": False} if "init_sync" in inspect.signature(wrap).parameters else {}
    _ranks.parallel = wrap(holder, process_group=_group_for(weights[0]), find_unused_parameters=True, **options)
    _ranks.parallel.weights, _ranks.hooked = weights, accumulators(weights)
    for weight in frozen:
        weight.requires_grad_(False)
    return _ranks.parallel


def synchronized(loss: Any, summed: bool = False) -> Any:
    """A loss whose backward() leaves on every rank the gradient of the whole batch.

    The loss is a mean over this rank's samples, or with `summed` their sum.
    """
    if _ranks.size == 1:
        return loss
    _share_buffers()
    # DistributedDataParallel takes the plain mean of the ranks' gradients.
    weight = 1 if _ranks.part == 1 else _ranks.size * (1 if summed else _ranks.part)
    return _parallel()(loss * weight)


class _Slices:
    """A batch sampler: this rank's slice of each batch that rank 0 draws from the loader's own."""

    def __init__(self, batches: Any) -> None:
        self.batches = batches
        self.parts: collections.deque[float] = collections.deque()

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Any:
        self.parts.clear()
        norm = torch.nn.modules.batchnorm._BatchNorm
        fewest = 2 if any(isinstance(layer, norm) for model in _models() for layer in model.modules()) else 1
        source = iter(self.batches)
        while drawn := agreed([list(batch) for batch in itertools.islice(source, 256)]):
            for batch in drawn:
                # A batch too small to divide runs whole on every rank.
                mine = batch[_ranks.rank :: _ranks.size] if len(batch) >= fewest * _ranks.size else batch
                self.parts.append(len(mine) / len(batch))
                yield mine


class _Shard:
    def __init__(self, loader: Any) -> None:
        if not isinstance(loader, torch.utils.data.DataLoader) or loader.batch_sampler is None:
            raise TypeError("only a DataLoader that draws batches can be sharded")
        if isinstance(loader.dataset, torch.utils.data.IterableDataset):
            raise TypeError("an IterableDataset has no indices to shard")
        self.loader = copy.copy(loader)
        vars(self.loader).update(batch_sampler=_Slices(loader.batch_sampler), _iterator=None, in_order=True)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Any:
        _forget_dropped()
        _parallel()
        # Each rank needs its own dropout and noise. Rank 0 keeps its stream, and so shuffles as one process would.
        seed = agreed(zlib.crc32(bytes(torch.get_rng_state().tolist())))
        if _ranks.rank > 0:
            _seed_all(seed + _ranks.rank)
        try:
            for batch in self.loader:
                _ranks.part = self.loader.batch_sampler.parts.popleft()
                yield batch
        except GeneratorExit:
            # The loop was left early, perhaps by an error on this rank alone, so nothing may wait for the others.
            _seed_all(seed + _ranks.size)
            raise
        _share_buffers()
        _share_random_state()


_shards: weakref.WeakKeyDictionary[Any, _Shard] = weakref.WeakKeyDictionary()


def shard(loader: Any) -> Any:
    """This rank's slice of every batch of a DataLoader. The loader itself stays whole."""
    if _ranks.size == 1:
        return loader
    if loader not in _shards or not loader.persistent_workers:
        _shards[loader] = _Shard(loader)
    return _shards[loader]


def _add_up(value: Any, weight: float) -> Any:
    if _ranks.part == 1 or value is None:
        return value
    total = value.detach().cpu() if torch.is_tensor(value) else torch.tensor(value, dtype=torch.float64)
    total = total.double() * weight
    dist.all_reduce(total, group=_ranks.host)
    if torch.is_tensor(value):
        return total.to(value.dtype).to(value.device)
    return round(total.item()) if isinstance(value, int) and weight == 1 else total.tolist()


def batch_sum(value: Any) -> Any:
    """A sum or a count over this rank's slice, made that of the whole batch."""
    return _add_up(value, 1)


def batch_mean(value: Any) -> Any:
    """A mean over this rank's slice, made that of the whole batch."""
    return _add_up(value, _ranks.part)


def on_one_rank(write: Any, wait: bool = True) -> Any:
    """`write` as only rank 0 runs it. The others wait, so that they can read the result."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if _ranks.size == 1 or any(isinstance(each, io.BytesIO) for each in (*args, *kwargs.values())):
            return write(*args, **kwargs)
        if wait:
            dist.barrier(_ranks.host)
        try:
            return write(*args, **kwargs) if _ranks.rank == 0 else None
        finally:
            # Also after an error, which the script may catch.
            if wait:
                dist.barrier(_ranks.host)

    return run


def open_on_one_rank(file: Any, mode: str, *args: Any, **kwargs: Any) -> Any:
    """open() for writing. What other ranks than 0 write is dropped."""
    return open(file, mode, *args, **kwargs) if _ranks.rank == 0 else open(os.devnull, mode.replace("x", "w"))


@contextlib.contextmanager
def then_wait(opened: Any) -> Any:
    """Lets no rank go on until the file is closed."""
    with opened as file:
        yield file
    if _ranks.size > 1:
        dist.barrier(_ranks.host)


def one_rank_first(fetch: Any) -> Any:
    """`fetch` as one rank of each machine runs it before the others, which then find the download done."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if _ranks.size > 1 and _ranks.local > 0:
            dist.barrier(_ranks.host)
        result = fetch(*args, **kwargs)
        if _ranks.size > 1 and _ranks.local == 0:
            dist.barrier(_ranks.host)
        return result

    return run
