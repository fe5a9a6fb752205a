"""Twelve ReLU layers whose initializer has a slip, with data to race on.

initx check examples/deep_mlp.py:build --race
"""

from itertools import pairwise

import torch
from torch import nn


def build():
    sizes = [20, *[64] * 12]
    layers = [x for pair in pairwise(sizes) for x in (nn.Linear(*pair), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Linear(64, 5))
    for layer in model[::2]:
        nn.init.normal_(layer.weight, 0.18)
        nn.init.zeros_(layer.bias)

    inputs = torch.randn(100, 64, 20)
    labels = (inputs @ torch.randn(20, 5)).argmax(-1)
    return {
        "model": model,
        "data": list(zip(inputs, labels, strict=True)),
        "loss": nn.CrossEntropyLoss(),
    }
