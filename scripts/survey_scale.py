"""Whether `initx scale` blames the right layer, and what it costs: python scripts/survey_scale.py

Needs the `dev` extra and the `mup` package. It exits 1 on a wrong verdict or a passed limit.
Name `verdicts`, `mup`, `frameworks` or `cost` to run only those.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from models.widths import BASE, CLASSES, MLP, VARIANTS, Rules, Transformer, build, culprit
from torch import nn

import initx

SEEDS = range(1, 6)
WIDTHS, STEPS, COST_LIMIT = (64, 128, 256, 512), 3, 2.0


def surveyed(title: str, builder: Callable[[int], tuple], expected: tuple[str, str] | None) -> bool:
    """Prints the range of the culprit's slope, or of all own updates' where there is none."""
    right, slopes, blamed = 0, [], set()
    for seed in SEEDS:
        result = initx.scale(builder, seed=seed)
        found = [(finding.name, finding.rule) for finding in result.findings]
        # Only the standard parametrization breaks several rules.
        right += (found[:1] if "standard" in title else found) == [expected] * bool(expected)
        blamed |= {" ".join(pair) for pair in found}
        layers = [x for x in result.layers if not expected or x.name == expected[0]]
        key = "size" if expected and "attention" in expected[1] else "own_update"
        slopes += [x.slopes[key] for x in layers if x.slopes[key] is not None]
    span = f"{min(slopes):+.2f} to {max(slopes):+.2f}"
    print(f"{title:44}{right} of {len(SEEDS)}  {span}  {', '.join(sorted(blamed))}", flush=True)
    return right == len(SEEDS)


def verdicts() -> Iterator[bool]:
    for kind in (MLP, Transformer):
        for name, rules in VARIANTS.items():
            if kind is Transformer or "attention" not in name:
                title = f"{kind.__name__}, {name}"
                yield surveyed(title, partial(build, kind, rules), culprit(kind, name))
    yield surveyed("MLP, µP, batch 2,048", partial(build, MLP, Rules(), batch=2048), None)


def by_the_package(kind: type[nn.Module], optimizer: str, width: int) -> tuple:
    import mup

    def made(width: int) -> nn.Module:
        model = kind(width, Rules())
        model.head = mup.MuReadout(width, CLASSES)
        return model

    model = mup.set_base_shapes(made(width), made(BASE), delta=made(2 * BASE))
    inputs = torch.randn(64, 32) if kind is MLP else torch.randint(100, (8, 16))
    make = getattr(mup, optimizer, None) or getattr(torch.optim, optimizer)
    return model, inputs, make(model.parameters(), lr=0.1 if "SGD" in optimizer else 1e-3)


def mup() -> Iterator[bool]:
    for kind in (MLP, Transformer):
        for optimizer in ("MuAdam", "MuSGD", "Adam"):
            expected = culprit(kind, "unscaled hidden rates") if optimizer == "Adam" else None
            title = f"{kind.__name__}, mup with {optimizer}"
            yield surveyed(title, partial(by_the_package, kind, optimizer), expected)


def frameworks() -> Iterator[bool]:
    """One seed and one broken rule each, since every width is compiled anew."""
    os.environ.setdefault("KERAS_BACKEND", "jax")
    from models.widths_jax import BUILDERS, CULPRITS

    for builder, rule in zip(BUILDERS, ("attention", "multiplier", "rates", "rates"), strict=True):
        for broken, expected in (("", None), (rule, CULPRITS[rule])):
            result = initx.scale(partial(builder, broken), widths=WIDTHS[:3])
            found = [(finding.name, finding.rule) for finding in result.findings]
            print(
                f"{builder.__name__}, {f'without {broken}' if broken else 'µP'}: {found}",
                flush=True,
            )
            yield found == [expected] * bool(expected)


def bare(builder: Callable[[int], tuple]) -> None:
    for width in WIDTHS:
        model, inputs, optimizer = builder(width)
        for _ in range(STEPS):
            logits = model(inputs).flatten(0, -2)
            nn.functional.cross_entropy(logits, torch.arange(len(logits)) % CLASSES).backward()
            optimizer.step()
            optimizer.zero_grad()


def bare_in_flax(builder: Callable[[int], tuple]) -> None:
    import jax
    import optax

    for width in WIDTHS:
        model, x, rule = builder(width)

        def loss(params, model=model, x=x):
            return -jax.nn.log_softmax(model.apply({"params": params}, x))[..., 0].mean()

        @jax.jit
        def step(params, state, rule=rule, loss=loss):
            changes, state = rule.update(jax.grad(loss)(params), state, params)
            return optax.apply_updates(params, changes), state

        params = jax.jit(model.init)(jax.random.key(1), x)["params"]
        state = jax.jit(rule.init)(params)
        for _ in range(STEPS):
            params, state = jax.block_until_ready(step(params, state))


def compared(title: str, plain: Callable[..., object], builder: object, turns: int) -> bool:
    """The two sides take turns, so that a busy machine slows both. The first turn warms up."""
    seconds: dict[Callable[..., object], list[float]] = {plain: [], initx.scale: []}
    for _ in range(1 + turns):
        for work, taken in seconds.items():
            start = time.process_time()
            work(builder)
            taken.append(time.process_time() - start)
    theirs, ours = (statistics.median(taken[1:]) for taken in seconds.values())
    print(f"{title}: {ours:.3f} s, which is {ours / theirs:.2f} times {theirs:.3f} s", flush=True)
    return ours <= COST_LIMIT * theirs


def cost() -> Iterator[bool]:
    from models.widths_jax import linen

    for kind, batch in ((MLP, 64), (MLP, 512), (Transformer, 8)):
        builder = partial(build, kind, Rules(), batch=batch)
        yield compared(f"{kind.__name__}, batch {batch}", bare, builder, turns=5)
    yield compared("Flax, with compiling", bare_in_flax, partial(linen, ""), turns=1)


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = [
        part
        for part in (verdicts, mup, frameworks, cost)
        if part.__name__ in sys.argv or not sys.argv[1:]
    ]
    results = [passed for part in parts for passed in part()]
    sys.exit(not all(results))
