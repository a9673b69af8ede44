"""Prints the least microseconds of each call, written for CUDA and for the device named by the argument, as JSON.

Under `offramp run` the CUDA forms are redirected. The others come from strings, which it does not edit.
"""

import json
import sys
import time
import timeit
from collections.abc import Callable

import torch

name = sys.argv[1]
x = torch.ones(1, device=name)
text, place = json.loads('"cuda:0"'), [torch.device("cuda")][0]  # not known until they are used
names = {"torch": torch, "x": x, "text": f"{name}:0", "place": place}
pairs: dict[str, tuple[Callable[[], object], str]] = {
    ".to(name)": (lambda: x.to(text), "x.to(text)"),
    ".to(device)": (lambda: x.to(place), "x.to(place)"),
    ".cuda()": (lambda: x.cuda(), "x.to(place)"),
    "torch.zeros": (lambda: torch.zeros(1, device=place), "torch.zeros(1, device=place)"),
    "torch.add": (lambda: torch.add(x, x), "torch.add(x, x)"),
}
sys.settrace(None)
best: dict[str, list[float]] = {}
for label, (redirected, plain) in pairs.items():
    timers = [timeit.Timer(call, timer=time.thread_time) for call in (redirected, eval(f"lambda: {plain}", names))]
    rounds = [[timer.timeit(5000) / 5000 * 1e6 for timer in timers] for _ in range(30)]
    best[label] = [min(column) for column in zip(*rounds)]
print(json.dumps(best))
