"""Collectives between ranks, over a Unix socket in the session's folder. No address in a rank table is ever used."""

from __future__ import annotations

import collections
import contextlib
import os
import threading
import time
from multiprocessing.connection import Client, Listener
from queue import SimpleQueue
from typing import Any

import numpy as np

_REDUCTIONS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class GroupError(RuntimeError):
    """Its arguments are the kind of event, and what happened."""

    def __str__(self) -> str:
        return self.args[1]


def _describe(call: tuple[str, list[Any]]) -> str:
    operation, arrays = call
    return f"{operation} of " + ", ".join(f"{array.dtype}{list(array.shape)}" for array in arrays)


def _combine(calls: list[tuple[str, list[Any]]]) -> Any:
    """The result, and whether every rank sent the same values."""
    described = [_describe(call) for call in calls]
    for rank, text in enumerate(described):
        if text != described[0]:
            return GroupError("collective-mismatch", f"rank 0 calls {described[0][:90]}, and rank {rank} {text[:90]}")
    name, _, argument = calls[0][0].partition(" ")
    columns = list(zip(*(arrays for _, arrays in calls)))
    alike = all(np.array_equal(column[0], other) for column in columns for other in column[1:])
    if name == "broadcast":
        return calls[int(argument)][1], alike
    if name == "allgather":
        return [np.concatenate(column) for column in columns], alike
    return [_REDUCTIONS[argument].reduce(column, dtype=column[0].dtype) for column in columns], alike


class _Hub:
    """Runs in rank 0, and answers a call once every rank has made it."""

    def __init__(self, listener: Listener, size: int) -> None:
        self._lock = threading.Lock()
        self._calls: dict[Any, dict[int, Any]] = collections.defaultdict(dict)
        self._gone: GroupError | None = None
        with listener:
            arrivals = [listener.accept() for _ in range(size)]
        self._ranks = {connection.recv(): connection for connection in arrivals}
        for connection in arrivals:
            connection.send((os.getpid(), sorted(self._ranks)))
        for rank in self._ranks:
            threading.Thread(target=self._serve, args=(rank,), daemon=True).start()

    def _serve(self, rank: int) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                key, call = self._ranks[rank].recv()
                with self._lock:
                    self._calls[key][rank] = call
                    self._answer(key)
        with self._lock:
            self._gone = self._gone or GroupError("rank-lost", f"rank {rank} has ended")
            for key in list(self._calls):
                self._answer(key)

    def _answer(self, key: Any) -> None:
        if self._gone is None and len(self._calls[key]) < len(self._ranks):
            return
        calls = self._calls.pop(key)
        self._tell(calls, key, None)  # Nobody waits for another rank any more, however long the rest takes.
        self._tell(calls, key, self._gone or _combine([calls[rank] for rank in sorted(calls)]))

    def _tell(self, ranks: Any, key: Any, message: Any) -> None:
        for rank in sorted(ranks, reverse=True):  # Rank 0 may end as soon as it has its answer.
            with contextlib.suppress(OSError):
                self._ranks[rank].send((key, message))


class Group:
    def __init__(self, path: str, rank: int, size: int) -> None:
        if rank == 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            threading.Thread(target=_Hub, args=(Listener(path, "AF_UNIX", size), size), daemon=True).start()
        while not hasattr(self, "_connection"):
            try:
                self._connection = Client(path, "AF_UNIX")
            except (FileNotFoundError, ConnectionRefusedError):
                time.sleep(0.1)
        self._connection.send(rank)
        self.job, ranks = self._connection.recv()
        if ranks != list(range(size)):
            raise RuntimeError(f"the {size} processes have only the ranks {ranks}")
        self._lock = threading.Lock()
        self._turns: collections.Counter[Any] = collections.Counter()
        self._answers: dict[Any, SimpleQueue[Any]] = {}
        self._ended = False
        threading.Thread(target=self._listen, daemon=True).start()

    def call(self, channel: Any, operation: str, arrays: list[Any], waiting: Any) -> tuple[list[Any], bool]:
        """The ranks' calls on one channel are matched in the order in which they are made."""
        messages: SimpleQueue[Any] = SimpleQueue()
        with self._lock:
            if self._ended:
                raise GroupError("rank-lost", "rank 0 has ended")
            self._turns[channel] += 1
            key = channel, self._turns[channel]
            self._answers[key] = messages
            with contextlib.suppress(OSError):
                self._connection.send((key, (operation, arrays)))
        with waiting:
            answer = messages.get()
        answer = answer or messages.get()
        if isinstance(answer, GroupError):
            raise answer
        return answer

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                key, answer = self._connection.recv()
                (self._answers[key] if answer is None else self._answers.pop(key)).put(answer)
        with self._lock:
            self._ended = True
            for waiting in self._answers.values():
                waiting.put(GroupError("rank-lost", "rank 0 has ended"))
