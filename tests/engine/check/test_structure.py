"""Findings follow from what a model computes, and not from its names or its containers."""

from importlib import import_module

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")

WIDTH, BLOCKS = 32, 5

NAMES = st.sampled_from(["{}", "fc{}", "fc_{}", "block{}-1", "x{}y"]).map(
    lambda pattern: [pattern.format(number) for number in range(32)]
) | st.permutations([a + b for a in "abcd" for b in "stuvwxyz"])

FAULTS = {
    "none": lambda weight: None,
    "loud": lambda weight: weight.mul_(100),
    "quiet": lambda weight: weight.mul_(0.01),
    "zero": torch.Tensor.zero_,
    "constant": lambda weight: weight.fill_(0.1),
}


class Skip(nn.Module):
    def __init__(self, branch):
        super().__init__()
        self.branch = branch

    def forward(self, x):
        return x + self.branch(x)


def build(kind, fault, place, names=None, extras=()):
    """`extras` says how often to wrap each layer in turn, and whether to add an identity."""
    torch.manual_seed(0)
    extras, matrices = iter(extras), []

    def linear():
        matrices.append(layer := nn.Linear(WIDTH, WIDTH, bias=False))
        models.he(layer.weight)
        return layer

    def chain(layers):
        container = nn.Sequential()
        for name, layer in zip(names or map(str, range(32)), layers, strict=False):
            wraps, identity = next(extras, (0, False))
            layer = nn.Sequential(layer, nn.Identity()) if identity else layer
            for _ in range(wraps):
                layer = nn.Sequential(layer)
            container.add_module(name, layer)
        return container

    blocks = {
        "plain": lambda: [linear(), nn.ReLU()],
        "normed": lambda: [linear(), nn.BatchNorm1d(WIDTH), nn.ReLU()],
        "residual": lambda: [Skip(chain([nn.LayerNorm(WIDTH), linear(), nn.GELU(), linear()]))],
    }
    layers = [layer for _ in range(BLOCKS) for layer in blocks[kind]()]
    model = chain([nn.Flatten(), *layers, nn.Linear(WIDTH, 4)])
    FAULTS[fault](matrices[place].weight.data)
    return model, torch.randn(16, 2, WIDTH // 2)


def findings(model, inputs):
    """Each with the position of the parameter that it blames."""
    order = [name for name, _ in model.named_parameters()]
    return [
        (f.code, f.severity, f.cause.remedy, f.cause.blamed and order.index(f.cause.blamed))
        for f in initx.check(model, inputs, fix=False).runs[0].findings
    ]


@settings(max_examples=60)
@given(
    st.sampled_from(["plain", "normed", "residual"]),
    st.sampled_from(list(FAULTS)),
    st.integers(0, BLOCKS - 1),
    NAMES,
    st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=10, max_size=30),
)
def test_renaming_wrapping_and_identities_change_no_finding(kind, fault, place, names, extras):
    plain = findings(*build(kind, fault, place))
    assert findings(*build(kind, fault, place, names, extras)) == plain
    assert plain or fault in ("none", "zero")  # a zero at the end of a branch is sound


@pytest.mark.parametrize("pattern", ["fc{}", "fc_{}", "block3-{}"])
def test_a_loud_matrix_is_unlike_its_peers_under_any_name(pattern):
    model, inputs = build("normed", "loud", 2, [pattern.format(n) for n in range(32)])
    found = models.finding(initx.check(model, inputs, fix=False), "unlike_peers")
    assert found.cause.blamed == f"{pattern.format(7)}.weight"


@pytest.mark.parametrize("loud", [False, True])
def test_queries_that_all_start_small_are_by_design_and_still_have_peers(loud):
    """T5 draws them 1/√d as large as its keys and values."""

    def attend(net, x):
        q, k, v = (layer(net.norm(x)) for layer in (net.q, net.k, net.v))
        return x + net.out(nn.functional.scaled_dot_product_attention(q, k, v))

    def block():
        parts = {name: nn.Linear(WIDTH, WIDTH, bias=False) for name in ("q", "k", "v", "out")}
        parts["q"].weight.data /= 10
        return models.Wired(attend, norm=nn.LayerNorm(WIDTH), **parts)

    model = nn.Sequential(*(block() for _ in range(4)))
    model[2].q.weight.data *= 10 if loud else 1  # as large as a key
    found = initx.check(model, torch.randn(4, 8, WIDTH), fix=False).runs[0].findings
    assert [f.name for f in found] == (["2.q.weight"] if loud else [])
