#!/usr/bin/env python3
"""Measures the host time of one Python call on a torch tensor. Exits 1 if any is over the limit."""

import statistics
import sys
import time
from collections.abc import Callable

import torch

import sampling_rt

LIMIT_MICROSECONDS = 15
CALLS = 200  # Too few to fill the launch queue, so the host never waits for the GPU.
ROUNDS = 51


def microseconds(call: Callable[[], object]) -> float:
    times = []
    call()
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main() -> int:
    if not torch.cuda.is_available():
        print("error: this needs a GPU", file=sys.stderr)
        return 2
    logits = torch.randn(8, 151936, device="cuda", dtype=torch.bfloat16)
    counts = torch.full((8,), 50, device="cuda")
    shares = torch.full((8,), 0.9, device="cuda")
    seeds = torch.arange(8, device="cuda")
    out = torch.empty_like(seeds)
    sample = sampling_rt.sample
    calls: dict[str, Callable[[], object]] = {
        "sample, scalars": lambda: sample(logits, 0.8, top_k=50, top_p=0.9, seed=1),
        "sample, scalars, out=": lambda: sample(logits, 0.8, top_k=50, top_p=0.9, seed=1, out=out),
        "sample, no seed": lambda: sample(logits, 0.8, top_k=50, top_p=0.9),
        "sample, five arrays": lambda: sample(logits, shares, counts, shares, 0, seeds, seeds),
        "topk, lengths": lambda: sampling_rt.topk(logits, 512, lengths=counts),
    }
    print(torch.cuda.get_device_name())
    times = {name: microseconds(call) for name, call in calls.items()}
    for name, taken in times.items():
        print(f"{name:24}{taken:6.1f} us  {'met' if taken <= LIMIT_MICROSECONDS else 'MISSED'}")
    return 0 if max(times.values()) <= LIMIT_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
