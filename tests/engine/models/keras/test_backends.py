import os
import subprocess
import sys

import numpy as np
import pytest

import initx

keras = pytest.importorskip("keras")


def build():
    """Its last layer is far too large."""
    rng, layers = np.random.default_rng(0), keras.layers
    blank = {"kernel_initializer": "zeros", "use_bias": False}
    model = keras.Sequential(
        [
            keras.Input((5, 5, 3)),
            layers.Conv2D(8, 3, name="stem", **blank),
            layers.BatchNormalization(name="norm"),
            layers.ReLU(name="gate"),
            layers.DepthwiseConv2D(3, name="spatial", depthwise_initializer="zeros"),
            layers.Flatten(),
            layers.Dense(4, activation="softmax", **blank),
        ]
    )
    for layer, std in zip(np.take(model.layers, [0, 3, 5]), (0.01, 0.4, 30), strict=True):
        layer.kernel.assign(rng.normal(0, std, layer.kernel.shape))
    return model


def checked_and_mended():
    model, images = build(), np.random.default_rng(1).normal(size=(8, 5, 5, 3))
    before = model.get_weights()
    report = initx.check(model, images)
    np.testing.assert_equal(model.get_weights(), before)
    assert model.layers[-1].activation is keras.activations.softmax

    run, fans = report.runs[0], {p["name"]: p["fan_in"] for p in report.parameters}
    assert report.experiment["framework"] == "keras"
    assert run.names[:5] == ("input", "stem", "norm", "gate", "spatial")
    assert (fans["stem.kernel"], fans["spatial.kernel"]) == (27, 9)
    assert not any("moving" in name for name in fans)
    # In training mode the norm divides by the batch's own std, with Keras's epsilon.
    stem, norm = run.figures["activation_std"][1:3]
    assert norm == pytest.approx(stem / (stem**2 + 1e-3) ** 0.5, rel=0.05)
    assert [f.code for f in run.findings if f.severity == "error"] == ["initial_loss"]

    # Keras numbers the head anew in this one, and the code finds it all the same.
    exec(report.fix.code, {"model": (other := build())})
    after = other.get_weights()
    np.testing.assert_equal(after[:-1], before[:-1])
    assert after[-1].std() < 0.1 and "kernel_initializer=" in report.fix.code


def dead_units_are_counted_by_channel():
    """Its map is as high as it has channels, so sizes do not tell which axis holds those."""
    images = np.random.default_rng(1).normal(size=(8, 5, 5, 3))
    square = keras.Sequential(
        [keras.layers.Conv2D(5, 1, activation="relu", kernel_initializer="ones")]
    )
    square.build(images.shape)
    square.layers[0].bias.assign([-99.0, -99, 0, 0, 0])
    assert initx.check(square, images, fix=False).runs[0].figures["dead_fraction"][-1] == 0.4


def it_runs_on_the_device_that_it_reports():
    """Keras moves every operand to its own device. Any CPU index stands in for a GPU here."""
    from keras.src.backend.torch.ops.core import get_device

    seen, rows = set(), np.random.default_rng(1).normal(size=(8, 4))
    spy = keras.layers.Lambda(lambda x: seen.add(str(get_device())) or x, output_shape=(4,))
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4, "tanh"), spy])
    with keras.device("cpu:1"):
        for device in ("cpu:2", None):
            seen.clear()
            report = initx.check(model, rows, steps=2, device=device)
            assert seen == {report.to_dict()["experiment"]["device"]} == {device or "cpu"}


def test_on_jax_a_model_is_checked_in_training_mode_under_its_own_names():
    checked_and_mended()


def test_on_pytorch_it_is_the_same_and_no_plain_torch_module():
    pytest.importorskip("torch")
    # It needs none of these, which Keras would otherwise take seconds to import.
    barred = "import sys; sys.modules.update(jax=None, matplotlib=None, scipy=None, pandas=None)"
    checks = "found['checked_and_mended'](); found['dead_units_are_counted_by_channel']()"
    checks += "; found['it_runs_on_the_device_that_it_reports']()"
    program = f"{barred}; import runpy; found = runpy.run_path({__file__!r}); {checks}"
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | {"KERAS_BACKEND": "torch"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def test_on_another_backend_it_says_how_to_switch(monkeypatch):
    model = keras.layers.ReLU()
    monkeypatch.setattr(keras.backend, "backend", lambda: "tensorflow")
    with pytest.raises(initx.InputError, match="KERAS_BACKEND=jax"):
        initx.check(model, np.eye(2))
