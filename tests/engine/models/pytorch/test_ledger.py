"""The ledger of a build knows where each parameter's values came from."""

import copy
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import initx

torch = pytest.importorskip("torch")
nn, models = torch.nn, import_module("torch_models")
safetensors = pytest.importorskip("safetensors.torch")


def net():
    return models.mlp([16] * 6, models.he)[0]


def check(build, **options):
    return initx.check(build, torch.randn(8, 16), **options)


def origins(build):
    return [row["origin"] for row in check(build, fix=False).parameters]


@pytest.fixture
def saved(tmp_path):
    torch.save(state := net().state_dict(), tmp_path / "net.pt")
    safetensors.save_file(state, tmp_path / "net.safetensors")
    return tmp_path


def _copy_each(model, folder):
    for name, value in torch.load(folder / "net.pt").items():
        model.get_parameter(name).data.copy_(value)


def _rebind_each(model, folder):
    for name, value in torch.load(folder / "net.pt").items():
        model.get_parameter(name).data = value.double().float()


LOADS = {
    "state dict": lambda model, at: model.load_state_dict(torch.load(at / "net.pt")),
    "assigned": lambda model, at: model.load_state_dict(torch.load(at / "net.pt"), assign=True),
    "safetensors": lambda m, at: m.load_state_dict(safetensors.load_file(at / "net.safetensors")),
    "copied": _copy_each,
    "rebound": _rebind_each,
}


@pytest.mark.parametrize("load", LOADS)
def test_loading_is_no_mistake_and_survives_a_copy_and_a_cast(saved, load):
    def build():
        LOADS[load](model := net(), saved)
        return copy.deepcopy(model).double().float()

    report = check(build)
    assert not report.runs[0].findings
    assert {row["origin"] for row in report.parameters} == {"loaded"}
    assert all("test_ledger.py:" in row["initialized_at"] for row in report.parameters)


@pytest.mark.parametrize(("again", "wiped"), [(slice(None), True), (slice(-3, None), False)])
def test_an_initializer_that_wipes_a_load_is_named_but_not_one_for_the_last_layers(
    saved, again, wiped
):
    def build():
        LOADS["state dict"](model := net(), saved)
        for layer in model[again][::2]:
            layer.reset_parameters()
        return model

    found = [x for x in check(build, fix=False).runs[0].findings if x.code == "overwritten"]
    assert len(found) == wiped and all("were loaded at" in x.message for x in found)


def _by_hand(parameters):
    for parameter in parameters:
        parameter.data -= 1e-6 * parameter.grad


@pytest.mark.parametrize(
    "step",
    [
        _by_hand,
        lambda parameters: torch.optim.SGD(parameters, 1e-6).step(),
        lambda parameters: torch.optim.Adam(parameters, 1e-6, foreach=True).step(),
        lambda parameters: torch.optim.AdamW(parameters, 1e-6, fused=True).step(),
    ],
)
def test_one_faint_step_of_any_optimizer_is_known_and_keeps_a_redraw_away(step):
    def build():
        model = models.mlp([16] * 8, models.normal(2), nn.Tanh)[0]
        model(torch.randn(8, 16)).square().mean().backward()
        step(list(model.parameters()))
        return model

    report = check(build)
    assert {row["origin"] for row in report.parameters} == {"trained"}
    assert not report.fix or "normal_" not in (report.fix.code or "")


def test_fresh_values_have_their_origin_and_those_from_outside_have_none():
    def build():
        model = net()
        model[2].weight.data = torch.from_numpy(np.eye(16, dtype="f"))
        model[4].weight.detach().numpy()[:] = 0.1  # out of PyTorch's sight
        model[6].bias = nn.Parameter(torch.empty(16))
        return model

    assert origins(build)[:8] == [
        *("drawn", "constant", None, "constant", None, "constant", "drawn", "unwritten"),
    ]
    assert set(origins(net())) == {None}


def test_what_a_build_has_drawn_gets_a_fix_however_trained_it_looks():
    broken = import_module("models.broken")
    assert initx.check(*broken.heavy_tails()).fix.code is None
    assert initx.check(broken.heavy_tails).fix.ok


def test_a_build_may_resize_a_tensor_that_the_ledger_has_seen():
    assert check(lambda: torch.zeros(1).resize_(8) is None or net(), fix=False).ok


def test_a_build_may_use_function_transforms():
    def build():
        torch.func.jacrev(model := net())(torch.randn(16))
        return model

    assert set(origins(build)) == {"drawn", "constant"}


def test_values_that_arrive_one_number_at_a_time_are_not_known_to_be_fresh():
    def build():
        model = net()
        for place, value in np.ndenumerate(np.random.default_rng(0).normal(size=(16, 16))):
            model[0].weight.data[place] = float(value)
        nn.init.sparse_(model[2].weight, 0.5)
        return model

    assert origins(build)[:3:2] == [None, "drawn"]


def test_new_parameters_in_the_place_of_loaded_ones_wipe_them_too(saved):
    def build():
        LOADS["state dict"](model := net(), saved)
        for layer in model[::2]:
            layer.weight = nn.Parameter(torch.randn(16, 16) / 3)
        return model

    assert "overwritten" in models.codes(check(build, fix=False), "warning")


def test_a_package_whose_name_starts_with_torch_is_not_pytorch():
    from initx.engine.models.pytorch.callers import running_line

    source, callers = "def __init__(): return running_line()", {}
    for package in ("torch", "torchvision"):
        file = str(Path(torch.__file__).parents[1] / package / "layer.py")
        exec(compile(source, file, "exec"), names := {"running_line": running_line})
        callers[package] = names["__init__"]()
    assert not callers["torch"].chooses
    assert callers["torchvision"].chooses and callers["torchvision"].site.startswith("torchvision")
