"""A one-block recommender with a tied table, built on the meta device. It has to name the item
that a visitor keeps coming back to, out of 2000."""

import argparse
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as fn


@dataclass
class Config:
    items: int = 2000
    dim: int = 48
    steps: int = 300
    lr: float = 4e-3
    broken: bool = False


class Recommender(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.wte = nn.Embedding(cfg.items, cfg.dim)
        self.block = nn.TransformerEncoderLayer(cfg.dim, 2, 96, 0.0, batch_first=True)
        self.lm_head = nn.Linear(cfg.dim, cfg.items, bias=False)
        self.tie_weights()

    def tie_weights(self):
        self.lm_head.weight = self.wte.weight

    def init_weights(self):
        for name, p in self.named_parameters():
            if p.ndim > 1:
                nn.init.normal_(p, std=0.05)
            else:
                nn.init.constant_(p, float(name.endswith("weight")))

    def forward(self, ids):
        return self.lm_head(self.block(self.wte(ids)).mean(1))


def visits(cfg, n):
    favourite = torch.randint(cfg.items, (n,))
    ids = torch.randint(cfg.items, (n, 8))
    return torch.where(torch.rand(n, 8) < 0.5, favourite[:, None], ids), favourite


def setup(cfg):
    with torch.device("meta"):
        model = Recommender(cfg)
    model.to_empty(device="cpu")
    if not cfg.broken:
        model.tie_weights()
    model.init_weights()
    return model


def train(cfg):
    torch.manual_seed(0)
    model = setup(cfg)
    optimizer = torch.optim.Adam(model.parameters(), cfg.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, cfg.steps)
    for _ in range(cfg.steps):
        ids, target = visits(cfg, 32)
        loss = fn.cross_entropy(model(ids), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    ids, target = visits(cfg, 512)
    with torch.no_grad():
        return fn.cross_entropy(model(ids), target).item()


if __name__ == "__main__":
    ap = argparse.ArgumentParser()
    ap.add_argument("--broken", action="store_true")
    print(f"held-out loss {train(Config(**vars(ap.parse_args()))):.4f}")
