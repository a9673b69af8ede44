"""msprobe's `ConfigChecker`, for scripts that already call it. It writes an offramp pack."""

from __future__ import annotations

import atexit
import os
import shutil
import subprocess
import sys
import time
from typing import Any

from offramp import snapshot
from offramp.hooks.session import Session
from offramp.program import find_program
from offramp.snapshot.recorder import Recorder

_FRAMEWORKS = ("pytorch", "mindspore", "keras", "tensorflow")
_DEFAULT_PACK = "./config_check_pack.zip"
_recorder: Recorder | None = None


def _offramp(*arguments: Any, statuses: tuple[int, ...] = (0,)) -> subprocess.CompletedProcess[str]:
    program = find_program()
    done = subprocess.run([program, *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode not in statuses:
        raise RuntimeError(done.stderr.strip())
    return done


def _recording(fmk: str) -> Recorder:
    global _recorder
    if fmk not in _FRAMEWORKS:
        raise ValueError(f"fmk is {fmk!r}; it must be one of {', '.join(_FRAMEWORKS)}")
    if _recorder is None or not _recorder.active:
        session = Session(_offramp("snapshot-begin").stdout)
        session.settings.update(late="yes", began=str(_process_start()), owner=str(os.getpid()))
        atexit.register(_close, session)
        snapshot.start(session)
        _recorder = snapshot.recorders[-1]
    return _recorder


def _process_start() -> int:
    """In nanoseconds of Unix time. A pack written since then is another rank's, not an earlier run's."""
    with open("/proc/self/stat") as file:
        ticks = int(file.read().rpartition(")")[2].split()[19]) + 1
    return time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) + ticks * 10**9 // os.sysconf("SC_CLK_TCK")


def _close(session: Session) -> None:
    if session.settings["owner"] == str(os.getpid()):
        shutil.rmtree(session.folder, ignore_errors=True)


class ConfigChecker:
    def __init__(
        self,
        model: Any = None,
        shell_path: Any = None,
        output_zip_path: Any = _DEFAULT_PACK,
        fmk: str = "pytorch",
        *,
        steps: int = 2,
    ) -> None:
        """Records the first `steps` optimizer steps. Also takes `(model, output_zip_path, fmk)`."""
        if isinstance(shell_path, (str, os.PathLike)) and os.fspath(shell_path).lower().endswith(".zip"):
            if output_zip_path != _DEFAULT_PACK:
                fmk = output_zip_path
            shell_path, output_zip_path = None, shell_path
        files = [shell_path] if isinstance(shell_path, (str, os.PathLike)) else shell_path or []
        self._recorder = recorder = _recording(fmk)
        self._arguments = ["-o", os.path.abspath(output_zip_path), *map(os.path.abspath, files)]
        self._process = os.getpid()
        recorder.session.settings["steps"] = str(steps)
        recorder.attempt(recorder.describe_process)
        if model is None:
            self._arguments.append("--static")
        self._write()
        if model is not None:
            recorder.chosen_models += model if isinstance(model, (list, tuple)) else [model]
            # A worker of multiprocessing ends without atexit.
            recorder.at_end += [self._update, lambda: _close(recorder.session)]
            atexit.register(self._update_at_exit)

    def _update_at_exit(self) -> None:
        if self._recorder.active and self._process == os.getpid():
            self._update()

    def _write(self) -> None:
        settings = self._recorder.session.settings
        options = ("--steps", settings["steps"], "--since", settings["began"])
        _offramp("snapshot-end", self._recorder.session.folder, *options, *self._arguments)

    def _update(self) -> None:
        try:
            self._write()
        except (OSError, RuntimeError) as error:
            print(error, file=sys.stderr)

    @staticmethod
    def apply_patches(fmk: str = "pytorch") -> None:
        """Starts to watch seeds, random calls and parsed arguments, so it goes first in the program."""
        _recording(fmk)

    @staticmethod
    def compare(
        bench_zip_path: Any, cmp_zip_path: Any, output_path: Any = "./config_check_result", fmk: str = "pytorch"
    ) -> bool:
        """Prints the comparison, and returns whether it passed."""
        packs = map(os.path.abspath, (bench_zip_path, cmp_zip_path))
        done = _offramp("compare", *packs, "-o", os.path.abspath(output_path), statuses=(0, 1))
        print(done.stdout, end="")
        return done.returncode == 0
