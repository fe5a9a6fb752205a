import math
from importlib import import_module

import pytest

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")
codes, finding = models.codes, models.finding


def unlike(model, inputs):
    findings = initx.check(model, inputs, fix=False).runs[0].findings
    return [finding.name for finding in findings if finding.code == "unlike_peers"]


@pytest.mark.parametrize("factor", [100, 0.01])
def test_a_matrix_that_a_norm_hides_is_named_and_scaled_back(factor):
    name = "3.conv1.weight"
    model, inputs = models.resnet(3)
    sound = model.get_parameter(name).clone()
    report = initx.check(*models.changed((model, inputs), name, lambda p: p.mul_(factor)))
    assert finding(report, "unlike_peers").name == name
    assert models.touched(report, model) == [name]
    torch.testing.assert_close(model.get_parameter(name), sound, rtol=0.1, atol=0)
    row = next(row for row in report.parameters if row["name"] == name)
    assert row["peers"] == {"count": 2, "std": pytest.approx(math.sqrt(2 / 72), rel=0.1)}


def test_a_scale_that_falls_with_depth_is_no_fault():
    model, inputs = models.resnet(40)
    for depth, block in enumerate(model[1:41], 1):
        block.conv2.weight.data /= math.sqrt(depth)
    assert unlike(model, inputs) == []


def test_what_every_block_does_alike_is_by_design():
    def block():
        steps = models.mlp([32] * 5, models.he)[0]
        steps[6].weight.data /= 30
        return models.Wired(lambda net, x: x + net.steps(x), steps=steps)

    assert unlike(nn.Sequential(*(block() for _ in range(4))), torch.randn(8, 32)) == []


def test_a_first_layer_and_a_small_head_have_scales_of_their_own():
    model, inputs = models.mlp([2, 64, 64, 64, 64, 64], models.he)
    model[0].weight.data *= 10
    model[8].weight.data /= 100
    assert unlike(model, inputs) == []


def test_a_norm_scale_unlike_its_peers_gets_their_value():
    model, ids = models.changed(
        models.language_model(width=16), "blocks.1.norm2.weight", lambda p: p.fill_(20)
    )
    assert models.touched(initx.check(model, ids), model) == ["blocks.1.norm2.weight"]
    assert (model.blocks[1].norm2.weight == 1).all()


@pytest.mark.parametrize(
    ("rows", "factor", "named"),
    [(slice(190, None), 50, True), (slice(190, None), 0.02, False), (0, 8, False)],
)
def test_rows_are_named_only_if_they_are_a_loud_block(rows, factor, named):
    built = models.changed(models.language_model(), "tokens.weight", lambda p: p[rows].mul_(factor))
    assert unlike(*built) == ["tokens.weight"] * named


def test_default_biases_of_unlike_fan_ins_are_no_peers():
    assert unlike(*models.mlp([16, 4096, 64, 64, 64, 64])) == []


def test_parallel_branches_may_each_have_a_small_scale():
    def branch():
        steps = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16))
        nn.init.constant_(steps[1].weight, 0.1)
        return steps

    model = models.Wired(lambda net, x: (net.a(x) + net.b(x)).relu(), a=branch(), b=branch())
    assert not initx.check(model, torch.randn(8, 16)).runs[0].findings


@pytest.mark.parametrize("name", ["2.weight", "4.weight"])
def test_in_a_small_network_of_many_shapes_a_loud_matrix_still_has_peers(name):
    built = models.changed(models.mlp([784, 128, 64, 32, 10]), name, lambda p: p.mul_(100))
    assert unlike(*built) == [name]


def test_a_tower_may_suit_an_input_of_its_own():
    def forward(net, x, large):
        return net.head(
            torch.cat([*(tower(x) for tower in net.towers), net.small(large)], 1).relu()
        )

    towers, small = nn.ModuleList(nn.Linear(64, 32) for _ in range(3)), nn.Linear(16, 32)
    nn.init.normal_(small.weight, std=0.0025)
    model = models.Wired(forward, towers=towers, small=small, head=nn.Linear(128, 4))
    assert unlike(model, (torch.randn(8, 64), 100 * torch.randn(8, 16))) == []
