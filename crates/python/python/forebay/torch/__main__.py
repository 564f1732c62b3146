"""Runs a Python program unchanged, with `forebay.torch.install()` in force.

That also holds in every Python process that the program starts, such as the ranks of a distributed job.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from .._errors import ArgumentError
from ._placement import check_device


def _interpreter_options() -> list[str]:
    """Those before `-m forebay.torch`, such as the `-u` that torchrun passes."""
    *options, module = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    # `-m` may have been joined with other options and with the module's name, as in `-umforebay.torch`.
    last = (options.pop() if not module.startswith("-") else module.removesuffix("forebay.torch"))[:-1]
    return options if last == "-" else [*options, last]


def _main() -> None:
    parser = argparse.ArgumentParser(
        "python -m forebay.torch",
        "%(prog)s [--device DEVICE] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        __doc__,
        allow_abbrev=False,
    )
    parser.add_argument("--device", default="auto", help="where images arrive; by default the process's GPU")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="a script or module, and its arguments")
    options = parser.parse_args()
    if not options.program:
        parser.error("name a script, or a module after -m")
    if sys.flags.ignore_environment or sys.flags.no_site:
        parser.error("Python's -E, -I and -S keep it from working. Call forebay.torch.install() instead")
    try:
        check_device(options.device)
    except ArgumentError as error:
        parser.error(str(error))

    # A new interpreter, so that the program can set the environment before torch is imported.
    paths = [str(Path(__file__).with_name("_startup")), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["FOREBAY_TORCH_INSTALL"] = options.device
    command = [sys.executable, *_interpreter_options(), *["-m"] * options.is_module, *options.program]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command))
    os.execv(sys.executable, command)


if __name__ == "__main__":
    _main()
