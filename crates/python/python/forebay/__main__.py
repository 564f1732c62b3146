"""The `forebay` command."""

import signal
import sys

from . import _native


def _main() -> int:
    # Python's own handler for Ctrl-C would run only after the Rust command has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(_main())
