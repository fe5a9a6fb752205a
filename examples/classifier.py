"""Ten ReLU layers with PyTorch's default initialization, and a task that they fail to learn.

python examples/classifier.py
initx run examples/classifier.py
initx check examples/classifier.py:build
"""

import torch
from torch import nn

CENTRES = torch.randn(10, 64, generator=torch.Generator().manual_seed(0))


def batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Noisy copies of ten points, and which point each came from."""
    labels = torch.randint(10, (size,))
    return (CENTRES[labels] + torch.randn(size, 64)) / 2**0.5, labels


def build() -> tuple[nn.Module, torch.Tensor]:
    model = nn.Sequential()
    for index in range(10):
        model.add_module(f"fc{index + 1}", nn.Linear(128 if index else 64, 128))
        model.add_module(f"relu{index + 1}", nn.ReLU())
    model.add_module("head", nn.Linear(128, 10))
    return model, batch(64)[0]


def train(model: nn.Module) -> float:
    """The accuracy after 200 steps of SGD."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for _ in range(200):
        inputs, labels = batch(64)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()
    inputs, labels = batch(1000)
    return (model(inputs).argmax(1) == labels).float().mean().item()


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"accuracy {train(build()[0]):.0%}")
