"""The figures are PyTorch's own, and the model comes back as it was."""

import copy
import gc
import random
from collections import namedtuple
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest

import initx
from initx.engine.results.run import FIGURES

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
models = import_module("torch_models")
Wired = models.Wired


def std(tensor):
    return pytest.approx(tensor.detach().double().std(correction=0).item(), rel=1e-4)


def layers(model, inputs, **options):
    return initx.check(model, inputs, **options).to_dict()["runs"][0]["layers"]


@pytest.mark.parametrize("inplace", [False, True])
def test_figures_match_plain_autograd_also_with_an_in_place_relu(inplace):
    body = nn.Sequential(
        *(nn.Conv2d(3, 6, 3), nn.ReLU(inplace), nn.Conv2d(6, 4, 3), nn.Tanh()),
        *(nn.Conv2d(4, 4, 1), nn.ReLU(inplace)),
    )
    inputs = torch.randn(5, 3, 8, 8)
    rows = layers(Wired(lambda net, x: net.body(x).square().mean(), body=body), inputs)

    outputs = [inputs.clone().requires_grad_()]
    for module in body:
        outputs.append(outputs[-1].relu() if isinstance(module, nn.ReLU) else module(outputs[-1]))
        outputs[-1].retain_grad()
    outputs[-1].square().mean().backward()

    assert [row["name"] for row in rows] == ["input", *(f"body.{i}" for i in range(6))]
    for row, output in zip(rows, outputs, strict=True):
        rms = output.square().mean().sqrt().item()
        variation = output.var(0, correction=0).mean().sqrt().item() / rms
        assert (row["activation_std"], row["gradient_std"]) == (std(output), std(output.grad))
        assert row["activation_mean"] == pytest.approx(output.mean().item(), rel=1e-4)
        assert row["input_variation"] == pytest.approx(variation, rel=1e-3)
        assert row["dead_fraction"] == (output == 0).all(dim=(0, 2, 3)).double().mean().item()
    for index in (0, 2, 4):
        assert rows[index + 1]["weight_std"] == std(body[index].weight)
        assert rows[index + 1]["weight_gradient_std"] == std(body[index].weight.grad)
        assert rows[index + 2]["preactivation_std"] == std(outputs[index + 1])


def test_functions_attention_and_repeated_calls_each_get_a_layer():
    def forward(net, x):
        x = functional.relu(net.shared(x))
        return net.shared(net.attention(x, x, x)[0])

    model = Wired(forward, attention=nn.MultiheadAttention(8, 2), shared=nn.Linear(8, 8))
    inputs = torch.randn(5, 4, 8)
    rows = layers(model, inputs)
    assert [row["name"] for row in rows] == ["input", "shared", "relu()", "attention", "shared"]
    hidden = model.shared(inputs).relu()
    assert rows[2]["activation_std"] == std(hidden)
    assert rows[3]["activation_std"] == std(model.attention(hidden, hidden, hidden)[0])
    assert rows[4]["activation_std"] == std(model(inputs))


@dataclass
class Boxed:
    value: object


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: (None, [y, y.argmax()]),
        lambda y: {"count": 3, "value": y},
        namedtuple("Named", "value"),
        Boxed,
        lambda y: SimpleNamespace(value=y),
        lambda y: torch.distributions.Normal(y, 1.0),
    ],
)
def test_an_output_may_come_in_any_container(wrap):
    model = Wired(lambda net, x: wrap(net.layer(x)), layer=nn.Linear(64, 64))
    assert layers(model, torch.randn(64, 64))[1]["gradient_std"] == pytest.approx(1, abs=0.05)


def test_a_final_layer_norm_does_not_silence_the_gradient():
    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64))
    inputs = torch.randn(64, 64)
    # The norm divides by its input's std, forward and back.
    expected = 1 / model[0](inputs).std().item()
    assert layers(model, inputs)[1]["gradient_std"] == pytest.approx(expected, rel=0.08)


def test_inputs_may_be_a_tuple_keywords_integers_or_a_shape():
    model = nn.Bilinear(4, 6, 8)
    first, second = torch.randn(9, 4), torch.randn(9, 6)
    for given in ((first, second), {"input2": second, "input1": first}):
        rows = layers(model, given)
        assert [row["activation_std"] for row in rows] == [std(first), std(model(first, second))]
    table = nn.Sequential(nn.Embedding(7, 4), nn.Linear(4, 4))
    report = initx.check(table, input_shape=(3, 5), vocabulary=7)
    assert report.ok and report.experiment["input_dtype"] == "int64"
    assert np.isfinite(report.runs[0].gradient_decades)


