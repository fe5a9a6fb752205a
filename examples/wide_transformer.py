"""A small transformer at any width. As PyTorch makes it, its best learning rate falls as it widens.
With the three rules of µP, marked below, a rate that is tuned at width 64 carries over:

    initx scale examples/wide_transformer.py:standard
    initx scale examples/wide_transformer.py:mup
"""

import torch
from torch import nn
from torch.nn import functional

BASE, HEADS, VOCABULARY, RATE = 64, 4, 100, 1e-3


class Block(nn.Module):
    def __init__(self, width: int, m: float) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale = (m * width / HEADS) ** -0.5  # 1. attention divides by d, not by √d

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(self.norm1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True, scale=self.scale)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    """`m` is the width over the base width, or 1 for the standard parametrization."""

    def __init__(self, width: int, m: float) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.Sequential(Block(width, m), Block(width, m))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, VOCABULARY, bias=False)
        self.head.weight.data *= m**0.5  # 2. the head keeps its std, and its output is divided by m
        self.m = m

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.norm(self.blocks(self.embed(tokens)))) / self.m


def build(width: int, m: float) -> tuple[nn.Module, torch.Tensor, torch.optim.Optimizer]:
    model = Transformer(width, m)
    hidden = {name for name, p in model.named_parameters() if "blocks" in name and p.ndim == 2}
    groups = [
        {"params": [p], "lr": RATE / m if name in hidden else RATE}  # 3. hidden rates fall as 1/m
        for name, p in model.named_parameters()
    ]
    return model, torch.randint(VOCABULARY, (8, 16)), torch.optim.Adam(groups)


def standard(width: int) -> tuple[nn.Module, torch.Tensor, torch.optim.Optimizer]:
    return build(width, 1)


def mup(width: int) -> tuple[nn.Module, torch.Tensor, torch.optim.Optimizer]:
    return build(width, width / BASE)
