#!/usr/bin/env python3
"""Times transformers' `generate` on a small random model, with its own sampler and with ours.

The times include the model's forward pass and the host's work. It exits 1 if greedy tokens differ.
"""

import argparse
import json
import statistics
import sys
import time
from typing import Any

import torch
import transformers

import sampling_rt

PROMPT_TOKENS = 16
REQUESTS: dict[str, dict[str, Any]] = {
    "greedy": {"do_sample": False},
    "greedy, penalty": {"do_sample": False, "repetition_penalty": 1.07},
    "top-k, top-p": {"do_sample": True, "temperature": 0.8, "top_k": 50, "top_p": 0.9},
    "top-p": {"do_sample": True, "top_k": 0, "top_p": 0.9},
}


def random_model(vocab: int, device: str) -> Any:
    """Its logits have a deviation of about 4. It has no end token, so every run is as long."""
    config = transformers.LlamaConfig(
        vocab_size=vocab,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=4,
        initializer_range=0.25,
        pad_token_id=0,
        eos_token_id=None,
    )
    with torch.device(device):
        # A fused attention kernel may make a new plan for each length, which would be timed.
        return transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, attn_implementation="eager"
        ).eval()


def timed(model: Any, prompts: torch.Tensor, **options: Any) -> tuple[float, torch.Tensor]:
    start = time.perf_counter()
    tokens = model.generate(prompts, **options).cpu()  # The copy waits for the device.
    return time.perf_counter() - start, tokens


def measure(model: Any, batch: int, request: str, tokens: int, rounds: int) -> dict[str, Any]:
    """The samplers take turns, after a short run of each that is not timed."""
    prompts = torch.randint(1, model.config.vocab_size, (batch, PROMPT_TOKENS), device=model.device)
    samplers = {"stock": None, "ours": sampling_rt.transformers.generate}
    times: dict[str, list[float]] = {name: [] for name in samplers}
    outputs = {}
    for length in [2, *[tokens] * rounds]:
        for name, sampler in samplers.items():
            seconds, outputs[name] = timed(
                model, prompts, max_new_tokens=length, custom_generate=sampler, **REQUESTS[request]
            )
            times[name].append(seconds / length * 1e3)
    stock, ours = (statistics.median(times[name][1:]) for name in samplers)
    is_greedy = not REQUESTS[request]["do_sample"]
    return {
        "request": request,
        "batch": batch,
        "stock_ms": stock,
        "ours_ms": ours,
        "same_tokens": torch.equal(outputs["stock"], outputs["ours"]) if is_greedy else None,
    }


def show(report: dict[str, Any]) -> None:
    print(f"{report['device']}, transformers {report['transformers']}, vocab {report['vocab']}")
    print(f"{'ms a step':16}{'batch':>6}{'stock':>9}{'ours':>9}{'ratio':>7}")
    notes = {None: "", True: "  same tokens", False: "  TOKENS DIFFER"}
    for cell in report["cells"]:
        stock, ours = cell["stock_ms"], cell["ours_ms"]
        times = f"{stock:9.3f}{ours:9.3f}{stock / ours:7.2f}"
        print(f"{cell['request']:16}{cell['batch']:6}{times}{notes[cell['same_tokens']]}")
    print(f"modules built: {report['built']}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="cuda", choices=["cuda", "cpu"])
    add("--vocab", type=int, default=151936)
    add("--batch", type=int, nargs="+", default=[1, 64, 256])
    add("--tokens", type=int, default=24, help="how many each run generates")
    add("--rounds", type=int, default=3)
    add("--json", action="store_true")
    args = parser.parse_args()
    if min(args.vocab - 1, args.tokens, args.rounds, *args.batch) < 1:
        parser.error("--vocab must be at least 2, and the other numbers at least 1")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no GPU; --device cpu runs without one")
    return args


def main() -> int:
    args = parse_arguments()
    transformers.set_seed(0)
    model = random_model(args.vocab, args.device)
    cells = [
        measure(model, batch, request, args.tokens, args.rounds)
        for request in REQUESTS
        for batch in args.batch
    ]
    report = {
        "device": torch.cuda.get_device_name() if args.device == "cuda" else "CPU",
        "transformers": transformers.__version__,
        "vocab": args.vocab,
        "cells": cells,
        "built": sampling_rt.stats()["built"],
    }
    if args.json:
        print(json.dumps(report))
    else:
        show(report)
    return 1 if any(cell["same_tokens"] is False for cell in cells) else 0


if __name__ == "__main__":
    sys.exit(main())
