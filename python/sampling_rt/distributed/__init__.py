"""`sample` and `score` for logits whose columns are divided among the ranks of a process group.

Every rank makes the same call with its own shard, and gets what the whole rows would give.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from .. import _pinned, _sample, _score
from .._pinned import SpecFields
from ._agreement import agreed_widths, first_agreed_widths
from ._shard import Route, Shard, local_part

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Sampler", "sample", "score"]


def _whole(operation: str, shard: Tensor, group: Any, options: dict[str, Any]) -> Shard:
    local, group = local_part(shard, group)
    more = {"the operation": operation, "the DTensor": None if local is shard else shard}
    widths = first_agreed_widths(group, local, options | more)
    return Shard(local, group, widths, options.pop("top_k_bound", None), options.pop("route", None))


@torch.compiler.disable  # type: ignore[misc]
def sample(
    shard: Tensor,
    *,
    group: dist.ProcessGroup | None = None,
    top_k_bound: int | None = None,
    route: Route | None = None,
    **options: Any,
) -> Any:
    """Gives every rank what `sampling_rt.sample` gives for the whole rows, bit for bit.

    The first call of each form, such as a new batch size, checks that the ranks agree. That waits
    for them, so it must come before a graph is captured.

    Args:
        shard: This rank's columns, or a DTensor that is sharded on its last dimension. The shards
            follow each other in the order of the ranks, and may have any widths.
        group: By default, that of the DTensor, or else the whole world.
        top_k_bound: A promise that each row is greedy or has a top-k of at most this, which lets an
            array of top-k take the route by candidates. There, a row that breaks it is flagged.
        route: Forces "rows" or "candidates". The latter raises if the arguments do not allow it.
        options: Those of `sampling_rt.sample`, for the whole batch and the whole vocabulary.
    """
    options |= {"top_k_bound": top_k_bound, "route": route}
    logits = _whole("sample", shard, group, options)
    if top_k_bound is not None:
        options.setdefault("max_top_k", top_k_bound)
    return _sample.sample(logits, **options)


@torch.compiler.disable  # type: ignore[misc]
def score(
    shard: Tensor, tokens: Tensor, *, group: dist.ProcessGroup | None = None, **options: Any
) -> _score.ScoreResult:
    """The same for `sampling_rt.score`, which always takes the route by rows.

    If the shard requires a gradient, every rank must go backwards from the same loss.
    """
    options["tokens"] = tokens
    return _score.score(_whole("score", shard, group, options), **options)


class Sampler(_pinned.Sampler):
    """A `sampling_rt.Sampler` for shards. No call through it compiles, or waits on the host.

    Every rank makes it and binds it together, and gets an error if the ranks disagree. Calls are
    not checked, so their batches and keywords must be the same on every rank.

    Args:
        width: The columns of this rank's shard.
        group: As for `sample`, and so are `top_k_bound` and `route`.
    """

    def __init__(
        self,
        *,
        vocab: int,
        dtype: object,
        width: int,
        group: dist.ProcessGroup | None = None,
        top_k_bound: int | None = None,
        route: Route | None = None,
        prewarm: bool = True,
        **fields: Unpack[SpecFields],
    ) -> None:
        given = ({} if top_k_bound is None else {"k": top_k_bound}) | dict(fields)
        choice = {"vocab": vocab, "dtype": dtype, "top_k_bound": top_k_bound, "route": route}
        self._group = group or dist.group.WORLD
        self._widths = agreed_widths(self._group, width, given | choice)
        if sum(self._widths) < vocab:
            raise ValueError(f"the ranks' widths are {self._widths}, but must add up to {vocab}")
        _pinned._Pinned.__init__(self, prewarm, given, vocab=vocab, dtype=dtype, sharded=True)
        self._settled = None
        self._bound, self._route, self._width = top_k_bound, route, width

    def bind(self, **options: Any) -> Self:
        """A copy with the same module, whose calls have these keywords unless they give others."""
        agreed_widths(self._group, self._width, options)
        return _pinned._Pinned.bind(self, **options)

    @torch.compiler.disable  # type: ignore[misc]
    def __call__(self, shard: Tensor, **options: Any) -> Any:
        local, _ = local_part(shard, self._group)
        if local.shape[-1] != self._width:
            raise ValueError(
                f"shard is {local.shape[-1]} columns wide, but the Sampler's width is {self._width}"
            )
        logits = Shard(local, self._group, self._widths, self._bound, self._route)
        return super().__call__(logits, **options)
