"""The models behind the recorded documents of `check`, `diff` and `scale`."""

import torch
from torch import nn


def sound():
    stem = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()
    return nn.Sequential(*stem, nn.Flatten(), nn.Linear(288, 10)), torch.randn(4, 3, 8, 8)


def precise():
    """In float64, so that no value changes its bin from one processor to another."""
    return tuple(part.double() for part in sound())


def broken():
    model = nn.Sequential(*(module for _ in range(6) for module in (nn.Linear(32, 32), nn.ReLU())))
    for layer in model[::2]:
        nn.init.normal_(layer.weight)
    return model, torch.randn(16, 32)


def plain(width=32):
    layers = (module for _ in range(6) for module in (nn.Linear(width, width), nn.ReLU()))
    return nn.Sequential(*layers), torch.randn(16, width)
