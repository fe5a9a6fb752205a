"""A model on the meta device, held against the same model with all its weights in memory."""

import copy
import math
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
from torch import nn  # noqa: E402
from torch.nn import functional as fn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from initx.engine.models.pytorch.meta import starting, store  # noqa: E402

IDS = torch.randint(96, (2, 12), generator=torch.Generator().manual_seed(0))


@pytest.fixture(autouse=True)
def _no_room_to_spare(monkeypatch):
    monkeypatch.setattr(starting, "_ROOM", 0)


class Block(nn.Module):
    """Two experts as modules, and two in one tensor."""

    def __init__(self, width):
        super().__init__()
        self.norm, self.router = nn.LayerNorm(width), nn.Linear(width, 4)
        self.experts = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(2))
        self.fused = nn.Parameter(torch.empty(2, width, width))
        self.out = nn.Linear(width, width)
        self.gate = nn.Parameter(torch.full((width,), 0.5))

    def forward(self, x):
        h = self.norm(x)
        parts = [*(expert(h) for expert in self.experts), *(fn.linear(h, w) for w in self.fused)]
        mixed = (torch.stack(parts, -1) * self.router(h).softmax(-1)[..., None, :]).sum(-1)
        return x + self.gate * self.out(fn.gelu(mixed))


class Net(nn.Module):
    def __init__(self, depth=4, width=32, run=lambda block, x: block(x)):
        super().__init__()
        self.run, self.tokens = run, nn.Embedding(96, width)
        self.register_buffer("waves", torch.empty(12, width))
        self.register_buffer("places", torch.arange(12))
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 96, bias=False)
        self.spare = nn.Parameter(torch.zeros(3))
        self.head.weight = self.tokens.weight

    @torch.no_grad()
    def init_weights(self, skip=""):
        for name, p in self.named_parameters():
            if skip and re.search(skip, name):
                continue
            if "fused" in name:
                for expert in p:
                    expert.copy_(0.02 * torch.randn(expert.shape))
            elif "router.w" in name:
                nn.init.orthogonal_(p, 0.1)
            elif p.ndim > 1:
                nn.init.trunc_normal_(p, std=0.02, a=-0.05, b=0.05)
            else:
                p.data.fill_(0.5 if "gate" in name else float("norm.w" in name))
        for block in self.blocks:
            block.out.weight.data /= math.sqrt(len(self.blocks))
        if skip != "waves":
            self.waves = (
                0.02 * torch.arange(12.0)[:, None].mul(torch.rand(self.waves.shape[1])).sin()
            )
        if skip != "places":
            self.places.copy_(torch.arange(12))

    def forward(self, ids):
        x = self.tokens(ids) + self.waves[self.places]
        for block in self.blocks:
            x = self.run(block, x)
        return self.head(self.norm(x))


def library(name, **options):
    def build():
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 32, "num_hidden_layers": 3, "vocab_size": 96, "bos_token_id": 1}
        config = transformers.AutoConfig.for_model(name, **sizes, eos_token_id=2, **options)
        return transformers.AutoModelForCausalLM.from_config(config)

    return build


ATTENTION = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 48}
SOUND = {
    "by hand": Net,
    "checkpointed": lambda: Net(run=lambda block, x: checkpoint(block, x, use_reentrant=False)),
    "llama": library("llama", **ATTENTION),
    "mixtral": library("mixtral", **ATTENTION, num_local_experts=4),
    "mamba": library("mamba", state_size=4),
    "gpt2": library("gpt2", n_head=4),
}


def on_meta(build):
    with torch.device("meta"):
        return build()


def whole(model, initialize=None):
    """As people do it, under the seed that `check` has by default."""
    model = copy.deepcopy(model).to_empty(device="cpu")
    if isinstance(model, Net):
        model.head.weight = model.tokens.weight
    else:
        model.tie_weights()
    torch.manual_seed(1)
    (initialize or getattr(type(model), "initialize_weights", Net.init_weights))(model)
    return model


def alarms(report):
    return [(x.code, x.name) for x in report.runs[0].findings if x.severity != "note"]


