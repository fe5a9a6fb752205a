"""Where each kind of initializer is used and where it fails, whatever a framework calls it."""

import math

from .distributions import TruncatedNormal
from .rules import Recipe, Scaling

FAMILIES = {
    "Variance scaling": {
        "he": "He et al. 2015. The choice for ReLU: the 2 makes up for the half that ReLU "
        "removes. Too hot for tanh; too cold for deep GELU or SiLU stacks.",
        "glorot": "Glorot and Bengio 2010. Balances both passes for tanh and linear layers. "
        "Under ReLU it halves the variance at every layer.",
        "lecun": "LeCun 1998. Keeps the variance through a linear layer, and is what SELU "
        "needs. Under ReLU it halves the variance at every layer.",
        "variance_scaling": "The rule behind LeCun, Glorot and He. fan_in steadies the forward "
        "pass, fan_out the backward pass. It fails when the scale does not suit the activation.",
        "siren": "Sitzmann et al. 2020. For the sine activation with the same omega, on "
        "coordinates from −1 to 1. Under any other activation it vanishes. layer=first describes "
        "the first layer.",
    },
    "Fixed distribution": {
        "normal": "Transformers use std 0.02 and lean on normalization. It ignores the width, "
        "so in a plain stack it suits one width only.",
        "uniform": "Used for embeddings. It ignores the width, and a range that is not centred "
        "on 0 adds up over the fan-in.",
        "truncated_normal": "A normal without outliers, as in BERT. The cut makes the std "
        "smaller than asked, and it ignores the width.",
        "sparse": "Martens 2010. Few inputs per unit keep tanh from saturating. It ignores the "
        "width, and the default std vanishes.",
    },
    "Linear algebra": {
        "orthogonal": "Saxe et al. 2014. Keeps every vector's length; used for recurrent "
        "kernels and very deep stacks. ReLU needs gain √2.",
        "delta_orthogonal": "Xiao et al. 2018. Orthogonal at the window's centre, so padding "
        "loses nothing. Convolutions only; ReLU needs gain √2.",
        "mirrored": "Balduzzi et al. 2017, “looks linear”. Pairs each unit with its negative, so "
        "that a stack of ReLU, GELU or SiLU starts as a linear map and learns at any depth. It "
        "needs every layer mirrored. layer=first describes a first layer that changes the width.",
        "identity": "Passes the input through; used in ReLU recurrent nets. It mixes nothing, "
        "and leaves extra outputs at zero.",
    },
    "Constant": {
        "zeros": "Right for biases and for the end of a residual branch. As the weights of a "
        "plain stack it passes neither signal nor gradient.",
        "constant": "Right for a norm's scale or a forget gate's bias. As weights it makes "
        "every unit the same, and training keeps them so.",
    },
    "Layer default": {
        "keras.default": "What a fresh Dense or Conv layer gets: glorot_uniform and zero "
        "biases. Deep ReLU stacks vanish.",
        "torch.default": "What a fresh Linear or Conv layer gets: a sixth of He's variance, and "
        "random biases that hide a dying signal.",
        "flax.default": "What a fresh Dense or Conv layer gets: lecun_normal and zero biases. "
        "Deep ReLU stacks vanish.",
    },
    "Preset": {
        "naive-small": "The classic first try. At width 64 under ReLU, each layer keeps a "
        "twentieth of the signal.",
        "naive-large": "The classic overcorrection. At width 64 under ReLU, each layer "
        "multiplies the signal by 8.",
    },
}

NOTES = {
    topic: (family, note) for family, notes in FAMILIES.items() for topic, note in notes.items()
}
"""Each topic's family and note."""

_SCALES = {
    1 / 3: "a sixth of He's, as in a fresh PyTorch layer",
    9 / 16: "PyTorch's gain for SELU, which needs a scale of 1 to normalize itself",
    1.0: "which keeps the variance through a linear layer, and suits SELU and a shallow tanh stack",
    2.0: "the choice for ReLU",
    25 / 9: "PyTorch's gain for tanh, which holds the signal while the gradient grows",
}
_STEADIES = {"fan_in": "the forward pass", "fan_out": "the backward pass"}
_ISOMETRIC = ("orthogonal", "delta_orthogonal", "identity", "mirrored")


def note_on(topic: str, recipe: Recipe, gain: float) -> str:
    """The note for a scheme whose arguments give this recipe. `gain` is all that multiplies it."""
    weights, usual = recipe.weights, NOTES[topic][1]
    if not weights.std:
        return NOTES["constant" if weights.mean else "zeros"][1]
    if topic == "siren":
        return usual if gain == 1 else f"{usual} Its gain of {gain:.3g} departs from the paper."
    if topic in _ISOMETRIC:
        return usual if gain == 1 else _on_gain(topic, abs(gain))
    if recipe.scaling:
        return _on_scaling(recipe.scaling, recipe.scaling.scale * gain * gain)

    width = 2 / weights.rms / weights.rms
    note = f"It ignores the width: a plain ReLU stack holds only at a fan-in near {width:,.0f}."
    if not 1 <= width < 1e9:
        note = f"It ignores the width, and is too {'small' if width > 1 else 'large'} for any."
    if abs(weights.mean) > 1e-3 * weights.std:
        note = f"It ignores the width, and its mean of {weights.mean:.3g} adds up over the fan-in."
    elif math.isclose(weights.std, 0.02, rel_tol=0.15):
        note = f"Transformers use this size, and lean on normalization. {note}"
    if isinstance(weights, TruncatedNormal):
        kept = weights.std / weights.scale
        cut = f"makes the std {kept:.3g} of that asked" if kept < 0.9995 else "is too far to matter"
        note += f" The cut {cut}."
    return note


def _on_scaling(scaling: Scaling, scale: float) -> str:
    """A scale s keeps the variance under a leaky ReLU of slope a if s = 2 / (1 + a²)."""
    known = (text for usual, text in _SCALES.items() if math.isclose(scale, usual, rel_tol=2e-3))
    meaning = next(known, "")
    if not meaning and 1 < scale < 2:
        meaning = f"which suits a leaky ReLU of slope {math.sqrt(2 / scale - 1):.2g}"
    meaning = meaning or f"too {'large' if scale > 2 else 'small'} for a deep plain stack"
    note = f"These arguments give a variance of {scale:.3g}/{scaling.mode}, {meaning}."
    if not math.isclose(scale, 2, rel_tol=2e-3):
        note += f" Under ReLU each layer multiplies the variance by {scale / 2:.3g}."
    return f"{note} {scaling.mode} steadies {_STEADIES.get(scaling.mode, 'both passes in part')}."


def _on_gain(topic: str, gain: float) -> str:
    note = f"At this gain, each layer multiplies the signal's size by {gain:.4g}"
    if topic == "mirrored":
        return f"{note} under ReLU, where a gain of 1 keeps it. It needs every layer mirrored."
    if topic == "identity":
        return f"{note}. It mixes nothing, and leaves extra outputs at zero."
    if math.isclose(gain * gain, 2, rel_tol=2e-3):
        return f"{note}, which makes up for the half of the variance that ReLU removes."
    return f"{note} before its activation. ReLU needs √2, and a deep tanh stack just over 1."
