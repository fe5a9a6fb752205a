"""An experiment: one frozen, validated value that holds every setting."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..arrays import Shape
from ..errors import InputError, unknown
from ..frameworks.remarks import on_layout
from ..kernel import Kernel
from ..network.activations import Activation
from ..network.architecture import Network
from ..notation.data import Data
from ..numbers import dimensions, exact
from ..results.report import summary_of
from ..schemes.scheme import Scheme
from . import memory
from .options import MAX_SCHEMES, OPTIONS

DEFAULT_SCHEMES = ("naive-small", "naive-large:seed_offset=1", "he:seed_offset=2")

_DEFAULTS = {
    "layout": "keras",
    "kernel": "64x64",
    "depth": 50,
    "batch": 256,
    "activation": Activation("relu"),
    "norm": "none",
    "norm_position": "pre",
    "residual": "none",
    "dropout": 0.0,
    "arch": "stack",
    "dtype": "float64",
    "loss": "mse",
    "input_scale": 1.0,
    "trials": 1,
    "seed": 1,
    "data_seed": 0,
}
# Few channels and the padding drain even He over 50 convolutions.
_CONVOLUTION = {"depth": 10, "batch": 16}
_SIDES = {1: 64, 2: 16, 3: 8, 4: 4}
_TRANSFORMER = dict(depth=12, batch=8, heads=4, tokens=32, norm="layer", residual="plain")  # noqa: C408
_RIVALS = {
    "kernel": ("width", "sizes"),
    "width": ("kernel", "sizes"),
    "depth": ("sizes",),
    "sizes": ("kernel", "width", "depth"),
}


@dataclass(frozen=True)
class Experiment:
    schemes: tuple[Scheme, ...]
    network: Network
    batch: int
    dtype: str
    loss: str
    input: Data | None
    input_scale: float
    trials: int
    seed: int
    data_seed: int
    given: dict[str, Any] = field(compare=False, repr=False)
    """The options that the user set; the rest follow the kind of network."""
    notes: tuple[str, ...] = field(compare=False)

    @classmethod
    def parse(cls, init: object = None, /, **options: Any) -> "Experiment":
        """From schemes and options as the user gave them. An option of None takes its default."""
        for name in options.keys() - OPTIONS.keys():
            raise unknown("option", name, OPTIONS)
        given = {
            name: option.read(options[name], name.replace("_", " "))
            for name, option in OPTIONS.items()
            if options.get(name) is not None
        }
        kernel = _kernel(given)
        settings = _defaults(kernel, given.get("arch")) | given
        network, data, notes = _network(kernel, settings, given)
        batch = min(settings["batch"], len(data.rows)) if data else settings["batch"]
        plain = ("dtype", "loss", "input_scale", "trials", "seed", "data_seed")
        experiment = cls(
            (),
            network,
            batch,
            input=data,
            given=given,
            notes=tuple(filter(None, notes)),
            **{k: settings[k] for k in plain},
        )
        _check_sense(experiment)
        experiment = experiment.comparing(_schemes(init))
        if data:
            data.batch(experiment.input_shape)
        return experiment

    @classmethod
    def from_dict(cls, settings: Mapping[str, Any]) -> "Experiment":
        """The inverse of `to_dict`. Defaults stay defaults, so they follow a later change."""
        kernel = Kernel.parse(settings.get("kernel"), settings.get("layout"))
        defaults = {k: _typed(v) for k, v in _defaults(kernel, settings.get("arch")).items()}
        implied = _implied(settings)
        options = {
            name: value
            for name, value in settings.items()
            if name in OPTIONS and name not in implied and _typed(value) != defaults.get(name)
        }
        return cls.parse(settings.get("init"), **options)

    def comparing(self, schemes: Iterable[Scheme]) -> "Experiment":
        """The same network with other schemes."""
        experiment = replace(self, schemes=tuple(schemes))
        if len(experiment.schemes) > MAX_SCHEMES:
            raise InputError(f"more than {MAX_SCHEMES} schemes is past the limit; compare fewer")
        experiment.budget()
        for scheme in experiment.schemes:
            for kernel in self.network.kernels:
                scheme.recipe(kernel)
        return experiment

    def changed(self, **options: Any) -> "Experiment":
        """With some options set anew, or put back to their default by None.

        Options that belonged to the former kind of network are dropped.
        """
        given = overridden(self.given, options)
        kernel = _kernel({k: given[k] for k in ("kernel", "layout") if given.get(k) is not None})
        if len(kernel.window) != len(self.network.kernel.window):
            given["spatial"] = options.get("spatial")
        if "arch" in options:
            given |= {name: options.get(name) for name in ("heads", "tokens")}
        return Experiment.parse(self.schemes, **given)

    def budget(self) -> memory.Budget:
        """How it is to use the memory and the cores. Raises InputError if it cannot fit."""
        return memory.budget(self.network, self.schemes, self.batch, self.dtype, self.trials)

    def noting(self, note: str) -> "Experiment":
        return replace(self, notes=(*self.notes, note))

    @property
    def input_shape(self) -> Shape:
        return self.batch, *self.network.positions, self.network.kernel.inputs

    @property
    def output_shape(self) -> Shape:
        return self.batch, *self.network.positions, self.network.widths[-1]

    def seed_of(self, scheme: Scheme, trial: int = 0) -> int:
        return self.seed + scheme.seed_offset + trial

    def to_dict(self) -> dict[str, Any]:
        """Every setting, under its option's name."""
        network = self.network
        return {
            "init": [str(scheme) for scheme in self.schemes],
            "kernel": list(network.kernel.shape),
            "layout": network.kernel.layout,
            "width": network.width,
            "sizes": list(network.sizes) or None,
            "depth": network.depth,
            "batch": self.batch,
            "spatial": list(network.positions) if network.kernel.window else None,
            "activation": str(network.activation),
            "norm": network.norm,
            "norm_position": network.norm_position,
            "residual": network.residual,
            "dropout": network.dropout,
            "arch": network.arch,
            "heads": network.heads,
            "tokens": network.positions[0] if network.transformer else None,
            "dtype": self.dtype,
            "loss": self.loss,
            "input": str(self.input) if self.input else None,
            "input_scale": self.input_scale,
            "trials": self.trials,
            "seed": self.seed,
            "data_seed": self.data_seed,
        }

    def texts(self) -> dict[str, str]:
        """Each option that applies to this network, as it would be typed."""
        settings = self.to_dict()
        settings["sizes"] = dimensions(self.network.sizes, ",") if self.network.sizes else None
        implied = ("init", *_implied(settings))
        return {k: _typed(v) for k, v in settings.items() if v is not None and k not in implied}

    def command(
        self,
        subcommand: str = "propagate",
        more: Sequence[str] = (),
        own_defaults: Mapping[str, Any] | None = None,
    ) -> str:
        """The shell command that reproduces this experiment, with `more` arguments at its end."""
        inits = tuple(map(str, self.schemes))
        implied = inits == DEFAULT_SCHEMES and "--task" not in more  # a task may have its own
        words = [] if implied else [word for init in inits for word in ("--init", init)]
        defaults = _defaults(self.network.kernel, self.network.arch) | dict(own_defaults or {})
        for name, text in self.texts().items():
            if name not in defaults or text != _typed(defaults[name]):
                words += [OPTIONS[name].flag, text]
        return " ".join(["initx", subcommand, *map(_shell_word, [*words, *more])])

    @property
    def summary(self) -> str:
        """The settings in one line, for a heading."""
        return summary_of(self.to_dict())