@pytest.mark.parametrize("kind", SOUND)
def test_the_figures_are_those_of_the_weights_held_whole_and_raise_no_alarm(kind):
    model = on_meta(SOUND[kind])
    inputs = IDS if isinstance(model, Net) else {"input_ids": IDS, "labels": IDS}
    before = dict(model.named_parameters(remove_duplicate=False))
    truth = whole(on_meta(Net) if kind == "checkpointed" else model)
    streamed, held = (initx.check(x, inputs, fix=False) for x in (model, truth))
    after = model.named_parameters(remove_duplicate=False)
    assert all(p is before[name] and p.is_meta for name, p in after)
    assert all(buffer.is_meta for buffer in model.buffers())
    assert streamed.runs[0].names == held.runs[0].names and streamed.loss == held.loss
    for key, values in held.runs[0].figures.items():
        np.testing.assert_allclose(streamed.runs[0].figures[key], values, rtol=1e-4, err_msg=key)
    for ours, theirs in zip(streamed.parameters, held.parameters, strict=True):
        for key in ("mean", "std", "gradient_std"):
            assert (ours[key] or 0) == pytest.approx(theirs[key] or 0, rel=1e-4)
    assert not alarms(streamed)
    assert not alarms(initx.check(model, no_pass=True))


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x)
        ctx.weight = weight
        return x @ weight

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ ctx.weight.T, ctx.saved_tensors[0].flatten(0, 1).T @ gradient.flatten(
            0, 1
        )


def narrow(block, x):
    with torch.autocast("cpu"):
        return block(x) + x @ (block.fused[0] @ block.fused[1])


def scripted(block, x):
    unit = torch.jit.CompilationUnit("def product(x, weight):\n    return x @ weight\n")
    return block(x) + unit.product(x, block.out.weight)


def custom(block, x):
    return checkpoint(
        lambda x: block(x) + Product.apply(x, block.out.weight), x, use_reentrant=False
    )


@pytest.mark.parametrize("run", [narrow, scripted, custom])
def test_weights_are_there_however_a_pass_comes_to_read_them(run):
    model = on_meta(lambda: Net(run=run))
    reports = [initx.check(x, IDS, fix=False) for x in (model, whole(model))]
    stds = [[p["gradient_std"] or 0 for p in x.parameters] for x in reports]
    assert stds[0] == pytest.approx(stds[1], rel=1e-4)


def test_no_more_than_a_block_is_in_memory_at_any_time(monkeypatch):
    alive, most, made = weakref.WeakSet(), [], store.Store._made

    def counted(self, recipe):
        alive.add((tensor := made(self, recipe)).untyped_storage())
        most.append(sum(storage.nbytes() for storage in alive))
        return tensor

    monkeypatch.setattr(store.Store, "_made", counted)
    initx.check(on_meta(lambda: Net(depth=12)), IDS, fix=False)
    assert 0 < max(most) <= 2 * 96 * 32 * 4


def test_code_that_holds_on_to_every_weight_is_stopped_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(store, "available_memory", lambda: 50_000)
    assert initx.check(on_meta(Net), no_pass=True).ok
    with pytest.raises(initx.InputError, match="at once"):
        initx.check(on_meta(Net), no_pass=True, init_with=nn.Module.state_dict)


def half_an_expert(model):
    model.init_weights(skip="2.fused")
    nn.init.normal_(model.blocks[2].fused[0], std=0.02)


def untying(model):
    model.init_weights()
    model.head.weight = nn.Parameter(0.02 * torch.randn(96, 32))


def blanket(model):
    model.init_weights(skip="gate")
    for name, p in model.named_parameters():
        if name.endswith(("gate", "bias")):
            p.fill_(0.001)


def special_then_blanket(model):
    model.init_weights()
    model.blocks[1].out.bias.fill_(-2)
    for block in model.blocks:
        block.out.bias.zero_()


def one_seed(model):
    model.init_weights()
    for block in model.blocks:
        torch.manual_seed(0)
        nn.init.normal_(block.experts[0].weight, std=0.02)


def to_a_copy(model):
    model.init_weights(skip="1.router.w")
    nn.init.normal_(model.blocks[1].router.weight.double(), std=0.02)


