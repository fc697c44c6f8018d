"""Where the wheel put Lockstep. Importing this loads no library."""

import os
import signal
import sys

#: Holds bin, lib, include and share, as the tarball does.
PREFIX = os.path.dirname(os.path.abspath(__file__))
LIBRARY = os.path.join(PREFIX, "lib", "libnccl.so.2")


def main():
    """Turns this process into the lockstep command."""
    # Python ignores these, and the programs that `lockstep run` starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = os.path.join(PREFIX, "bin", "lockstep")
    os.execv(program, [program, *sys.argv[1:]])
