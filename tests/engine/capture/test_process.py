"""How a script is started and ended."""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import initx

SAVING = """
    import atexit, os
    from torch.utils.data import DataLoader

    class Rows(list):
        def __getitem__(self, index):
            open(f"worker-{os.getpid()}", "w").close()
            return super().__getitem__(index)

    atexit.register(lambda: open("saved", "w"))
    batches = iter(DataLoader(Rows(zip(*batch(64_000))), 4, num_workers=2))
    try:
        train(mlp(), batch=lambda: next(batches), after=lambda step: open("began", "w"))
    finally:
        open("saved", "w")
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(worker):
    status = Path(f"/proc/{worker.name.removeprefix('worker-')}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_a_script_ends_without_saving_and_leaves_no_worker(ending, script, tmp_path):
    pytest.importorskip("torch")
    steps = "10000" if ending else "3"
    command = [sys.executable, "-m", "initx", "run", "--steps", steps, script(SAVING).name]
    # A test run in a shell's background ignores SIGINT, and would hand that down.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, process_group=0, preexec_fn=heed
    ) as process:
        if ending:
            wait_until((tmp_path / "began").exists)
            os.killpg(process.pid, ending)
        printed = process.communicate()[0]
    assert process.returncode == {None: 0, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    assert (b"3 updates of Adam" in printed) == (ending is None)
    workers = list(tmp_path.glob("worker-*"))
    assert len(workers) == 2
    wait_until(lambda: not any(map(is_running, workers)))
    assert {path.name for path in tmp_path.iterdir()} - {x.name for x in workers} == {
        "train.py",
        "began",
    }


@pytest.mark.parametrize(
    "save",
    [
        "torch.save([], 'best.pt')",
        "open('best.pt', 'wb')",
        "(open('new', 'w'), os.replace('new', 'best.pt'))",
    ],
)
def test_a_script_is_ended_before_it_replaces_an_earlier_runs_checkpoint(save, follow, tmp_path):
    (tmp_path / "best.pt").write_text("a week of training")
    os.utime(tmp_path / "best.pt", (0, 0))
    result = follow(
        f"import os\ntrain(mlp(), after=lambda n: {save} if n == 2 else torch.save([], 'own.pt'))"
    )
    assert (tmp_path / "best.pt").read_text() == "a week of training"
    assert result.script["updates"] == 3 and "'best.pt'" in result.notes[0]


def test_a_script_is_started_as_python_would_start_it(tmp_path, monkeypatch, capfd):
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "show.py").write_text(
        "import sys; print([__name__, sys.argv, sys.path[0], 'numpy' in sys.modules])"
    )
    monkeypatch.chdir(tmp_path)
    for arguments in (["package/show.py", "--steps", "a b"], ["-m", "package.show", "-h"]):
        expected = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        with pytest.raises(initx.InputError, match="ended without training"):
            initx.run(arguments)
        assert tuple(capfd.readouterr()) == ("", expected.stdout)


def test_the_steps_before_a_crash_are_judged_and_the_status_is_2(cli, script, tmp_path):
    pytest.importorskip("torch")
    path = script("train(nn.Sequential(*mlp(), nn.Softmax(1)), after=lambda step: 1 / (2 - step))")
    finished = cli("run", "--format", "json", "--histograms", path, "--format", "theirs")
    document = finished.json
    assert (finished.status, document["command"], document["ok"]) == (2, "run", False)
    assert finished.err.count("\n") == 1 and "ZeroDivisionError" in finished.err
    assert document["script"]["arguments"][1:] == ["--format", "theirs"]
    assert [x["step"] for x in document["history"]["snapshots"]] == [0, 1, 2, 3]
    assert [(x["code"], x["step"]) for x in document["runs"][0]["findings"]] == [
        ("loss_mismatch", 0)
    ]
    (tmp_path / "saved.json").write_text(finished.out)
    loaded = initx.load(tmp_path / "saved.json")
    assert loaded.to_dict() == document == replace(loaded, stored=None).to_dict()


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("raise SystemExit(3)", "exited with status 3"),
        ("def broken(:", "train.py"),
        ("mlp()(torch.ones(3))", "mlp()(torch.ones(3))"),
        ("torch.optim.SGD(mlp().parameters(), 0.1).step()", "no backward pass runs"),
        ("train(torch.jit.script(mlp()))", "TorchScript"),
        (
            "import threading\n(one := threading.Thread(target=train, args=[mlp()])).start(); one.join()",
            "another thread",
        ),
        ("torch.multiprocessing.Process(target=train, args=[mlp()]).start()", "several processes"),
        ("torch.multiprocessing.spawn(print, nprocs=2)", "several processes"),
        ("torch.distributed.init_process_group('gloo', world_size=2, rank=0)", "several processes"),
        (
            "import os\nif not os.fork():\n    train(mlp())\nos.wait(); os._exit(0)",
            "several processes",
        ),
    ],
)
def test_a_script_that_cannot_be_judged_gets_one_line_with_the_cause(body, said, follow):
    assert said in follow(body)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["missing.py"], "there is no script 'missing.py'"),
        (["python", "train.py"], "leave out python"),
        (["model.py:build"], "initx check"),
        (["torchrun", "train.py"], "one process"),
        (["-m", "no_such_module"], "no_such_module"),
        (["--steps", "0", "README.md"], "steps"),
    ],
)
def test_bad_input_gets_one_line(arguments, said, cli):
    finished = cli("run", *arguments)
    assert (finished.status, finished.out, finished.err.count("\n")) == (2, "", 1)
    assert said in finished.err


def test_a_jax_loop_is_sent_to_check(tmp_path):
    pytest.importorskip("jax")
    (tmp_path / "loop.py").write_text("import jax\njax.jit(jax.grad(lambda w: w * w))(1.0)")
    with pytest.raises(initx.InputError, match=r"JAX loop.*initx check"):
        initx.run([tmp_path / "loop.py"])


FIT = """
import json, keras, numpy as np
x = np.random.normal(size=(400, 8)).astype("float32")
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16, "relu", name="hidden"), keras.layers.Dense(3, name="scores")])
model.compile(keras.optimizers.SGD(0.01), "sparse_categorical_crossentropy", steps_per_execution=2)
rows = []
y = x[:, :3].argmax(1)
first = float(keras.losses.sparse_categorical_crossentropy(y[:40], model(x[:40])).mean())
class Log(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        rows.append(self.model.get_weights()[0].tolist())
        json.dump([first, rows], open("rows", "w"))
model.fit(x, y, batch_size=40, shuffle=False, callbacks=[Log()], verbose=0)
"""


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_fit_is_followed(backend, tmp_path, monkeypatch):
    pytest.importorskip("keras")
    pytest.importorskip(backend)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERAS_BACKEND", backend)
    Path("fit.py").write_text(FIT)
    result = initx.run(["fit.py"], steps=3)
    assert ("loss_mismatch", "scores") in [(x.code, x.name) for x in result.runs[0].findings]
    first, kernels = json.loads(Path("rows").read_text())
    assert [result.loss["value"], result.history.loss[0]] == pytest.approx([first] * 2, rel=1e-4)
    start, second, third = map(np.array, kernels)
    change = np.linalg.norm(second - start)
    assert result.history.gradient_norm["hidden.kernel"][0] == pytest.approx(
        change / 0.01, rel=1e-3
    )
    assert result.history.update_ratio["hidden.kernel"][0] == pytest.approx(
        change / np.linalg.norm(start), rel=1e-3
    )
    stds = [run.at("weight_std", 1) for run in (result.runs[0], result.history.snapshots[2])]
    assert stds == pytest.approx([start.std(), third.std()], rel=1e-6)
