#!/usr/bin/env python3
"""Speculative decoding with sampling_rt: a small model drafts, and a larger one verifies.

To stay short it keeps no KV cache, and reads the whole text at every step.
"""

import argparse
import json
import sys
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import sampling_rt

RULES = ("rejection", "block", "target_only", "match")


def last_logits(model: Any, ids: list[int], count: int) -> torch.Tensor:
    return model(torch.tensor([ids], device=model.device), logits_to_keep=count).logits


def draft(
    model: Any, ids: list[int], count: int, position: int, sampling: dict[str, Any]
) -> tuple[list[int], torch.Tensor]:
    """Returns `count` tokens, and the logits that they were drawn from."""
    tokens: list[int] = []
    logits = []
    for step in range(count):
        logits.append(last_logits(model, ids + tokens, 1))
        tokens += sampling_rt.sample(
            logits[-1][:, 0], position=position + step, **sampling
        ).tolist()
    return tokens, torch.cat(logits, 1)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--target", default="openai-community/gpt2")
    add("--draft", default="distilbert/distilgpt2")
    add("--prompt", default="The lighthouse keeper climbed the stairs and")
    add(
        "--rule",
        action="append",
        choices=RULES,
        help="default: each",
    )
    add("--drafts", type=int, default=4, choices=range(1, 17), metavar="1..16")
    add("--tokens", type=int, default=24, help="at least how many to generate")
    add("--temperature", type=float, default=0.8)
    add("--top-p", type=float, default=0.95)
    add("--seed", type=int, default=1)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--json", action="store_true")
    args = parser.parse_args()
    if args.tokens < 1 or not args.prompt:
        parser.error("--tokens must be at least 1, and --prompt not empty")
    return args


def speculate(
    target: Any, drafter: Any, prompt: list[int], rule: Any, args: argparse.Namespace
) -> dict[str, Any]:
    sampling = {"temperature": args.temperature, "top_p": args.top_p, "seed": args.seed}
    tokens: list[int] = []
    plain: list[int] = []
    accepted = judged = 0
    while len(tokens) < args.tokens:
        position = len(tokens)
        # Under "block", the drafts of a step must not repeat the random numbers of the last.
        own_seed = {"seed": sampling_rt.row_seed(args.seed, position)} if rule == "block" else {}
        drafts, draft_logits = draft(
            drafter, prompt + tokens, args.drafts, position, sampling | own_seed
        )
        logits = last_logits(target, prompt + tokens + drafts, args.drafts + 1)
        drafting: dict[str, Any] = (
            {
                "draft_logits": draft_logits,
                "draft_temperature": args.temperature,
                "draft_top_p": args.top_p,
            }
            if rule in ("rejection", "block")
            else {}
        )
        ids = torch.tensor([drafts], device=logits.device)
        result = sampling_rt.verify(logits, ids, rule, position=position, **sampling, **drafting)
        count = int(result.accepted)
        tokens += result.tokens[0, : count + 1].tolist()
        accepted += count
        judged += min(count + 1, args.drafts)
        for step in range(count + 1):
            plain += sampling_rt.sample(
                logits[:, step], position=position + step, **sampling
            ).tolist()
    return {
        "tokens": tokens,
        "acceptance_rate": accepted / judged,
        "same_as_plain": tokens == plain,
    }


def main() -> int:
    args = parse_arguments()
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(args.target)
    target, drafter = (
        AutoModelForCausalLM.from_pretrained(name).float().to(args.device)
        for name in (args.target, args.draft)
    )
    results = {
        rule: speculate(target, drafter, tokenizer.encode(args.prompt), rule, args)
        for rule in args.rule or RULES
    }
    if args.json:
        print(json.dumps(results))
        return 0
    for rule, result in results.items():
        same = ", the very tokens of plain sampling" if result["same_as_plain"] else ""
        print(f"{rule}: {result['acceptance_rate']:.0%} of drafts accepted{same}")
        print(args.prompt + tokenizer.decode(result["tokens"]), end="\n\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
