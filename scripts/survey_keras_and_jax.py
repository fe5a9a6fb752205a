"""Holds `check` for Keras, Flax and Equinox against PyTorch, sound models, and a bare pass.

    python scripts/survey_keras_and_jax.py ports [LIBRARY...]
    python scripts/survey_keras_and_jax.py applications [NAME...]
    python scripts/survey_keras_and_jax.py cost [MODEL...]

Keras runs on JAX, unless KERAS_BACKEND says otherwise. It exits 1 if a target is missed.
"""

import os
import subprocess
import sys
import time

import numpy as np
from models import ports

import initx

os.environ.setdefault("KERAS_BACKEND", "jax")

APPLICATIONS = {
    **dict.fromkeys(("MobileNet", "MobileNetV2", "ResNet50", "ResNet50V2", "VGG16"), False),
    **dict.fromkeys(("MobileNetV3Small", "EfficientNetB0", "ConvNeXtTiny"), True),
}
"""Each with whether it rescales pixels from 0 to 255 itself."""


def survey_ports(libraries):
    met = True
    for name, expected in ports.NETWORKS.items():
        network = ports.network(name)
        reference = initx.check(*ports.in_torch(*network), fix=False)
        codes = [code for code, _ in ports.alarms(reference)]
        met &= expected in codes if expected else not codes
        print(f"{name}: {', '.join(codes) or 'no alarm'}")
        for library in libraries or ports.PORTS:
            report = initx.check(*ports.PORTS[library](*network), fix=False)
            ours, theirs = ports.figures(report), ports.figures(reference)
            error = (np.abs(ours - theirs) / np.where(theirs, theirs, 1)).max()
            same = ports.alarms(report) == ports.alarms(reference)
            met &= same and error < 1e-4
            findings = "the same findings" if same else ports.alarms(report)
            print(f"  {library:8} stds within {error:.0e}, {findings}", flush=True)
    return met


def application(name):
    import keras

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, input_shape=(96, 96, 3))
    rng, shape = np.random.default_rng(0), (4, 96, 96, 3)
    return model, np.float32(
        rng.uniform(0, 255, shape) if APPLICATIONS[name] else rng.normal(size=shape)
    )


def survey_applications(names):
    met = True
    for name in names or APPLICATIONS:
        report = initx.check(*application(name), fix=False)
        met &= report.ok
        print(f"{name}: {report.experiment['depth']} layers, {report.runs[0].verdict}", flush=True)
        for finding in report.runs[0].findings:
            print(f"  {finding.severity} {finding.code}: {finding.message}", flush=True)
    return met


def scanned():
    import jax
    from flax import linen as nn

    class Block(nn.Module):
        @nn.compact
        def __call__(self, x, _):
            x += nn.MultiHeadAttention(4)(nn.LayerNorm()(x))
            return x + nn.Dense(128)(nn.gelu(nn.Dense(512)(nn.LayerNorm()(x)))), None

    class Transformer(nn.Module):
        @nn.compact
        def __call__(self, ids):
            stack = nn.scan(
                Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=12
            )
            return nn.Dense(1000)(nn.LayerNorm()(stack()(nn.Embed(1000, 128)(ids), None)[0]))

    ids = np.random.default_rng(0).integers(1000, size=(4, 32))
    return Transformer().bind(jax.jit(Transformer().init)(jax.random.key(0), ids)), (ids,)


TIMED = {
    "linen transformer, 12 scanned blocks": scanned,
    "nnx transformer, 2 blocks": lambda: ports.in_nnx(*ports.network("sound transformer")),
    "equinox lstm": lambda: ports.in_equinox(*ports.network("sound lstm")),
    "keras MobileNet": lambda: application("MobileNet"),
}


def bare(model, given):
    """A jitted forward and backward pass, as each library's users write it."""
    import jax

    def total(output):
        return sum((leaf**2).mean() for leaf in jax.tree.leaves(output))

    if hasattr(model, "stateless_call"):
        learned, rest = (
            [v.value for v in x] for x in (model.trainable_variables, model.non_trainable_variables)
        )
        step = jax.value_and_grad(
            lambda p, rest, x: total(model.stateless_call(p, rest, x, training=True)[0])
        )
        return jax.jit(step)(learned, rest, given)
    if hasattr(model, "unbind"):
        module, variables = model.unbind()
        return jax.jit(jax.value_and_grad(lambda v, x: total(module.apply(v, *x))))(
            variables, given
        )
    if eqx := sys.modules.get("equinox"):
        return eqx.filter_jit(eqx.filter_value_and_grad(lambda m, x: total(jax.vmap(m)(*x))))(
            model, given
        )
    nnx = sys.modules["flax.nnx"]
    return nnx.jit(nnx.value_and_grad(lambda m, x: total(m(*x))))(model, given)


def time_one(name, how):
    """In a process of its own, so that nothing has been compiled."""
    import jax

    import initx.engine.check.check
    import initx.engine.models.jax.subject

    model, given = TIMED[name]()
    start = time.perf_counter(), time.process_time()
    if how == "bare":
        jax.block_until_ready(bare(model, given))
    else:
        initx.check(model, given, fix=False)
    print(time.perf_counter() - start[0], time.process_time() - start[1])


def survey_cost(names):
    met = True
    for name in (n for n in TIMED if not names or n.split()[0] in names):
        runs = [[sys.executable, __file__, "time", name, how] for how in ("bare", "check")]
        plain, checked = (np.float64(subprocess.check_output(run).split()) for run in runs)
        ratios = checked / plain
        met &= ratios[1] <= 2
        seconds = f"bare {plain[1]:.1f} s of CPU, check {checked[1]:.1f} s"
        print(
            f"{name}: {seconds}, ratio {ratios[1]:.2f} ({ratios[0]:.2f} by the clock)", flush=True
        )
    return met


if __name__ == "__main__":
    surveys = {"ports": survey_ports, "applications": survey_applications, "cost": survey_cost}
    if sys.argv[1:2] == ["time"]:
        time_one(*sys.argv[2:])
    elif sys.argv[1:] and sys.argv[1] in surveys:
        sys.exit(not surveys[sys.argv[1]](sys.argv[2:]))
    else:
        sys.exit(__doc__)
