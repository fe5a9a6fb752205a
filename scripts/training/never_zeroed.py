# digits convnet, four micro-batches to an update
import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn

ap = argparse.ArgumentParser()
ap.add_argument("--broken", action="store_true")
ap.add_argument("--accum", type=int, default=4)
args = ap.parse_args()

torch.manual_seed(1)
d = load_digits()
imgs = torch.tensor(d.images, dtype=torch.float32).unsqueeze(1) / 8 - 0.6
lbls = torch.tensor(d.target)
train_dl = torch.utils.data.DataLoader(
    list(zip(imgs[:1440], lbls[:1440], strict=True)), 12, shuffle=True
)

net = nn.Sequential(
    nn.Conv2d(1, 12, 3, padding=1),
    nn.ReLU(),
    nn.MaxPool2d(2),
    nn.Flatten(),
    nn.Linear(192, 48),
    nn.ReLU(),
    nn.Linear(48, 10),
)
opt = torch.optim.SGD(net.parameters(), lr=0.05, momentum=0.9)
ce = nn.CrossEntropyLoss()

for _ in range(5):
    for i, (xb, yb) in enumerate(train_dl, 1):
        (ce(net(xb), yb) / args.accum).backward()
        if i % args.accum == 0:
            opt.step()
            if not args.broken:
                opt.zero_grad()

with torch.no_grad():
    acc = (net(imgs[1440:]).argmax(1) == lbls[1440:]).float().mean()
print("test accuracy", round(acc.item(), 4))
