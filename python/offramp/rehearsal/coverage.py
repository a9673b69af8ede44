"""Records which of the user's lines can run, and which did."""

from __future__ import annotations

import atexit
import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType
from typing import Any

from offramp.hooks.imports import around_import, when_imported
from offramp.hooks.patches import around, opaque
from offramp.hooks.session import Session
from offramp.hooks.sites import user_path


def _own_lines(code: CodeType) -> set[int]:
    return {line for _, line in dis.findlinestarts(code) if line}


def _all_lines(code: CodeType) -> set[int]:
    return _own_lines(code).union(*(_all_lines(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _set_trace_patiently(set_trace: Any, function: Any) -> None:
    """Python 3.11 refuses while another thread's call is inside an audit hook, and a new thread would die of that."""
    while True:
        try:
            return set_trace(function)
        except RuntimeError as error:
            if "another trace function" not in str(error):
                raise


def watch(session: Session) -> None:
    ran: set[tuple[str, int]] = set()
    waiting: dict[tuple[str, CodeType], set[int]] = {}

    @opaque
    def mark(filename: str, line: int | None) -> None:
        if line and (filename, line) not in ran and user_path(filename):
            ran.add((filename, line))
            session.write("line", site=(user_path(filename), line, ""))

    def enter(code: CodeType) -> None:
        if code.co_name == "<module>":
            session.write(
                "file", detail=",".join(map(str, _all_lines(code))), site=(user_path(code.co_filename), 0, "")
            )

    @opaque
    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if not user_path(code.co_filename):
            return None
        # Equal code from two files must not share an entry.
        lines = waiting.get((code.co_filename, code))
        if lines is None:
            enter(code)
            lines = _own_lines(code)
            if code.co_name != "<module>" and len(lines) > 1:
                lines.discard(code.co_firstlineno)
            waiting[code.co_filename, code] = lines

        def on_line(frame: FrameType, event: str, argument: Any) -> None:
            if event == "line" and frame.f_lineno in lines:
                lines.discard(frame.f_lineno)
                mark(code.co_filename, frame.f_lineno)

        return on_line if lines else None

    @contextmanager
    def untraced(module: ModuleType) -> Iterator[None]:
        """Tracing would slow the import of a library by half."""
        pause = sys.gettrace() is on_call and not user_path(module.__file__ or "<none>")
        if pause:
            sys.settrace(None)
        try:
            yield
        finally:
            if pause:
                sys.settrace(on_call)

    def watch_compiled_lines(dynamo: Any) -> None:
        @around(dynamo.InstructionTranslatorBase, "starts_line")
        def _(start: Any, self: Any, line: int) -> None:
            mark(self.f_code.co_filename, line)
            start(self, line)

    when_imported("torch._dynamo.symbolic_convert", watch_compiled_lines)
    monitoring = getattr(sys, "monitoring", None)
    if monitoring is None:
        around(sys, "settrace")(_set_trace_patiently)
        around_import("*", untraced)
        around_import("torch._dynamo", untraced)
        when_imported("threading", lambda threading: threading.settrace(on_call))
        sys.settrace(on_call)
        atexit.register(sys.settrace, None)
        return

    tool, events = 4, monitoring.events

    @opaque
    def on_start(code: CodeType, offset: int) -> Any:
        if user_path(code.co_filename):
            enter(code)
            monitoring.set_local_events(tool, code, events.LINE)
        return monitoring.DISABLE

    @opaque
    def on_first_run(code: CodeType, line: int) -> Any:
        mark(code.co_filename, line)
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "offramp")
    monitoring.register_callback(tool, events.PY_START, on_start)
    monitoring.register_callback(tool, events.LINE, on_first_run)
    monitoring.set_events(tool, events.PY_START)
