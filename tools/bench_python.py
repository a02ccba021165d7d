#!/usr/bin/env python3
"""Measures the host time of one Python call on a torch tensor. Exits 1 if any is over the limit."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable

import torch

import sampling_rt

LIMIT_MICROSECONDS = 15
LIMIT_LAUNCHES = 2  # For a whole request through a Sampler.
CALLS = 200  # Too few to fill the launch queue, so the host never waits for the GPU.
ROUNDS = 51


def microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The calls take turns, so that a change in the host's speed touches them all alike."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            times[name].append((time.perf_counter() - start) / CALLS * 1e6)
    return {name: statistics.median(taken) for name, taken in times.items()}


def whole_request(logits: torch.Tensor) -> Callable[[], object]:
    """A step with every feature, whose arrays are by slot and whose outputs are preallocated.

    The logits, the slots and the positions are other tensors in each call.
    """
    batch, vocab = logits.shape
    slots = 64

    def full(value: float, *shape: int) -> torch.Tensor:
        return torch.full(shape, value, device=logits.device)

    sampler = sampling_rt.Sampler(
        vocab=vocab,
        dtype=logits.dtype,
        chain="vllm",
        bitmask=True,
        logit_bias=True,
        penalties=True,
        logprobs="raw",
    ).bind(
        temperature=full(0.8, slots),
        top_k=full(50, slots),
        top_p=full(0.9, slots),
        seed=full(1, slots),
        bitmask=full(-1, batch, vocab // 32).int(),
        logit_bias=(full(5, slots, 1), full(1.0, slots, 1)),
        history_tokens=full(7, slots, 1024),
        prompt_lengths=full(100, slots),
        history_lengths=full(200, slots),
        presence_penalty=full(0.5, slots),
        logprobs=5,
    )
    rows = torch.arange(batch, device=logits.device)
    sampler = sampler.bind(out=sampler(logits, slots=rows, position=rows))
    steps = itertools.cycle([(logits.clone(), rows.clone(), rows.clone()) for _ in range(8)])

    def step() -> object:
        own, slots, positions = next(steps)
        return sampler(own, slots=slots, position=positions)

    return step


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
    times = microseconds(calls | {"whole": whole_request(logits), "launch": out.zero_})
    whole, launch = times.pop("whole"), times.pop("launch")
    for name, taken in times.items():
        print(f"{name:24}{taken:6.1f} us  {'met' if taken <= LIMIT_MICROSECONDS else 'MISSED'}")
    is_met = whole <= LIMIT_LAUNCHES * launch
    print(
        f"{'Sampler, every feature':24}{whole:6.1f} us  {'met' if is_met else 'MISSED'}"
        f" ({whole / launch:.1f} times torch's zero_)"
    )
    return 0 if is_met and max(times.values()) <= LIMIT_MICROSECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
