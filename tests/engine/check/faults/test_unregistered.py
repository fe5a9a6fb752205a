import pytest

import initx

torch = pytest.importorskip("torch")
nn = torch.nn


class Holder(nn.Module):
    def __init__(self, hold):
        super().__init__()
        self.layers, self.head = hold([nn.Linear(8, 8), nn.Linear(8, 8)]), nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.layers[1](self.layers[0](x).relu()).relu())


def unregistered(model):
    findings = initx.check(model, torch.randn(16, 8)).to_dict()["runs"][0]["findings"]
    return [finding["name"] for finding in findings if finding["code"] == "unregistered"]


@pytest.mark.parametrize("hold", [list, tuple, lambda layers: dict(enumerate(layers))])
def test_layers_that_no_optimizer_would_get_are_named(hold):
    model = Holder(hold)
    assert len(list(model.parameters())) == 2
    assert unregistered(model) == ["layers.0.weight"]
    assert model.layers[0].weight.grad is None


def test_a_list_of_layers_that_are_registered_frozen_or_unused_is_sound():
    model = Holder(nn.ModuleList)
    model.again, model.unused = list(model.layers), [nn.Linear(8, 8)]
    model.again.append(model.again)
    assert not unregistered(model)
    assert not unregistered(Holder(lambda layers: [x.requires_grad_(False) for x in layers]))