def overridden(base: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """`base` with `options` on top, less those of `base` that say the same thing another way."""
    replaced = {name for option in options for name in _RIVALS.get(option, ())}
    return {k: v for k, v in base.items() if k not in replaced} | options


def _implied(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The settings that follow from others."""
    return _RIVALS["sizes"] if settings.get("sizes") else ("width",)


def _schemes(init: object) -> list[Scheme]:
    texts = init if isinstance(init, list | tuple) else [] if init is None else [init]
    return [t if isinstance(t, Scheme) else Scheme.parse(t) for t in texts or DEFAULT_SCHEMES]


def _kernel(given: dict[str, Any]) -> Kernel:
    if sizes := given.get("sizes"):
        if given.keys() & {"kernel", "width"} or given.get("depth") not in (None, len(sizes) - 1):
            raise InputError("sizes set the kernel, the width and the depth; leave those out")
        if given.get("arch") == "transformer":
            raise InputError("a transformer keeps its width, so it takes --width, not --sizes")
        return Kernel.of((), sizes[0], sizes[1], given.get("layout", "keras"))
    square = (given["width"],) * 2 if "width" in given else _DEFAULTS["kernel"]
    kernel = Kernel.parse(given.get("kernel", square), given.get("layout"))
    if "width" in given and kernel.shape != square:
        raise InputError("width is short for a square kernel; give the kernel or the width")
    if len(kernel.shape) < 2:
        raise InputError(f"a kernel needs an input and an output axis, as in 64x64, not {kernel}")
    return kernel


def _defaults(kernel: Kernel, arch: str | None) -> dict[str, Any]:
    if arch == "transformer":
        return _DEFAULTS | _TRANSFORMER
    if rank := len(kernel.window):
        return _DEFAULTS | _CONVOLUTION | {"spatial": (_SIDES.get(rank, 2),) * rank}
    return dict(_DEFAULTS)


def _network(
    kernel: Kernel, settings: dict[str, Any], given: dict[str, Any]
) -> tuple[Network, Data | None, list[str]]:
    """The network, fitted to the user's data if there is any, and notes on what that changed."""
    transformer = settings["arch"] == "transformer"
    if not transformer and given.keys() & {"heads", "tokens"}:
        raise InputError("heads and tokens belong to a transformer; add --arch transformer")
    if "spatial" in given and (transformer or not kernel.window):
        raise InputError("a spatial size needs a convolution's kernel, such as 3x3x16x16")
    if transformer and kernel.window:
        raise InputError(f"a transformer takes a width, not the convolution {kernel}")

    positions = (settings["tokens"],) if transformer else settings.get("spatial", ())
    rank = 1 if transformer else len(kernel.window)
    positions *= rank if len(positions) == 1 else 1
    data, notes = settings.get("input"), [on_layout(kernel)]
    if settings["norm"] == "none" and settings["norm_position"] == "post":
        notes.append("the norm's position has no effect without --norm")
    if data:
        data = data.arranged(rank, "keras" if transformer else kernel.layout)
        *sizes, channels = data.example_shape(rank)
        positions = tuple(sizes)
        kernel = kernel.with_channels(channels, channels if transformer else kernel.outputs)
        where = f" and the {'tokens' if transformer else 'spatial size'} to {dimensions(sizes)}"
        what = f"the first size to {channels}" if "sizes" in given else f"the kernel to {kernel}"
        notes += [*data.notes, f"{data.name} sets {what}{where if sizes else ''}"]
        if kernel.window and min(sizes) <= 4 < channels:
            other = "keras" if kernel.layout == "torch" else "torch"
            notes.append(f"if its axis of {min(sizes)} holds the channels, use --layout {other}")
    if len(positions) != rank:
        raise InputError(
            f"the kernel {kernel} has {rank} window axes, so the spatial size needs {rank} too, "
            f"not {dimensions(positions)}"
        )
    plain = ("depth", "activation", "norm", "norm_position", "residual", "dropout", "arch")
    shared = {name: settings[name] for name in plain}
    if widths := given.get("sizes", ())[1:]:
        shared |= {"sizes": (kernel.inputs, *widths), "depth": len(widths)}
    return Network(kernel, heads=settings.get("heads"), positions=positions, **shared), data, notes


def _check_sense(experiment: Experiment) -> None:
    network = experiment.network
    if network.dropout == 1:
        raise InputError("dropout must be below 1, which would drop every value")
    if network.transformer and network.kernel.inputs != network.width:
        raise InputError(f"a transformer keeps its width, so {network.kernel} must be square")
    if network.heads and network.width % network.heads:
        raise InputError(f"{network.heads} heads do not divide the width of {network.width}")
    if network.norm == "batch" and experiment.batch == 1:
        raise InputError("batch norm needs a batch of 2 or more: one example has no variance")
    if network.norm == "layer" and 1 in network.widths[1:]:
        raise InputError("layer norm needs a width of 2 or more: one unit has no variance")


def _typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return dimensions(value)
    return exact(value) if isinstance(value, float) else str(value)


def _shell_word(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # $'…' is the only quoting that can spell a control character without containing it.
    data = word.encode(errors="surrogateescape")
    return (
        "$'"
        + "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\x{b:02x}" for b in data)
        + "'"
    )
