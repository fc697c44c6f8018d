"""Runs the lockstep program in $BUILD, on loopback and without the caller's settings."""

import contextlib
import json
import os
import pty
import shutil
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", SOURCE / "build")).resolve()
LOCKSTEP = BUILD / "bin/lockstep"
LIBRARY = BUILD / "lib/libnccl.so.2"
STAND_IN = {"NCCL_IBVERBS_LIB": BUILD / "lib/test/libverbs_stand_in.so", "NCCL_IB_DISABLE": 0}
DEADLINE = 240
# Markup, quotes, an escape sequence, and a byte that is not UTF-8.
ODD_NAME = "<b>&\"'\x1b[31m\udcff"

needs_gpu = unittest.skipIf(subprocess.call([SOURCE / "tools/has-gpu"]) != 0, "there is no GPU")
needs_mpirun = unittest.skipUnless(
    shutil.which("orterun") or shutil.which("ompi_info"), "there is no Open MPI"
)
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]


class Case(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.folder)

    def environment(self, variables):
        foreign = ("NCCL_", "LOCKSTEP_", "LD_PRELOAD", "NO_COLOR", "SLURM_", "RANK")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        ours = {
            "NCCL_SOCKET_IFNAME": "lo",
            "NCCL_IB_DISABLE": "1",
            "NCCL_CONF_FILE": os.devnull,
            "LOCKSTEP_DEVICE": "host",
            "TMPDIR": self.folder,
            "TERM": "xterm",
        }
        return {name: str(value) for name, value in {**kept, **ours, **variables}.items()}

    def start(self, *command, output=subprocess.PIPE, **variables):
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.environment(variables),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            encoding="utf-8",
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        """Returns stdout and stderr."""
        out, err = process.communicate(timeout=DEADLINE)
        self.assertEqual(process.returncode, status, f"\n{out}{err}")
        return out, err

    def call(self, *command, status=0, **variables):
        return self.finish(self.start(*command, **variables), status)

    def lockstep(self, *words, status=0, **variables):
        return self.call(LOCKSTEP, *words, status=status, **variables)

    def as_json(self, *words, status=0, **variables):
        return json.loads(self.lockstep(*words, status=status, **variables)[0])

    def on_terminal(self, *words, **variables):
        screen, terminal = pty.openpty()
        process = self.start(LOCKSTEP, *words, output=terminal, **variables)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while piece := os.read(screen, 4096):
                shown += piece
        os.close(screen)
        self.finish(process)
        return shown.decode()

    def reserve_port(self):
        """Bound but not listening, a socket keeps the port from others and leaves it to rank 0."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def start_ranks(self, words, ranks):
        """Starts a process for each dict of variables, as torchrun would."""
        job = {"WORLD_SIZE": len(ranks), "LOCAL_RANK": 0, "MASTER_ADDR": "127.0.0.1"}
        job["MASTER_PORT"] = self.reserve_port() - 1
        return [
            self.start(LOCKSTEP, *words, **{**job, "RANK": rank, **own})
            for rank, own in enumerate(ranks)
        ]

    def assert_says(self, text, *phrases):
        for phrase in phrases:
            self.assertIn(phrase, " ".join(text.split()))


def texts(owner, level):
    """The findings of one level in a doctor's report or one of its hosts."""
    return "\n".join(each["text"] for each in owner["findings"] if each["level"] == level)
