#!/usr/bin/env python3
"""Generates text with a transformers model, sampling with sampling_rt.

Under torchrun every rank draws the same tokens from the same seed, so none has to broadcast them.
"""

import argparse
import functools
import inspect
import json
import logging
import os
import sys
from typing import Any

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DynamicCache,
    LlamaConfig,
    LlamaForCausalLM,
)

import sampling_rt

PROMPTS = [
    "The lighthouse keeper climbed the stairs and",
    "Photosynthesis is the process by which",
    "Here is a recipe for a quick dinner.",
    "My favourite thing about winter is",
]
log = logging.getLogger("generate")


def load(name: str, prompts: list[str]) -> tuple[Any, Any, dict[str, torch.Tensor]]:
    """The model, a function from ids to text, and the prompts padded on the left."""
    if name == "random":
        torch.manual_seed(0)
        config = LlamaConfig(
            vocab_size=151936,
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=2,
            num_attention_heads=4,
            initializer_range=0.3,
        )
        width = max(len(prompt.encode()) for prompt in prompts)
        ids = torch.tensor([list(prompt.encode().rjust(width)) for prompt in prompts])
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        return LlamaForCausalLM(config).eval(), str, inputs
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    model = AutoModelForCausalLM.from_pretrained(name).float()
    return (
        model,
        functools.partial(tokenizer.decode, skip_special_tokens=True),
        tokenizer(prompts, padding=True, return_tensors="pt"),
    )


class Grammar:
    """XGrammar's masks for a batch whose every row is to fit a JSON schema."""

    def __init__(self, name: str, schema: str, batch: int, vocab: int) -> None:
        import xgrammar

        tokenizer = AutoTokenizer.from_pretrained(name)
        info = xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=vocab)
        grammar = xgrammar.GrammarCompiler(info).compile_json_schema(schema, any_whitespace=False)
        self.matchers = [xgrammar.GrammarMatcher(grammar) for _ in range(batch)]
        self.bitmask = xgrammar.allocate_token_bitmask(batch, vocab)

    def masks(self, device: Any) -> torch.Tensor:
        """A row that has ended keeps its last mask, which allows only the end."""
        for row, matcher in enumerate(self.matchers):
            if not matcher.is_terminated():
                matcher.fill_next_token_bitmask(self.bitmask, row)
        return self.bitmask.to(device, copy=True)

    def advance(self, tokens: torch.Tensor) -> bool:
        """Returns whether every row has ended."""
        for matcher, token in zip(self.matchers, tokens.tolist(), strict=True):
            if not matcher.is_terminated() and not matcher.accept_token(token):
                raise RuntimeError(f"token {token} breaks the grammar")
        return all(matcher.is_terminated() for matcher in self.matchers)


def generate(
    model: Any,
    inputs: dict[str, torch.Tensor],
    steps: int,
    sampling: dict[str, Any],
    keep: bool,
    grammar: Grammar | None,
) -> tuple[torch.Tensor, list[tuple[torch.Tensor, torch.Tensor | None]]]:
    """Returns steps x batch tokens, and if `keep` the logits and the masks of each step."""
    ids, mask = inputs["input_ids"].to(model.device), inputs["attention_mask"].to(model.device)
    parameters = inspect.signature(model.forward).parameters
    cache = {"cache" if "cache" in parameters else "past_key_values": DynamicCache()}
    tokens, kept = [], []
    for position in range(steps):
        places = (mask.cumsum(1) - 1).clamp(min=0)[:, -ids.shape[1] :]
        logits = model(ids, attention_mask=mask, position_ids=places, **cache).logits[:, -1]
        bitmask = grammar.masks(model.device) if grammar else None
        tokens.append(sampling_rt.sample(logits, position=position, bitmask=bitmask, **sampling))
        if keep:
            kept.append((logits.clone(), bitmask))
        if grammar and grammar.advance(tokens[-1]):
            break
        ids = tokens[-1][:, None]
        mask = torch.cat([mask, torch.ones_like(ids)], dim=1)
    return torch.stack(tokens), kept


def per_request(filters: dict[str, Any], seed: int, batch: int, device: Any) -> dict[str, Any]:
    """The same request for every row, in the arrays that an engine would keep."""
    arrays = {name: torch.full((batch,), value, device=device) for name, value in filters.items()}
    seeds = [sampling_rt.row_seed(seed, row) for row in range(batch)]
    return {**arrays, "seed": torch.tensor(seeds, device=device), "max_top_k": filters["top_k"]}


def audit(
    steps: list[tuple[torch.Tensor, torch.Tensor | None]],
    tokens: torch.Tensor,
    filters: dict[str, Any],
) -> dict[str, Any]:
    """Judges the tokens that were generated, and then many more from their first logits."""
    logits, masks = zip(*steps, strict=True)
    bitmask = None if masks[0] is None else torch.cat(masks)
    reports = {
        "generated": sampling_rt.audit(torch.cat(logits), tokens, bitmask=bitmask, **filters),
        "redrawn": sampling_rt.audit(torch.cat(logits)[:8], draws=1000, **filters),
    }
    for name, report in reports.items():
        level, verdict = (logging.INFO, "passed") if report["passed"] else (logging.ERROR, "FAILED")
        log.log(level, "audit of the %s tokens %s: %s", name, verdict, json.dumps(report))
    return reports


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="'random' needs no weights")
    add("--prompt", action="append", help="repeat it for a batch")
    add("--tokens", type=int, default=24, help="how many to generate")
    add("--temperature", type=float, default=0.8, help="0 is greedy")
    add("--top-k", type=int, default=50)
    add("--top-p", type=float, default=0.9)
    add("--seed", type=int, default=1)
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--schema", help="a JSON schema for the output to fit; it needs the xgrammar package")
    add("--per-request", action="store_true", help="pass each parameter as an array")
    add("--audit", action="store_true", help="check every token, and exit 1 on a failure")
    add("--json", action="store_true")
    args = parser.parse_args()
    if args.tokens < 1:
        parser.error("--tokens must be at least 1")
    if args.schema and args.model == "random":
        parser.error("--schema needs a model with a tokenizer")
    return args


def main() -> int:
    args = parse_arguments()
    logging.basicConfig(format=f"rank {int(os.environ.get('RANK', 0))}: %(message)s")
    log.setLevel(logging.INFO)
    torch.set_grad_enabled(False)
    if args.device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    prompts = args.prompt or PROMPTS
    model, decode, inputs = load(args.model, prompts)
    model.to(args.device)

    filters = {"temperature": args.temperature, "top_k": args.top_k, "top_p": args.top_p}
    sampling = {**filters, "seed": args.seed}
    if args.per_request:
        sampling = per_request(filters, args.seed, len(prompts), model.device)
    grammar = (
        Grammar(args.model, args.schema, len(prompts), model.config.vocab_size)
        if args.schema
        else None
    )
    tokens, steps = generate(model, inputs, args.tokens, sampling, args.audit, grammar)
    reports = audit(steps, tokens.flatten(), filters) if args.audit else {}

    texts = [prompt + decode(row) for prompt, row in zip(prompts, tokens.T.tolist(), strict=True)]
    stats = sampling_rt.stats()
    log.info("%d modules built, %d reused", stats["built"], stats["reused"])
    result = {"texts": texts, "tokens": tokens.T.tolist(), "audit": reports, "stats": stats}
    print(json.dumps(result) if args.json else "\n\n".join(texts))
    return 0 if all(report["passed"] for report in reports.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
