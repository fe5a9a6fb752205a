"""The catalogue against the installed frameworks. One text is run there and parsed here."""

import inspect

import pytest

from initx.engine.errors import InputError
from initx.engine.frameworks.description import describe, sample
from initx.engine.schemes.catalogue import INCIDENTAL, REQUIRED
from initx.engine.schemes.reading import look_up

MODULES = {"keras": "keras.initializers", "torch": "torch.nn.init", "jax": "jax.nn.initializers"}
NOT_INITIALIZERS = {
    "Initializer",
    "DtypeLikeInexact",
    "get",
    "serialize",
    "deserialize",
    "calculate_gain",
}
DENSE, CONV = (200, 300), (3, 4, 60, 80)


def public_initializers(path):
    package, _, name = path.rpartition(".")
    module = getattr(pytest.importorskip(package), name)
    names = getattr(module, "__all__", [name for name in dir(module) if name[0] != "_"])
    return {
        name: getattr(module, name)
        for name in names
        if name not in NOT_INITIALIZERS and not name.lower().startswith("stft")
    }


@pytest.mark.parametrize(
    "path", [*MODULES.values(), "flax.linen.initializers", "flax.nnx.initializers"]
)
def test_every_public_name_is_known_and_aliases_share_an_entry(path):
    entries = {}
    for name, function in public_initializers(path).items():
        if callable(function):
            entries.setdefault(function, set()).add(look_up(f"{path}.{name}")[0])
    assert len(entries) >= 14
    assert all(len(found) == 1 for found in entries.values())


@pytest.mark.parametrize(("framework", "path"), MODULES.items())
def test_arguments_have_the_frameworks_names_order_and_defaults(framework, path):
    for name, function in public_initializers(path).items():
        entry = look_up(f"{path}.{name}")[0]
        deprecated = framework == "torch" and not name.endswith("_")
        if deprecated or (framework == "jax" and name in ("zeros", "ones")):
            continue
        theirs = {k: p.default for k, p in inspect.signature(function).parameters.items()}
        theirs.pop("tensor", None)
        assert entry.positional == list(theirs), name
        theirs.pop(INCIDENTAL[framework], None)
        for key, default in theirs.items():
            if not key.endswith("_axis"):  # ours follow the layout, so they have no number
                expected = REQUIRED if default is inspect.Parameter.empty else default
                assert entry.parameters[key].default == expected, (name, key)


CALLS = [
    ("keras", "VarianceScaling(3.0, 'fan_avg', 'normal', 1, [2], [0, 3])", CONV),
    ("keras", "GlorotUniform(None, [-1], [0])", CONV),
    ("keras", "LecunNormal(input_axes=[0])", CONV),
    ("keras", "RandomNormal(0.5)", DENSE),
    ("keras", "TruncatedNormal(-1.0, 3.0, 7)", DENSE),
    ("keras", "Orthogonal(-2.0)", CONV),
    ("keras", "IdentityInitializer(0.5)", DENSE),
    ("torch", "kaiming_normal_(weight, 3.0, 'FAN_OUT')", CONV),
    ("torch", "kaiming_uniform(weight, nonlinearity='conv_transpose2d')", CONV),
    ("torch", "xavier_uniform_(weight, torch.nn.init.calculate_gain('leaky_relu'))", CONV),
    ("torch", "trunc_normal_(weight, 1.0, 0.1, 1.5, 2.0)", DENSE),
    ("torch", "orthogonal_(weight, 0.5)", (40, 30, 4, 3)),
    ("torch", "dirac_(weight, 3)", (12, 3, 4)),
    ("torch", "dirac_(weight, 2)", (4, 5, 2, 3, 4)),
    ("torch", "sparse_(weight, 0.07, 2.0)", DENSE),
    ("torch", "eye_(weight)", (5, 3)),
    ("jax", "variance_scaling(3.0, 'fan_geo_avg', 'normal', (0, 1), 3, 2)", CONV),
    ("jax", "kaiming_uniform(-1, (0, 2))", CONV),
    ("jax", "lecun_uniform(out_axis=(1, 2, 3), batch_axis=2)", CONV),
    ("jax", "truncated_normal(2.0, jax.numpy.float32, 0.5, 1.0)", DENSE),
    ("jax", "uniform(-3.0)", DENSE),
    ("jax", "orthogonal(2.0, 2)", CONV),
    ("jax", "delta_orthogonal(2.0, 0)", CONV),
]


@pytest.mark.parametrize(("framework", "call", "shape"), CALLS)
def test_pasted_code_draws_here_what_it_draws_there(framework, call, shape, run_in, assert_alike):
    code = f"{MODULES[framework]}.{call}"
    weights = describe(code, shape).recipe.weights
    assert_alike(run_in(framework, code, shape), sample(code, shape), weights)


REFUSED = [
    ("keras", "VarianceScaling(0.0)", DENSE),
    ("keras", "VarianceScaling(mode='fan_geo_avg')", DENSE),
    ("keras", "HeNormal(input_axes=[2], output_axes=[0])", DENSE),
    ("keras", "HeNormal(0.5)", DENSE),
    ("keras", "Zeros(1)", DENSE),
    ("keras", "Identity()", (4,)),
    ("torch", "xavier_normal_(weight, -1.0)", DENSE),
    ("torch", "kaiming_normal_(weight, nonlinearity='gelu')", DENSE),
    ("torch", "normal_(weight, std=-1.0)", DENSE),
    ("torch", "uniform_(weight, 1.0, 0.0)", DENSE),
    ("torch", "trunc_normal_(weight, std=0.0)", DENSE),
    ("torch", "trunc_normal_(weight, a=1.0, b=-1.0)", DENSE),
    ("torch", "constant_(weight)", DENSE),
    ("torch", "dirac_(weight, 2)", (3, 3, 3)),
    ("torch", "dirac_(weight)", (2,) * 6),
    ("torch", "eye_(weight)", (2, 2, 2)),
    ("jax", "he_normal(in_axis=-2)", (4,)),
    ("jax", "he_normal(in_axis=())", ()),
    ("jax", "he_normal(batch_axis=2)", DENSE),
    ("jax", "variance_scaling(2.0)", DENSE),
    ("jax", "orthogonal(column_axis=2)", DENSE),
    ("jax", "delta_orthogonal(column_axis=2)", CONV),
    ("jax", "delta_orthogonal()", (2,) * 6),
]


@pytest.mark.parametrize(("framework", "call", "shape"), REFUSED)
def test_what_the_framework_refuses_is_refused(framework, call, shape, run_in):
    code = f"{MODULES[framework]}.{call}"
    with pytest.raises((ValueError, TypeError, IndexError, RuntimeError, ZeroDivisionError)):
        run_in(framework, code, shape)
    with pytest.raises(InputError):
        describe(code, shape)
