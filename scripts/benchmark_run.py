"""The cost of a followed step over a bare one, and the memory of a long run.

python scripts/benchmark_run.py
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import initx

STEPS, ROUNDS, LIMIT = 31, 7, 1.1

SCRIPT = """
import json, resource, sys, time, torch
from torch import nn
name, steps, file = sys.argv[1:]
if name == "transformer":
    block = lambda: nn.TransformerEncoderLayer(384, 6, 1536, 0.0, batch_first=True, norm_first=True)
    model = nn.Sequential(nn.Embedding(96, 384), *(block() for _ in range(6)), nn.Linear(384, 96))
    batch = lambda: torch.randint(96, (2, 4, 64))
else:
    width = 1024 if name == "mlp" else 8
    layers = (x for _ in range(10) for x in (nn.Linear(width, width), nn.LayerNorm(width)))
    model = nn.Sequential(*layers, nn.Linear(width, 96))
    batch = lambda: (torch.randn(64, width), torch.randint(96, (64,)))
optimizer, times = torch.optim.AdamW(model.parameters(), 1e-4), []
for _ in range(int(steps)):
    start, (x, y) = time.perf_counter(), batch()
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(x).flatten(0, -2), y.flatten()).backward()
    optimizer.step()
    times = [*times[-30:], time.perf_counter() - start]
json.dump([times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024], open(file, "w"))
"""


def measured(folder, name, steps, followed):
    """The median step, which leaves out the few that are traced, and the peak memory in MB."""
    arguments = [str(x) for x in (folder / "train.py", name, steps, folder / "out.json")]
    if followed:
        initx.run(arguments, steps=steps + 1, fix=False)
    else:
        subprocess.run([sys.executable, *arguments], check=True)
    times, memory = json.loads((folder / "out.json").read_text())
    return median(times), memory


def main(folder):
    (folder / "train.py").write_text(SCRIPT)
    within = True
    for name in ("transformer", "mlp"):
        pairs = [[measured(folder, name, STEPS, x) for x in (False, True)] for _ in range(ROUNDS)]
        ratio = median(followed[0] / bare[0] for bare, followed in pairs)
        (seconds, bare), (_, followed) = pairs[-1]
        print(f"{name}: {ratio:.2f} times a bare step of {1000 * seconds:.0f} ms")
        print(f"{name}: {followed:.0f} MB, and bare {bare:.0f} MB")
        within &= ratio <= LIMIT
    for steps in (1_000, 10_000):
        print(f"{steps:,} steps of a tiny model: {measured(folder, 'tiny', steps, True)[1]:.0f} MB")
    return within


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder)))
