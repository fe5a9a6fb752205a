"""Code that draws a scheme's distribution in each framework.

The Keras and JAX entries are expressions that give an initializer; the PyTorch entry is statements
that fill a tensor. Each is for the weight in its own framework's layout. In order of preference an
entry is the scheme's own call, the same rule over that framework's fans (which stays right for
other shapes), or the distribution with its numbers written out.
"""

import math
from dataclasses import replace

from ..kernel import Kernel
from ..schemes.catalogue import REQUIRED
from ..schemes.distributions import CUT_STD, Constant
from ..schemes.rules import Scaling
from ..schemes.scheme import Scheme
from . import written_out
from .calls import call, jax_call, keras_call, literal, torch_call

Code = dict[str, str | None]

_CLASSICS = {(2.0, "fan_in"): "he", (1.0, "fan_avg"): "glorot", (1.0, "fan_in"): "lecun"}
_ENDINGS = {"truncated_normal": "normal", "uniform": "uniform"}
_TORCH_FANS = {
    "fan_in": "weight[0].numel()",
    "fan_out": "weight[:, 0].numel()",
    "fan_avg": "((weight[0].numel() + weight[:, 0].numel()) / 2)",
    "fan_geo_avg": "(weight[0].numel() * weight[:, 0].numel()) ** 0.5",
}


def snippets(scheme: Scheme, kernel: Kernel, *, same_shape: bool = True) -> Code:
    """Code for the weights, or None where a framework cannot draw them.

    Without `same_shape` the other frameworks store this weight in a shape of their own, as they do
    a depthwise kernel, so they would count other fans: their numbers are written out.
    """
    recipe = scheme.recipe(kernel)
    scaling = _portable(scheme, kernel) if same_shape else None
    code: Code = {}
    for framework, by_rule in _BY_RULE.items():
        own = scheme.entry.native and framework == scheme.framework
        code[framework] = (
            (own and _own_call(scheme, kernel))
            or (scaling and by_rule(scaling))
            or written_out.WRITERS[framework](recipe.weights, "weight", kernel.keras_shape)
        )
    return code


def bias_snippets(scheme: Scheme, kernel: Kernel) -> Code:
    """The same for a tensor named `bias`; empty if the scheme leaves the bias at zero."""
    bias = scheme.recipe(kernel).bias
    writers = written_out.WRITERS.items()
    return {name: write(bias, "bias", (kernel.outputs,)) for name, write in writers if bias}


def _own_call(scheme: Scheme, kernel: Kernel) -> str | None:
    """The scheme as its framework spells it, unless it leans on something that initx adds."""
    entry, arguments = scheme.entry, scheme.arguments
    if entry.name == "default" or (scheme.gain != 1 and "gain" not in entry.parameters):
        return None
    if "sparsity" in arguments:  # it must keep every digit, as it does when written out
        return None
    if scheme.axes and kernel.layout != scheme.layout:
        return None
    parameters = entry.parameters
    required = [arguments[k] for k in parameters if parameters[k].default is REQUIRED]
    given = {
        key: arguments[key]
        for key, parameter in parameters.items()
        if parameter.default not in (REQUIRED, arguments[key])
    }
    if scheme.framework == "keras":
        return keras_call(entry.name, **given)
    if scheme.framework == "torch":
        return torch_call(entry.name, "weight", *required, **given)
    single = {k: v[0] for k, v in given.items() if isinstance(v, tuple) and len(v) == 1}
    return jax_call(entry.name, *required, **given | single)


def _portable(scheme: Scheme, kernel: Kernel) -> Scaling | None:
    """The scheme's rule with its gain, if every framework would apply it to the same fans."""
    recipe = scheme.recipe(kernel)
    if not recipe.scaling or isinstance(recipe.weights, Constant):
        return None
    if scheme.axes or len(kernel.shape) < 2 or not kernel.size:
        return None
    scale = recipe.scaling.scale * scheme.gain * scheme.gain
    # JAX holds the variance in float32, whose range ends before that of the weights.
    return replace(recipe.scaling, scale=float(literal(scale))) if 1e-20 < scale < 1e20 else None


def _classic(scaling: Scaling) -> str | None:
    name, ending = _CLASSICS.get((scaling.scale, scaling.mode)), _ENDINGS.get(scaling.distribution)
    return f"{name}_{ending}" if name and ending else None


def _keras(scaling: Scaling) -> str | None:
    if name := _classic(scaling):
        return keras_call(name)
    if scaling.mode == "fan_geo_avg":
        return None
    word = "untruncated_normal" if scaling.distribution == "normal" else scaling.distribution
    return keras_call("variance_scaling", scaling.scale, scaling.mode, word)


def _jax(scaling: Scaling) -> str | None:
    if name := _classic(scaling):
        return jax_call(name)
    return jax_call("variance_scaling", scaling.scale, scaling.mode, scaling.distribution)


def _torch(scaling: Scaling) -> str | None:
    scale, mode, distribution = scaling.scale, scaling.mode, scaling.distribution
    over_fan = f"{_TORCH_FANS[mode]}) ** 0.5"
    if distribution == "truncated_normal":
        return (
            f"std = ({literal(scale)} / {over_fan} / {literal(CUT_STD)}\n"
            "torch.nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)"
        )
    if mode == "fan_avg":
        gain = {"gain": math.sqrt(scale)} if scale != 1 else {}
        return torch_call(f"xavier_{distribution}", "weight", **gain)
    known = {2.0: 'nonlinearity="relu"', 1.0: 'nonlinearity="linear"', 0.333333333: "a=5**0.5"}
    if scale in known and mode != "fan_geo_avg":
        arguments = ["weight", *(['mode="fan_out"'] if mode == "fan_out" else []), known[scale]]
        return call(f"torch.nn.init.kaiming_{distribution}_", *arguments)
    if distribution == "normal":
        return f"std = ({literal(scale)} / {over_fan}\ntorch.nn.init.normal_(weight, std=std)"
    return (
        f"limit = ({literal(3 * scale)} / {over_fan}\ntorch.nn.init.uniform_(weight, -limit, limit)"
    )


_BY_RULE = {"keras": _keras, "torch": _torch, "jax": _jax}
