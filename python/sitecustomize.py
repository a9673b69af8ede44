"""First on PYTHONPATH under a wrapper command, so that every Python process starts offramp's hooks."""

import sys

# Older interpreters, which a script may start for its own tools, cannot read the hooks.
if sys.version_info >= (3, 9):  # noqa: UP036
    from offramp import hooks

    hooks.start()
