"""FlashAttention's functions, on PyTorch's scaled_dot_product_attention."""

from __future__ import annotations

from typing import Any

import torch


def flash_attn_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (-1, -1),
    *,
    deterministic: bool = False,
) -> torch.Tensor:
    """Tensors are (batch, sequence, heads, width). Masks are aligned at the last query and key, as FlashAttention's."""
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    if k.size(1) != q.size(1):
        k, v = (part.repeat_interleave(q.size(1) // part.size(1), dim=1) for part in (k, v))
    attend = torch.nn.functional.scaled_dot_product_attention
    left, right = window_size[0], 0 if causal else window_size[1]
    queries, keys = q.size(2), k.size(2)
    if left < 0 and (right < 0 or (right == 0 and queries == keys)):
        out = attend(q, k, v, dropout_p=dropout_p, is_causal=right == 0, scale=softmax_scale)
    else:
        ahead = torch.arange(keys, device=q.device) - torch.arange(keys - queries, keys, device=q.device)[:, None]
        mask = (ahead >= -(left if left >= 0 else keys)) & (ahead <= (right if right >= 0 else queries))
        blind = ~mask.any(dim=1, keepdim=True)  # a query that sees no key gives zeros
        out = attend(q, k, v, mask | blind, dropout_p, scale=softmax_scale).masked_fill(blind, 0)
    return out.transpose(1, 2).contiguous()


def flash_attn_qkvpacked_func(qkv: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    q, k, v = qkv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_kvpacked_func(q: torch.Tensor, kv: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    k, v = kv.unbind(2)
    return flash_attn_func(q, k, v, *args, **kwargs)


def flash_attn_varlen_func(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    cu_seqlens_q: torch.Tensor,
    cu_seqlens_k: torch.Tensor,
    max_seqlen_q: int,
    max_seqlen_k: int,
    *args: Any,
    **kwargs: Any,
) -> torch.Tensor:
    """Attends within each of the sequences that lie end to end in (tokens, heads, width)."""
    q_ends, k_ends = cu_seqlens_q.tolist(), cu_seqlens_k.tolist()
    parts = [
        flash_attn_func(q[None, q_from:q_to], k[None, k_from:k_to], v[None, k_from:k_to], *args, **kwargs)[0]
        for q_from, q_to, k_from, k_to in zip(q_ends, q_ends[1:], k_ends, k_ends[1:])
    ]
    return torch.cat([*parts, q.new_zeros(q.size(0) - q_ends[-1], q.size(1), v.size(2))])


def flash_attn_varlen_qkvpacked_func(
    qkv: torch.Tensor, cu_seqlens: torch.Tensor, max_seqlen: int, *args: Any, **kwargs: Any
) -> torch.Tensor:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)


def flash_attn_varlen_kvpacked_func(q: torch.Tensor, kv: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    k, v = kv.unbind(1)
    return flash_attn_varlen_func(q, k, v, *args, **kwargs)
