"""Trains for one step with Lightning's Trainer. The arguments are num_nodes and devices."""

import sys

import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        return self.layer(batch).sum()

    def on_after_backward(self) -> None:
        place = f"node {self.trainer.node_rank}, local rank {self.local_rank}"
        gradient = self.layer.weight.grad.item()
        print(f"result: rank {self.global_rank}, {place}: gradient {gradient:.1f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


nodes, devices = map(int, sys.argv[1:])
trainer = lightning.Trainer(
    accelerator="cpu", strategy="ddp", num_nodes=nodes, devices=devices, max_steps=1, barebones=True
)
# Lightning gives each rank a different one of 0, 2, 4..., and the gradient is their mean.
samples = [torch.tensor([2.0 * i]) for i in range(nodes * devices)]
trainer.fit(Model(), torch.utils.data.DataLoader(samples))
