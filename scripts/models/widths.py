"""PyTorch models of any width, in µP or with one of its rules broken, for `initx scale`."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

BASE, CLASSES, HEADS = 64, 10, 4


@dataclass(frozen=True)
class Rules:
    """The defaults are µP under Adam."""

    multiplier: bool = True
    steady_head: bool = True
    """Whether the head's std is the same at every width, rather than 1/√fan_in."""
    zero_head: bool = False
    hidden_rates: bool = True
    attention: bool = True
    all_rates_fall: bool = False
    optimizer: str = "Adam"
    rate: float = 1e-3


VARIANTS = {
    "µP": Rules(),
    "µP, zero head": Rules(zero_head=True),
    "µP, zero head, AdamW": Rules(zero_head=True, optimizer="AdamW"),
    "µP, rate 0.01": Rules(rate=1e-2),
    "µP, SGD": Rules(optimizer="SGD", rate=0.1),
    "standard": Rules(multiplier=False, steady_head=False, hidden_rates=False, attention=False),
    "no multiplier": Rules(multiplier=False),
    "no multiplier, fan-in head": Rules(multiplier=False, steady_head=False),
    "no multiplier, zero head": Rules(multiplier=False, zero_head=True),
    "no multiplier, SGD": Rules(multiplier=False, optimizer="SGD", rate=0.01),
    "unscaled hidden rates": Rules(hidden_rates=False),
    "every rate over the width": Rules(all_rates_fall=True),
    "1/√d attention": Rules(attention=False),
}


class Head(nn.Linear):
    def __init__(self, width: int, rules: Rules) -> None:
        super().__init__(width, CLASSES, bias=False)
        std = (BASE if rules.steady_head else width) ** -0.5
        nn.init.normal_(self.weight, std=std * (not rules.zero_head))
        self.multiplier = BASE / width if rules.multiplier else 1.0

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * self.multiplier


class MLP(nn.Module):
    def __init__(self, width: int, rules: Rules) -> None:
        super().__init__()
        self.first = nn.Linear(32, width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        for layer in (self.first, *self.hidden):
            nn.init.kaiming_normal_(layer.weight)
        self.head = Head(width, rules)

    def forward(self, x: Tensor) -> Tensor:
        for layer in (self.first, *self.hidden):
            x = layer(x).relu_()
        return self.head(x)


class Block(nn.Module):
    def __init__(self, width: int, rules: Rules) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        d = width // HEADS
        self.scale = (BASE // HEADS) ** 0.5 / d if rules.attention else d**-0.5

    def forward(self, x: Tensor) -> Tensor:
        h = self.norm1(x)
        q, k, v = (
            f(h).unflatten(-1, (HEADS, -1)).transpose(1, 2) for f in (self.q, self.k, self.v)
        )
        future = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool, device=x.device).triu(1)
        weights = (q * self.scale @ k.mT).masked_fill(future, -torch.inf).softmax(-1)
        x = x + self.out((weights @ v).transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.norm2(x))))


class Transformer(nn.Module):
    def __init__(self, width: int, rules: Rules) -> None:
        super().__init__()
        self.first = nn.Embedding(100, width)
        self.hidden = nn.Sequential(Block(width, rules), Block(width, rules))
        self.norm, self.head = nn.LayerNorm(width), Head(width, rules)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.head(self.norm(self.hidden(self.first(tokens))))


def build(kind: type[nn.Module], rules: Rules, width: int, batch: int = 0) -> tuple:
    model, m = kind(width, rules), width / BASE
    hidden, others = [], []
    for name, parameter in model.named_parameters():
        (hidden if "hidden" in name and parameter.ndim == 2 else others).append(parameter)
    if rules.optimizer == "SGD":
        shares = 1, m
    else:
        shares = 1 / m if rules.hidden_rates else 1, 1 / m if rules.all_rates_fall else 1
    groups = [
        {"params": parameters, "lr": rules.rate * share}
        for parameters, share in zip((hidden, others), shares, strict=True)
    ]
    inputs = torch.randn(batch or 64, 32) if kind is MLP else torch.randint(100, (batch or 8, 16))
    return model, inputs, getattr(torch.optim, rules.optimizer)(groups)


def culprit(kind: type[nn.Module], variant: str) -> tuple[str, str] | None:
    """The layer and the rule that a variant breaks first."""
    hidden = "hidden.0" if kind is MLP else "hidden.0.q"
    if variant.startswith("no multiplier"):
        return "head", "head_multiplier"
    return {
        "standard": (hidden, "hidden_rate"),
        "unscaled hidden rates": (hidden, "hidden_rate"),
        "every rate over the width": ("first", "rate_too_small"),
        "1/√d attention": None if kind is MLP else ("hidden.0.logits", "attention_scale"),
    }.get(variant)
