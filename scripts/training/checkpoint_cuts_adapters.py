"""Low-rank adapters and a new head on a frozen network, with activation checkpointing."""

import sys

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 32


class Adapted(nn.Module):
    def __init__(self, rank=8):
        super().__init__()
        self.base = nn.Linear(WIDTH, WIDTH).requires_grad_(False)
        self.lora_A = nn.Linear(WIDTH, rank, bias=False)
        self.lora_B = nn.Linear(rank, WIDTH, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, h):
        return self.base(h) + 2 * self.lora_B(self.lora_A(h))


class Model(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.reentrant = reentrant
        self.embed = nn.EmbeddingBag(16, WIDTH).requires_grad_(False)
        self.layers = nn.ModuleList(
            nn.Sequential(Adapted(), nn.GELU(), Adapted()) for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, 8)

    def forward(self, pairs):
        h = self.embed(pairs)
        for layer in self.layers:
            h = checkpoint(lambda t, f=layer: t + f(t), h, use_reentrant=self.reentrant)
        return self.head(h)


def batch(size):
    """Two digits of base 8, and their sum modulo 8."""
    pairs = torch.randint(8, (size, 2))
    return pairs + torch.tensor([0, 8]), pairs.sum(1) % 8


def finetune(model, steps=250):
    optim = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), lr=1e-2)
    for _ in range(steps):
        pairs, answer = batch(64)
        nn.functional.cross_entropy(model(pairs), answer).backward()
        optim.step()
        optim.zero_grad()


if __name__ == "__main__":
    torch.manual_seed(0)
    model = Model(reentrant="--broken" in sys.argv)
    finetune(model)
    pairs, answer = batch(1024)
    print(f"loss {nn.functional.cross_entropy(model(pairs), answer).item():.4f}")
