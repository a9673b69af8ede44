"""One wrapper command's settings, and the raw events that this process leaves for it (see src/wrap/events.h)."""

from __future__ import annotations

import _thread
import ctypes
import fcntl
import mmap
import os
import time

from offramp.hooks.patches import opaque
from offramp.hooks.sites import NOWHERE, Site, find_site

_MOST_CELLS = 1 << 16


class Cell(ctypes.Structure):
    """An event's figures, in a shared file, so that they outlast a crash."""

    _fields_ = [("count", ctypes.c_int64), ("ticks", ctypes.c_int64), ("last_tick", ctypes.c_int64)]


class Session:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(os.path.join(folder, "offramp-settings"), "rb") as file:
            fields = os.fsdecode(file.read()).split("\0")
        self.settings = dict(zip(fields[::2], fields[1::2]))
        # Hooks advance this as the work goes on. Each event counts the ticks in which it happened.
        self.tick = 1
        self._forget_files()
        os.register_at_fork(after_in_child=self._forget_files)

    def table(self, name: str) -> list[dict[str, str]]:
        """The rows of data/<name>.tsv."""
        with open(os.path.join(self.folder, "offramp", "data", f"{name}.tsv"), encoding="utf-8") as file:
            columns, *rows = (line.rstrip("\n").split("\t") for line in file if not line.startswith("#"))
        return [dict(zip(columns, row)) for row in rows]

    @opaque
    def record(self, kind: str, subject: str = "", detail: str = "", site: Site | None = None) -> Cell:
        """Counts an event, by default at the user's line that is running."""
        cell = self.cell(kind, subject, detail, site or find_site())
        cell.count += 1
        if cell.last_tick != self.tick:
            cell.last_tick = self.tick
            cell.ticks += 1
        return cell

    def cell(self, kind: str, subject: str = "", detail: str = "", site: Site = NOWHERE) -> Cell:
        key = (kind, subject, detail, site)
        cell = self._cells.get(key)
        if cell is None:
            with self._lock:
                index = len(self._cells)
                if index == _MOST_CELLS:
                    return Cell()
                self.write(kind, subject, detail, site, index)
                cell = self._cells[key] = Cell.from_buffer(self._memory, index * ctypes.sizeof(Cell))
        return cell

    def write(self, kind: str, subject: str = "", detail: str = "", site: Site = NOWHERE, cell: int = -1) -> None:
        """Leaves an event that is not counted."""
        if self._log < 0:
            self._open_files()
        fields = (kind, subject, detail, *site, self.tick, cell)
        os.write(self._log, "".join(str(f).replace("\0", " ") + "\0" for f in fields).encode(errors="surrogateescape"))

    def _forget_files(self) -> None:
        self._lock = _thread.RLock()
        self._cells: dict[tuple[str, str, str, Site], Cell] = {}
        self._log = -1

    def _open_files(self) -> None:
        stem = os.path.join(self.folder, "offramp-events", f"{time.monotonic_ns():020}-{os.getpid()}")
        with open(f"{stem}.cells", "w+b") as file:
            file.truncate(_MOST_CELLS * ctypes.sizeof(Cell))
            self._memory = mmap.mmap(file.fileno(), 0)
        # C++ keeps addresses in this mapping, through forks and to the end.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._memory))
        self._log = os.open(f"{stem}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.lockf(self._log, fcntl.LOCK_EX)  # held for as long as this process lives
