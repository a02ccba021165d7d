"""FlashInfer's `topk` module.

Selection here is always deterministic and safe to capture, at no cost, which honours
`deterministic` and `dsa_graph_safe` whatever their values.
"""

from enum import IntEnum
from typing import Literal

import torch
from torch import Tensor

from .._topk import topk as _select


class TopKTieBreak(IntEnum):
    """Which of the equal scores at the edge are selected: any, the first, or the last."""

    NONE = 0
    SMALL = 1
    LARGE = 2

    def __str__(self) -> str:
        return self.name.lower()


def _ties(tie_break: int) -> Literal["first", "last"]:
    if tie_break not in (0, 1, 2):
        raise ValueError(f"tie_break is {tie_break!r}, but must be a TopKTieBreak")
    return "last" if tie_break == TopKTieBreak.LARGE else "first"


def top_k(
    input: Tensor,
    k: int,
    sorted: bool = False,
    deterministic: bool = False,
    tie_break: int = TopKTieBreak.NONE,
    dsa_graph_safe: bool = False,
) -> tuple[Tensor, Tensor]:
    """The k largest values of each row, and their int64 indices. If `sorted`, the largest first."""
    if not 1 <= k <= input.shape[-1]:
        raise ValueError(f"k is {k}, but must be from 1 to the width of input ({input.shape[-1]})")
    values = input.new_empty((*input.shape[:-1], k))
    return values, _select(
        input,
        k,
        sort="value" if sorted else None,
        ties=_ties(tie_break),
        values=values,
        index_dtype=torch.int64,
    )


topk = top_k


def top_k_page_table_transform(
    input: Tensor,
    src_page_table: Tensor,
    lengths: Tensor,
    k: int,
    row_to_batch: Tensor | None = None,
    deterministic: bool = False,
    tie_break: int = TopKTieBreak.NONE,
    dsa_graph_safe: bool = False,
    row_starts: Tensor | None = None,
    page_table_row_starts: Tensor | None = None,
    *,
    page_size: int = 1,
    out: Tensor | None = None,
    out_raw_indices: Tensor | None = None,
) -> Tensor:
    """The k best of each row's window, as int32 slots of a paged cache, padded with -1.

    A window's pages begin at `page_table_row_starts`, or else at `row_starts`. `out_raw_indices`
    gets the same selection before the table, by a second launch.
    """
    if page_table_row_starts is None:
        if row_starts is not None and page_size != 1:
            raise ValueError(
                "page_table_row_starts is None, but must be set with row_starts "
                "when page_size is above 1"
            )
        offsets = row_starts
    else:
        offsets = (
            page_table_row_starts if page_size == 1 else page_table_row_starts.long() * page_size
        )
    ties = _ties(tie_break)
    if out_raw_indices is not None:
        _select(input, k, lengths, ties=ties, starts=row_starts, out=out_raw_indices)
    return _select(
        input,
        k,
        lengths,
        ties=ties,
        starts=row_starts,
        offsets=offsets,
        page_table=src_page_table,
        page_size=page_size,
        page_table_rows=row_to_batch,
        out=out,
    )


def top_k_ragged_transform(
    input: Tensor,
    offsets: Tensor,
    lengths: Tensor,
    k: int,
    deterministic: bool = False,
    tie_break: int = TopKTieBreak.NONE,
    dsa_graph_safe: bool = False,
    row_starts: Tensor | None = None,
) -> Tensor:
    """The k best of each row's window, as int32 indices plus the row's offset, padded with -1."""
    return _select(input, k, lengths, ties=_ties(tie_break), starts=row_starts, offsets=offsets)
