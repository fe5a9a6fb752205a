"""What cannot learn does not pass, whatever its weights look like and however it is run."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, checkpoint = torch.nn, import_module("torch.utils.checkpoint").checkpoint
models, broken, pairs = map(import_module, ("torch_models", "models.broken", "models.pairs"))
Wired, codes = models.Wired, models.codes

CAUSES = {
    "heavy_tails": "exploding",
    "wrecked": "attention_saturated",
    "all_frozen": "no_gradient",
    "cut_by_checkpoint": "no_gradient",
    "zero_times_zero": "dead",
}


@pytest.mark.parametrize("build", broken.BROKEN)
def test_a_model_that_cannot_learn_fails_with_its_cause(build):
    report = initx.check(*build(), fix=False, strict=True)
    assert not report.ok
    assert CAUSES[build.__name__] in codes(report) | codes(report, "warning"), report


def moved_by_training(model, inputs):
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(4):
        model(inputs).square().mean().backward()
        optimizer.step()
    return {name for name, now in model.named_parameters() if not now.equal(before[name])}


def test_two_zeros_that_wait_for_each_other_learn_after_the_fix_and_keep_their_start():
    model, inputs = broken.zero_times_zero()
    output = model(inputs)
    exec(initx.check(model, inputs).fix.code, {"model": model})
    assert model(inputs).equal(output)
    assert moved_by_training(model, inputs) == dict(model.named_parameters()).keys()


def test_zeros_behind_zeros_that_do_move_in_turn_get_only_a_note():
    def forward(net, x):
        return net.head(x + net.gate(x) * net.inner(x))

    model = Wired(forward, **{name: nn.Linear(16, 16) for name in ("head", "gate", "inner")})
    for parameter in *model.head.parameters(), *model.gate.parameters():
        nn.init.zeros_(parameter)
    (note,) = initx.check(model, torch.randn(8, 16)).runs[0].findings
    assert (note.severity, note.code) == ("note", "no_gradient")


class Recomputed(torch.autograd.Function):
    """A checkpoint written by hand, which is not given the parameters."""

    @staticmethod
    def forward(context, module, x):
        context.module, context.x = module, x
        return module(x)

    @staticmethod
    def backward(context, gradient):
        with torch.enable_grad():
            context.module(x := context.x.detach().requires_grad_()).backward(gradient)
        return None, x.grad


def _reentrant(body, x):
    return checkpoint(body, x, use_reentrant=True)


def _asking(body, x):
    return _reentrant(body, x if x.requires_grad else x.requires_grad_())


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("wanted", [False, True])
@pytest.mark.parametrize("run", [_reentrant, _asking, Recomputed.apply])
def test_the_parameters_without_a_gradient_are_those_of_the_users_own_backward_pass(run, wanted):
    body, inputs = models.mlp([16] * 3, models.he)
    model = Wired(lambda net, x: net.head(run(net.body, x)), body=body, head=nn.Linear(16, 4))
    report = initx.check(model, inputs.requires_grad_(wanted), fix=False, strict=True)
    model(inputs).sum().backward()
    missing = [parameter.grad is None for parameter in model.parameters()]
    assert [row["gradient_std"] is None for row in report.parameters] == missing
    assert report.ok is not any(missing)


def test_one_block_of_a_stack_that_is_used_under_no_grad_is_an_alarm():
    def forward(net, x):
        with torch.no_grad():
            x = net.blocks[0](x)
        return net.blocks[1:](x)

    model = Wired(forward, blocks=models.mlp([16] * 5, models.he)[0])
    assert codes(initx.check(model, torch.randn(8, 16)), "warning") == {"no_gradient"}


@pytest.mark.parametrize("mistaken", [True, False])
def test_a_gradient_that_is_only_rounding_is_found_under_autocast_too(mistaken):
    model, inputs = pairs.router_top1(mistaken)
    with torch.autocast("cpu"):
        report = initx.check(model, inputs, fix=False)
    assert ("no_gradient" in codes(report, "warning")) is mistaken


def test_data_parallel_is_followed_as_the_module_inside_it():
    body, inputs = models.mlp([32] * 9, models.normal(1))
    wrapped = nn.DataParallel(body)
    wrapped.device_ids = [0, 1]  # as on a machine with two GPUs
    plain, report = (initx.check(model, inputs, fix=False) for model in (body, wrapped))
    assert codes(report) == codes(plain) != set() and wrapped.device_ids == [0, 1]


def test_a_layer_that_runs_on_another_thread_is_refused():
    def forward(net, x):
        with ThreadPoolExecutor(1) as pool:
            return net.head(pool.submit(net.body, x).result())

    model = Wired(forward, body=nn.Linear(8, 8), head=nn.Linear(8, 2))
    with pytest.raises(initx.InputError, match="'body' runs on another thread"):
        initx.check(model, torch.randn(4, 8))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_training_follows_a_weight_that_the_forward_pass_rebinds(dtype):
    def forward(net, x):
        net.layer.weight.data = net.layer.weight.data.renorm(2, 0, 0.4)
        return (net.layer(x) - x).float().square().mean()

    model, inputs = Wired(forward, layer=nn.Linear(8, 8).to(dtype)), torch.randn(32, 8).to(dtype)
    losses = initx.check(model, inputs, steps=100).training["losses"]
    optimizer = torch.optim.Adam(model.float().parameters(), 1e-3)
    for _ in range(100):
        optimizer.zero_grad()
        (loss := model(inputs.float())).backward()
        optimizer.step()
    assert losses[-1] == pytest.approx(loss.item(), rel=0.03) and losses[-1] < 0.8 * losses[0]


def test_the_headline_is_not_stable_above_a_warning_though_the_verdict_is():
    report = initx.check(*models.language_model(0.4), fix=False)
    assert report.to_dict()["runs"][0]["verdict"] == "stable"
    assert "suspect" in str(report) and "stable" not in str(report) + report._repr_html_()


@pytest.mark.parametrize("built", [True, False])
def test_the_fix_for_a_slipped_argument_is_as_good_as_the_start_that_was_meant(built):
    model, inputs = broken.slipped_gpt()
    report = initx.check(broken.slipped_gpt) if built else initx.check(model, inputs)
    exec(report.fix.code, {"model": model})
    stds = {name: p.std().item() for name, p in model.named_parameters() if p.ndim > 1}
    # Without the line to go by it is GPT-2's start, which divides the ends of the six branches.
    ends = [] if built else [name for name in stds if name.endswith(("out.weight", "down.weight"))]
    assert stds == pytest.approx({n: 0.02 / (6**0.5 if n in ends else 1) for n in stds}, rel=0.1)


@pytest.mark.parametrize(
    ("tokens", "places", "times", "named"),
    [
        (0.02, 1, 1, ["places.weight"]),
        (1, 0.02, 1, ["tokens.weight"]),
        (0.02, 1, 50, []),
        (0.02, 0.01, 1, []),
        (1, 0, 1, []),
    ],
)
def test_a_table_that_drowns_the_one_it_is_added_to_is_named(tokens, places, times, named):
    def forward(net, ids):
        return net.head(net.norm(times * net.tokens(ids) + net.places(torch.arange(16))))

    tables = {"tokens": nn.Embedding(50, 32), "places": nn.Embedding(16, 32)}
    model = Wired(forward, **tables, norm=nn.LayerNorm(32), head=nn.Linear(32, 50))
    model.tokens.weight.data *= tokens
    model.places.weight.data *= places
    findings = initx.check(model, torch.randint(50, (8, 16)), fix=False).runs[0].findings
    assert [finding.name for finding in findings if finding.code == "drowned"] == named
