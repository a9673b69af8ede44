"""Keeps each file that was there before, ahead of the first change to it. src/rehearsal/originals.h puts it back."""

from __future__ import annotations

import _thread
import fcntl
import os
import stat
import sys
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.patches import around, opaque
from offramp.hooks.session import Session

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_TRUNC

# Writers that open the file in native code: module, class, function, and the path's position and keyword.
_NATIVE_WRITERS = [
    ("torch.serialization", "_open_zipfile_writer_file", "__init__", 1, "name"),
    ("torch._C", "ScriptModule", "save", 1, "filename"),
    ("torch._C", "ScriptFunction", "save", 1, "filename"),
    ("safetensors", "", "serialize_file", 1, "filename"),
]


class _Keeper:
    def __init__(self, session: Session) -> None:
        self._folder = os.path.join(session.folder, "offramp-originals")
        self._started = int(session.settings["started"])
        self._exempt = (
            "/dev/",
            "/proc/",
            "/sys/",
            os.path.dirname(session.folder) + "/offramp-session-",
            (session.settings["cache"] or session.folder) + "/",
        )
        self._busy: set[int] = set()

    @opaque
    def audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITES:
                self.keep(arguments[0])
        elif event == "os.rename":
            self.keep(arguments[0], arguments[2], follow=False, whole=True)
            self.keep(arguments[1], arguments[3], follow=False)
        elif event in ("os.remove", "os.rmdir"):
            self.keep(arguments[0], arguments[1], follow=False)
        elif event in ("os.truncate", "os.chmod", "os.utime", "sqlite3.connect"):
            self.keep(arguments[0])

    def keep(self, name: Any, at: int = -1, follow: bool = True, whole: bool = False) -> None:
        thread = _thread.get_ident()
        if not isinstance(name, (str, bytes, os.PathLike)) or thread in self._busy:
            return
        path = os.path.join("" if at < 0 else os.readlink(f"/proc/self/fd/{at}"), os.fsdecode(name))
        if path.startswith(self._exempt) or "__pycache__" in path or not os.path.isdir(self._folder):
            return
        folder, leaf = os.path.split(path.rstrip("/"))
        path = os.path.realpath(path) if follow else os.path.join(os.path.realpath(folder), leaf)
        self._busy.add(thread)
        try:
            with open(os.path.join(self._folder, "lock"), "wb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                self._keep(path, whole)
        finally:
            self._busy.discard(thread)

    def _keep(self, path: str, whole: bool) -> None:
        import hashlib
        import shutil

        if whole and os.path.isdir(path) and not os.path.islink(path):
            for name in os.listdir(path):
                self._keep(os.path.join(path, name), whole)
        entry = os.path.join(self._folder, hashlib.sha256(os.fsencode(path)).hexdigest())
        if os.path.lexists(f"{entry}.path"):
            return
        old = os.lstat(path) if os.path.exists(path) or os.path.islink(path) else None
        if old is not None and min(old.st_mtime_ns, old.st_ctime_ns) <= self._started:
            if stat.S_ISDIR(old.st_mode):
                os.makedirs(entry, exist_ok=True)
            elif stat.S_ISREG(old.st_mode) or stat.S_ISLNK(old.st_mode):
                shutil.copy2(path, entry, follow_symlinks=False)
        os.symlink(f"{old.st_ino if old else 0}:{path}", f"{entry}.path")


def protect(session: Session) -> None:
    keeper = _Keeper(session)
    sys.addaudithook(keeper.audit)

    def watch(module: str, owner: str, function: str, position: int, keyword: str) -> None:
        def keep_first(write: Any, *args: Any, **kwargs: Any) -> Any:
            keeper.keep(args[position] if position < len(args) else kwargs.get(keyword))
            return write(*args, **kwargs)

        when_imported(module, lambda found: around(getattr(found, owner, found), function)(keep_first))

    def watch_hdf5(h5py: Any) -> None:
        @around(h5py.File, "__init__")
        def _(create: Any, self: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> None:
            keeper.keep(name if mode != "r" else None)
            create(self, name, mode, *args, **kwargs)

    for writer in _NATIVE_WRITERS:
        watch(*writer)
    when_imported("h5py", watch_hdf5)
