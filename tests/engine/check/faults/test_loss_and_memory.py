import math
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, functional, models = torch.nn, torch.nn.functional, import_module("torch_models")
Wired, codes, finding = models.Wired, models.codes, models.finding


def test_a_dict_of_losses_is_summed():
    def forward(net, x):
        return {"classes": net.a(x).square().mean(), "boxes": net.b(x).abs().mean()}

    model, inputs = Wired(forward, a=nn.Linear(8, 8), b=nn.Linear(8, 4)), torch.randn(8, 8)
    report = initx.check(model, inputs)
    assert report.loss["value"] == pytest.approx(sum(model(inputs).values()).item())
    assert not report.runs[0].findings


@pytest.mark.parametrize(
    ("head", "shape", "arrange", "axis"),
    [
        (lambda: nn.Linear(64, 20), (8, 64), lambda y: y, 1),
        (lambda: nn.Linear(64, 20), (4, 6, 64), lambda y: y.transpose(1, 2), 1),
        (lambda: nn.Conv1d(64, 20, 1), (4, 64, 6), lambda y: y, 1),
        (lambda: nn.Conv2d(64, 20, 1), (4, 64, 3, 5), lambda y: y, 1),
        (lambda: nn.Conv2d(64, 20, 1), (4, 64, 3, 5), lambda y: y.permute(0, 2, 3, 1), 3),
    ],
)
def test_plain_logits_are_recognized_in_any_layout(head, shape, arrange, axis):
    model, inputs = Wired(lambda net, x: arrange(net.head(x)), head=head()), torch.randn(shape)
    nn.init.normal_(model.head.weight)
    report = initx.check(model, inputs, fix=False)
    expected = -model(inputs).log_softmax(axis).mean().item()
    assert (report.loss["classes"], report.loss["cross_entropy"]) == (
        20,
        pytest.approx(expected, rel=1e-4),
    )
    assert finding(report, "initial_loss").name == "head"


def test_large_outputs_of_an_ordinary_head_are_a_fault_only_of_an_unscaled_input():
    model = Wired(lambda net, x: net.head(30 * x), head=nn.Linear(64, 20))
    assert not initx.check(model, torch.randn(8, 64)).runs[0].findings
    report = initx.check(model.head, 30 * torch.randn(8, 64))
    assert report.ok and report.fix.code is None and "Scale it to about 1" in report.fix.reason


def test_a_temperature_is_not_put_down_to_the_head():
    def forward(net, x):
        return functional.cross_entropy(net.head(x) / 1e-3, torch.arange(8))

    fix = initx.check(Wired(forward, head=nn.Linear(64, 20)), torch.randn(8, 64)).fix
    assert fix.code is None and "temperature" in fix.reason


@pytest.mark.skipif(not hasattr(functional, "linear_cross_entropy"), reason="needs PyTorch 2.13")
def test_a_fused_linear_cross_entropy_is_a_loss_with_a_head():
    def forward(net, x):
        return functional.linear_cross_entropy(net.body(x), net.head.weight, torch.arange(16))

    model, inputs = (
        Wired(forward, body=nn.Linear(64, 64), head=nn.Linear(64, 50, False)),
        torch.randn(16, 64),
    )
    nn.init.normal_(model.head.weight)
    report = initx.check(model, inputs, fix=False)
    assert report.loss["cross_entropy"] == pytest.approx(model(inputs).item(), rel=1e-5)
    assert finding(report, "initial_loss").name == "head"


@pytest.mark.parametrize(("share", "alarm"), [(0.002, True), (0.3, False)])
def test_a_focal_loss_written_by_hand_needs_a_prior_only_for_rare_positives(share, alarm):
    def forward(net, x, y):
        p = net.head(x).sigmoid()
        return -(y * (1 - p) ** 2 * p.log() + (1 - y) * p**2 * (1 - p).log()).sum() / y.sum()

    inputs = torch.randn(64, 32), (torch.rand(64, 100) < share).float()
    report = initx.check(Wired(forward, head=nn.Linear(32, 100)), inputs, fix=False)
    assert ("initial_loss" in codes(report, "warning")) == alarm


def linear_recurrence(gain, form):
    """h ← gain · Q h + x with Q orthogonal, so the gradient changes by the gain at each step."""
    q = gain * nn.init.orthogonal_(torch.empty(16, 16))

    def looped(net, x):
        states = [torch.zeros(len(x), 16)]
        for step in x.unbind(1):
            states.append(
                net.cell(step, states[-1]) if form == "cell" else step + net.cell(states[-1])
            )
        return torch.stack(states[1:], 1)

    if form == "loop":
        cell = nn.Linear(16, 16, bias=False)
    else:
        cell = (
            nn.RNNCell(16, 16, False)
            if form == "cell"
            else nn.RNN(16, 16, bias=False, batch_first=True)
        )
    name = {"loop": "weight", "cell": "weight_hh"}.get(form, "weight_hh_l0")
    cell.get_parameter(name).data = q

    def packed(net, x):
        lengths = torch.tensor([40, 30, 5, 5])
        return net.cell(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))[0].data

    run = {"fused": lambda net, x: net.cell(x)[0], "packed": packed}.get(form, looped)
    return Wired(run, cell=cell), 1e-9 * torch.randn(4, 40, 16), f"cell.{name}"


@pytest.mark.parametrize("form", ["fused", "packed", "cell", "loop"])
@pytest.mark.parametrize(
    ("gain", "code"), [(0.5, None), (0.1, "gradient_vanishing"), (1.3, "gradient_exploding")]
)
def test_the_gradients_reach_follows_the_recurrent_gain(form, gain, code):
    model, inputs, name = linear_recurrence(gain, form)
    report = initx.check(model, inputs, fix=False)
    (memory,) = report.to_dict()["recurrences"]
    assert memory["name"] == name
    assert memory["decades_per_step"] == pytest.approx(math.log10(gain), abs=0.01)
    if gain < 1:
        assert memory["reach"] == pytest.approx(3 / -math.log10(gain), abs=1)
    assert [f.code for f in report.runs[0].findings if f.name == name] == [code] * bool(code)


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_default_recurrent_layer_gets_a_memory_length_and_no_alarm(kind):
    report = initx.check(kind(8, 32, 2, bidirectional=True), torch.randn(100, 4, 8))
    assert not report.runs[0].findings and "of 100 steps" in report.notes[0]
