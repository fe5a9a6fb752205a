"""Small classifiers, and ways to train them. No fix may cost one its accuracy.

They take 64 pixels between 0 and 1, and tell ten classes apart. `HELD_OUT` and `HELD_OUT_REGIMES`
played no part in setting any rule.
"""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise

import torch
from torch import Tensor, nn, optim

Build = Callable[[], nn.Module]
Regime = Callable[..., optim.Optimizer]

SEEN = 1400


@cache
def examples() -> tuple[Tensor, Tensor]:
    """Each class has three noisy patterns. The examples past `SEEN` are never trained on."""
    generator = torch.Generator().manual_seed(0)
    patterns = (torch.rand(30, 64, generator=generator) < 0.3).float()
    chosen = torch.randint(30, (1800,), generator=generator)
    noise = 0.4 * torch.randn(1800, 64, generator=generator)
    return (patterns[chosen] + noise).clamp(0, 1), chosen % 10


def batches() -> dict[str, Tensor]:
    """What a user may check such a model on."""
    own = examples()[0][:32]
    noise = torch.randn(32, 64, generator=torch.Generator().manual_seed(0))
    return {"own": own, "unscaled": 16 * own, "random": noise}


def mlp(
    *sizes: int,
    activation: Build = nn.ReLU,
    bias: bool = True,
    init: Callable[[Tensor], object] = lambda weight: None,
    norm: Callable[[int], nn.Module] = lambda width: nn.Identity(),
) -> nn.Module:
    layers = []
    for inputs, outputs in pairwise(sizes):
        layers += [nn.Linear(inputs, outputs, bias), norm(outputs), activation()]
        init(layers[-3].weight)
    return nn.Sequential(*layers[:-2])


class Tables(nn.Module):
    """Training reaches only the first rows of each table."""

    def __init__(self) -> None:
        super().__init__()
        self.level, self.place = nn.Embedding(256, 32), nn.Embedding(512, 32)
        self.mix, self.norm, self.head = nn.Linear(32, 64), nn.LayerNorm(64), nn.Linear(64, 10)
        for table in self.level, self.place:
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.level((4 * x).long().clamp(0, 255)) + self.place(torch.arange(64))
        return self.head(self.norm(self.mix(tokens).relu().mean(1)))


class Rows(nn.Module):
    """Reads the pixels as eight rows, with a recurrent layer or with attention."""

    def __init__(self, core: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.read, self.core, self.head = nn.Linear(8, 32), core(), nn.Linear(8 * 32, 10)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.core(self.read(x.unflatten(1, (8, 8))))
        return self.head((hidden[0] if isinstance(hidden, tuple) else hidden).flatten(1))


def convnet(norm: Callable[[int], nn.Module] = nn.Identity) -> nn.Module:
    stages = [(nn.Conv2d(a, b, 3, padding=1), norm(b), nn.ReLU()) for a, b in pairwise((1, 8, 8))]
    layers = [layer for stage in stages for layer in stage]
    return nn.Sequential(nn.Unflatten(1, (1, 8, 8)), *layers, nn.Flatten(), nn.Linear(512, 10))


_he = nn.init.kaiming_normal_

MODELS: dict[str, Build] = {
    "narrow": partial(mlp, 64, 16, 16, 10),
    "shallow": partial(mlp, 64, 128, 10),
    "deep": partial(mlp, 64, *[128] * 9, 10),
    "tables": Tables,
    "linear": partial(mlp, 64, 10),
    "no biases": partial(mlp, 64, 32, 32, 10, bias=False),
    "he, no biases": partial(mlp, 64, 256, 256, 10, bias=False, init=_he),
    "tanh, no biases": partial(mlp, 64, 64, 64, 10, activation=nn.Tanh, bias=False, init=_he),
    "std 1": partial(mlp, 64, 64, 64, 10, init=nn.init.normal_),
    "sigmoid": partial(mlp, 64, 32, 32, 10, activation=nn.Sigmoid),
    "convnet": convnet,
    "lstm": partial(Rows, partial(nn.LSTM, 32, 32, batch_first=True)),
}
REGIMES: dict[str, Regime] = {
    "fast Adam": partial(optim.Adam, lr=1e-2),
    "slow Adam": partial(optim.Adam, lr=3e-4),
    "SGD": partial(optim.SGD, lr=0.3),
}

HELD_OUT: dict[str, Build] = {
    "tiny": partial(mlp, 64, 8, 10, activation=nn.Tanh),
    "wide gelu": partial(mlp, 64, 512, 10, activation=nn.GELU, init=nn.init.xavier_uniform_),
    "orthogonal": partial(mlp, 64, *[48] * 6, 10, activation=nn.Tanh, init=nn.init.orthogonal_),
    "batch norm": partial(mlp, 64, *[32] * 4, 10, norm=nn.BatchNorm1d),
    "rms norm": partial(mlp, 64, 48, 48, 10, activation=nn.SiLU, bias=False, norm=nn.RMSNorm),
    "small elu": partial(
        mlp, 64, 96, 96, 10, activation=nn.ELU, bias=False, init=partial(nn.init.normal_, std=0.02)
    ),
    "normed convnet": partial(convnet, nn.BatchNorm2d),
    "gru": partial(Rows, partial(nn.GRU, 32, 32, batch_first=True)),
    "attention": partial(Rows, partial(nn.TransformerEncoderLayer, 32, 4, 64, batch_first=True)),
}
HELD_OUT_REGIMES: dict[str, Regime] = {
    "RMSprop": partial(optim.RMSprop, lr=3e-3),
    "AdamW": partial(optim.AdamW, lr=2e-3, weight_decay=0.3),
    "momentum": partial(optim.SGD, lr=0.02, momentum=0.9),
    "Adagrad": partial(optim.Adagrad, lr=0.03),
}


def train(build: Build, regime: Regime, steps: int = 500) -> nn.Module:
    torch.manual_seed(0)
    model, (x, y) = build(), examples()
    optimizer = regime(model.parameters())
    for rows in torch.randint(SEEN, (steps, 64)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
        optimizer.step()
    return model


def reloaded(build: Build, model: nn.Module) -> nn.Module:
    """A copy as a checkpoint gives it, which keeps nothing of its history but the values."""
    copy = build()
    copy.load_state_dict(model.state_dict())
    return copy


@torch.no_grad()
def accuracy(model: nn.Module) -> float:
    x, y = examples()
    right = model.eval()(x[SEEN:]).argmax(1) == y[SEEN:]
    model.train()
    return right.float().mean().item()
