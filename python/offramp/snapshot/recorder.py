"""Counts steps, writes facts, and takes every patch out again when the recording ends."""

from __future__ import annotations

import _thread
import json
import os
import sys
import types
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, wraps
from operator import getitem
from typing import Any

from offramp.hooks.session import Session
from offramp.snapshot.describe import numbered
from offramp.snapshot.fingerprint import Fingerprints, View, array_view, bytes_view

_MOST_BATCHES = 64  # of each kind in one micro-step, such as a validation before training
_MOST_MICRO_STEPS = 1024
_MOST_ITEMS = 256
_RANK_VARIABLES = ("RANK", "RANK_ID", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")

Function = Callable[..., Any]


class _Builtin:
    """Stands for a built-in function and equals it, as frameworks keep tables of those."""

    def __init__(self, original: Function, call: Function) -> None:
        self.__wrapped__, self._call, self.__doc__ = original, call, original.__doc__
        self.__module__ = getattr(original, "__module__", "")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or self.__wrapped__ == other

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> Any:
        return getitem, ((self.__wrapped__,), 0)


class _Function(_Builtin):
    """Passes for a Python function. Unlike a plain wrapper, it can still be pickled once it has been taken out."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return types.FunctionType

    def __get__(self, owner: object, _: object = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __prepare_scriptable__(self) -> Function:
        return self.__wrapped__

    def __reduce__(self) -> Any:
        import pkgutil

        return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)


class Recorder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.active = True
        self.started = False  # whether a model has been called
        self.step = self.micro_step = 0
        self.deferring: Callable[[], bool] = bool  # whether calls are being compiled or captured, and not run
        self.describe_process: Callable[[], object] = bool
        # What the frameworks' adapters add.
        self.viewers: list[Callable[[Any], View | None]] = []
        self.at_start: list[Callable[[], object]] = []
        self.at_step: list[Callable[[], object]] = []
        self.at_end: list[Callable[[], object]] = []
        self.chosen_models: list[Any] = []
        self._batches: Counter[str] = Counter()
        self._busy: set[int] = set()  # threads that are inside the recorder
        self._patches: list[tuple[Any, str, Any, Any]] = []

    @cached_property
    def fingerprints(self) -> Fingerprints:
        return Fingerprints(os.path.join(self.session.folder, "fingerprint.so"))

    def listening(self) -> bool:
        return not self.deferring() and self.active and _thread.get_ident() not in self._busy

    def attempt(self, work: Function, /, *args: Any, **kwargs: Any) -> Any:
        """A failure of `work` goes into the pack, never into the training."""
        if not self.active:
            return None
        thread = _thread.get_ident()
        outermost = thread not in self._busy
        self._busy.add(thread)
        try:
            return work(*args, **kwargs)
        except Exception as error:
            # The message is left out, as it may quote data.
            with suppress(OSError):
                self.session.cell("problem", f"{type(error).__name__} in {getattr(work, '__name__', 'a hook')}")
            return None
        finally:
            if outermost:
                self._busy.discard(thread)

    def around(self, owner: Any, name: str, wrapper: Function) -> None:
        """Until the recording ends, `owner.name(...)` calls `wrapper(original, ...)`."""
        original = getattr(owner, name, None)
        if original is None or not self.active:
            return

        def patched(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs) if self.listening() else original(*args, **kwargs)

        replacement: Any
        if isinstance(owner, types.ModuleType):
            replacement = (_Function if isinstance(original, types.FunctionType) else _Builtin)(original, patched)
        else:
            replacement = wraps(original)(patched)
        self._patches.append((owner, name, vars(owner).get(name), replacement))
        setattr(owner, name, replacement)

    def before(self, owner: Any, name: str, observer: Function) -> None:
        def observed(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            self.attempt(observer, *args, **kwargs)
            return original(*args, **kwargs)

        self.around(owner, name, observed)

    def write(self, kind: str, facts: Mapping[str, Any], step: int | None = None) -> None:
        self.session.write(kind, "" if step is None else str(step), json.dumps(facts))

    def probe(self, kind: str, readers: Mapping[str, Callable[[], object]]) -> None:
        """Writes what each reader gives. One fails if this release or device has no such thing."""
        facts = {}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for name, read in readers.items():
                with suppress(Exception):
                    facts[name] = read()
        self.write(kind, facts)

    def view(self, value: Any) -> View | None:
        if type(value).__name__ in ("ndarray", "memmap") and value.dtype.kind not in "OSU":
            return array_view(value)
        return next(filter(None, (viewer(value) for viewer in self.viewers)), None)

    def fingerprint(self, value: Any, by_sample: bool = False) -> dict[str, Any] | None:
        view = self.view(value)
        return view and self.fingerprints.of(view, by_sample)

    def weights(self, models: Iterable[Iterable[tuple[str, Any]]]) -> None:
        facts = {}
        for index, tensors in enumerate(models):
            prefix = f"{numbered('model', index)}/" if index else ""
            facts.update({prefix + name: self.attempt(self.fingerprint, tensor) for name, tensor in tensors})
        self.write("weights", {name: fact for name, fact in facts.items() if fact}, self.step)

    def has_room(self, kind: str) -> bool:
        return self._batches[kind] < _MOST_BATCHES and self.micro_step < _MOST_MICRO_STEPS

    def batch(self, kind: str, parts: Mapping[str, Any]) -> None:
        """`kind` is call (a model's inputs), loss (its labels) or batch (what a loader gave)."""
        if self.has_room(kind):
            prefix = f"micro{self.micro_step}/{kind}{self._batches[kind]}/"
            self._batches[kind] += 1
            self.write("dataset", {prefix + name[1:]: fact for name, fact in self._leaves("", parts)}, self.step)

    def _leaves(self, name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if name.count(".") > 8:
            return
        if fact := self.fingerprint(value, by_sample=True):
            yield name, fact
        elif isinstance(value, Mapping):
            for key in list(value)[:_MOST_ITEMS]:
                yield from self._leaves(f"{name}.{key}", value[key])
        elif isinstance(value, (list, tuple)) and not all(isinstance(item, (int, float, str)) for item in value):
            for index, item in enumerate(value[:_MOST_ITEMS]):
                yield from self._leaves(f"{name}.{index}", item)
        elif isinstance(value, (int, float, str, list, tuple)):
            items = value if isinstance(value, (list, tuple)) else [value]
            if kept := [item for item in items if not str(item).startswith("/")]:
                yield name, self.fingerprints.of(bytes_view(repr(kept).encode(errors="replace")))
        elif hasattr(value, "__dataclass_fields__"):
            yield from self._leaves(name, vars(value))

    def loss(self, loss: Any) -> None:
        loss = loss[0] if isinstance(loss, (list, tuple)) else loss
        if self.step == self.micro_step == 0 and (facts := self.fingerprint(loss)):
            self.write(
                "hyperparameters", {"observed.first_loss": "nan" if facts["nonfinite"] else f"{facts['mean']:.7g}"}
            )

    def begin(self, rank: int | None = None, world_size: int | None = None) -> None:
        """At the first call of a model."""
        self.started = True
        if rank is None:
            rank = next((int(os.environ[name]) for name in _RANK_VARIABLES if os.environ.get(name, "").isdigit()), 0)
        self.join(rank, world_size or 1)
        self.write("env", {"device.simulated": "offramp.rehearsal" in sys.modules})
        for action in self.at_start:
            self.attempt(action)

    def join(self, rank: int, world_size: int) -> None:
        self.session.write("rank", str(rank))
        self.write("hyperparameters", {"run.world_size": world_size})

    def end_micro_step(self) -> None:
        self.micro_step += 1
        self._batches.clear()

    def end_step(self, record_weights: Callable[[], object]) -> None:
        """Raises SystemExit if the run is to end here."""
        self.attempt(self.write, "hyperparameters", {"run.accumulation": max(self.micro_step, 1)}, self.step)
        for action in self.at_step:
            self.attempt(action)
        self.step += 1
        self.micro_step = 0
        self._batches.clear()
        self.attempt(record_weights)
        if self.step >= int(self.session.settings["steps"]):
            self.finish()
            if self.session.settings["stop"]:
                sys.exit(0)

    def finish(self) -> None:
        for action in self.at_end:
            self.attempt(action)
        self.leave()
        with suppress(OSError):
            open(os.path.join(self.session.folder, "recorded", str(os.getpid())), "w").close()

    def leave(self) -> None:
        self.active = False
        for owner, name, original, replacement in reversed(self._patches):
            # Under somebody else's later patch, ours stays and only passes calls on.
            if vars(owner).get(name) is replacement:
                delattr(owner, name) if original is None else setattr(owner, name, original)
        for held in (self._patches, self.at_start, self.at_step, self.at_end, self.chosen_models):
            held.clear()
