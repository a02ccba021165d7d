"""Samplers and a selector in plain PyTorch. None waits for the host, and none works in vain."""

from typing import Any

import torch
from torch import Tensor

from .task import Call, Penalties, Route, Task


def column(parameter: Any) -> Any:
    return parameter[:, None] if isinstance(parameter, Tensor) else parameter


def softmax(logits: Tensor, call: Call) -> Tensor:
    if call.temperature is None:
        return logits.softmax(1, dtype=torch.float32)
    return (logits.float() / column(call.temperature)).softmax(1)


def draw(weights: Tensor) -> Tensor:
    """A race of exponentials, since torch.multinomial waits for the host. It spoils `weights`."""
    return weights.div_(torch.empty_like(weights).exponential_()).argmax(1, keepdim=True)


def apply_min_p(weights: Tensor, call: Call) -> Tensor:
    if call.min_p is None:
        return weights
    return weights.masked_fill_(weights < weights.amax(1, keepdim=True) * column(call.min_p), 0)


def cut_ranked(probs: Tensor, task: Task, call: Call) -> Tensor:
    """Zeroes what the filters drop, from probabilities in rank order."""
    cuts_k = call.top_k is not None and (
        isinstance(call.top_k, Tensor) or call.top_k < probs.shape[1]
    )
    if cuts_k:
        ranks = torch.arange(probs.shape[1], device=probs.device)
        probs.masked_fill_(ranks >= column(call.top_k), 0)
    if call.top_p is not None:
        running = probs.cumsum(1)
        needed = column(call.top_p)
        if cuts_k and task.chain != "joint":
            needed = needed * running[:, -1:]
        probs.masked_fill_(running.sub_(probs) >= needed, 0)
    return apply_min_p(probs, call)


def finish(weights: Tensor, ids: Tensor, task: Task, call: Call) -> Tensor:
    """Tokens or probabilities, from the weights of the tokens `ids`."""
    if task.op == "sample":
        return ids.gather(1, draw(weights))[:, 0]
    probs = weights.div_(weights.sum(1, keepdim=True))
    return probs.new_zeros(call.logits.shape).scatter_(1, ids, probs)


def by_sorting(task: Task, call: Call) -> Tensor:
    ranked, ids = call.logits.sort(descending=True)
    return finish(cut_ranked(softmax(ranked, call), task, call), ids, task, call)


def without_sorting(task: Task, call: Call) -> Tensor:
    probs = apply_min_p(softmax(call.logits, call), call)
    if task.op == "sample":
        return draw(probs)[:, 0]
    return probs if call.min_p is None else probs.div_(probs.sum(1, keepdim=True))


def by_topk(task: Task, call: Call) -> Tensor:
    in_order = call.top_p is not None or isinstance(call.top_k, Tensor)
    k = min(task.k, call.logits.shape[1])
    if task.chain == "joint":
        probs, ids = softmax(call.logits, call).topk(k, sorted=in_order)
    else:
        best, ids = call.logits.topk(k, sorted=in_order)
        probs = softmax(best, call)
    return finish(cut_ranked(probs, task, call), ids, task, call)


def prepare(call: Call, penalties: Penalties) -> Tensor:
    """Bias and penalties touch only the tokens that their lists name."""
    logits = call.logits.to(torch.float32, copy=True)
    bits = 1 << torch.arange(32, dtype=torch.int32, device=logits.device)
    banned = (call.lists["mask"][:, :, None] & bits) == 0
    logits.masked_fill_(banned.flatten(1)[:, : logits.shape[1]], -torch.inf)
    logits.scatter_add_(1, call.lists["bias_ids"].long(), call.lists["bias_values"])

    output = call.lists["output"].long()
    seen = torch.cat([call.lists["prompt"], output], 1)
    old = logits.gather(1, seen)
    new = torch.where(old > 0, old / penalties.repetition, old * penalties.repetition)
    logits.scatter_(1, seen, new)
    logits.scatter_(1, output, logits.gather(1, output) - penalties.presence)
    return logits.scatter_add_(1, output, logits.new_full(output.shape, -penalties.frequency))


def request(task: Task, call: Call) -> Any:
    assert task.penalties is not None
    tokens = by_topk(task, Call(**{**vars(call), "logits": prepare(call, task.penalties)}))
    if not task.top_logprobs:
        return tokens
    logprobs = call.logits.log_softmax(1, dtype=torch.float32)
    top_ids = call.logits.topk(task.top_logprobs).indices
    rank = (call.logits >= call.logits.gather(1, tokens[:, None])).sum(1)
    logprob = logprobs.gather(1, tokens[:, None])[:, 0]
    return tokens, logprob, rank, top_ids, logprobs.gather(1, top_ids)


def sort_based(task: Task) -> dict[str, Route]:
    """What engines fall back to. Like theirs, it sorts only for top-k or top-p."""
    if task.op not in ("sample", "filter") or task.penalties:
        return {}
    if task.greedy and task.op == "sample":
        return {"argmax": lambda _, call: call.logits.argmax(1)}
    if task.filters & {"top_k", "top_p"}:
        return {"sort": by_sorting}
    return {"softmax": without_sorting}


def topk_first(task: Task) -> dict[str, Route]:
    if task.op not in ("sample", "filter") or not task.always_top_k:
        return {}
    return {"request": request} if task.penalties else {"topk": by_topk}


def selector(task: Task) -> dict[str, Route]:
    if task.op != "topk":
        return {}
    return {"unsorted": lambda _, call: tuple(call.logits.topk(task.k, sorted=False))}
