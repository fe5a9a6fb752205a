import json
import subprocess
import sys
import textwrap

import pytest

from initx.engine.check.wishes import Wishes
from initx.engine.results.followed import Followed

# Importing PyTorch takes far longer than a script's steps, so each script gets a fork of this.
FORKING = """
import gc, json, os, sys
import torch, torch._dynamo
import initx.engine.capture.judging, initx.engine.models.pytorch.script.hooks
from initx.engine.capture.child import Child
from initx.engine.models.common.lapses import Lapses
Lapses.attempt = lambda self, what, where, work, *given: work(*given)
gc.freeze()  # or each fork would copy the whole heap to look for its optimizers
for line in sys.stdin:
    if not (process := os.fork()):
        order = json.loads(line)
        os.chdir(order.pop("folder"))
        Child(**order).run()
    os.waitpid(process, 0)
"""

PRELUDE = """
import torch
from torch import nn
from torch.nn import functional as fn

torch.manual_seed(0)
CENTRES = torch.randn(4, 8)

def batch(size=32):
    y = torch.randint(4, (size,))
    return CENTRES[y] + torch.randn(size, 8), y

def mlp(outputs=4, middle=nn.ReLU):
    return nn.Sequential(nn.Linear(8, 16), middle(), nn.Linear(16, outputs))

def train(model, optimizer=None, loss=fn.cross_entropy, batch=batch, after=lambda step: None):
    optimizer = optimizer or torch.optim.Adam(model.parameters(), 3e-3)
    for step in range(10_000):
        x, y = batch()
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        after(step)
"""


@pytest.fixture(scope="session")
def forking():
    pytest.importorskip("torch")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", FORKING], **pipes) as process:
        yield process


@pytest.fixture
def script(tmp_path):
    def write(body):
        (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(body))
        return tmp_path / "train.py"

    return write


@pytest.fixture
def follow(forking, script, tmp_path):
    """Follows a script that comes after PRELUDE. It returns the result, or the one line."""

    def run(body, steps=8, fix=False, **wished):
        wishes = Wishes.parse(steps if wished.keys() & {"race", "init"} else 0, fix=fix, **wished)
        order = {"arguments": [script(body).name], "steps": steps, "wishes": vars(wishes)}
        order |= {"stays": False, "folder": str(tmp_path)}
        print(json.dumps(order), file=forking.stdin, flush=True)
        document = next(x for x in map(json.loads, forking.stdout) if "share" not in x)
        return Followed.from_dict(document) if "schema" in document else document["error"]

    return run
