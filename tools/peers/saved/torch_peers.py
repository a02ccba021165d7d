"""Samplers and a selector in plain PyTorch. None waits for the host, and none works in vain."""

from typing import Any

import torch
from torch import Tensor

from .extras import with_extras
from .task import Call, Route, Task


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


def sort_based(task: Task) -> dict[str, Route]:
    """What engines fall back to. Like theirs, it sorts only for top-k or top-p."""
    if task.op not in ("sample", "filter"):
        return {}
    if task.greedy and task.op == "sample":
        return {"argmax": with_extras(lambda _, call: call.logits.argmax(1))}
    if task.filters & {"top_k", "top_p"}:
        return {"sort": with_extras(by_sorting)}
    return {"softmax": with_extras(without_sorting)}


def topk_first(task: Task) -> dict[str, Route]:
    if task.op not in ("sample", "filter") or not task.always_top_k:
        return {}
    return {"topk": with_extras(by_topk)}


def selector(task: Task) -> dict[str, Route]:
    if task.op != "topk":
        return {}
    return {"unsorted": lambda _, call: tuple(call.logits.topk(task.k, sorted=False))}
