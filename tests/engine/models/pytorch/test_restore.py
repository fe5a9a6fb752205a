"""`check` and `scale` leave alone all that a model can reach."""

import random
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")
Wired = models.Wired


def exploding():
    return models.mlp([16] * 6, models.normal(2))


def state_of(module):
    return {name: value.tolist() for name, value in module.state_dict().items()}


def test_modules_and_tensors_that_only_a_list_or_a_closure_holds_stay_as_they_were():
    def forward(net, x):
        net.counts[0].add_(1)
        return net.body(enclosed(net.listed[0](x)))

    (body, inputs), listed, enclosed = exploding(), nn.BatchNorm1d(16), nn.BatchNorm1d(16)
    model = Wired(forward, body=body, listed=[listed], counts=[torch.zeros(2)])
    assert initx.check(model, inputs, steps=2).fix.ok
    assert state_of(listed) == state_of(enclosed) == state_of(nn.BatchNorm1d(16))
    assert not model.counts[0].any()


def test_a_models_own_generators_go_on_as_if_it_had_not_been_checked():
    def build():
        def forward(net, x):
            own = torch.rand((), generator=net.own) + torch.rand((), generator=enclosed)
            return own * (net.modern.random() + net.legacy.rand() + net.plain.random()) * body(x)

        torch.manual_seed(0)
        body, enclosed = exploding()[0], torch.Generator().manual_seed(1)
        others = {"modern": np.random.default_rng(0), "legacy": np.random.RandomState(0)}
        return Wired(forward, body=body, own=torch.Generator(), plain=random.Random(0), **others)

    checked, unchecked, inputs = build(), build(), torch.randn(8, 16)
    initx.check(checked, inputs)
    assert checked(inputs).equal(unchecked(inputs))


def test_a_graph_that_waits_for_its_backward_pass_gives_the_same_gradients_afterwards():
    body, inputs = exploding()
    gain = torch.ones(16, requires_grad=True)
    model = Wired(lambda net, x: net.body(x * net.held), body=body, held=gain.exp())
    loss, wanted = model(inputs).square().mean(), [gain, *body.parameters()]
    expected = torch.autograd.grad(loss, wanted, retain_graph=True)
    assert initx.check(model, inputs, steps=2).fix.ok
    assert all(map(torch.equal, torch.autograd.grad(loss, wanted), expected))


def test_scale_leaves_alone_a_backbone_that_every_width_shares():
    backbone = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8))
    enclosed, gain = nn.Linear(8, 8), torch.ones(8, requires_grad=True)
    before = state_of(backbone), state_of(enclosed)

    def build(width):
        body = nn.Sequential(backbone, *models.mlp([8, width, 2])[0])
        model = Wired(lambda net, x: net.body(gain * enclosed(x)), body=body)
        held = [*model.parameters(), *enclosed.parameters(), gain]
        return model, torch.randn(4, 8), torch.optim.AdamW(held)

    assert initx.scale(build, widths=(8, 16, 32)).layers[-1].step == 1
    assert (state_of(backbone), state_of(enclosed)) == before
    assert (gain == 1).all() and gain.grad is None


def test_scale_on_several_threads_gives_what_each_would_alone():
    def run(seed):
        return initx.scale(lambda n: models.mlp([8, n, n, 2]), widths=(8, 16, 32), seed=seed).rows()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == list(map(run, range(8)))
