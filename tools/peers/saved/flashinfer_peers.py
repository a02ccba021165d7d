"""FlashInfer's routes from logits. Of several for one task, the fastest right one counts."""

import functools
from typing import Any

import flashinfer.sampling as sampling
import torch
from flashinfer.topk import TopKTieBreak, get_topk_module
from torch import Tensor

from .extras import with_extras
from .task import Call, Route, Task
from .torch_peers import column, softmax


def seeded(call: Call) -> dict[str, Any]:
    return {"deterministic": True, "seed": call.seed, "offset": 0}


def scaled(call: Call) -> Tensor:
    if call.temperature is None:
        return call.logits
    return call.logits.float() / column(call.temperature)


def probs_of(call: Call) -> Tensor:
    return sampling.softmax(call.logits, call.temperature)


@functools.cache
def row_states(device: Any) -> Tensor:
    return torch.zeros(1 << 20, dtype=torch.uint8, device=device)


def select(
    scores: Tensor, k: int, deterministic: bool, ties: int = TopKTieBreak.NONE, ranked: bool = False
) -> tuple[Tensor, Tensor]:
    """flashinfer.top_k, without the kernel that widens its indices: ours are int32 too."""
    values = scores.new_empty(len(scores), k)
    states = row_states(scores.device)
    indices = get_topk_module().radix_topk(scores, k, ranked, deterministic, ties, states, values)
    return values, indices


def unfiltered(_: Task, call: Call) -> Tensor:
    return sampling.sampling_from_logits(scaled(call), **seeded(call))


def top_k_first(_: Task, call: Call) -> Tensor:
    return sampling.top_k_top_p_sampling_from_logits(
        scaled(call), call.top_k, 1.0 if call.top_p is None else call.top_p, **seeded(call)
    )


def by_rejection(task: Task, call: Call) -> Tensor:
    """Its softmax, and then the one kernel for these filters. With two, the chain is joint."""
    names = [name for name in ("top_k", "top_p", "min_p") if name in task.filters]
    sample = getattr(sampling, "_".join([*names, "sampling_from_probs"]))
    order = {"filter_apply_order": "joint"} if len(names) == 2 else {}
    return sample(probs_of(call), *(getattr(call, name) for name in names), **order, **seeded(call))


def renormalized(probs: Tensor, top_k: Any, top_p: Any) -> Tensor:
    if top_k is not None:
        probs = sampling.top_k_renorm_probs(probs, top_k)
    if top_p is not None:
        probs = sampling.top_p_renorm_probs(probs, top_p, is_deterministic=True)
    return probs


def by_renormalizing(task: Task, call: Call) -> Tensor:
    probs = renormalized(probs_of(call), call.top_k, call.top_p)
    if task.op == "sample":
        return sampling.min_p_sampling_from_probs(probs, call.min_p, **seeded(call))
    return probs


def by_selecting(task: Task, call: Call) -> Tensor:
    """The idea of its own fast path, for any size, for per-row k, and for `filter` too."""
    per_row = isinstance(call.top_k, Tensor)
    k = min(task.k, call.logits.shape[1])
    best, ids = select(call.logits, k, deterministic=True, ranked=per_row)
    if per_row:
        best.masked_fill_(torch.arange(k, device=best.device) >= column(call.top_k), -torch.inf)
    probs = softmax(best, call)
    if task.op == "filter":
        probs = renormalized(probs, None, call.top_p)
        return probs.new_zeros(call.logits.shape).scatter_(1, ids.long(), probs)
    if call.top_p is None:
        places = sampling.sampling_from_probs(probs, **seeded(call))
    else:
        places = sampling.top_p_sampling_from_probs(probs, call.top_p, **seeded(call))
    return ids.gather(1, places[:, None].long())[:, 0]


def verify(task: Task, call: Call) -> Tensor:
    target = renormalized(probs_of(call), call.top_k, call.top_p)
    return sampling.chain_speculative_sampling(
        call.lists["draft_probs"],
        call.lists["draft_tokens"],
        target.unflatten(0, (-1, task.drafts + 1)),
        **seeded(call),
    )[0]


def sampling_routes(task: Task) -> dict[str, Route]:
    filters = task.filters
    if not filters:
        return {"from logits": unfiltered, "softmax, rejection": by_rejection}
    if "min_p" in filters and len(filters) > 1:
        return {"softmax, renormalize": by_renormalizing}
    if task.chain == "joint" or "top_k" not in filters:
        return {"softmax, rejection": by_rejection}
    routes: dict[str, Route] = {"select": by_selecting} if task.always_top_k else {}
    if "top_p" in filters:
        return routes | {"top-k first": top_k_first}
    return routes | {"softmax, rejection": by_rejection}


def default(task: Task) -> dict[str, Route]:
    """Deterministic, except in selection. It has nothing for greedy rows or other rules."""
    if task.op == "topk":
        return {"radix": lambda _, call: select(call.logits, task.k, deterministic=False)}
    if task.op == "verify":
        return {"chain": verify} if task.rule == "rejection" and task.draft_normalized else {}
    if task.op == "filter":
        routes: dict[str, Route] = {"select": by_selecting} if task.always_top_k else {}
        return routes | {"softmax, renormalize": by_renormalizing}
    routes = {} if task.greedy else sampling_routes(task)
    return {name: with_extras(route) for name, route in routes.items()}


def deterministic_selector(task: Task) -> dict[str, Route]:
    """Selection that gives ties to the smaller index, as ours does."""
    if task.op != "topk":
        return {}
    return {"radix": lambda _, call: select(call.logits, task.k, True, TopKTieBreak.SMALL)}
