"""Loads the simulated device (src/device/interface.cpp), which `offramp` compiles on first use."""

from __future__ import annotations

import atexit
import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from offramp.hooks.patches import opaque
from offramp.hooks.session import Session
from offramp.hooks.sites import find_site

native: ctypes.PyDLL


def load(session: Session, torch_folder: str) -> None:
    import subprocess

    global native
    command = [session.settings["offramp"], "build-device", session.folder, torch_folder]
    built = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    answer = os.fsdecode(built.stdout)
    try:
        if built.returncode != 0:
            raise OSError(answer or "the build of the simulated device was stopped")
        # torch's own library goes first, so that it chooses the C++ runtime.
        ctypes.CDLL(os.path.join(torch_folder, "lib", "libc10.so"))
        native = ctypes.PyDLL(answer)
    except OSError as error:
        session.write("unusable", str(error))
        os._exit(2)

    @opaque
    def record(kind: str, subject: str, detail: str, located: int) -> int:
        if kind == "shape":
            session.write(kind, subject, detail, find_site())
            return 0
        return ctypes.addressof(session.record(kind, subject, detail) if located else session.cell(kind, subject))

    native.offramp_cut_graph.restype = ctypes.c_int64
    native.offramp_prepare(session.settings["device"].encode())
    native.offramp_set_recorder(ctypes.py_object(record))
    # The second argument keeps the recorder alive until then.
    atexit.register(lambda _: native.offramp_set_recorder(None), record)


def switch(name: str, value: int) -> None:
    native.offramp_set(name.encode(), int(value))


@contextmanager
def unobserved() -> Iterator[None]:
    """For operators that the simulation runs, which the chip would not."""
    switch("muted", True)
    try:
        yield
    finally:
        switch("muted", False)
