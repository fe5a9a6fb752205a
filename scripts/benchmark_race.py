"""The cost of `check --race`, with its trace and its fix, over that of the steps that it takes.

python scripts/benchmark_race.py
"""

import itertools
import os
import resource
import subprocess
import sys
import time
from collections import Counter
from unittest import mock

import torch
from torch import nn

import initx
from initx.engine.check.race.tournament import Tournament
from initx.engine.check.repair.restarts import STANDARD

LIMIT = 1.3
RETURNING = os.environ | {"MALLOC_MMAP_THRESHOLD_": "1000000"}


def transformer():
    blocks = (nn.TransformerEncoderLayer(128, 4, 512, 0, batch_first=True) for _ in range(4))
    model = nn.Sequential(nn.Embedding(64, 128), *blocks, nn.Linear(128, 64), nn.Flatten(0, 1))
    data = [(x, x.flatten() // 2) for x in torch.randint(64, (100, 8, 32))]
    return model, data, torch.optim.AdamW(model.parameters(), 1e-3)


def mlp(width=256):
    hidden = (x for _ in range(10) for x in (nn.Linear(width, width), nn.ReLU()))
    model = nn.Sequential(*hidden, nn.Linear(width, 10))
    data = [(x, x[:, :10].argmax(1)) for x in torch.randn(100, 64, width)]
    return model, data, torch.optim.SGD(model.parameters(), 0.02, momentum=0.9)


def without_optimizer():
    return *mlp()[:2], None


def train(model, data, optimizer, steps):
    optimizer = optimizer or torch.optim.Adam(model.parameters())
    for x, y in itertools.islice(itertools.cycle(data), steps):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()


def race(model, data, optimizer, **options):
    loss = nn.functional.cross_entropy
    initx.check(model, data=data, loss=loss, optimizer=optimizer, race=True, **options)


def ratio(build):
    """Each run of the race is followed at once by as many bare steps, as the machine drifts."""
    run, spent = Tournament._run, Counter()

    def paired(tournament, entrant, *given):
        run(tournament, entrant, *given)
        steps, paused = len(entrant.runs[-1].losses), time.perf_counter()
        parts, start = build(), time.perf_counter()
        train(*parts, steps)
        end = time.perf_counter()
        spent.update(steps=steps, bare=end - start, paused=end - paused)

    train(*build(), 5)
    parts, start = build(), time.perf_counter()
    with mock.patch.object(Tournament, "_run", paired):
        race(*parts)
    raced = time.perf_counter() - start - spent["paused"]
    times = raced / spent["bare"]
    print(f"{build.__name__}: {spent['steps']} steps in {raced:.1f} s, {times:.2f} times bare ones")
    return times


def peak(starts):
    """Of bare steps, or of a race with so many other starts."""
    parts = mlp(2048)
    race(*parts, steps=5, init=STANDARD[:starts]) if starts else train(*parts, 5)
    size = sum(p.nbytes for p in parts[0].parameters()) / 2**20
    used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{starts} other starts: a peak of {used:.0f} MB, for weights of {size:.0f} MB")


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    if sys.argv[1:]:
        sys.exit(peak(int(sys.argv[1])))
    for starts in "014":  # malloc would keep what has been freed
        subprocess.run([sys.executable, __file__, starts], env=RETURNING, check=True)
    sys.exit(max(map(ratio, (transformer, mlp, without_optimizer))) > LIMIT)
