"""Where each kind of initializer is used and where it fails, whatever a framework calls it."""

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