def left_behind(model):
    model.init_weights()
    model.waves = model.waves.to("meta")


def scaled_only(model):
    model.init_weights(skip="3.out.w")


def skipping(pattern):
    return lambda model: model.init_weights(skip=pattern)


BUGS = {
    "a norm is forgotten": (skipping("1.norm.w"), "uninitialized", "blocks.1.norm.weight"),
    "so is a parameter that no pass uses": (skipping("spare"), "uninitialized", "spare"),
    "a computed buffer": (skipping("waves"), "uninitialized", "waves"),
    "a buffer of indices": (skipping("places"), "uninitialized", "places"),
    "one expert of a fused two": (half_an_expert, "uninitialized", "blocks.2.fused"),
    "a buffer stays on the meta device": (left_behind, "uninitialized", "waves"),
    "only a copy is drawn": (to_a_copy, "uninitialized", "blocks.1.router.weight"),
    "raw memory is scaled": (scaled_only, "uninitialized", "blocks.3.out.weight"),
    "a tie is lost": (untying, "untied", "head.weight"),
    "a special value is replaced": (blanket, "overwritten", "blocks.0.gate"),
    "also one of the initializer's": (special_then_blanket, "overwritten", "blocks.1.out.bias"),
    "every block has one seed": (one_seed, "duplicate_weights", "blocks.1.experts.0.weight"),
}


@pytest.mark.parametrize("no_pass", [False, True])
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_named_with_its_tensor(bug, no_pass):
    initializer, code, name = BUGS[bug]
    report = initx.check(
        lambda: on_meta(Net), IDS, init_with=initializer, fix=False, no_pass=no_pass
    )
    assert (code, name) in alarms(report), report
    assert list(report.unwritten) == [name] * (code == "uninitialized")


@pytest.mark.parametrize("bug", [x for x in BUGS if BUGS[x][1] == "uninitialized"])
def test_so_it_is_in_a_build_that_calls_to_empty(bug):
    initializer, code, name = BUGS[bug]
    report = initx.check(lambda: (whole(on_meta(Net), initializer), IDS), fix=False)
    assert alarms(report) == [(code, name)]
    assert report.unwritten == {name: 0.5 if "expert" in bug else 1}


def test_a_parameter_that_the_first_batch_sets_is_written():
    class Centred(nn.Linear):
        def forward(self, x):
            self.bias.data.copy_(-(x @ self.weight.T).mean(0))
            return super().forward(x)

    def build():
        (model := Centred(8, 4)).bias = nn.Parameter(torch.empty(4))
        return model, torch.randn(16, 8)

    assert initx.check(build).ok and initx.check(build, no_pass=True).unwritten == {"bias": 1}


def test_a_constructors_value_that_a_reset_replaces_is_named():
    def build():
        model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3)))
        return Chosen(model)

    class Chosen(nn.Module):
        def __init__(self, layers):
            super().__init__()
            self.layers, self.forward = layers, layers.forward
            nn.init.constant_(layers[2].bias, -4.6)

    report = initx.check(lambda: on_meta(build), torch.randn(4, 16))
    assert alarms(report) == [("overwritten", "layers.2.bias")] and "-4.6" in str(report)
    assert report.experiment["initializer"] == "reset_parameters()"


def test_values_from_numpy_from_another_block_and_through_aliases_are_followed():
    def initialize(model):
        model.init_weights()
        weights = [block.out.weight.data for block in model.blocks[:2]]
        model.blocks[2].out.weight.data.numpy()[:] = np.eye(32) / 100
        model.blocks[3].out.weight.data = torch.from_numpy(np.ones((32, 32), "float32") / 1e4)
        model.blocks[3].fused.data[0] = model.blocks[0].fused.data[1].T
        model.blocks[1].fused.data.normal_(0, 0.02, generator=torch.Generator().manual_seed(5))
        scratch = np.zeros(32, "float32")
        for index, block in enumerate(model.blocks):
            scratch[:] = 1 + index
            block.norm.weight.data.copy_(torch.from_numpy(scratch) * torch.tensor(scratch))
        torch.set_default_dtype(torch.bfloat16)
        model.blocks[0].router.weight.data.copy_(torch.randn(4, 32) / 50)
        torch.set_default_dtype(torch.float32)
        for weight in weights:
            weight /= 2 * weight.std() / 0.02

    model = on_meta(Net)
    streamed = initx.check(model, IDS, init_with=initialize, fix=False)
    held = initx.check(whole(model, initialize), IDS, fix=False)
    stds = [[p["gradient_std"] or 0 for p in x.parameters] for x in (streamed, held)]
    assert stds[0] == pytest.approx(stds[1], rel=1e-4)


