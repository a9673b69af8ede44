"""Seeds, the states of generators, and the calls that the user's own code makes. Nothing here draws a number."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.sites import direct_site
from offramp.snapshot.describe import SKIPPED, plain
from offramp.snapshot.recorder import Recorder

_PYTHON = "random randint randrange uniform choice choices sample shuffle gauss normalvariate betavariate getrandbits"
_NUMPY = "rand randn randint random random_sample choice normal uniform shuffle permutation beta binomial poisson"


class Generator:
    """One library's global generator. Its state is worth comparing only once it has been seeded."""

    def __init__(self, recorder: Recorder, name: str, state: Callable[[], bytes] | None) -> None:
        self._recorder, self._name, self._state = recorder, name, state
        self.seeds: list[Any] = []
        self.unseen_seed: Callable[[], int | None] = lambda: None
        self._calls: Counter[str] = Counter()
        self._sites: dict[str, str] = {}
        recorder.at_start.append(lambda: self._write(None))
        recorder.at_step.append(lambda: self._write(recorder.step))

    def watch_seed(self, owner: Any, function: str, only_direct: bool = False) -> None:
        def seeded(*args: Any, **kwargs: Any) -> None:
            given = next(iter((*args, *kwargs.values())), None)
            if not only_direct or direct_site():
                seed = plain(given)
                self.seeds.append("an object" if seed is SKIPPED else seed)

        self._recorder.before(owner, function, seeded)

    def watch_calls(self, owner: Any, prefix: str, functions: str) -> None:
        for function in functions.split():
            self._recorder.before(owner, function, self._counter(f"{prefix}.{function}"))

    def _counter(self, name: str) -> Callable[..., None]:
        def count(*_: Any, **__: Any) -> None:
            if site := direct_site():
                self._calls[name] += 1
                if name not in self._sites:
                    self._sites[name] = f"{os.path.basename(site[0])}:{site[1]}"

        return count

    def _write(self, step: int | None) -> None:
        facts: dict[str, Any] = {"calls": self._calls, "site": self._sites}
        seed = self.seeds[-1] if self.seeds else self.unseen_seed()
        if seed is not None or self._calls or self._name == "torch":
            # Without a global state, each seed makes a generator of its own.
            facts[f"seed.{self._name}"] = seed if self._state or len(self.seeds) < 2 else self.seeds[:8]
        if seed is not None and self._state:
            facts[f"state.{self._name}"] = self._recorder.fingerprints.digest(self._state())
        self._recorder.write("random", facts, step)
        self._calls.clear()
        self._sites.clear()


def watch(recorder: Recorder) -> None:
    def python(module: Any) -> None:
        generator = Generator(recorder, "random", lambda: repr(module.getstate()).encode())
        generator.watch_seed(module, "seed")
        generator.watch_calls(module, "random", _PYTHON)

    def numpy(module: Any) -> None:
        def state() -> bytes:
            _, key, *rest = module.get_state()
            return key.tobytes() + repr(rest).encode()

        generator = Generator(recorder, "numpy", state)
        generator.watch_seed(module, "seed")
        generator.watch_calls(module, "np.random", _NUMPY)
        Generator(recorder, "numpy.default_rng", None).watch_seed(module, "default_rng", only_direct=True)

    when_imported("random", lambda module: recorder.attempt(python, module))
    when_imported("numpy.random", lambda module: recorder.attempt(numpy, module))
