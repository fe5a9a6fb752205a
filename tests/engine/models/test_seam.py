"""The wiring, the judge and the repair need a Trace, and no framework."""

import math
import subprocess
import sys

import numpy as np

from initx.engine.check.examination import Examination
from initx.engine.check.repair.permits import Permits
from initx.engine.check.repair.proposals import Proposer
from initx.engine.kernel import Kernel
from initx.engine.models.trace import Layer, Parameter, Trace, Use
from initx.engine.network.activations import Activation
from initx.engine.results.statistics import Moments
from initx.engine.weights.summary import summarize
from initx.engine.weights.tensors import Tensor

WIDTH = 64


def relu_stack(gains):
    """Each matrix multiplies the signal, and the gradient, by its gain over √2."""
    rng, factors = np.random.default_rng(0), [gain / math.sqrt(2) for gain in gains]
    layers, parameters = [], {}

    def add(name, passed, **facts):
        parents = frozenset({len(layers) - 1} - {-1})
        layer = Layer(name, len(layers), parents, signal=True, size=8 * WIDTH, width=WIDTH, **facts)
        for key in ("std", "rms"):
            layer.figures[f"activation_{key}"] = math.prod(factors[:passed])
            layer.figures[f"gradient_{key}"] = math.prod(factors[passed:])
        layers.append(layer)

    add("input", 0)
    for index, gain in enumerate(gains):
        name, values = f"fc{index}.weight", rng.normal(0, gain / math.sqrt(WIDTH), WIDTH**2)
        tensor = Tensor(name, Kernel((WIDTH, WIDTH)), "float32", summarize([values]))
        parameters[name] = Parameter(tensor, trainable=True, gradient=Moments(0, 1, 1))
        add(f"fc{index}", index + 1, uses=[Use(name, "matrix", True, False, WIDTH)])
        add(f"relu{index}", index + 1, activation=Activation("relu").profile)
    return Trace(tuple(layers), frozenset({len(layers) - 1}), parameters, (), None, None, "float32")


def judged_by_hand():
    he = math.sqrt(2)
    assert not Examination(relu_stack([he] * 6)).findings
    examination = Examination(relu_stack([he, he, 1000 * he, he, he, he]))
    assert ("exploding", "fc2") in [(f.code, f.name) for f in examination.findings]
    ((name, change),) = Proposer(examination, Permits(examination, ())).local().items()
    assert name == "fc2.weight" and math.isclose(change.factor, 1 / 1000, rel_tol=0.05)


def test_a_trace_written_by_hand_is_judged_and_mended_with_no_framework_loaded():
    barred = "import sys; sys.modules.update(torch=None, jax=None, keras=None)"
    program = f"{barred}; import runpy; runpy.run_path({__file__!r})['judged_by_hand']()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