def loud(model):
    model.init_weights()
    nn.init.normal_(model.blocks[2].out.weight, std=5)


def test_a_fix_has_its_effect_on_the_signal_and_says_that_it_was_not_trained():
    fix = initx.check(model := on_meta(Net), IDS, init_with=loud).fix
    assert "not confirmed by training" in fix.reason and fix.training is None
    assert fix.changes == ("blocks.2.out.weight",)
    mended = whole(model, loud)
    torch.manual_seed(1)
    exec(fix.code, {"model": mended})
    truth = initx.check(mended, IDS, fix=False).runs[0].figures["activation_std"]
    np.testing.assert_allclose(fix.figures["activation_std"], truth, rtol=1e-4)


def test_diff_tells_whether_the_meta_path_starts_a_model_as_its_constructor_does():
    (ordinary := Net()).init_weights()
    assert initx.diff(ordinary, on_meta(Net), strict=True).ok
    forgetful = initx.diff(ordinary, on_meta(Net), init_with=skipping("waves"))
    assert not forgetful.ok and "leaves 'waves' unwritten" in forgetful.verdict
    result = initx.diff(ordinary, model := on_meta(Net), init_with=loud)
    assert [x.b for x in result.pairs if x.differs] == ["blocks.2.out.weight"]
    exec(result.fix.code, {"model": (mended := whole(model, loud))})
    assert initx.diff(ordinary, mended).ok and not result.fix.remaining


def test_the_command_names_the_initializer_and_an_audit_opens_again(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def _start(self, module): module.weight.normal_(0, 0.3)\n"
        "def start(model): assert isinstance(model, Net); model.reset_parameters()\n"
        "def build(): return Net(8, 4, device='meta')"
    )
    done = cli("check", "net.py:build", "--init-with", "net.py:start", "--input-shape", "4x8")
    assert done.status == 0 and "initialized by start()" in done.out
    done = cli("check", "net.py:build", "--init-with", "_start", "--no-pass", "--format", "json")
    assert done.status == 1 and done.json["unwritten"] == {"bias": 1}
    Path("saved.json").write_text(done.out)
    assert initx.load("saved.json").to_dict() == done.json
    assert "Verdict: audited" in cli("check", "net.py:build", "--no-pass").out


@pytest.mark.parametrize(
    ("build", "options", "said"),
    [
        (lambda: nn.Linear(10**6, 10**6), {}, "the largest block"),
        (Net, {"init_with": "begin"}, "no method 'begin'"),
        (Net, {"init_with": lambda model: 1 / 0}, "ZeroDivisionError"),
        (Net, {"init_with": "forward"}, "needs 'ids'"),
        (lambda: nn.LazyLinear(2), {}, "lazy layers"),
        (Net, {"steps": 3}, "cannot be trained"),
        (Net, {"inputs": None}, "--no-pass"),
        (Net, {"device": "cuda"}, "on the CPU"),
        (lambda: nn.Linear(2, 2, device="cpu"), {"init_with": "reset_parameters"}, "--init-with"),
        (lambda: nn.Sequential(nn.Linear(2, 2, device="cpu"), Net()), {}, "every matrix"),
    ],
)
def test_what_cannot_be_done_is_refused_and_leaves_the_model_where_it_was(build, options, said):
    model = on_meta(build)
    before = [p.device for p in model.parameters()]
    with pytest.raises(initx.InputError, match=re.escape(said)):
        initx.check(model, **{"inputs": IDS} | options)
    assert [p.device for p in model.parameters()] == before
