"""Measures initx against its speed and memory targets. Name sections to run only those.

    python scripts/benchmark.py [narrow] [wide] [single] [training] [process] [tuning] [explorer]
                                [busy] [scaling] [memory]

Whatever is compared takes turns within one run, and a figure is the median of its turns.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import peers
from terminal import DOWN, LEFT, RIGHT, Terminal

import initx

INITX = str(Path(sys.executable).with_name("initx"))
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("ready")
Empty().run()
"""
DEEP_MODEL = """
from torch import nn
model = nn.Sequential(*(layer for _ in range(2500) for layer in (nn.Linear(16, 16), nn.Tanh())))
"""


def in_turns(jobs: Mapping[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """Milliseconds for each, after one turn to warm up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    shuffle = random.Random(0).sample
    for _ in range(turns + 1):
        # A job gets fresh memory faster just after another has freed much of it.
        for name, job in shuffle(list(jobs.items()), len(jobs)):
            time.sleep(0.15)  # the last job's threads spin for a while before they sleep
            start = time.perf_counter()
            job()
            times[name].append(1000 * (time.perf_counter() - start))
    return {name: median(taken[1:]) for name, taken in times.items()}


def tell(what: str, value: float, unit: str, target: float, detail: object = "") -> None:
    if isinstance(detail, Mapping):
        detail = ", ".join(f"{name} {ms:.0f} ms" for name, ms in detail.items())
    verdict = "met" if value <= target else "MISSED"
    print(
        f"{what:44} {value:7.2f} {unit:3} at most {target:<5.3g} {verdict:6} {detail}", flush=True
    )


def process(*command: str) -> Callable[[], object]:
    def run() -> None:
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode
        assert status in (0, 1), command  # 1 is a finding

    return run


def _against_peers(
    what: str, speedup: float, turns: int, trials: int, width: int, dtype: str, depth: int = 50
) -> None:
    options = {"trials": trials, "width": width, "dtype": dtype, "depth": depth}
    scripts = peers.PEERS | {"floor": peers.floor}
    jobs: dict[str, Callable[[], object]] = {
        "initx": partial(initx.propagate, "he", **options),
        **{name: partial(script(width, dtype, depth), trials) for name, script in scripts.items()},
    }
    ms = in_turns(jobs, turns)
    share = ms["initx"] / min(ms[name] for name in peers.PEERS)
    tell(f"{what}, over the best peer", share, "×", 1 / speedup, ms)


def narrow() -> None:
    _against_peers("3 trials, width 64", 1.25, 21, 3, 64, "float64")
    _against_peers("64 trials, width 64", 1.8, 5, 64, 64, "float64")


def wide() -> None:
    _against_peers("2 trials, width 1024", 1.25, 5, 2, 1024, "float32")


def single() -> None:
    _against_peers("one run, width 2048", 1.25, 5, 1, 2048, "float32", depth=20)


def tuning() -> None:
    jobs = {"tune": process(INITX, "tune", "--kernel", "3x3x3x32", "--depth", "50")}
    tell("tune on 50 convolutions", in_turns(jobs, 3)["tune"] / 1000, "s", 11 / 3)


def training() -> None:
    """initx's time is that of the whole race: the verdict, the baseline and the Jacobian too."""
    import torch

    script, cores = peers.race_with_torch(50, 64), len(os.sched_getaffinity(0))

    def with_threads(count: int) -> None:
        torch.set_num_threads(count)
        script()

    jobs: dict[str, Callable[[], object]] = {
        "initx": partial(initx.train, "he"),
        **{f"PyTorch on {count}": partial(with_threads, count) for count in sorted({1, cores})},
    }
    ms = in_turns(jobs, 5)
    share = ms["initx"] / min(taken for name, taken in ms.items() if name != "initx")
    tell("five attempts, over eager PyTorch", share, "×", 1 / 1.5, ms)


def processes() -> None:
    jobs = {
        "propagate": process(INITX, "propagate", "--format", "json"),
        "torch": process(sys.executable, "-c", "import torch"),
        "describe": process(INITX, "describe", "he_normal", "5x5x3x6"),
        "numpy": process(sys.executable, "-c", "import numpy"),
        "tune": process(INITX, "tune"),
    }
    ms = in_turns(jobs, 9)
    for ours, theirs, target in (("propagate", "torch", 0.25), ("describe", "numpy", 2.5)):
        pair = {name: ms[name] for name in (ours, theirs)}
        tell(f"{ours} over importing {theirs}", ms[ours] / ms[theirs], "×", target, pair)
    tell("tune", ms["tune"] / 1000, "s", 2)


def _first_screen(command: list[str], *texts: str) -> float:
    terminal = Terminal(command)
    shown = terminal.until(*texts)
    terminal.send("\x11")
    terminal.wait()
    return 1000 * (shown - terminal.started)


def _press(terminal: Terminal, keys: str, quiet: float) -> tuple[float, int]:
    """Milliseconds until the last byte of the answer, and how many bytes it has."""
    sent = terminal.send(keys)
    chunks = terminal.settle(quiet)
    return 1000 * (chunks[-1][0] - sent), sum(len(data) for _, data in chunks)


def explorer() -> None:
    starts = [
        (
            _first_screen([INITX], "vanishing", "exploding", "stable"),
            _first_screen([sys.executable, "-c", EMPTY_APP], "ready"),
        )
        for _ in range(9)
    ]
    ours, empty = map(median, zip(*starts, strict=True))
    tell("first chart over an empty app", ours / empty, "×", 2.5, {"initx": ours, "empty": empty})

    for depth in (2000, 50):
        terminal = Terminal([INITX, "--depth", str(depth)], environment={"COLORTERM": "truecolor"})
        terminal.until("vanishing", "exploding", absent="running")
        terminal.settle(1)
        steps = [_press(terminal, RIGHT, 0.1) for _ in range(40)]
        times = sorted(ms for ms, _ in steps)
        tell(f"a step at depth {depth}", median(times), "ms", 25, {"slowest": times[-1]})
        tell("  the most that it sends", max(size for _, size in steps) / 1000, "kB", 12)
        if depth == 50:
            _changes(terminal)
            _microscope(terminal)
        terminal.send("q")
        terminal.wait()
    _spiral()
    _deep_model()


def _microscope(terminal: Terminal) -> None:
    terminal.send("6g")
    terminal.settle(1)
    steps = [_press(terminal, RIGHT, 0.1) for _ in range(40)]
    tell("a step under the microscope", median(ms for ms, _ in steps), "ms", 25)
    tell("  the most that it sends", max(size for _, size in steps) / 1000, "kB", 12)
    tell("  a change of gain", median(_press(terminal, "-", 0.4)[0] for _ in range(15)), "ms", 150)


def _spiral() -> None:
    seconds = []
    for _ in range(5):
        terminal = Terminal([INITX], environment={"COLORTERM": "truecolor"})
        terminal.until("vanishing", "exploding", absent="running")
        terminal.settle(1)
        started = time.perf_counter()
        terminal.send("kS")
        seconds.append(terminal.until("It trains") - started)
        terminal.send("q")
        terminal.wait()
    tell("the spiral, to its outcomes", median(seconds), "s", 2)


def _deep_model() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "deep.py"), Path(folder, "deep.json")
        source.write_text(DEEP_MODEL)
        flags = "--input-shape", "4x16", "--no-fix", "--histograms", "--format", "json"
        with saved.open("w") as file:
            subprocess.run([INITX, "check", f"{source}:model", *flags], stdout=file, check=False)
        terminal = Terminal([INITX, "explore", str(saved)], environment={"COLORTERM": "truecolor"})
        opened = terminal.until("Layers", "Fix") - terminal.started
    terminal.send("gL")
    terminal.settle(1)
    step = median(_press(terminal, RIGHT, 0.15)[0] for _ in range(20))
    tell("a step in a model of 5,000 layers", step, "ms", 100, {"to open": 1000 * opened})
    terminal.send("q")
    terminal.wait()


def _changes(terminal: Terminal) -> None:
    terminal.send("k")
    terminal.settle()
    tell("a change of gain", median(_press(terminal, "+", 0.4)[0] for _ in range(15)), "ms", 150)
    terminal.send("1")
    terminal.settle()
    tell("another scheme", median(_press(terminal, DOWN, 0.4)[0] for _ in range(12)), "ms", 100)
    terminal.send("3")
    terminal.settle()

    for key in (LEFT * 30, RIGHT * 30) * 2:  # 200 a second, far above any keyboard's repeat rate
        for _ in range(30):
            terminal.send(key[:3])
            terminal.feed(b"".join(data for _, data in terminal.read(0)))
            time.sleep(0.005)
    tell("a held key's backlog", _press(terminal, LEFT, 0.3)[0], "ms", 60)

    terminal.settle(1)
    before = terminal.cpu_seconds()
    written = sum(len(data) for _, data in terminal.settle(5))
    tell("idle for 5 s, written", written, "B", 0)
    tell("idle for 5 s, CPU", 1000 * (terminal.cpu_seconds() - before), "ms", 50)


def busy() -> None:
    convnet = f"{Path(__file__).parents[1] / 'examples' / 'deep_convnet.py'}:build"
    spin = [sys.executable, "-c", "while True: pass"]
    for command, turns, target in ((["propagate"], 9, 3), (["check", convnet], 3, 4)):
        job = {"job": process(INITX, *command, "--format", "json")}
        idle = in_turns(job, turns)["job"]
        hogs = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
        try:
            loaded = in_turns(job, turns)["job"]
        finally:
            for hog in hogs:
                hog.kill()
        what = f"{command[0]} with every core busy, over idle"
        tell(what, loaded / idle, "×", target, {"idle": idle, "busy": loaded})


def scaling() -> None:
    for option, small in (("depth", 50), ("depth", 1000), ("trials", 10)):
        sizes = (small, 10 * small)
        jobs = {str(n): partial(initx.propagate, "he", **{option: n}) for n in sizes}
        ms = in_turns(jobs, 5)
        growth = ms[str(sizes[1])] / ms[str(small)]
        tell(f"{option} {sizes[1]} over {small}", growth, "×", 12, ms)


def memory() -> None:
    for options in (["--depth", "10000"], ["--depth", "100", "--width", "4096"]):
        start = time.perf_counter()
        child = subprocess.Popen([INITX, "propagate", *options], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        seconds = f"{time.perf_counter() - start:.0f} s"
        tell(" ".join(options), usage.ru_maxrss * 1024 / 1e9, "GB", 2, seconds)


# Those that import a framework come last, since a child's peak memory starts at this process's.
SECTIONS = {"process": processes} | {
    section.__name__: section
    for section in (tuning, explorer, busy, scaling, memory, narrow, wide, single, training)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
