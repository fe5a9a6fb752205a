"""Every option of an experiment, declared once.

The command line's flags, the Python API's keywords and the explorer's form all come from here.
"""

from dataclasses import dataclass

from ..kernel import read_layout
from ..network.activations import FUNCTIONS, Activation
from ..network.precision import FORMATS
from ..notation import syntax
from ..notation.data import Data
from ..schemes.scheme import MAX_SEED

MAX_DEPTH = 100_000
MAX_BATCH = 1_000_000
MAX_TRIALS = 10_000
MAX_SCHEMES = 64
MAX_COMPARED = 6
"""Schemes in the explorer."""


@dataclass(frozen=True)
class Option:
    name: str
    metavar: str
    help: str
    read: syntax.Reader
    choices: tuple[str, ...] = ()

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def _choice(name: str, help: str, *words: str, **synonyms: str) -> Option:
    return Option(
        name, "NAME", f"{help}: {', '.join(words)}.", syntax.choice(*words, **synonyms), words
    )


def _dtype(given: object, what: str) -> str:
    """Also `fp16`, `torch.float16`, or the type itself."""
    short = {"fp64": "float64", "fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
    read = syntax.choice(*FORMATS, **short, double="float64", half="float16")
    return str(read(str(getattr(given, "__name__", given)).rpartition(".")[2], what))


_size = syntax.whole(1, syntax.MAX_AXIS)
_seed = syntax.whole(0, MAX_SEED)

OPTIONS = {
    option.name: option
    for option in (
        Option(
            "kernel",
            "SHAPE",
            "The layer to stack: 64x64 (default), 784x256, 5x5x3x6.",
            lambda given, what: given,  # read together with the layout
        ),
        Option(
            "layout",
            "NAME",
            "How shapes are read: keras (default; in, out last) or torch (out, in first).",
            read_layout,
            ("keras", "torch"),
        ),
        Option("width", "N", "Short for --kernel NxN.", _size),
        Option(
            "sizes",
            "N,N,...",
            "Dense layers that differ, from the input on: 784,512,128,10.",
            syntax.sizes(
                MAX_DEPTH + 1,
                "the input's width and then each layer's, as in 784,1024,10",
                fewest=2,
            ),
        ),
        Option(
            "depth",
            "N",
            "Layers: 50, or 10 for convolutions and 12 for transformers.",
            syntax.whole(1, MAX_DEPTH),
        ),
        Option(
            "batch",
            "N",
            "Examples: 256, or 16 for convolutions and 8 for transformers.",
            syntax.whole(1, MAX_BATCH),
        ),
        Option("spatial", "SHAPE", "A convolution's input size: 16x16 in 2-D.", syntax.shape),
        Option(
            "activation",
            "NAME",
            "relu (default), tanh, gelu, leaky_relu:slope=0.2; see `initx list`.",
            Activation.parse,
            tuple(FUNCTIONS),
        ),
        _choice(
            "norm",
            "Normalization (none, or layer for transformers)",
            *("none", "batch", "layer", "rms"),
            batchnorm="batch",
            layernorm="layer",
            rmsnorm="rms",
        ),
        _choice("norm_position", "Before (default) or after the activation", "pre", "post"),
        _choice(
            "residual",
            "Skip connections (none, or plain for transformers)",
            *("none", "plain", "scaled", "zero"),
        ),
        Option("dropout", "P", "Inverted dropout after the activation.", syntax.number(0, 1)),
        _choice("arch", "The architecture", "stack", "transformer", mlp="stack"),
        Option("heads", "N", "A transformer's attention heads: 4.", _size),
        Option("tokens", "N", "A transformer's sequence length: 32.", _size),
        Option(
            "dtype",
            "NAME",
            f"The format of stored values: {', '.join(FORMATS)}.",
            _dtype,
            tuple(FORMATS),
        ),
        _choice("loss", "What starts the backward pass", "mse", "random"),
        Option("input", "FILE", "Real data as the batch: .npy, .npz or CSV.", Data.read),
        Option("input_scale", "X", "Multiplies the input: 1.", syntax.number(0, strict=True)),
        Option(
            "trials",
            "N",
            "Seeds to run; more than 1 gives the median and a 5-95% band.",
            syntax.whole(1, MAX_TRIALS),
        ),
        Option("seed", "N", "Seed of the weights: 1.", _seed),
        Option("data_seed", "N", "Seed of the input and the target: 0.", _seed),
    )
}
