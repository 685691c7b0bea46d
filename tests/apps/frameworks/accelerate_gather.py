"""Gathers the ranks' numbers with accelerate."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
rank, local_rank = accelerator.process_index, accelerator.local_process_index
gathered = accelerator.gather(torch.tensor([rank])).tolist()
print(f"result: rank {rank}, local rank {local_rank}: gathered", *gathered)
accelerator.end_training()
