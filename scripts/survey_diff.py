"""How often `diff` tells two seeds of one model apart, and how often its fix leaves a difference.

python scripts/survey_diff.py [SEEDS]
"""

import sys
from collections import Counter

import torch
from torch import nn
from torch.nn import init

import initx


def mirrored(p):
    half = torch.randn(-(-p.shape[0] // 2), *p.shape[1:])
    p.copy_(torch.cat([half, -half])[: len(p)])


def heavy_tailed(p):
    p.copy_(torch.distributions.StudentT(3.0).sample(p.shape))


KNOWN = {
    "default": lambda p: p,
    "normal": lambda p: init.normal_(p, std=0.037),
    "uniform": lambda p: init.uniform_(p, 0.2, 0.9),
    "truncated": lambda p: init.trunc_normal_(p, std=0.3, a=-0.6, b=0.6),
    "orthogonal": lambda p: init.orthogonal_(p, 1.3) if p.ndim > 1 else init.zeros_(p),
    "near one": lambda p: init.normal_(p, 1, 0.02),
}
OTHERS = {
    "sparse": lambda p: init.sparse_(p, 0.5) if p.ndim == 2 else p,
    "mirrored": mirrored,
    "heavy tailed": heavy_tailed,
    "lognormal": lambda p: p.log_normal_(0, 1),
}


def build(scheme, dtype):
    """Tensors of 1 to 12,288 values."""
    layers = [nn.Linear(*sizes) for sizes in ((1, 1), (2, 2), (3, 5), (16, 8), (64, 192))]
    others = [nn.LSTM(3, 2), nn.GRU(8, 16), nn.Conv2d(2, 4, 3), nn.Embedding(9, 4, padding_idx=0)]
    model = nn.ModuleList([*layers, *others])
    with torch.no_grad():
        for parameter in model.parameters():
            scheme(parameter)
    return model.to(dtype)


def main(seeds):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    pairs, alarms, fixes, left = 0, Counter(), 0, Counter()
    for seed in range(seeds):
        dtype = (torch.float32, torch.float32, torch.bfloat16, torch.float16)[seed % 4]
        for name, scheme in (KNOWN | OTHERS).items():
            a = build(scheme, dtype)
            result = initx.diff(a, build(scheme, dtype), fix=False)
            pairs += len(result.pairs)
            alarms.update((name, str(dtype), x.b, x.message) for x in result.pairs if x.differs)
            if name in KNOWN and seed % 5 == 0:
                b = build(OTHERS["lognormal"], dtype)
                exec(initx.diff(a, b, fresh="*").fix.code, {"model": b})
                after = initx.diff(a, b, fix=False).pairs
                fixes += 1
                left.update((name, str(dtype), x.b, x.message) for x in after if x.differs)
    print(f"{alarms.total()} of {pairs:,} pairs from two seeds differ", *alarms, sep="\n  ")
    print(f"{left.total()} pairs differ after {fixes:,} fixes", *left, sep="\n  ")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 60)
