"""Writes data/torch/apis.tsv and data/torch/autocast.tsv from the installed PyTorch. Needs `expecttest`."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._python_dispatch import TorchDispatchMode

DATA = Path(__file__).parent.parent / "data" / "torch"
SAMPLES = 40
MODULES = """torch torch.accelerator torch.amp torch.autograd torch.autograd.profiler torch.compiler torch.distributed
torch.distributed.checkpoint torch.distributed.fsdp torch.distributed.fsdp.wrap torch.distributed.tensor
torch.distributions torch.fft torch.func torch.fx torch.hub torch.jit torch.library torch.linalg torch.multiprocessing
torch.nn torch.nn.attention torch.nn.functional torch.nn.init torch.nn.parallel torch.nn.parameter torch.nn.utils
torch.nn.utils.parametrizations torch.nn.utils.rnn torch.onnx torch.optim torch.optim.lr_scheduler torch.optim.swa_utils
torch.profiler torch.random torch.serialization torch.sparse torch.special torch.testing torch.utils.checkpoint
torch.utils.cpp_extension torch.utils.data torch.utils.data.distributed torch.utils.data.sampler"""
# Kernels that only the CPU would choose, and operators that compute nothing.
NOISE = re.compile(
    r"mkldnn|_for_cpu|slow_conv|_native_multi|_transformer_|^_?(local_scalar|to_copy|unsafe_view|linalg_check)"
    r"|^(alias|as_strided|clone|copy_|detach|empty|expand|lift_fresh|permute|select|slice|squeeze|t|transpose|unsqueeze"
    r"|view)(\.|$)"
)
POLICIES = {
    "LOWER_PRECISION_FP": "lower",
    "FP32": "float32",
    "FP32_SET_OPT_DTYPE": "float32",
    "DIFFERENT_REDISPATCH_SIGNATURE": "float32",
    "PROMOTE": "widest",
}


class Trace(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operators: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.operators.add(func.name().removeprefix("aten::"))
        return func(*args, **(kwargs or {}))


def usual_operators(calls: Iterable[Callable[[], object]]) -> set[str]:
    """The operators that more than half of the calls run."""
    traces = []
    for call in itertools.islice(calls, SAMPLES):
        with contextlib.suppress(RuntimeError), Trace() as trace:  # a few samples are meant to fail
            call()
        traces.append({name for name in trace.operators if not NOISE.search(name)})
    traces = [trace for trace in traces if trace]
    return {name for name in set().union(*traces) if 2 * sum(name in trace for trace in traces) > len(traces)}


def traced_functions() -> Iterator[tuple[str, set[str]]]:
    for op in sorted(op_db, key=lambda op: op.variant_test_name):
        dtypes = op.supported_dtypes("cpu")
        dtype = next((dtype for dtype in (torch.float32, torch.int64, torch.complex64) if dtype in dtypes), None)
        if dtype is None or op.name.startswith("jiterator") or op.variant_test_name.startswith(("reduce", "unary")):
            continue
        samples = [s for s in itertools.islice(op.sample_inputs("cpu", dtype), SAMPLES) if "reduce" not in s.kwargs]
        operators = usual_operators(partial(op, s.input, *s.args, **s.kwargs) for s in samples)
        for name in [op.name, *(alias.name for alias in op.aliases)]:
            for api in (f"torch.{name}", f"torch.Tensor.{name}", f"torch.Tensor.{name}_"):
                yield api, operators


def traced_modules() -> Iterator[tuple[str, set[str]]]:
    for info in module_db:
        calls = []
        samples = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=False, training=True)
        for sample in samples[:SAMPLES]:
            module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
            calls.append(partial(module, *sample.forward_input.args, **sample.forward_input.kwargs))
        yield f"torch.nn.{info.module_cls.__name__}", usual_operators(calls)


def public_names() -> Iterator[str]:
    owners = {name: importlib.import_module(name) for name in MODULES.split()}
    for prefix, owner in {**owners, "torch.Tensor": torch.Tensor}.items():
        for name in dir(owner):
            value = getattr(owner, name, None)
            home = getattr(value, "__module__", None) or "torch"
            if not name.startswith("_") and callable(value) and home.startswith("torch"):
                yield f"{prefix}.{name}"


def own_operator(api: str) -> set[str]:
    """For an API that PyTorch has no samples of: the operator of its name."""
    owner, name = api.rsplit(".", 1)
    if owner not in ("torch", "torch.Tensor") or NOISE.search(name) or not hasattr(torch.ops.aten, name):
        return set()
    overload = getattr(torch.ops.aten, name).overloads()[0]
    return {name if overload == "default" else f"{name}.{overload}"}


def write(name: str, header: str, rows: dict[str, str]) -> None:
    lines = [f"{key}\t{cell or '-'}\tpytorch\tvendor\n" for key, cell in sorted(rows.items())]
    origin = f"# Written by tools/trace_apis.py from PyTorch {torch.__version__.split('+')[0]}."
    (DATA / name).write_text("".join([f"{origin}\n{header}\tsource\tconfidence\n", *lines]))


def main() -> None:
    warnings.simplefilter("ignore")
    traced: dict[str, set[str]] = {}
    for api, operators in itertools.chain(traced_functions(), traced_modules()):
        traced.setdefault(api, operators)
    for name in dir(torch.nn):  # a layer without samples runs what the function of its name does
        function = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        traced.setdefault(f"torch.nn.{name}", traced.get(f"torch.nn.functional.{function}", set()))
    write(
        "apis.tsv",
        "# operators: the ATen operators that the API usually runs, going by PyTorch's own sample inputs.\n"
        "api\toperators",
        {api: ",".join(sorted(traced.get(api) or own_operator(api))) for api in public_names()},
    )
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    policies = {
        operator: POLICIES[macro]
        for macro, body in re.findall(r"#define AT_FORALL_(\w+)\(_\)((?:.*\\\n)*.*)", header)
        if macro in POLICIES
        for operator in re.findall(r"\b_\((?:ADD_NS\()?(\w+)", body)
    }
    write("autocast.tsv", "# What autocast does on CUDA; as in ascend/autocast.tsv.\noperator\tpolicy", policies)


if __name__ == "__main__":
    main()
