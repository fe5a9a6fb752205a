"""A plain PyTorch port of keras_lstm.py. It has the same layers, and none of them starts alike:

initx diff examples/keras_lstm.py:build examples/torch_lstm.py:build
"""

import torch
from torch import nn


class Port(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(5000, 128)
        self.lstm = nn.LSTM(128, 256, batch_first=True)
        self.fc = nn.Linear(256, 100)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(self.embed(tokens))
        return self.fc(states[:, -1])


def build() -> tuple[nn.Module, torch.Tensor]:
    model = Port()
    return model, torch.randint(5000, (8, 20))
