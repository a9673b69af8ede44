"""Follows the training loop: batches, backward passes and optimizer steps. Applies --batches and --steps."""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from offramp.hooks.patches import around
from offramp.hooks.sites import frame_path, stack
from offramp.rehearsal import session

# Called with "batch", "backward" or "step" before each, and with "backward()" or "step()" after one on the device.
listeners: list[Callable[[str], None]] = []


class _Loop:
    def __init__(self) -> None:
        self.most_batches, self.most_steps = (int(session.settings[name]) for name in ("batches", "steps"))
        self.has_optimizer = self.finished = False
        self.depth = {"backward": 0, "step": 0}

    def begin(self, what: str) -> None:
        if self.finished:
            self.stop()
        session.tick += 1
        for listener in listeners:
            listener(what)

    def run(self, what: str, tensor: Any, work: Callable[[], Any]) -> Any:
        """Counts `work` as one backward pass or step, unless it is part of another."""
        if self.depth[what] > 0:
            return work()
        self.begin(what)
        self.depth[what] += 1
        try:
            result = work()
        except SystemExit:  # `snapshot --stop` ends the run at the close of a step
            session.cell(f"{what}s").count += 1
            raise
        finally:
            self.depth[what] -= 1
        if isinstance(tensor, torch.Tensor) and tensor.is_cpu:
            session.record(f"host-{what}")
        else:
            for listener in listeners:
                listener(f"{what}()")
        done = session.cell(f"{what}s")
        done.count += 1
        if done.count == self.most_steps and (what == "step" or not self.has_optimizer):
            self.finish()
        return result

    def finish(self) -> None:
        """Lets this turn of the user's loop end, and stops where it would go round again."""
        self.finished = True
        session.write("steps-reached")
        for frame in filter(frame_path, stack(sys._getframe())):
            frame.f_trace = self.stop_before(frame.f_lasti, frame.f_trace)
        if sys.gettrace() is None:
            sys.settrace(lambda *_: None)

    def stop_before(self, offset: int, other_tracer: Any) -> Any:
        def trace(frame: FrameType, event: str, argument: Any) -> Any:
            if event == "line" and frame.f_lasti < offset:
                self.stop()
            if other_tracer is not None:
                other_tracer(frame, event, argument)
            return trace

        return trace

    def stop(self) -> None:
        raise SystemExit(0)


def _is_last(batches: Any) -> bool:
    try:
        return len(batches) <= batches._num_yielded
    except TypeError:  # an iterable dataset
        return False


def watch() -> None:
    loop = _Loop()

    @around(_BaseDataLoaderIter, "__next__")
    def _(fetch: Any, self: Any) -> Any:
        loop.begin("batch")
        if 0 < loop.most_batches <= self._num_yielded and not _is_last(self):
            session.record("batches-reached")
            raise StopIteration
        return fetch(self)

    @around(torch.autograd, "backward")
    def _(backward: Any, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        # On the calling thread, the user's line is still known.
        with torch.autograd.set_multithreading_enabled(False):
            return loop.run("backward", tensors, lambda: backward(tensors, *args, **kwargs))

    @around(torch.optim.Optimizer, "__init__")
    def _(create: Any, *args: Any, **kwargs: Any) -> None:
        loop.has_optimizer = True
        create(*args, **kwargs)

    @around(torch.optim.Optimizer, "_patch_step_function")
    def _(add_hooks: Any, optimizer: Any) -> None:
        add_hooks(optimizer)
        if getattr(type(optimizer).step, "counted", False):
            return

        @around(type(optimizer), "step")
        def _(step: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
            first = next((weight for group in self.param_groups for weight in group["params"]), None)
            return loop.run("step", first, lambda: step(self, *args, **kwargs))

        type(optimizer).step.counted = True

    torch.autograd.set_multithreading_enabled(False)