def test_a_dict_a_packed_sequence_and_numpy_arrays_reach_the_model_as_it_takes_them():
    class Features(nn.Linear):
        def forward(self, batch):
            return super().forward(batch["x"])

    rows, other = np.random.default_rng(0).normal(size=(2, 9, 4))
    x, y = torch.tensor(rows).float(), torch.tensor(other).float()
    packed = nn.utils.rnn.pack_padded_sequence(x[..., None], [9, 7, 3, 2])
    for model, given, output in [
        (features := Features(4, 6), {"x": x}, features({"x": x})),
        (bilinear := nn.Bilinear(4, 4, 6), (rows, other), bilinear(x, y)),
        (gru := nn.GRU(1, 6), packed, gru(packed)[0].data),
    ]:
        assert layers(model, given, fix=False)[1]["activation_std"] == std(output)


@pytest.mark.parametrize(
    ("arrange", "axes"),
    [
        (lambda y: y.permute(0, 2, 3, 1), (0, 1, 2)),
        (lambda y: y.flatten(2).mT, (0, 1)),
        (lambda y: torch.cat([y, y], 1), (0, 2, 3)),
        (lambda y: (2 * y.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), (0, 2, 3)),
    ],
    ids=["channels last", "tokens", "joined", "there and back"],
)
def test_dead_units_are_counted_by_channel_wherever_the_channels_have_gone(arrange, axes):
    model = Wired(lambda net, x: arrange(net.conv(x)).relu(), conv=nn.Conv2d(3, 8, 1))
    model.conv.bias.data[:4] = -9
    inputs = torch.randn(4, 3, 8, 8)
    expected = (model(inputs) == 0).all(dim=axes).double().mean().item()
    assert layers(model, inputs)[-1]["dead_fraction"] == expected == 0.5


def test_a_default_bias_is_not_taken_for_a_normal_one_of_its_size():
    model = nn.Sequential(nn.Linear(128, 32), nn.Linear(32, 128))
    nn.init.normal_(model[1].bias, std=0.05)
    rows = initx.check(model, torch.randn(4, 128)).parameters
    assert [row["consistent_with"] for row in rows[1::2]] == [[], ["random_normal"]]


def _state(model):
    hooks = [len(m._forward_hooks) + len(m._forward_pre_hooks) for m in model.modules()]
    return {
        "values": {name: value.tolist() for name, value in model.state_dict().items()},
        "identity": [(id(t), t.data_ptr()) for t in (*model.parameters(), *model.buffers())],
        "gradients": [None if p.grad is None else p.grad.tolist() for p in model.parameters()],
        "trainable": [p.requires_grad for p in model.parameters()],
        "modes": [module.training for module in model.modules()],
        "hooks": (hooks, [len(p._backward_hooks or ()) for p in model.parameters()]),
        "random": (torch.get_rng_state().tolist(), random.getstate(), str(np.random.get_state())),
    }


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("mode", ["train", "eval"])
def test_the_model_is_left_as_it_was_even_after_a_fix_or_a_crash(mode, crashes):
    def forward(net, ids):
        net.calls += 1
        output = net.body(net.table(ids) * (1 + random.random() + np.random.rand()))
        return output.reshape(-7) if crashes else output

    body = nn.Sequential(
        nn.BatchNorm1d(16), nn.Dropout(), *models.mlp([16] * 6, models.normal(2))[0]
    )
    model = Wired(forward, table=nn.Embedding(9, 16, max_norm=1), body=body, calls=0)
    body[1].eval()
    body[2].bias.requires_grad_(False)
    body[4].weight.grad = torch.ones(16, 16)
    body.register_forward_hook(lambda *_: None)
    before = _state(model)
    if crashes:
        with pytest.raises(initx.InputError, match="your code failed"):
            initx.check(model, torch.arange(9), mode=mode)
    else:
        assert initx.check(model, torch.arange(9), mode=mode).fix.ok
    assert _state(model) == before and model.calls == 0


def test_the_input_is_left_as_it_was():
    inputs = torch.randn(8, 4)
    before = inputs.clone()
    initx.check(nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 4)), inputs)
    assert inputs.equal(before) and not inputs.requires_grad


def test_the_seed_alone_decides_the_result():
    model, inputs = nn.Sequential(nn.Linear(8, 8), nn.Dropout()), torch.randn(8, 8)
    first = layers(model, inputs, seed=5)
    torch.manual_seed(123)
    with torch.no_grad():
        assert layers(model, inputs, seed=5) == first != layers(model, inputs, seed=6)


def test_the_report_keeps_figures_and_histograms_and_no_tensor():
    from initx.engine.check.check import check

    def tensors():
        gc.collect()
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    model, inputs = models.mlp([16] * 5, models.normal(2))
    before = tensors()
    run = check(model, inputs, histograms=True).runs[0]
    assert tensors() <= before
    assert set(FIGURES) <= run.figures.keys()
    totals = {of: counted.total for (of, layer), counted in run.histograms.items() if layer == 1}
    assert totals == {"activation": 32 * 16, "gradient": 32 * 16, "weight": 16 * 16}
    assert run.histograms["activation", 2].zeros == (model[:2](inputs) == 0).sum()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_other_precisions_are_measured_as_they_are(dtype):
    model, inputs = (part.to(dtype) for part in models.mlp([32] * 5, models.he))
    assert layers(model, inputs)[-1]["activation_std"] == std(model(inputs))


