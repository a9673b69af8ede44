"""Finds the user's line behind something that happened, and the library's line if it arose there."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from types import FrameType, TracebackType

Site = tuple[str, int, str]  # the user's path and line; "library/file.py:line" or ""
NOWHERE: Site = ("", 0, "")

_OWN = os.path.dirname(os.path.dirname(__file__)) + os.sep
_INSTALLED = (os.path.dirname(os.__file__) + os.sep, os.path.join(sys.prefix, "bin", ""), _OWN)


@cache
def user_path(filename: str) -> str:
    """The absolute path if the file is the user's own, else ""."""
    path = os.path.abspath(filename)
    generated = filename.startswith("<") or "/torchinductor_" in path or "/__autograph_generated_" in path
    if generated or path.startswith(_INSTALLED) or "-packages/" in path:
        return ""
    return path


def frame_path(frame: FrameType) -> str:
    filename = frame.f_code.co_filename
    if filename in ("<string>", "<stdin>") and frame.f_globals.get("__name__") == "__main__":
        return filename
    return user_path(filename)


def stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def find_site() -> Site:
    return _choose((frame, None) for frame in stack(sys._getframe(1)))


def direct_site() -> Site | None:
    """The site, if no library stands between the user's line and offramp."""
    for frame in stack(sys._getframe(1)):
        if not frame.f_code.co_filename.startswith(_OWN):
            path = frame_path(frame)
            return (path, frame.f_lineno, "") if path else None
    return None


def traceback_site(traceback: TracebackType | None) -> Site:
    places = []
    while traceback is not None:
        places.append((traceback.tb_frame, traceback.tb_lineno))
        traceback = traceback.tb_next
    return _choose(reversed(places))


def _choose(innermost_first: Iterable[tuple[FrameType, int | None]]) -> Site:
    library = ""
    for frame, line in innermost_first:
        path, filename = frame_path(frame), frame.f_code.co_filename
        if path:
            return path, line or frame.f_lineno or 1, library
        if not library and not filename.startswith((_OWN, "<")):
            library = f"{filename.rpartition('-packages/')[2]}:{line or frame.f_lineno}"
    return "", 0, library
