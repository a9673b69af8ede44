"""`python -m offramp`, for where the command is not on PATH."""

import os
import signal
import sys

from offramp.program import find_program

if __name__ == "__main__":
    # Python ignores these, and the program and the commands that it wraps would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(find_program(), ["offramp", *sys.argv[1:]])
    except OSError as error:
        print(f"offramp: cannot start the offramp program: {error.strerror}; install offramp again", file=sys.stderr)
        sys.exit(2)