def test_checkpointed_layers_are_measured_like_plain_ones():
    from torch.utils.checkpoint import checkpoint

    body, inputs = models.mlp([16] * 4, models.he)
    plain = layers(Wired(lambda net, x: net.body(x), body=body), inputs.requires_grad_())
    for reentrant in (True, False):

        def forward(net, x, reentrant=reentrant):
            return checkpoint(net.body, x, use_reentrant=reentrant)

        assert layers(Wired(forward, body=body), inputs) == plain


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_recurrent_layer_in_a_checkpoint_has_the_report_that_it_has_outside(kind):
    from torch.utils.checkpoint import checkpoint

    body, inputs = getattr(nn, kind)(4, 8, batch_first=True), torch.randn(8, 40, 4)
    plain, inside = (
        initx.check(Wired(forward, body=body), inputs).to_dict()
        for forward in (
            lambda net, x: net.body(x)[0][:, -1],
            lambda net, x: checkpoint(net.body, x, use_reentrant=False)[0][:, -1],
        )
    )
    assert inside == plain


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("stances", [True, False], ids=["today", "before 2.6"])
def test_a_compiled_model_has_the_figures_of_the_plain_one(monkeypatch, stances):
    if not stances:
        monkeypatch.delattr(torch.compiler, "set_stance", raising=False)
    model, inputs = models.mlp([8] * 4)
    plain, compiled = (
        initx.check(net, inputs, fix=False).runs[0].figures
        for net in (model, torch.compile(model, backend=pytest.fail))
    )
    np.testing.assert_equal(compiled, plain)


def test_weights_that_are_stored_in_float8_are_judged_like_their_values_in_float32():
    torch.manual_seed(0)
    narrow, inputs = (torch.randn(16, 16) / 4).to(torch.float8_e4m3fn), torch.randn(32, 16)
    runs = []
    for weight in (narrow, narrow.float()):
        model = Wired(
            lambda net, x: net.head((x @ net.weight.float()).relu()), head=nn.Linear(16, 4)
        )
        model.weight = nn.Parameter(weight, requires_grad=False)
        runs += initx.check(model, inputs, fix=False).runs
    assert [run.verdict for run in runs] == ["stable", "stable"]


def test_a_lazy_model_is_checked_and_stays_lazy():
    model = nn.Sequential(*(m for _ in range(10) for m in (nn.LazyLinear(32), nn.ReLU())))
    report = initx.check(model, torch.randn(8, 5))
    assert not report.ok and report.fix.ok
    assert model[0].has_uninitialized_params()
    assert copy.deepcopy(model)(torch.randn(2, 7)).shape == (2, 32)


def test_a_model_may_ask_for_its_inputs_gradient():
    def forward(net, x):
        x.requires_grad = True
        return torch.autograd.grad(net.body(x).sum(), x, create_graph=True)[0]

    body, inputs = models.mlp([4, 16, 1], activation=nn.Tanh)
    assert initx.check(Wired(forward, body=body), inputs).ok


def test_a_constant_example_input_is_replaced_with_a_note():
    report = initx.check(models.mlp([8] * 3, models.he)[0], torch.zeros(4, 8))
    assert report.ok and "one value throughout" in report.notes[0]


@pytest.mark.parametrize(
    ("model", "inputs", "options", "words"),
    [
        (lambda: "model", None, {}, "takes a torch.nn.Module"),
        (lambda: nn.Linear(2, 2), None, {}, "needs inputs"),
        (lambda: nn.Linear(2, 2), "text", {}, "inputs must be a tensor"),
        (lambda: nn.Linear(2, 2), torch.full((2, 2), torch.nan), {}, "nan"),
        (nn.Identity, torch.eye(2), {}, "nothing to measure"),
        (lambda: nn.Sequential(torch.jit.script(nn.ReLU())), torch.eye(2), {}, "TorchScript"),
        (torch.inference_mode()(lambda: nn.Linear(2, 2)), torch.eye(2), {}, "inference_mode"),
        (lambda: nn.Linear(2, 2), torch.eye(3), {}, "your code failed"),
        (lambda: nn.Linear(2, 2), torch.eye(2), {"mode": "test"}, "mode"),
        (lambda: nn.Linear(2, 2), torch.eye(2), {"seed": -1}, "seed"),
        (lambda: nn.Linear(2, 2), torch.eye(2), {"device": "abacus"}, "unknown device"),
        (lambda: nn.Linear(2, 2), torch.eye(2), {"device": "meta"}, "not available"),
        (lambda: nn.Linear(2, 2), None, {"input_shape": "99999x99999"}, "past the limit"),
        (lambda: nn.Embedding(2, 2), None, {"input_shape": "2x2"}, "--vocabulary"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_bad_input_gets_one_line(model, inputs, options, words):
    with pytest.raises(initx.InputError, match=words) as raised:
        initx.check(model(), inputs, **options)
    assert "\n" not in str(raised.value)
