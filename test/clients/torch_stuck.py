"""A PyTorch job whose last rank stays out of a step. It asks `lockstep status` why all wait."""

import json
import os
import subprocess
import time
from ctypes import c_void_p

import torch
import torch.distributed as dist

import libnccl
from harness import ON_GPU, RANK, SIZE, check, exchange, expect, finish, say
from torch_setup import DEVICE, start_world

COUNT = 174080
LATE = SIZE - 1


def start_rehearsal():
    """Gloo would leave Lockstep out, so a rehearsal calls it directly."""
    ours = bytes(libnccl.new_id()) if RANK == 0 else b""
    unique_id = libnccl.UniqueId.from_buffer_copy(exchange(ours)[0])
    comm = c_void_p()
    libnccl.call("CommInitRank", comm, SIZE, unique_id, RANK)
    kind = (COUNT, libnccl.FLOAT32, libnccl.SUM)
    return lambda data: libnccl.call("AllReduce", data, data, *kind, comm, None)


def step():
    data = torch.ones(COUNT, device=DEVICE)
    all_reduce(data)
    expect(data[0].item() == SIZE, "the sum is wrong")


def status(*flags):
    command = [os.environ["CLIENT_COMMAND"], "status", "--long=1", f"--pid={os.getpid()}", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=20)


def await_waits():
    """The check's deadline bounds this."""
    while True:
        time.sleep(0.5)
        job = json.loads(status("--json").stdout)["jobs"][0]
        states = [rank["state"] for rank in job["communicators"][0]["ranks"]]
        if job["verdict"]["trouble"] and states == ["waiting"] * LATE + ["idle"]:
            return job


def expect_explanation():
    verdict = await_waits()["verdict"]
    expect((verdict["kind"], verdict.get("rank")) == ("late", LATE), f"the verdict is {verdict}")
    answer = status()
    say(f"lockstep status says:\n{answer.stdout}{answer.stderr}")
    expect(answer.returncode == 1, f"the exit status is {answer.returncode}")
    for words in (f"pid {os.getpid()}) is late", f"AllReduce count={COUNT} float32 sum"):
        expect(words in answer.stdout, f"the status lacks {words!r}")


with check("healthy steps"):
    if ON_GPU:
        start_world(eager=True)
    all_reduce = dist.all_reduce if ON_GPU else start_rehearsal()
    for _ in range(3):
        step()

with check("the stuck step is explained, and then goes on"):
    try:
        if RANK == LATE:
            expect_explanation()
    finally:
        step()

with check("shutdown saves no report"):
    if ON_GPU:
        dist.destroy_process_group()
    exchange()
    expect(not os.path.exists(os.environ["LOCKSTEP_REPORTS"]), "a report was saved")
finish()
