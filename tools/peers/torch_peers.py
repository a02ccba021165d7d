"""Samplers and a selector in plain PyTorch. None waits for the host, and none works in vain."""

import torch
from torch import Tensor

from .cells import Cell
from .route import Launch, Route


def draw(weights: Tensor) -> Tensor:
    """A race of exponentials, since torch.multinomial waits for the host."""
    return (weights / torch.empty_like(weights).exponential_()).argmax(1)


def by_ranking(cell: Cell, _: Tensor) -> Launch:
    def launch(rows: Tensor, _: int) -> Tensor:
        ranked, ids = rows.topk(cell.k) if cell.k else rows.sort(descending=True)
        weights = ranked if cell.probs else ranked.softmax(1, dtype=torch.float32)
        running = weights.cumsum(1)
        weights.masked_fill_(running - weights >= cell.top_p * running[:, -1:], 0)
        return ids.gather(1, draw(weights)[:, None])[:, 0]

    return launch


def select(cell: Cell, lengths: Tensor) -> Launch:
    if cell.windows == "whole":
        return lambda rows, _: rows.topk(cell.k, sorted=False).indices
    outside = torch.arange(cell.columns, device=lengths.device) >= lengths[:, None]

    def launch(rows: Tensor, _: int) -> Tensor:
        indices = rows.masked_fill(outside, -torch.inf).topk(cell.k, sorted=False).indices
        return indices.masked_fill_(indices >= lengths[:, None], -1)

    return launch


def routes(cell: Cell) -> dict[str, Route]:
    if cell.selects:
        return {"topk": select}
    if cell.greedy:
        return {"argmax": lambda *_: lambda rows, _: rows.argmax(1)}
    if cell.k or cell.top_p < 1:
        return {"topk" if cell.k else "sort": by_ranking}
    return {"softmax": lambda *_: lambda rows, _: draw(rows.softmax(1, dtype=torch.float32))}
