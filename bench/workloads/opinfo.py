"""Runs PyTorch's OpInfo samples in float32, forward and backward, on the CPU and on the device given.

Prints each entry that differs, with the reason, and then how many differ of how many.
"""

import itertools
import sys
import warnings
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

SAMPLES = 6
device = sys.argv[1]
warnings.simplefilter("ignore")


def results(entry: Any, sample: Any, place: str) -> list[Any]:
    def move(value: Any) -> Any:
        if isinstance(value, (str, torch.device)) and str(value) == "cpu":
            return place
        if not torch.is_tensor(value):
            return value
        if value.layout != torch.strided:
            return value.detach().to(place, copy=True).requires_grad_(value.requires_grad)
        # With its whole storage, which as_strided can reach.
        whole = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).to(place, copy=True)
        moved = whole.as_strided(value.shape, value.stride(), value.storage_offset())
        return (moved.conj() if value.is_conj() else moved).detach().requires_grad_(value.requires_grad)

    first, args, kwargs = tree_map(move, (sample.input, sample.args, sample.kwargs))
    torch.manual_seed(0)
    outputs = tree_leaves(entry(first, *args, **kwargs))
    inputs = [leaf for leaf in tree_leaves((first, args, kwargs)) if torch.is_tensor(leaf) and leaf.requires_grad]
    ends = [leaf for leaf in outputs if torch.is_tensor(leaf) and leaf.requires_grad]
    if inputs and ends:
        seeds = [torch.ones_like(end.detach().cpu()).to(end.device) for end in ends]
        outputs += torch.autograd.grad(ends, inputs, seeds, allow_unused=True)
    uninitialised = "empty" in entry.name
    return [
        (leaf.shape if uninitialised else leaf.detach().cpu()) if torch.is_tensor(leaf) else leaf for leaf in outputs
    ]


def difference(entry: Any) -> str:
    for sample in itertools.islice(entry.sample_inputs("cpu", torch.float32, entry.supports_autograd), SAMPLES):
        try:
            expected = results(entry, sample, "cpu")
        except Exception:
            continue
        try:
            for ours, theirs in zip(results(entry, sample, device), expected):
                if torch.is_tensor(theirs):
                    torch.testing.assert_close(ours, theirs, equal_nan=True)
                else:
                    assert ours == theirs or theirs != theirs, f"{ours} is not {theirs}"
        except Exception as error:
            return " ".join(str(error).split())[:150] or type(error).__name__
    return ""


entries = [entry for entry in op_db if torch.float32 in entry.supported_dtypes("cpu")]
differing = 0
for entry in entries:
    if reason := difference(entry):
        differing += 1
        print(f"  {device} {entry.full_name}: {reason}")
print(differing, len(entries))
