"""Checks that the ranks make the same call, since collectives that differ would hang."""

from collections.abc import Hashable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.distributed as dist
from torch import Tensor

from .._kinds import find_kind

# Their values change from step to step, and no collective depends on them.
_BY_STEP = ("seed", "position", "banned_until", "logit_bias")

_checked: WeakKeyDictionary[Any, dict[Hashable, tuple[int, ...]]] = WeakKeyDictionary()


def _description(value: Any) -> str:
    if find_kind(value):
        return f"{value.dtype} of shape {list(value.shape)}"
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_description, value))}]"
    return "a generator" if isinstance(value, torch.Generator) else repr(value)


def _form(name: str, value: Any) -> Hashable:
    """What of a keyword can change the route, or the size of a message."""
    if find_kind(value):
        return value.dtype, value.shape
    if name in _BY_STEP or value is None:
        return type(value).__name__
    return (value <= 0, value == 1) if isinstance(value, float) else _description(value)


def agreed_widths(group: Any, width: int, options: Mapping[str, object]) -> tuple[int, ...]:
    """Each rank's width. Every rank raises if their options differ."""
    if not dist.is_initialized():
        raise RuntimeError("torch.distributed has no process group; call init_process_group first")
    own = {name: _description(value) for name, value in options.items() if value is not None}
    gathered: list[Any] = [None] * dist.get_world_size(group)
    dist.all_gather_object(gathered, (width, own), group)
    first = gathered[0][1]
    for rank, (_, other) in enumerate(gathered):
        for name in sorted(first.keys() | other.keys()):
            if first.get(name) != other.get(name):
                raise ValueError(
                    f"the ranks disagree: {name} is {first.get(name)} on rank 0, "
                    f"and {other.get(name)} on rank {rank}"
                )
    return tuple(its_width for its_width, _ in gathered)


def first_agreed_widths(
    group: Any, shard: Tensor, options: Mapping[str, object]
) -> tuple[int, ...]:
    """The same, but the ranks are asked only once for each form of call."""
    group = group or dist.group.WORLD
    known = _checked.setdefault(group, {}) if group is not None else {}
    form = shard.dtype, shard.shape, frozenset((n, _form(n, v)) for n, v in options.items())
    if form not in known:
        if shard.is_cuda and torch.cuda.is_current_stream_capturing():
            raise ValueError(
                "the first call of this form comes in a graph capture, where the ranks cannot "
                "compare their arguments; make one such call before the capture"
            )
        rows = {"the shard's rows": list(shard.shape[:-1]), "the shard's dtype": shard.dtype}
        known[form] = agreed_widths(group, shard.shape[-1], {**options, **rows})
    return known[form]
