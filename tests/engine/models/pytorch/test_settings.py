"""`check` among the rest of PyTorch: autocast, threads, devices, and ways of wrapping a model."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")
Wired, finding = models.Wired, models.finding


class Recomputed(torch.autograd.Function):
    """Activation checkpointing as diffusion code writes it, or as Megatron does."""

    @staticmethod
    def forward(context, module, by_grad, x, *parameters):
        context.module, context.by_grad, context.x = module, by_grad, x
        return module(x)

    @staticmethod
    def backward(context, gradient):
        x, parameters = context.x.detach().requires_grad_(), list(context.module.parameters())
        with torch.enable_grad():
            y = context.module(x)
        if context.by_grad:
            return None, None, *torch.autograd.grad(y, [x, *parameters], gradient)
        y.backward(gradient)
        return None, None, x.grad, *[None] * len(parameters)


@pytest.mark.parametrize("by_grad", [True, False])
def test_checkpointing_written_by_hand_has_the_gradients_of_the_plain_model(by_grad):
    def forward(net, x):
        return Recomputed.apply(net.body, by_grad, x, *net.body.parameters())

    body, inputs = models.mlp([16] * 4, models.he)
    plain = initx.check(Wired(lambda net, x: net.body(x), body=body), inputs, steps=3)
    report = initx.check(Wired(forward, body=body), inputs, steps=3)
    assert not report.runs[0].findings, report
    for key in ("gradient_std", "update_ratio"):
        assert [p[key] for p in report.parameters] == pytest.approx(
            [p[key] for p in plain.parameters]
        )
    assert all(parameter.grad is None for parameter in body.parameters())


def test_under_autocast_a_fix_is_tried_on_its_own_weights_and_leaves_no_cache():
    model, inputs = models.mlp([32] * 7, models.normal(1))
    with torch.autocast("cpu"):
        before = model(inputs)
        assert initx.check(model, inputs).fix.after.verdict == "stable"
        assert model(inputs).equal(before)


def test_two_threads_get_what_each_would_alone():
    model, inputs = models.mlp([16] * 6, models.normal(1))
    model.insert(2, nn.Dropout())

    def run(seed):
        return initx.check(model, inputs, seed=seed, fix=False).to_dict()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == list(map(run, range(8)))


def test_a_default_device_elsewhere_does_not_meet_the_probes_own_tensors():
    model, inputs = models.recurrent(nn.GRU)
    attention = nn.MultiheadAttention(8, 2), (torch.randn(5, 4, 8),) * 3
    for built in (model, inputs), attention:
        expected = initx.check(*built, steps=2).to_dict()
        with torch.device("meta"):
            assert initx.check(*built, steps=2).to_dict() == expected


def test_a_recurrent_layer_in_eval_mode_runs_as_cudnn_needs_and_computes_the_same():
    class Watch(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is torch.lstm:
                seen.append(args[5:7])
            return func(*args, **kwargs or {})

    model, inputs, seen = nn.LSTM(8, 16, 2, dropout=0.5).eval(), torch.randn(5, 4, 8), []
    with Watch():
        run = initx.check(model, inputs, mode="eval").runs[0]
    assert set(seen) == {(0, True)}
    assert run.at("activation_std", 1) == pytest.approx(model(inputs)[0].std(correction=0).item())


def test_both_ways_of_a_cond_are_followed():
    def forward(net, x):
        return torch.cond(x.sum() > 0, lambda x: net.a(x), lambda x: net.b(x), (x,))

    model, inputs = Wired(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4)), torch.rand(4, 4)
    assert [initx.check(model, x).runs[0].names[1] for x in (inputs, -inputs)] == ["a", "b"]


def test_an_exported_program_is_refused():
    model, inputs = models.mlp([4] * 3)
    exported = torch.export.export(model, (inputs,))
    for given in exported, exported.module():
        with pytest.raises(initx.InputError, match=r"(?i)export"):
            initx.check(given, inputs)


@pytest.mark.filterwarnings("ignore:FSDP is switching")
def test_a_sharded_model_is_refused():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        model = fully_shard(nn.Linear(4, 4), mesh=init_device_mesh("cpu", (1,)))
        with pytest.raises(initx.InputError, match="before fully_shard"):
            initx.check(model, torch.randn(4, 4))
        for own in True, False:
            options = {"device_id": torch.device("cpu"), "use_orig_params": own}
            wrapped = FullyShardedDataParallel(nn.Linear(4, 4), **options)
            for model in wrapped, wrapped.module:
                with pytest.raises(initx.InputError, match="before it is wrapped"):
                    initx.check(model, torch.randn(4, 4))
    finally:
        torch.distributed.destroy_process_group()


def here():
    return f"test_settings.py:{inspect.currentframe().f_back.f_lineno}"


def test_each_parameter_has_the_line_that_last_wrote_it():
    lines = {}

    def build():
        model, lines["1.bias"] = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), here()
        _, lines["0.weight"] = nn.init.constant_(model[0].weight, 0.1), here()
        _, lines["1.weight"] = model[1].weight.data.mul_(2), here()
        model[0].bias.data, lines["0.bias"] = torch.zeros(8), here()
        return model.double(), torch.randn(4, 8).double()

    report = initx.check(build, fix=False)
    for row in report.parameters:
        assert row["initialized_at"].endswith(lines[row["name"]])
    assert lines["0.weight"] in finding(report, "symmetric").message
    assert {row["initialized_at"] for row in initx.check(*build(), fix=False).parameters} == {None}


@pytest.mark.parametrize(
    ("blanket_last", "undone"), [(True, ["0.out.weight", "1.out.weight"]), (False, [])]
)
def test_only_a_deliberate_value_under_a_later_blanket_is_overwritten(blanket_last, undone):
    def blanket(module):
        if isinstance(module, nn.Linear):
            nn.init.trunc_normal_(module.weight, std=0.1)

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.into, self.out = nn.Linear(16, 16), nn.Linear(16, 16)
            self.apply(blanket)
            nn.init.zeros_(self.out.weight)

        def forward(self, x):
            return x + self.out(self.into(x).tanh())

    def build():
        model = nn.Sequential(Block(), Block())
        return model.apply(blanket) if blanket_last else model, torch.randn(4, 16)

    assert [
        f.name for f in initx.check(build).runs[0].findings if f.code == "overwritten"
    ] == undone
