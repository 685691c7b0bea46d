"""Trains for one step with DeepSpeed's engine."""

import deepspeed
import torch

model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
engine, *_ = deepspeed.initialize(
    model=model,
    optimizer=torch.optim.SGD(model.parameters(), lr=1),
    config={"train_micro_batch_size_per_gpu": 1, "gradient_clipping": 0},
)
engine.backward(engine(torch.tensor([2.0 * engine.global_rank])).sum())
engine.step()
place = f"rank {engine.global_rank}, local rank {engine.local_rank}"
print(f"result: {place}: gradient {-model.weight.item():.1f}")
torch.distributed.destroy_process_group()
