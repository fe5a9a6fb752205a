"""`propagate` and `check` share a judge, and each of its allowances is needed."""

import itertools
from importlib import import_module

import pytest

import initx
from initx.engine.check.examination import Examination
from initx.engine.diagnosis import drift
from initx.engine.models.adapter import Setup, subject_of

torch = pytest.importorskip("torch")
nn = torch.nn
models, twins = import_module("torch_models"), import_module("torch_twins")

STRUCTURES = [
    {},
    {"norm": "batch"},
    {"norm": "layer", "norm_position": "post"},
    {"residual": "plain"},
    {"residual": "plain", "norm": "rms"},
]
SCHEMES = itertools.cycle(["he", "torch.default", "normal:std=1", "lecun_normal"])
NETWORKS = [
    (next(SCHEMES), {"activation": activation, "depth": 16} | structure)
    for activation in [*twins.ACTIVATIONS, "leaky_relu:slope=0.5"]
    for structure in STRUCTURES
]


def both(scheme, options):
    options = {"width": 32, "batch": 32, "loss": "random"} | options
    return initx.propagate(scheme, **options), initx.check(
        *twins.twin(scheme, **options), fix=False
    )


@pytest.mark.parametrize(("scheme", "options"), NETWORKS, ids=str)
def test_a_simulated_network_and_its_pytorch_twin_get_the_same_ok(scheme, options):
    simulated, checked = both(scheme, options)
    assert simulated.ok == checked.ok, (simulated, checked)


# Each `ok` is what a short training run shows; docs/accuracy.md has the accuracies.
@pytest.mark.parametrize(
    ("scheme", "options", "ok"),
    [
        ("he", {"norm": "batch", "depth": 30, "width": 64, "batch": 64}, True),
        ("he", {"norm": "batch", "depth": 60, "width": 64, "batch": 64}, False),
        ("he", {"norm": "layer", "depth": 10, "input_scale": 255}, True),
        ("torch.default", {"depth": 6}, True),
        ("torch.default", {"depth": 20}, False),
    ],
    ids=str,
)
def test_both_agree_with_training(scheme, options, ok):
    assert [report.ok for report in both(scheme, options)] == [ok, ok]


@pytest.mark.parametrize(
    ("activation", "needs"),
    [("leaky_relu:slope=0.5", "needs √(1.6/32)"), ("tanh", "needs √(1.23/32)")],
)
def test_both_ask_for_the_same_gain(activation, needs):
    for report in both("naive-small", {"activation": activation, "depth": 8}):
        assert needs in report.runs[0].findings[0].message


def _pooled():
    """Averaging 65,536 positions of an odd activation leaves little, as it should."""
    stem = nn.Conv1d(4, 8, 1, bias=False), nn.Tanh(), nn.AdaptiveAvgPool1d(1), nn.Flatten()
    head = nn.Linear(8, 8, bias=False), nn.Tanh(), nn.Linear(8, 2)
    return nn.Sequential(*stem, *head), torch.randn(4, 4, 65536)


def _long_stream():
    """Each branch adds the same vector, so the stream outgrows √n only by a little."""
    branch = twins.Residual(1, nn.LayerNorm(16), nn.Linear(16, 16), nn.Tanh())
    return nn.Sequential(*[branch] * 400), torch.randn(4, 16)


def _quiet_branch():
    """GPT-2's small weights, twice in a row, inside a residual branch."""
    steps = models.mlp([64] * 5, models.normal(0.005))[0]
    return twins.Residual(1, *steps), torch.randn(8, 64)


def _loud_before_a_norm():
    linear = nn.Linear(64, 64)
    nn.init.normal_(linear.weight, std=50)
    return nn.Sequential(linear, nn.LayerNorm(64), nn.Linear(64, 4)), torch.randn(8, 64)


def _scaled_inside():
    body, inputs = models.mlp([64] * 4, models.he)
    return models.Wired(lambda net, x: net.body(x / 1000), body=body), 1000 * inputs


def _tiny_head():
    model, inputs = models.mlp([64] * 4, models.he, nn.Identity)
    return models.changed((model, inputs), "4.weight", lambda p: p.mul_(1e-4))


def _trained_to_be_loud():
    """Units of unlike size, as training leaves them, and activations as large as GPT-2's."""
    model, inputs = models.mlp([64] * 6, models.he)
    for layer in model[::2]:
        layer.weight.data *= 3 * (0.7 * torch.randn(64, 1)).exp()
    return model, inputs


def _faint_level():
    """A pyramid's level that hardly counts, on a feature that another level reads as well."""

    def forward(net, x):
        first = net.first(x).relu()
        strong = net.heads[0](first)
        return 1e-4 * net.heads[1](net.deep(first).relu()).sum(-1), strong

    heads = nn.ModuleList(nn.Linear(16, 4) for _ in range(2))
    parts = {"first": nn.Linear(16, 16), "deep": nn.Linear(16, 16)}
    return models.Wired(forward, heads=heads, **parts), torch.randn(8, 16)


def _narrow_passage():
    """A quantizer's codebook is tiny, and the decoder's first norm makes up for that."""

    def forward(net, x):
        x = (net.b(net.a(x).relu()) / 100).relu()
        return net.head(net.norm(net.c(x)).relu())

    layers = {name: nn.Linear(64, 64, bias=False) for name in ("a", "b", "c", "head")}
    return models.Wired(forward, norm=nn.LayerNorm(64, eps=1e-12), **layers), torch.randn(8, 64)


def _quiet_then_normed():
    """Each norm scales the gradient up by as much as the small weights scale the signal down."""
    small = models.mlp([64] * 4, models.normal(0.02))[0]
    layers = nn.Linear(64, 64), nn.ReLU(), *small, nn.LayerNorm(64, eps=1e-12), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(64, 4)), torch.randn(8, 64)


NEEDED_BY = {
    "_faint_start": _faint_level,
    "_restored": _narrow_passage,
    "_unit_scale": _scaled_inside,
    "_pooling": _pooled,
    "_stream": _long_stream,
    "_norms": lambda: models.mlp([64] * 32, models.he, norm=nn.BatchNorm1d),
    "_sensitivity": _quiet_then_normed,
    "_head": _tiny_head,
    "_short_branch": _quiet_branch,
    "_normed": _loud_before_a_norm,
    "_training": _trained_to_be_loud,
}


@pytest.mark.parametrize("rule", drift.ALLOWANCES + drift.EXEMPTIONS, ids=lambda r: r.__name__)
def test_each_allowance_has_a_sound_model_that_is_judged_worse_without_it(rule, monkeypatch):
    torch.manual_seed(0)
    trace = subject_of(*NEEDED_BY[rule.__name__](), Setup()).trace(seed=1)

    def worst():
        severities = [found.severity for found in Examination(trace).drifts]
        return max(map([None, "warning", "error"].index, severities), default=0)

    allowed = worst()
    assert Examination(trace).ok
    for table in ("ALLOWANCES", "EXEMPTIONS"):
        monkeypatch.setattr(drift, table, [r for r in getattr(drift, table) if r is not rule])
    assert worst() > allowed
