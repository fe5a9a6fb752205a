"""A fix is code in the model's own library, which works as it is printed."""

from types import SimpleNamespace

import numpy as np
import pytest

import initx
from initx.engine.kernel import Kernel
from initx.engine.models.common.numpy_code import Dialect
from initx.engine.models.plan import Draw, Fill, Orthogonalize, Patch, Plan, Rows, Scale
from initx.engine.weights.tensors import Tensor

jax, eqx = pytest.importorskip("jax"), pytest.importorskip("equinox")
nn = pytest.importorskip("flax.linen")

ROWS = np.random.default_rng(0).normal(size=(8, 16)).astype(np.float32)


def drawn(std):
    """An initializer that needs no random numbers compiled."""
    rng = np.random.default_rng(1)
    return lambda key, shape, dtype=None: jax.device_put(np.float32(rng.normal(0, std, shape)))


def fixed(report, **variables):
    np.random.seed(0)
    exec(report.fix.code, variables)
    return variables


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        return nn.relu(nn.Dense(16, name="dense")(x)), None


class Stack(nn.Module):
    @nn.compact
    def __call__(self, x):
        scanned = nn.scan(nn.remat(Block), variable_axes={"params": 0}, length=6)
        return scanned(name="blocks")(x, None)[0]


def test_one_block_of_a_scanned_stack_is_named_and_mended_in_one_compilation():
    kernel = np.array(drawn((2 / 16) ** 0.5)(None, (6, 16, 16)))
    kernel[3] *= 1000
    dense = {"kernel": kernel, "bias": np.zeros((6, 16), np.float32)}
    model, compiled = Stack().bind({"params": {"blocks": {"dense": dense}}}), []

    def count(event, duration, **details):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(count)
    report = initx.check(model, ROWS)
    jax.monitoring.unregister_event_duration_listener(count)
    assert len(compiled) == 1 and report.fix.training.after < report.fix.training.before
    assert "blocks.dense.kernel[3]" in [finding.name for finding in report.runs[0].findings]

    signal, stds = ROWS, []
    for block in kernel:
        stds.append((signal := np.maximum(signal @ block, 0)).std())
    assert report.runs[0].figures["activation_std"][2::2] == pytest.approx(stds, rel=1e-4)

    after = fixed(report, model=model)["model"].variables["params"]["blocks"]["dense"]["kernel"]
    assert np.asarray(after)[3].std() == pytest.approx((2 / 16) ** 0.5, rel=0.2)
    assert (np.delete(after, 3, 0) == np.delete(kernel, 3, 0)).all() and kernel[3].std() > 100


def test_an_unbound_module_is_initialized_and_its_fix_acts_on_variables():
    class Dead(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            assert train is True
            zeros = nn.with_partitioning(nn.initializers.zeros, (None, "model"))
            x = nn.relu(nn.Dense(16, kernel_init=zeros, name="hidden")(x))
            return nn.Dense(3, kernel_init=drawn(0.1), name="head")(x)

    report = initx.check(Dead(), ROWS)
    assert report.experiment["framework"] == "flax.linen"
    assert "kernel_init=nn.initializers.he_normal()" in report.fix.code
    variables = {"params": {"hidden": {"kernel": nn.Partitioned(np.zeros((16, 16)), (None, "m"))}}}
    kernel = fixed(report, variables=variables)["variables"]["params"]["hidden"]["kernel"]
    assert np.std(np.asarray(kernel.value)) == pytest.approx((2 / 16) ** 0.5, rel=0.2)


def test_a_check_leaves_an_nnx_model_as_it_was_and_its_fix_changes_it():
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    first = nnx.Linear(16, 16, kernel_init=drawn(0.3), rngs=rngs)
    head = nnx.Linear(16, 4, kernel_init=drawn(30), rngs=rngs)
    model = nnx.Sequential(first, nnx.BatchNorm(16, rngs=rngs), nnx.relu, head)
    model.eval()
    before = jax.tree.map(np.array, nnx.to_pure_dict(nnx.state(model)))
    report = initx.check(model, ROWS)
    np.testing.assert_equal(jax.tree.map(np.array, nnx.to_pure_dict(nnx.state(model))), before)
    assert model.layers[1].use_running_average
    assert report.runs[0].figures["activation_std"][2] == pytest.approx(1, rel=1e-3)
    fixed(report, model=model)
    assert np.std(np.asarray(head.kernel)) < 0.3


def test_a_trained_model_gets_no_redraw():
    rng = np.random.default_rng(0)
    params = {
        f"layers_{n}": {"kernel": rng.normal(0, 30, (16, 16)), "bias": rng.normal(0, 0.5, 16)}
        for n in (0, 2, 4, 6)
    }
    layers = [layer for _ in params for layer in (nn.Dense(16), nn.relu)]
    model = nn.Sequential(layers).bind({"params": jax.tree.map(np.float32, params)})
    report = initx.check(model, ROWS)
    assert not report.ok and report.fix.code is None and "--fresh" in report.fix.reason


class Root(eqx.Module):
    weight: np.ndarray

    def __call__(self, x):
        return jax.numpy.sqrt(self.weight @ x)


def test_the_operation_that_makes_a_nan_is_named():
    report = initx.check(Root(drawn(0.25)(None, (4, 16))), ROWS)
    assert (report.runs[0].findings[0].name, report.fix.code) == ("sqrt(weight)", None)


@pytest.mark.parametrize(
    ("change", "holds"),
    [
        (Fill(0.5), lambda p, old: (p == 0.5).all()),
        (Scale(0.1), lambda p, old: np.allclose(p, old / 10)),
        (Orthogonalize(), lambda p, old: np.allclose(p.T @ p, np.eye(32))),
        (Patch(50), lambda p, old: p.max() < 5 and (p[:, :30] == old[:, :30]).all()),
        (Rows(30, 32), lambda p, old: p[:, 30:].std() < 1.2 and (p[:, :30] == old[:, :30]).all()),
        (Draw(0.25, rescaled=True), lambda p, old: np.allclose(p, old / old.std() / 4)),
        (Draw(0.25, 2), lambda p, old: abs(p.std() / 0.25 - 1) < 0.05),
        (Draw(0.25, 2, centred=True), lambda p, old: np.abs(p.sum(0)).max() < 1e-9),
    ],
)
def test_every_kind_of_change_is_written_as_code_that_does_it(change, holds):
    old = np.random.default_rng(0).normal(size=(64, 32))
    old[:, 30:] = 100
    tensor = Tensor.of("w", Kernel(old.shape), "float64", [old.ravel()])
    trace = SimpleNamespace(parameters={"w": SimpleNamespace(tensor=tensor)})
    code = Dialect(lambda statements: [statements["w"]], None).code(Plan("", {"w": change}), trace)
    np.random.seed(0)
    exec(code, variables := {"np": np, "p": old.copy()})
    assert holds(variables["p"], old)


def test_a_fix_keeps_where_each_array_is():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("model",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(None, "model"))
    params = {f"layers_{n}": {"kernel": np.zeros((16, 16), np.float32)} for n in (0, 2)}
    layers = [nn.Dense(16, use_bias=False), nn.relu, nn.Dense(16, use_bias=False)]
    model = nn.Sequential(layers).bind({"params": jax.device_put(params, sharding)})
    kernel, _ = jax.tree.leaves(fixed(initx.check(model, ROWS), model=model)["model"].variables)
    assert np.asarray(kernel).any() and kernel.sharding == sharding
