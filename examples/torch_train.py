"""Fits y = 3x + 1 with DistributedDataParallel. Nothing in it is particular to Lockstep:

lockstep run -- torchrun --standalone --nproc-per-node 2 torch_train.py

Without a GPU, PyTorch uses gloo and not NCCL, and `lockstep run` warns of that.
"""

import os

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

if torch.cuda.is_available():
    # Ranks may share a GPU, which NCCL would refuse.
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group("nccl", device_id=device)
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")

torch.manual_seed(dist.get_rank())  # each rank has data of its own
line = torch.nn.Linear(1, 1, device=device)
model = DistributedDataParallel(line)
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

for _ in range(50):
    x = torch.randn(64, 1, device=device)
    loss = torch.nn.functional.mse_loss(model(x), 3 * x + 1)
    optimizer.zero_grad()
    loss.backward()  # averages the gradients with an all-reduce
    optimizer.step()

print(f"rank {dist.get_rank()} found y = {line.weight.item():.3f}x + {line.bias.item():.3f}")
dist.destroy_process_group()
