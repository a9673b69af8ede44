"""Mixed precision, data loading, compilation and DataParallel."""

from __future__ import annotations

import os
import pickle
import warnings
from typing import Any

import torch

from .devices import ACCELERATOR, DEVICE, card

_Scaler: Any = torch.npu.amp.GradScaler if ACCELERATOR == "npu" else torch.amp.GradScaler


def autocast(enabled: bool = True, dtype: Any = torch.float16, cache_enabled: bool = True) -> Any:
    """torch.cuda.amp.autocast, with its default of float16."""
    return torch.autocast(ACCELERATOR, dtype, enabled, cache_enabled)


def custom_fwd(fwd: Any = None, *, cast_inputs: Any = None) -> Any:
    return torch.amp.custom_fwd(fwd, device_type=ACCELERATOR, cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    return torch.amp.custom_bwd(bwd, device_type=ACCELERATOR)


class GradScaler(_Scaler):
    """A scaler with the parameters of torch.cuda.amp.GradScaler, which also loads a state saved by one."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if ACCELERATOR == "npu":
            super().__init__(init_scale, growth_factor, backoff_factor, growth_interval, enabled=enabled)
            return
        super().__init__(ACCELERATOR, init_scale, growth_factor, backoff_factor, growth_interval, enabled)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if ACCELERATOR == "npu":
            state_dict = state_dict and {"dynamic": True, **state_dict}
        super().load_state_dict(state_dict)


def _inputs_to_card(parallel: Any, args: Any, kwargs: Any) -> Any:
    weight = next(parallel.parameters(), None)

    def move(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return value.to(DEVICE if weight is None else weight.device)
        if isinstance(value, dict):
            return type(value)({key: move(item) for key, item in value.items()})
        if isinstance(value, (list, tuple)):
            return getattr(value, "_make", type(value))([move(item) for item in value])
        return value

    return move(args), move(kwargs)


def data_parallel(module: Any, device_ids: Any = None, output_device: Any = None, dim: int = 0) -> Any:
    """A torch.nn.DataParallel that runs on one card: `.module`, checkpoint keys and inputs on the CPU all work."""
    if torch.distributed.is_initialized():
        device_ids = output_device = None  # a rank has its own card
    if ACCELERATOR == "cuda" and not torch.distributed.is_initialized():
        return torch.nn.DataParallel(module, device_ids, output_device, dim)
    # The constructor would claim every card. Without device_ids, forward() just calls the module.
    parallel = torch.nn.DataParallel.__new__(torch.nn.DataParallel)
    torch.nn.Module.__init__(parallel)
    place = card(device_ids[0] if device_ids else None)
    parallel.module, parallel.device_ids, parallel.dim = module.to(place), [], dim
    parallel.output_device = parallel.src_device_obj = torch.device(place)
    parallel.register_forward_pre_hook(_inputs_to_card, with_kwargs=True)
    return parallel


class _Probe(pickle.Pickler):
    """Finds out whether pickling would work, without copying any tensor."""

    def persistent_id(self, value: Any) -> Any:
        return "tensor" if isinstance(value, torch.Tensor) else None


def data_loader(*args: Any, **kwargs: Any) -> Any:
    """A DataLoader whose workers are spawned, as Intel requires on Gaudi, if what they need can be sent to them."""
    loader = torch.utils.data.DataLoader(*args, **kwargs)
    if ACCELERATOR != "hpu":
        return loader
    if loader.num_workers and loader.multiprocessing_context is None:
        try:
            with open(os.devnull, "wb") as sink:
                _Probe(sink).dump((loader.dataset, loader.collate_fn, loader.worker_init_fn))
        except Exception as error:
            warnings.warn(f"DataLoader workers are forked, which Gaudi does not support: {error}", stacklevel=2)
        else:
            loader.multiprocessing_context = "spawn"
    return loader


def compile(model: Any = None, **kwargs: Any) -> Any:
    """torch.compile. Gaudi has a backend of its own in place of Inductor, and takes none of Inductor's options."""
    backend = kwargs.get("backend", "inductor")
    if ACCELERATOR == "hpu" and backend in ("inductor", "cudagraphs"):
        kwargs.update(backend="hpu_backend", mode=None, options=None)
    if ACCELERATOR == "npu" and backend == "cudagraphs":
        kwargs.update(backend="npugraphs")
    return torch.compile(model, **kwargs)


def marked(result: Any) -> Any:
    """Ends Gaudi's lazy graph after the call that gave `result`."""
    import habana_frameworks.torch.core as htcore

    htcore.mark_step()
    return result
