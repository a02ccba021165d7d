"""SGLang's own selectors, and the DeepSelect that it ships."""

import torch
from sglang.kernels.ops.attention import deep_select
from sglang.kernels.ops.attention.dsv4 import topk
from torch import Tensor

from .cells import Cell
from .route import Launch, Route

LONGEST_SMALL_ROW = 16384


def paged(cell: Cell, lengths: Tensor) -> Launch:
    """The plan is not timed, since all of a model's layers share it."""
    plan = topk.plan_topk_v2(lengths)

    def launch(rows: Tensor, _: int) -> Tensor:
        indices = lengths.new_empty(cell.batch, cell.k)
        topk.topk_transform_paged_v2(rows, lengths, None, indices, 1, plan)
        return indices

    return launch


def ragged(cell: Cell, lengths: Tensor) -> Launch:
    offsets = torch.zeros_like(lengths)

    def launch(rows: Tensor, _: int) -> Tensor:
        indices = lengths.new_empty(cell.batch, cell.k)
        topk.topk_transform_ragged_v2(rows, lengths, out_offsets=offsets, out_indices=indices)
        return indices

    return launch


def small(cell: Cell, lengths: Tensor) -> Launch:
    """It needs a page table, so each row is one page."""
    pages = lengths.new_zeros(cell.batch, 1)

    def launch(rows: Tensor, _: int) -> Tensor:
        indices = lengths.new_empty(cell.batch, cell.k)
        topk.topk_transform_bf16_small(rows, lengths, pages, indices, LONGEST_SMALL_ROW)
        return indices

    return launch


def deep(cell: Cell, lengths: Tensor) -> Launch:
    ends = None if cell.windows == "whole" else lengths
    return lambda rows, _: deep_select.topk(rows, cell.k, end=ends, idx_oob_fill_value=-1)[1]


def own_routes(cell: Cell) -> dict[str, Route]:
    if not cell.selects or cell.dtype == "f16":
        return {}
    if cell.dtype == "f32":
        return {"v2, ragged": ragged, "v2, paged": paged}
    return {"bf16 small": small} if cell.columns <= LONGEST_SMALL_ROW else {}


def deep_select_routes(cell: Cell) -> dict[str, Route]:
    return {"topk": deep} if cell.selects and cell.dtype != "f16" else {}
