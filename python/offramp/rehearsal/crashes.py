"""Records the exception that ends a process or a thread."""

from __future__ import annotations

import sys
from typing import Any

from offramp.hooks.imports import when_imported
from offramp.hooks.patches import around
from offramp.hooks.session import Session
from offramp.hooks.sites import traceback_site


def watch(session: Session) -> None:
    def record(error: BaseException | None) -> None:
        if isinstance(error, SystemExit):
            # torch.multiprocessing turns its workers' exceptions into exits.
            error = error.__context__ if error.code else None
        if isinstance(error, Exception):
            message = str(error).strip().partition("\n")[0].encode(errors="replace").decode()
            session.record("crash", type(error).__name__, message[:400], traceback_site(error.__traceback__))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "sys.excepthook":
            return
        record(arguments[2])
        if isinstance(arguments[2], ModuleNotFoundError) and arguments[2].name == "torch":
            session.write("no-torch", sys.executable)
            # The wrapper says so in one line. This exception keeps the traceback from being printed.
            raise RuntimeError

    def watch_processes(process: Any) -> None:
        @around(process.BaseProcess, "run")
        def _(run: Any, self: Any) -> None:
            try:
                run(self)
            except BaseException as error:
                record(error)
                raise

    def watch_threads(threading: Any) -> None:
        @around(threading, "excepthook")
        def _(report: Any, arguments: Any) -> None:
            record(arguments.exc_value)
            report(arguments)

    sys.addaudithook(audit)
    when_imported("multiprocessing.process", watch_processes)
    when_imported("threading", watch_threads)
