"""Recurrent layers. PyTorch picks their kernels by device, so each call runs whole on the host, as one operator."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

from offramp.rehearsal import device, library, session

_OPERATORS = [
    *((name, overload) for name in ("lstm", "gru", "rnn_tanh", "rnn_relu") for overload in ("input", "data")),
    ("lstm_cell", ""),
    ("gru_cell", ""),
]
_library = torch.library.Library("aten", "IMPL")


class _OnHost(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, name: str, run: Any, *tensors: Any) -> Any:
        context.name, context.device = name, tensors[0].device
        # What the host's kernels save for the backward pass is held on the device, and so counts towards its peak.
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda saved: saved.to(context.device), torch.Tensor.cpu)
        with library.unobserved():
            context.inputs = [torch.ops.offramp.host_alias(tensor.detach()) for tensor in tensors]
            needed = context.needs_input_grad[2:]
            with torch.set_grad_enabled(any(needed) and not torch.is_inference_mode_enabled()), hooks:
                context.outputs = run([t.requires_grad_(n) for t, n in zip(context.inputs, needed)])
            return tuple(output.detach().to(context.device) for output in context.outputs)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *gradients: Any) -> Any:
        library.native.offramp_check_operator(f"{context.name}_backward".encode(), b"")
        wanted = [tensor for tensor in context.inputs if tensor.requires_grad]
        with library.unobserved():
            found = iter(torch.autograd.grad(context.outputs, wanted, [g.cpu() for g in gradients], retain_graph=True))
            return None, None, *(next(found).to(context.device) if t.requires_grad else None for t in context.inputs)


def _kernel(name: str, overload: str) -> Any:
    operator = getattr(getattr(torch.ops.aten, name), overload or "default")

    def run(*arguments: Any) -> Any:
        leaves, layout = tree_flatten(arguments)
        places = [i for i, leaf in enumerate(leaves) if torch.is_tensor(leaf) and leaf.is_floating_point()]
        tensors = [leaves[i] for i in places]
        if len(devices := sorted({str(tensor.device) for tensor in tensors})) > 1:
            message = f"Expected all tensors to be on the same device, but found {' and '.join(devices)}"
            session.record("mixed-devices", name, message)
            raise RuntimeError(message)
        if any(torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) for tensor in tensors):
            return operator.decompose(*arguments)
        if device.is_autocast_enabled():
            tensors = [tensor.to(max((t.dtype for t in tensors), key=lambda d: d.itemsize)) for tensor in tensors]
        library.native.offramp_check_operator(name.encode(), overload.encode())

        def on_host(hosts: list[Any]) -> tuple[Any, ...]:
            replaced = dict(zip(places, hosts))
            result = operator(*tree_unflatten([replaced.get(i, leaf) for i, leaf in enumerate(leaves)], layout))
            return result if isinstance(result, tuple) else (result,)

        outputs = _OnHost.apply(name, on_host, *tensors)
        return outputs if len(outputs) > 1 else outputs[0]

    return run


def register() -> None:
    key = torch._C._dispatch_key_for_device(device.TYPE)
    for name, overload in _OPERATORS:
        for dispatch_key in (key, f"Autograd{key}"):
            _library.impl(f"{name}.{overload}".rstrip("."), _kernel(name, overload), dispatch_key)
