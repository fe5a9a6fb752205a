"""Thirty convolutions with PyTorch's default initialization. Its activations look steady, yet its
output ignores its input:

    initx check examples/deep_convnet.py:build
"""

import torch
from torch import nn


def build() -> tuple[nn.Module, torch.Tensor]:
    model = nn.Sequential()
    for index in range(30):
        model.add_module(f"conv{index + 1}", nn.Conv2d(32 if index else 3, 32, 3, padding=1))
        model.add_module(f"relu{index + 1}", nn.ReLU())
    return model, torch.randn(4, 3, 24, 24)
