"""Softmaxes, activations, nans and buffers, however the model's code is written."""

from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, functional, models = torch.nn, torch.nn.functional, import_module("torch_models")
Wired, codes, finding = models.Wired, models.codes, models.finding


def by_hand(q, k, v, scale):
    weights = (q @ k.mT * scale - 20).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


ATTENTIONS = {
    "softmax": lambda q, k, v, scale: (q @ k.mT * scale).softmax(-1) @ v,
    "einsum": lambda q, k, v, scale: (
        functional.softmax(torch.einsum("bid,bjd->bij", q * scale, k), dim=2) @ v
    ),
    "fused": lambda q, k, v, scale: functional.scaled_dot_product_attention(q, k, v, scale=scale),
    "by hand": by_hand,
}


def entropies(report):
    return [row["attention_entropy"] for row in report.rows() if row["attention_entropy"]]


@pytest.mark.parametrize("form", ATTENTIONS)
@pytest.mark.parametrize(
    ("gain", "scale", "cause"), [(1, 1 / 8, None), (1, 1, "√64"), (3, 1 / 8, "Draw")]
)
def test_a_softmax_has_its_entropy_and_its_cause(form, gain, scale, cause):
    def forward(net, x):
        return ATTENTIONS[form](*net.qkv(x).chunk(3, -1), scale)

    model, inputs = Wired(forward, qkv=nn.Linear(64, 192, bias=False)), torch.randn(1, 32, 64)
    nn.init.normal_(model.qkv.weight, std=gain / 8)
    report = initx.check(model, inputs, fix=False)
    q, k, _ = model.qkv(inputs).chunk(3, -1)
    expected = torch.distributions.Categorical(logits=q @ k.mT * scale).entropy().mean().item()
    assert entropies(report) == [pytest.approx(expected, rel=1e-3)]
    told = [f.message for f in report.runs[0].findings if f.code == "attention_saturated"]
    assert [cause in message for message in told] == [True] * bool(cause)


def test_multi_head_attention_is_measured_under_its_mask():
    mask = torch.ones(12, 12, dtype=torch.bool).triu(1)
    attention, inputs = nn.MultiheadAttention(32, 4), torch.randn(12, 1, 32)
    weights = attention(inputs, inputs, inputs, attn_mask=mask, average_attn_weights=False)[1]
    report = initx.check(
        Wired(lambda net, x: net.a(x, x, x, attn_mask=mask)[0], a=attention), inputs
    )
    expected = torch.special.entr(weights).sum(-1).mean().item()
    assert entropies(report) == [pytest.approx(expected, rel=1e-4)]


def test_a_policy_that_is_sure_from_the_start_is_saturated():
    model = Wired(
        lambda net, x: torch.distributions.Categorical(logits=net.pi(x)), pi=nn.Linear(64, 6)
    )
    nn.init.normal_(model.pi.weight)
    assert "attention_saturated" in codes(
        initx.check(model, torch.randn(32, 64), fix=False), "warning"
    )


class Applied(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize("as_module", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.relu().square(),
        lambda x: x * torch.sigmoid(1.702 * x),
        lambda x: functional.leaky_relu(x, 0.5),
        lambda x: 3 * torch.where(x > 0, x, x.exp() - 1),
    ],
)
def test_the_gain_of_any_activation_is_measured(function, as_module):
    def forward(net, x):
        for layer in net.layers:
            x = (net.f if as_module else function)(layer(x))
        return net.head(x)

    parts = {
        "layers": nn.ModuleList(nn.Linear(64, 64, False) for _ in range(3)),
        "head": nn.Linear(64, 1),
    }
    model = Wired(forward, **parts, f=Applied(function))
    for layer in model.layers:
        nn.init.normal_(layer.weight, std=30)
    z = torch.linspace(-9, 9, 100_001, dtype=torch.float64)
    needed = 1 / (function(z).square() * (-z * z / 2).softmax(0)).sum().item()
    assert f"needs √({needed:.3g}/64)" in str(initx.check(model, torch.randn(16, 64), fix=False))


def test_a_result_at_the_address_of_a_freed_one_is_not_taken_for_it():
    """Without a graph nothing holds the tanh's result, and the next tensor may get its memory."""

    @torch.no_grad()
    def gelu(x):
        return x * 0.5 * (1 + torch.tanh(0.8 * x))

    model = nn.Sequential(*(m for _ in range(40) for m in (nn.Linear(8, 8), Applied(gelu))))
    rows = initx.check(model, torch.randn(4, 8), fix=False).rows()
    assert {row["saturated_fraction"] for row in rows} == {None}


@pytest.mark.parametrize(
    ("between", "code", "name"),
    [
        (lambda x: x.log() * 2, "overflow", "log()"),
        (lambda x: (x - x).square().sqrt() + x, "gradient_overflow", "sqrt()"),
    ],
)
def test_a_nan_is_blamed_on_the_operation_that_made_it(between, code, name):
    model = Wired(lambda net, x: net.b(between(net.a(x))), a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    report = initx.check(model, torch.randn(8, 8))
    assert finding(report, code).name == name and report.fix.code is None


@pytest.mark.parametrize(
    ("shape", "use", "reported"),
    [
        ((8,), lambda x, b: x * (torch.arange(6.0)[:, None] * b[None].float()).cos(), True),
        ((1, 6, 8), lambda x, b: x + b[:, :6], True),
        ((8,), lambda x, b: x + b, False),
        ((6, 8), lambda x, b: x + b.copy_(x.detach().mean(0)), False),
    ],
    ids=["frequencies", "positions", "a fixed bias", "a cache"],
)
def test_a_buffer_of_zeros_is_reported_if_the_pass_relies_on_it(shape, use, reported):
    model = Wired(lambda net, x: use(net.a(x), net.table), a=nn.Linear(8, 8))
    model.register_buffer("table", torch.zeros(shape))
    findings = initx.check(model, torch.randn(4, 6, 8)).runs[0].findings
    assert [(f.code, f.name) for f in findings] == [("uninitialized", "table")] * reported


def test_a_tiny_gradient_that_is_true_is_not_taken_for_rounding():
    model = Wired(lambda net, x: net.a(x) + 1e-9 * net.b(x), a=nn.Linear(8, 8), b=nn.Linear(8, 8))
    assert not initx.check(model, torch.randn(8, 8)).runs[0].findings


@pytest.mark.parametrize("dtype", [torch.int64, torch.float32])
def test_token_ids_are_never_told_to_scale(dtype):
    body = models.mlp([32] * 12, models.normal(0.01))[0]
    model = Wired(
        lambda net, ids: net.body(net.table(ids.long())), table=nn.Embedding(900, 32), body=body
    )
    report = initx.check(model, torch.randint(900, (4, 6)).to(dtype), keep="*")
    assert not report.ok and "scale it" not in str(report)
