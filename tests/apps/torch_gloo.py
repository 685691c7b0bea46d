"""Trains a model for one step on gloo, with PyTorch's own start-up from the environment."""

import os

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
model(torch.tensor([2.0 * rank])).backward()
mean = model.module.weight.grad.item()
print(f"rank {rank} of {size}, local rank {os.environ['LOCAL_RANK']}: gradient {mean:.1f}")
dist.destroy_process_group()
