"""Reference maths for the vendors' fused operators."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F


def _on(device: str, tensor: Any) -> Any:
    if tensor.device.type != device:
        raise NotImplementedError(f"This operator has a kernel for {device} only, but got a tensor on {tensor.device}")
    return tensor


def _rms_norm(x: Any, gamma: Any, epsilon: float) -> tuple[Any, Any]:
    scale = torch.rsqrt(x.float().square().mean(tuple(range(-gamma.dim(), 0)), keepdim=True) + epsilon)
    return (x * scale * gamma).to(x.dtype), scale


def rms_norm(x: Any, gamma: Any, epsilon: float) -> tuple[Any, Any]:
    return _rms_norm(_on("npu", x), gamma, epsilon)


def add_rms_norm(x1: Any, x2: Any, gamma: Any, epsilon: float) -> tuple[Any, Any, Any]:
    total = x1 + x2
    return (*rms_norm(total, gamma, epsilon), total)


def swiglu(x: Any, dim: int) -> Any:
    gate, value = _on("npu", x).chunk(2, dim)
    return F.silu(gate) * value


def rotary_mul(x: Any, cos: Any, sin: Any, mode: str = "half", rotate: Any = None) -> Any:
    if rotate is not None:
        turned = x @ rotate
    elif mode == "interleave":
        turned = torch.stack((-x[..., 1::2], x[..., ::2]), -1).flatten(-2)
    else:
        first, second = x.chunk(2, -1)
        turned = torch.cat((-second, first), -1)
    return _on("npu", x) * cos + turned * sin


def gelu(x: Any, approximate: str = "none") -> Any:
    return F.gelu(_on("npu", x), approximate=approximate)


def fast_gelu(x: Any) -> Any:
    return _on("npu", x) * torch.sigmoid(1.702 * x)


def scaled_masked_softmax(x: Any, mask: Any, scale: float, fixed_triu_mask: bool) -> Any:
    if fixed_triu_mask:
        mask = torch.ones(x.shape[-2:], dtype=torch.bool, device=x.device).triu(1)
    return (_on("npu", x) * scale).masked_fill(mask.bool(), -10000.0).softmax(-1)


def confusion_transpose(x: Any, order: Any, shape: Any, transpose_first: bool) -> Any:
    return (
        _on("npu", x).permute(order).reshape(shape) if transpose_first else x.reshape(shape).permute(order).contiguous()
    )


def dtype_cast(x: Any, dtype: Any, *_: Any) -> Any:
    return _on("npu", x).to(x.device, dtype)


def fusion_attention(
    query: Any,
    key: Any,
    value: Any,
    heads: int,
    layout: str,
    bias: Any,
    padding_mask: Any,
    mask: Any,
    scale: float,
    keep_probability: float,
    before: int,
    after: int,
    inner_precise: int,
    prefix: Any,
    query_ends: Any,
    key_ends: Any,
    sparse_mode: int,
    *_: Any,
) -> tuple[Any, ...]:
    """True in `mask` hides a position, the opposite of PyTorch's masks. Without a mask nothing is hidden."""
    if sparse_mode > 4:
        raise NotImplementedError(f"A rehearsal cannot run npu_fusion_attention with sparse_mode={sparse_mode}")

    def attend(q: Any, k: Any, v: Any) -> tuple[Any, Any, Any]:  # batch, heads, sequence, width
        k, v = (t.repeat_interleave(heads // t.shape[1], 1) for t in (k, v))
        scores = (q.float() @ k.float().transpose(-1, -2) + (0 if bias is None else bias)) * scale
        if mask is not None:
            rows, columns = scores.shape[-2:]
            ahead = torch.arange(columns, device=q.device) - torch.arange(rows, device=q.device)[:, None]
            ahead = ahead - (columns - rows if sparse_mode >= 3 else 0)
            outside = (ahead > after) | (-ahead > before)
            if sparse_mode < 2:
                hidden = mask.bool()[..., :rows, :columns] | (outside & (sparse_mode == 0))
            else:
                hidden = outside if sparse_mode == 4 else ahead > 0
            scores = scores.masked_fill(hidden, torch.finfo(scores.dtype).min)
        top = scores.detach().amax(-1, keepdim=True)
        total = (scores.detach() - top).exp().sum(-1, keepdim=True)
        output = F.dropout(scores.softmax(-1), 1 - keep_probability) @ v.float()
        return output.to(q.dtype), top.repeat(1, 1, 1, 8), total.repeat(1, 1, 1, 8)

    layout, inputs = layout.upper(), (_on("npu", query), key, value)
    if layout == "TND":
        pieces = [t.tensor_split(list(ends[:-1])) for t, ends in zip(inputs, (query_ends, key_ends, key_ends))]
        results = [attend(*(t.transpose(0, 1)[None] for t in sequence)) for sequence in zip(*pieces)]
        output, top, total = (torch.cat(parts, 2)[0].transpose(0, 1).contiguous() for parts in zip(*results))
    else:
        order = {"BNSD": (0, 1, 2, 3), "BSND": (0, 2, 1, 3), "BSH": (0, 2, 1, 3), "SBH": (1, 2, 0, 3)}[layout]
        width = query.shape[-1] // heads
        output, top, total = attend(
            *((t.unflatten(-1, (-1, width)) if t.dim() == 3 else t).permute(order) for t in inputs)
        )
        output = output.permute([order.index(i) for i in range(4)]).flatten(query.dim() - 1).contiguous()
    return output, top, total, query.new_empty(0), 0, 0, 0


class FusedSDPA:
    @staticmethod
    def apply(
        q: Any,
        k: Any,
        v: Any,
        mask: Any = None,
        dropout: float = 0.0,
        causal: bool = False,
        scale: Any = None,
        /,
        *_: Any,
    ) -> Any:
        k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
        return F.scaled_dot_product_attention(_on("hpu", q), k, v, mask, dropout, causal, scale=scale)


class FusedRMSNorm:
    @staticmethod
    def apply(x: Any, gamma: Any, epsilon: float, /, *_: Any) -> Any:
        return _rms_norm(_on("hpu", x), gamma, epsilon)[0]


class FusedClipNorm:
    def __init__(self, parameters: Any, max_norm: float) -> None:
        self._max_norm = max_norm

    def clip_norm(self, parameters: Any) -> Any:
        return torch.nn.utils.clip_grad_norm_(parameters, self._max_norm)
