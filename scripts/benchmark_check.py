"""What `initx check` and `initx inspect` cost: python scripts/benchmark_check.py

Needs torch and transformers, on Linux or macOS. Exits 1 if a limit is passed.
Each peak of memory comes from a fresh process. Times alternate within one process, so that a
busy machine slows both sides.
"""

import json
import resource
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import initx

TIME_LIMIT, MEMORY_LIMIT = 1.5, 1.0
REPEATS = 5
TENSORS, ROWS, COLUMNS = 16, 8192, 4096


def gpt2_passes() -> dict[str, Callable[[], object]]:
    """GPT-2 small on 4x128 tokens, with its own loss."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    from initx.engine.check.check import check

    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config()).train()
    ids = torch.randint(50257, (4, 128))
    inputs = {"input_ids": ids, "labels": ids}

    def bare() -> None:
        model(**inputs).loss.backward()
        model.zero_grad()

    return {
        "bare": bare,
        "check": lambda: initx.check(model, inputs, fix=False),
        "check --explore": lambda: check(model, inputs, fix=False, histograms=True),
    }


def seconds() -> dict[str, float]:
    passes = gpt2_passes()
    taken: dict[str, list[float]] = {name: [] for name in passes}
    for _ in range(1 + REPEATS):
        for name, run in passes.items():
            start = time.perf_counter()
            run()
            taken[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in taken.items()}


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def child(task: str, argument: str = "") -> object:
    if task == "seconds":
        return seconds()
    run = gpt2_passes()[argument] if task == "peak" else lambda: initx.inspect(argument)
    start = time.perf_counter()
    run()
    return [peak_megabytes(), time.perf_counter() - start]


def in_fresh_process(*arguments: str):
    command = [sys.executable, __file__, *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def write_checkpoint(path: Path) -> None:
    """Row by row, since a child's peak starts from its parent's."""
    size = 4 * ROWS * COLUMNS
    entry = {"dtype": "F32", "shape": [ROWS, COLUMNS]}
    header = {f"w{i}": entry | {"data_offsets": [i * size, (i + 1) * size]} for i in range(TENSORS)}
    text, rng = json.dumps(header).encode(), np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _ in range(TENSORS * ROWS):
            file.write(rng.standard_normal(COLUMNS, np.float32).tobytes())


def main() -> int:
    times = in_fresh_process("seconds")
    peaks = {name: in_fresh_process("peak", name)[0] for name in times}
    print(f"GPT-2 small, 4x128 tokens, median of {REPEATS}")
    within = True
    for name in times:
        slower, larger = times[name] / times["bare"], peaks[name] / peaks["bare"]
        within &= name != "check" or (slower <= TIME_LIMIT and larger <= MEMORY_LIMIT)
        print(f"{name:16}{times[name]:6.2f} s {slower:5.2f}x {peaks[name]:7.0f} MB {larger:5.2f}x")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.safetensors")
        write_checkpoint(path)
        peak, taken = in_fresh_process("inspect", str(path))
        size = path.stat().st_size / 1e6
    print(f"inspect, {size:.0f} MB in {TENSORS} tensors: {taken:.2f} s, {peak:.0f} MB")
    return int(not (within and peak < size / TENSORS))


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(child(*sys.argv[1:])))
    else:
        sys.exit(main())
