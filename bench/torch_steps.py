"""PyTorch's part of vs-nccl-tables.

`steps`, under torchrun, prints lines of a name, a tab and a figure, for whichever library is
preloaded. `copies` prints the GB/s of pinned copies each way, while both ways are busy.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

MIB = 1 << 20
# Large enough that the GPU sets the pace, and not Python.
WIDTH, LAYERS, BATCH, LENGTH = 2048, 4, 16, 128


def seconds_each(work: Callable[[], object], count: int, runs: int = 5) -> float:
    """The median of the runs, after one that warms up."""
    times = []
    for _ in range(1 + runs):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(count):
            work()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / count)
    return statistics.median(times[1:])


def report(name: str, figure: float) -> None:
    if dist.get_rank() == 0:
        print(f"{name}\t{figure}", flush=True)


def measure_init(which: str, new_group: Callable[[], dist.ProcessGroup | None]) -> None:
    """A communicator is made at its first call. Gloo's barriers part that from all else."""
    group = new_group()
    data = torch.ones(1, device="cuda")
    torch.cuda.synchronize()
    dist.all_reduce(torch.ones(1))
    free = torch.cuda.mem_get_info()[0]
    dist.all_reduce(torch.ones(1))
    start = time.perf_counter()
    dist.all_reduce(data, group=group)
    torch.cuda.synchronize()
    report(f"{which} communicator: init and one call, ms", (time.perf_counter() - start) * 1e3)
    dist.all_reduce(torch.ones(1))
    sharing = -(-dist.get_world_size() // torch.cuda.device_count())
    taken = (free - torch.cuda.mem_get_info()[0]) / sharing
    report(f"{which} communicator: GPU memory of a rank, MiB", taken / MIB)
    if data.item() != dist.get_world_size():
        sys.exit("the first all-reduce is wrong")


def measure_all_reduce() -> None:
    sizes = {"8 B": 8, "32 KiB": MIB // 32, "1 MiB": MIB, "16 MiB": 16 * MIB, "256 MiB": 256 * MIB}
    for name, size in sizes.items():
        data = torch.zeros(size // 4, device="cuda")
        count = min(100, 512 * MIB // size)
        seconds = seconds_each(lambda data=data: dist.all_reduce(data), count, runs=41)
        report(f"`all_reduce` of {name}, us", seconds * 1e6)


def measure_overlap() -> None:
    data = torch.zeros(16 * MIB, device="cuda")
    matrix = torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16)

    def both() -> None:
        work = dist.all_reduce(data, async_op=True)
        torch.mm(matrix, matrix)
        work.wait()

    report("64 MiB beside a matrix product, us", seconds_each(both, 10) * 1e6)


def new_model() -> nn.Module:
    layers = [
        nn.TransformerEncoderLayer(WIDTH, 16, 4 * WIDTH, device="cuda") for _ in range(LAYERS)
    ]
    return nn.Sequential(*layers)


def sharded(model: nn.Module) -> nn.Module:
    mesh = dist.init_device_mesh("cuda", (dist.get_world_size(),))
    for layer in model.children():
        fully_shard(layer, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def measure_training(name: str, model: nn.Module) -> None:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    batch = torch.randn(LENGTH, BATCH, WIDTH, device="cuda")

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()

    report(f"A step with {name}, ms", seconds_each(step, 5) * 1e3)


def steps() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    measure_init("First", lambda: dist.init_process_group("cpu:gloo,cuda:nccl"))
    measure_init("Second", lambda: dist.new_group(backend="nccl"))
    measure_all_reduce()
    measure_overlap()
    measure_training("DDP", DistributedDataParallel(new_model()))
    measure_training("FSDP", sharded(new_model()))
    dist.destroy_process_group()


def copies() -> None:
    size = 256 * MIB
    here = [torch.ones(size, dtype=torch.uint8, pin_memory=True) for _ in range(2)]
    there = [torch.ones(size, dtype=torch.uint8, device="cuda") for _ in range(2)]
    ways = [(torch.cuda.Stream(), there[0], here[0]), (torch.cuda.Stream(), here[1], there[1])]

    def both() -> None:
        for stream, target, source in ways:
            with torch.cuda.stream(stream):
                target.copy_(source, non_blocking=True)

    print(size / seconds_each(both, 2) / 1e9)


if __name__ == "__main__":
    modes = {"steps": steps, "copies": copies}
    if len(sys.argv) != 2 or sys.argv[1] not in modes:
        sys.exit(__doc__)
    modes[sys.argv[1]]()
