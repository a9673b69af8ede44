"""Apex's optimizers, norms, DDP and amp, with Apex's parameters and defaults, on PyTorch's own."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from .training import autocast


class FusedAdam(torch.optim.AdamW):
    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        adam_w_mode: bool = True,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        set_grad_none: bool = True,
    ) -> None:
        if not bias_correction or not adam_w_mode or amsgrad:
            raise ValueError("torch.optim.AdamW always corrects its bias and decouples its weight decay")
        super().__init__(params, lr, betas, eps, weight_decay)
        self.set_grad_none = set_grad_none

    def zero_grad(self, set_to_none: bool | None = None) -> None:
        super().zero_grad(self.set_grad_none if set_to_none is None else set_to_none)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Apex counts steps per group, and PyTorch per parameter."""
        groups = [{**self.defaults, **group} for group in state_dict["param_groups"]]
        steps = {key: group.get("step", 0) for group in groups for key in group["params"]}
        state = {key: {"step": torch.tensor(float(steps[key])), **own} for key, own in state_dict["state"].items()}
        super().load_state_dict({"state": state, "param_groups": groups})


class FusedSGD(torch.optim.SGD):
    def __init__(
        self, *args: Any, materialize_master_grads: bool = True, set_grad_none: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.set_grad_none = set_grad_none

    def zero_grad(self, set_to_none: bool | None = None) -> None:
        super().zero_grad(self.set_grad_none if set_to_none is None else set_to_none)


class FusedAdagrad(torch.optim.Adagrad):
    def __init__(self, params: Any, lr: float = 1e-2, eps: float = 1e-10, weight_decay: float = 0.0) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, eps=eps)


class FusedLayerNorm(torch.nn.LayerNorm):
    def __init__(
        self, normalized_shape: Any, eps: float = 1e-5, elementwise_affine: bool = True, memory_efficient: bool = False
    ) -> None:
        super().__init__(normalized_shape, eps, elementwise_affine)


class FusedRMSNorm(torch.nn.Module):
    def __init__(
        self, normalized_shape: Any, eps: float = 1e-5, elementwise_affine: bool = True, memory_efficient: bool = False
    ) -> None:
        super().__init__()
        self.normalized_shape = torch.Size(
            [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape
        )
        self.eps = eps
        self.weight = torch.nn.Parameter(torch.ones(self.normalized_shape)) if elementwise_affine else None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        wide = input.float()
        mean_square = wide.square().mean(tuple(range(-len(self.normalized_shape), 0)), keepdim=True)
        normed = wide * torch.rsqrt(mean_square + self.eps)
        return (normed if self.weight is None else normed * self.weight).to(input.dtype)


class DistributedDataParallel(torch.nn.parallel.DistributedDataParallel):
    """Apex's leaves buffers to each rank, and copes with unused parameters if it delays its reduction."""

    def __init__(self, module: Any, message_size: int = 10**7, delay_allreduce: bool = False) -> None:
        super().__init__(module, broadcast_buffers=False, find_unused_parameters=delay_allreduce)


def convert_syncbn_model(module: Any, process_group: Any = None) -> Any:
    return torch.nn.SyncBatchNorm.convert_sync_batchnorm(module, process_group)


class _Amp:
    """apex.amp at levels O0 and O1: the model's forward pass is autocast, and a step that overflows is skipped."""

    def __init__(self) -> None:
        self.scales: list[dict[str, Any]] = []  # one per loss, in the form that Apex saves
        self.dynamic = True
        self.overflowed: set[int] = set()

    def initialize(
        self,
        models: Any,
        optimizers: Any = None,
        enabled: bool = True,
        opt_level: str = "O1",
        *,
        loss_scale: Any = None,
        keep_batchnorm_fp32: Any = None,
        num_losses: int = 1,
        verbosity: int = 1,
    ) -> Any:
        if enabled and opt_level not in ("O0", "O1"):
            raise ValueError(f"opt_level {opt_level} keeps float16 weights, which autocast does not do; use O1")
        if enabled and opt_level == "O1":
            self.dynamic = loss_scale in (None, "dynamic")
            first = 2.0**16 if self.dynamic else float(loss_scale)
            self.scales = [{"loss_scale": first, "unskipped": 0} for _ in range(num_losses)]
            for model in self._each(models):
                model.forward = autocast()(model.forward)
            for optimizer in self._each(optimizers):
                optimizer.step = self._guarded(optimizer)
        return models if optimizers is None else (models, optimizers)

    @staticmethod
    def _each(items: Any) -> list[Any]:
        return list(items) if isinstance(items, (list, tuple)) else [] if items is None else [items]

    def _guarded(self, optimizer: Any) -> Any:
        step = optimizer.step

        @functools.wraps(step)
        def guarded(_: Any, *args: Any, **kwargs: Any) -> Any:
            if id(optimizer) not in self.overflowed:
                return step(*args, **kwargs)
            self.overflowed.remove(id(optimizer))
            return None

        return guarded.__get__(optimizer)

    @contextlib.contextmanager
    def scale_loss(self, loss: Any, optimizers: Any, loss_id: int = 0, delay_unscale: bool = False) -> Iterator[Any]:
        """Gradients are unscaled when the block ends, so they may be clipped or accumulated."""
        if not self.scales:
            yield loss
            return
        state = self.scales[loss_id]
        scale = state["loss_scale"]
        self._multiply_gradients(optimizers, scale)
        yield loss.float() * scale
        gradients = self._multiply_gradients(optimizers, 1 / scale)
        if not self.dynamic:
            return
        state["unskipped"] += 1
        if gradients and not torch.stack([gradient.isfinite().all() for gradient in gradients]).all():
            self.overflowed.update(map(id, self._each(optimizers)))
            state.update(loss_scale=scale / 2, unskipped=0)
        elif state["unskipped"] == 2000:
            state.update(loss_scale=min(scale * 2, 2.0**24), unskipped=0)

    def _multiply_gradients(self, optimizers: Any, factor: float) -> list[Any]:
        parameters = (parameter for optimizer in self._each(optimizers) for parameter in self.master_params(optimizer))
        return [parameter.grad.mul_(factor) for parameter in parameters if parameter.grad is not None]

    @staticmethod
    def master_params(optimizer: Any) -> Iterator[Any]:
        return (parameter for group in optimizer.param_groups for parameter in group["params"])

    def state_dict(self) -> dict[str, Any]:
        return {f"loss_scaler{number}": dict(state) for number, state in enumerate(self.scales)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for state, saved in zip(self.scales, state_dict.values()):
            state.update(saved)


amp = _Amp()
