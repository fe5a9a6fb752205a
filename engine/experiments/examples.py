"""Ready-made experiments, each with two sentences on what to look at."""

from dataclasses import dataclass, field
from typing import Any

from ..notation import syntax
from .experiment import DEFAULT_SCHEMES, Experiment, overridden
from .options import MAX_SCHEMES


@dataclass(frozen=True)
class Example:
    title: str
    text: str
    init: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)


EXAMPLES = {
    "default": Example(
        "Too small, too large, and He",
        "Over 50 layers naive-small loses 61 decades and naive-large gains 45, while he stays "
        "near 1. Step through the histograms: the shapes stay, and only the scales run away.",
        DEFAULT_SCHEMES,
    ),
    "tanh": Example(
        "Five classic schemes under tanh",
        "naive-small vanishes, and naive-large pins tanh at ±1, which looks steady while its "
        "gradient explodes. LeCun and Glorot fade slowly, and He's gradient creeps up.",
        ("naive-small", "naive-large", "lecun_normal", "glorot_uniform", "he_normal"),
        {"activation": "tanh"},
    ),
    "glorot-vs-he": Example(
        "Glorot against He under ReLU",
        "ReLU drops half of the variance at every layer, and Glorot does not make up for it, so "
        "it loses about 7 decades. He's factor of 2 is the whole difference.",
        ("glorot_normal", "he_normal"),
        {"width": 128},
    ),
    "race": Example(
        "Stable is not enough",
        "All three keep both passes through 50 ReLU layers, so all are stable. In a race (R in the "
        "explorer, or initx train) only mirrored learns well, since the others blur the inputs.",
        ("he", "orthogonal:gain=1.414", "mirrored"),
        {"batch": 64, "dtype": "float32", "seed": 3},
    ),
    "symmetric": Example(
        "All-equal weights",
        "With every weight at 1/64 the activation std is flat from layer 1, yet all 64 units are "
        "copies of one. With zeros, nothing gets through at all.",
        ("constant:value=0.015625", "zeros", "he"),
    ),
    "overflow": Example(
        "Overflow at depth 400",
        "naive-large's sum of squares passes float64 at layer 165, long before its values do at "
        "layer 335. naive-small rounds to all zeros at layer 259.",
        DEFAULT_SCHEMES,
        {"depth": 400},
    ),
    "frameworks": Example(
        "The frameworks' defaults",
        "None of the three defaults carries a gradient through 30 ReLU layers. PyTorch's "
        "activations look flat, but only its biases hold them up: the input no longer matters.",
        ("keras.default", "torch.default", "flax.default", "he_normal"),
        {"depth": 30},
    ),
    "batchnorm": Example(
        "BatchNorm's gradient",
        "BatchNorm holds the activations steady, whatever the weights' size. The gradient still "
        "grows about 1.2 times a layer, for both schemes alike.",
        ("he", "naive-large"),
        {"norm": "batch", "width": 128},
    ),
    "residual": Example(
        "A residual stream",
        "Each block adds a branch as large as the stream, so under he the mean square doubles "
        "every block. A gain of 1/√50 on the branches, as --residual scaled gives, holds it.",
        ("he", "he:gain=0.1414"),
        {"residual": "plain", "width": 128},
    ),
    "gpt2": Example(
        "GPT-2's scaling",
        "With every weight at std 0.02, the stream's mean square grows about 280 times over 48 "
        "blocks. GPT-2 scales each branch by 1/√(2·48), much as a gain of 0.32 on both of its "
        "matrices does here, and then it grows 3 times.",
        ("normal:std=0.02", "normal:std=0.02,gain=0.32"),
        {"arch": "transformer", "width": 128, "depth": 48, "batch": 2, "activation": "gelu"}
        | {"input_scale": 0.028},
    ),
    "float16": Example(
        "Half precision",
        "float16 spans only 12 decades, so naive-large overflows at layer 5 and naive-small is "
        "all zeros from layer 7. he stays between the two marked limits.",
        DEFAULT_SCHEMES,
        {"dtype": "float16", "depth": 20},
    ),
}

_read_name = syntax.choice(*EXAMPLES)


def experiment_from(
    init: object = None, example: object = None, last: object = None, **options: Any
) -> Experiment:
    """An experiment as the user gave it. Schemes and options replace those of an example."""
    if last is not None:
        count = syntax.whole(1, MAX_SCHEMES)(last, "last")
        init = init[-count:] if isinstance(init, list | tuple) else init
    if example is None:
        return Experiment.parse(init, **options)
    chosen = EXAMPLES[_read_name(example, "example")]
    given = {name: value for name, value in options.items() if value is not None}
    experiment = Experiment.parse(init or chosen.init, **overridden(chosen.options, given))
    return experiment if init or given else experiment.noting(chosen.text)
