"""Whole networks against PyTorch's autograd on the same weights, and against known figures."""

import math

import numpy as np
import pytest

import initx

DEPTH, BATCH = 4, 6


def in_pytorch(o):
    """Each layer's figures, for the settings `o` and weights of std 0.3 from the seed."""
    torch = pytest.importorskip("torch")
    from torch_network import layer_outputs

    positions = o["spatial"] or ([o["tokens"]] if o["tokens"] else [])
    widths = o["sizes"] or o["kernel"][-2:]
    data, rng, drawn = np.random.default_rng(0), np.random.default_rng(1), [[]]
    h = torch.tensor(data.standard_normal((BATCH, *positions, widths[0])), requires_grad=True)
    target = torch.tensor(data.standard_normal((BATCH, *positions, widths[-1])))

    def parameters(shape):
        drawn[-1].append(torch.tensor(rng.standard_normal(shape) * 0.3, requires_grad=True))
        return drawn[-1][-1], 0

    outputs = [h]
    for h in layer_outputs(o, outputs[0], parameters):
        h.retain_grad()
        outputs.append(h)
        drawn.append([])
    drawn.pop()
    ((h - target).square().sum() / (2 * BATCH)).backward()

    def std(*tensors):
        return float(torch.cat([t.detach().flatten() for t in tensors]).std(correction=0))

    return {
        "activation_std": [std(h) for h in outputs],
        "gradient_std": [std(h.grad) for h in outputs],
        "weight_std": [math.nan, *(std(*weights) for weights in drawn)],
        "weight_gradient_std": [math.nan, *(std(*(w.grad for w in ws)) for ws in drawn)],
    }


SHAPES = [
    {"kernel": "5x8"},
    {"kernel": "40x40"},
    {"sizes": "5,8,8,3,6"},
    {"kernel": "3x2x3x4", "spatial": "5x4"},
    {"kernel": "4x4x4", "spatial": "6"},
    {"kernel": "3x1x2x2x3", "spatial": "3x2x3"},
    {"arch": "transformer", "width": 8, "heads": 2, "tokens": 5},
]
BLOCKS = [
    {"activation": "relu"},
    {"activation": "tanh", "norm": "batch"},
    {"activation": "gelu", "norm": "layer", "norm_position": "post"},
    {"activation": "silu", "norm": "rms", "residual": "plain"},
    {"activation": "relu", "norm": "batch", "norm_position": "post", "residual": "scaled"},
    {"activation": "elu", "norm": "none", "residual": "zero"},
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("block", BLOCKS, ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_figure_is_that_of_pytorchs_autograd(shape, block):
    report = initx.propagate("normal:std=0.3", depth=DEPTH, batch=BATCH, **shape, **block)
    for key, expected in in_pytorch(report.experiment).items():
        np.testing.assert_allclose(report.runs[0].figures[key], expected, rtol=1e-8, err_msg=key)


def over_seeds(seeds, scheme, **options):
    schemes = [f"{scheme}{',' if ':' in scheme else ':'}seed_offset={n}" for n in range(seeds)]
    return initx.propagate(schemes, loss="random", dtype="float32", **options).runs


def per_layer(runs, first, last):
    """The factor by which the gradient's RMS grows a layer, going back from `last` to `first`."""
    growth = [run.at("gradient_rms", first) / run.at("gradient_rms", last) for run in runs]
    return np.mean(np.power(growth, 1 / (last - first)))


def mean_square(runs, layer):
    return np.mean([run.at("activation_rms", layer) ** 2 for run in runs])


@pytest.mark.parametrize(
    ("id", "norm", "position", "batch"),
    [
        ("batchnorm-256", "batch", "pre", 256),
        ("batchnorm-8", "batch", "pre", 8),
        ("ln_pre", "layer", "pre", 64),
        ("ln_post", "layer", "post", 64),
        ("rms_post", "rms", "post", 64),
    ],
)
def test_a_norm_grows_the_gradient_by_its_known_factor(id, norm, position, batch, assert_reference):
    runs = over_seeds(6, "he", width=512, depth=30, batch=batch, norm=norm, norm_position=position)
    assert_reference(id, per_layer(runs, 10, 30))


@pytest.mark.parametrize(
    ("id", "options", "root"),
    [
        ("res-double", {"residual": "plain", "depth": 20}, 20),
        ("res-preln", {"residual": "plain", "norm": "layer"}, 1),
        ("res-prebn", {"residual": "plain", "norm": "batch"}, 1),
        ("res-1/sqrtL", {"residual": "scaled"}, 1),
        ("fixup-skipinit", {"residual": "zero", "depth": 5}, 1),
    ],
)
def test_a_residual_stream_grows_by_its_known_factor(id, options, root, assert_reference):
    runs = over_seeds(6, "he", width=512, batch=32, **options)
    assert_reference(id, (mean_square(runs, runs[0].depth) / mean_square(runs, 0)) ** (1 / root))
    assert all(run.ok for run in runs) == (id != "res-double")


@pytest.mark.parametrize(
    ("id", "residual"), [("gpt2-scaled-0", "plain"), ("gpt2-scaled-1", "scaled")]
)
def test_gpt2s_stream_has_its_known_size(id, residual, assert_reference):
    options = {"arch": "transformer", "width": 128, "batch": 2, "activation": "gelu"}
    options |= {"input_scale": 0.02 * math.sqrt(2), "residual": residual}
    sizes = [mean_square(over_seeds(4, "normal:std=0.02", depth=n, **options), n) for n in (12, 48)]
    assert_reference(id, sizes)


@pytest.mark.parametrize(
    ("id", "activation", "gain", "depth"),
    [
        ("selu-net", "selu", 1, 100),
        ("tanh-5/3", "tanh", 5 / 3, 50),
        ("sigmoid-net", "sigmoid", 1, 20),
    ],
)
def test_a_plain_stack_has_its_known_figures(id, activation, gain, depth, assert_reference):
    options = {"width": 256, "batch": 128, "depth": depth, "activation": activation}
    # The factors are those at the variance's fixed point, which takes some layers to reach.
    runs = over_seeds(8, f"normal:std={gain / 16}", **options)
    figures = [
        np.mean([run.at("activation_std", depth) for run in runs]),
        per_layer(runs, 5, depth),
    ]
    assert_reference(id, figures[1] if activation == "sigmoid" else figures)


def test_delta_orthogonal_loses_nothing_at_the_border(assert_reference):
    options = {"kernel": "3x3x32x32", "spatial": "8x8", "depth": 200, "batch": 2}
    runs = initx.propagate("delta_orthogonal", activation="linear", **options).runs
    assert_reference("delta-orthogonal", mean_square(runs, 200) / mean_square(runs, 0))


def test_inverted_dropout_keeps_the_mean_and_raises_the_mean_square():
    plain, dropped = (initx.propagate("he", width=256, depth=1, dropout=p).runs for p in (0, 0.2))
    assert dropped[0].at("activation_mean", 1) == pytest.approx(
        plain[0].at("activation_mean", 1), rel=0.02
    )
    assert mean_square(dropped, 1) / mean_square(plain, 1) == pytest.approx(1 / 0.8, rel=0.02)


def test_even_attention_has_the_entropy_of_a_uniform_choice():
    (run,) = initx.propagate("normal:std=1e-9", arch="transformer", tokens=8, depth=1).runs
    assert run.at("attention_entropy", 1) == pytest.approx(np.log(np.arange(1, 9)).mean())
