"""A request's mask, bias, penalties and logprobs in plain PyTorch, around any peer's sampler."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .task import Call, Penalties, Route, Task


def unpacked(words: Tensor, vocab: int) -> Tensor:
    bits = 1 << torch.arange(32, dtype=torch.int32, device=words.device)
    return ((words[:, :, None] & bits) != 0).flatten(1)[:, :vocab]


def repeated(logits: Tensor, penalty: float) -> Tensor:
    return torch.where(logits > 0, logits / penalty, logits * penalty)


def penalize_listed(logits: Tensor, lists: dict[str, Tensor], penalties: Penalties) -> Tensor:
    """It touches only the tokens that the lists name."""
    output = lists["output"].long()
    if penalties.repetition != 1:
        seen = torch.cat([lists["prompt"], output], 1) if "prompt" in lists else output
        logits.scatter_(1, seen, repeated(logits.gather(1, seen), penalties.repetition))
    if penalties.presence != 0:
        logits.scatter_(1, output, logits.gather(1, output) - penalties.presence)
    if penalties.frequency != 0:
        logits.scatter_add_(1, output, logits.new_full(output.shape, -penalties.frequency))
    return logits


def penalize_counted(logits: Tensor, lists: dict[str, Tensor], penalties: Penalties) -> Tensor:
    counts = lists["output_counts"]
    if penalties.repetition != 1:
        seen = (counts > 0) | unpacked(lists["prompt_bitmask"], logits.shape[1])
        logits = torch.where(seen, repeated(logits, penalties.repetition), logits)
    if penalties.presence != 0:
        logits.sub_(counts.sign(), alpha=penalties.presence)
    if penalties.frequency != 0:
        logits.sub_(counts, alpha=penalties.frequency)
    return logits


def prepare(call: Call, penalties: Penalties) -> Tensor:
    logits, lists = call.logits.to(torch.float32, copy=True), call.lists
    if "mask" in lists:
        logits.masked_fill_(~unpacked(lists["mask"], logits.shape[1]), -torch.inf)
    if "bias_ids" in lists:
        logits.scatter_add_(1, lists["bias_ids"].long(), lists["bias_values"])
    if "output_counts" in lists:
        return penalize_counted(logits, lists, penalties)
    return penalize_listed(logits, lists, penalties) if "output" in lists else logits


def logprobs_of(logits: Tensor, tokens: Tensor, count: int) -> tuple[Tensor, ...]:
    drawn = tokens[:, None].long()
    logprobs = logits.log_softmax(1, dtype=torch.float32)
    top_ids = logits.topk(count).indices
    rank = (logits >= logits.gather(1, drawn)).sum(1)
    return logprobs.gather(1, drawn)[:, 0], rank, top_ids, logprobs.gather(1, top_ids)


def with_extras(sample: Route) -> Route:
    """The same route, which also does whatever else the task asks for."""

    def route(task: Task, call: Call) -> Any:
        penalties = task.penalties
        tokens = sample(task, replace(call, logits=prepare(call, penalties)) if penalties else call)
        if task.top_logprobs is None:
            return tokens
        return tokens, *logprobs_of(call.logits, tokens, task.top_logprobs)

    return route
