"""The time and the peak memory of `check` on Llama's configurations, on the meta device.

    python scripts/benchmark_meta.py 7b|70b

The larger one is checked without a pass. It needs transformers.
"""

import resource
import sys
import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import initx

SIZES = {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
HEADS = {"num_attention_heads": 64, "num_key_value_heads": 8}
CASES = {"7b": (LlamaConfig(), 4e9, 600), "70b": (LlamaConfig(**SIZES, **HEADS), 8e9, float("inf"))}

if __name__ == "__main__":
    config, most_bytes, most_seconds = CASES[sys.argv[1]]

    def build():
        ids = torch.randint(config.vocab_size, (2, 32))
        with torch.device("meta"):
            return LlamaForCausalLM(config), {"input_ids": ids, "labels": ids}

    start = time.perf_counter()
    report = initx.check(build, no_pass=sys.argv[1] == "70b")
    seconds = time.perf_counter() - start
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(report.summary, report, f"{seconds:.0f} s, {peak / 1e9:.2f} GB", sep="\n")
    sys.exit(seconds > most_seconds or peak > most_bytes)
