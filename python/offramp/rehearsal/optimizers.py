"""Reference maths for the vendors' fused optimizers."""

from __future__ import annotations

from typing import Any

import torch


class _NpuFused(torch.optim.Optimizer):
    """What all of torch_npu.optim does differently from torch.optim."""

    def add_param_group(self, group: dict[str, Any]) -> None:
        super().add_param_group(group)
        for weight in self.param_groups[-1]["params"]:
            if weight.dtype not in (torch.float32, torch.float16):
                raise TypeError(f"Fused optimizer's parameters must be float32 or float16, not {weight.dtype}")

    def zero_grad(self, set_to_none: bool = False) -> None:
        if set_to_none:
            raise ValueError("set_to_none is not supported in fused optimizers")
        super().zero_grad(set_to_none=False)

    def clip_grad_norm_fused_(self, max_norm: float, norm_type: float = 2) -> Any:
        weights = [weight for group in self.param_groups for weight in group["params"]]
        return torch.nn.utils.clip_grad_norm_(weights, max_norm, norm_type)


class NpuSGD(_NpuFused, torch.optim.SGD): ...


class NpuAdam(_NpuFused, torch.optim.Adam): ...


class NpuAdamW(_NpuFused, torch.optim.AdamW): ...


class NpuAdadelta(_NpuFused, torch.optim.Adadelta): ...


class NpuRMSprop(_NpuFused, torch.optim.RMSprop): ...


class _Moments(torch.optim.Optimizer):
    """Adam's two moving averages, for the optimizers that torch.optim lacks."""

    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, defaults)

    def largest_gradient_norm(self) -> float | None:
        return None

    def update(self, weight: Any, mean: Any, square: Any, corrections: list[float], group: dict[str, Any]) -> Any:
        raise NotImplementedError

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        work = [(weight, group) for group in self.param_groups for weight in group["params"] if weight.grad is not None]
        excess = 1
        if work and (limit := self.largest_gradient_norm()):
            excess = (torch.stack([weight.grad.norm() for weight, _ in work]).norm() / limit).clamp(min=1)
        for weight, group in work:
            state, gradient, (first, second) = self.state[weight], weight.grad / excess, group["betas"]
            if not state:
                state.update(step=0, exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
            state["step"] += 1
            if not group.get("adam_w_mode", True):
                gradient = gradient + group["weight_decay"] * weight
            state["exp_avg"].mul_(first).add_(gradient, alpha=1 - first if group.get("grad_averaging", True) else 1)
            state["exp_avg_sq"].lerp_(gradient.square(), 1 - second)
            corrections = [1 - beta ** state["step"] if group.get("bias_correction") else 1 for beta in (first, second)]
            change = self.update(weight, state["exp_avg"], state["exp_avg_sq"], corrections, group)
            weight.sub_(change, alpha=group["lr"])
        return loss


def _trusted(change: Any, weight_norm: Any) -> Any:
    size = change.norm()
    return change * torch.where((weight_norm > 0) & (size > 0), weight_norm / size, 1)


class NpuLamb(_NpuFused, _Moments):
    def largest_gradient_norm(self) -> float | None:
        return 1.0 if self.defaults["use_global_grad_norm"] else None

    def update(self, weight: Any, mean: Any, square: Any, corrections: list[float], group: dict[str, Any]) -> Any:
        change = mean / (square.sqrt() + group["eps"]) + group["weight_decay"] * weight
        return change if group["adam"] else _trusted(change, weight.norm().clamp(max=10))


class HpuAdamW(_Moments):
    def update(self, weight: Any, mean: Any, square: Any, corrections: list[float], group: dict[str, Any]) -> Any:
        rate = corrections[1] ** 0.5 / corrections[0]
        return rate * mean / (square.sqrt() + group["eps"]) + group["weight_decay"] * weight


class HpuLamb(_Moments):
    def largest_gradient_norm(self) -> float | None:
        return self.defaults["max_grad_norm"]

    def zero_grad(self) -> None:
        super().zero_grad(self.defaults["set_grad_none"])

    def update(self, weight: Any, mean: Any, square: Any, corrections: list[float], group: dict[str, Any]) -> Any:
        change = mean / corrections[0] / ((square / corrections[1]).sqrt() + group["eps"])
        change = change + group["weight_decay"] * weight if group["adam_w_mode"] else change
        return _trusted(change, weight.norm()) if group["weight_decay"] or group["use_lamb"] else change
