"""sampling_rt, deterministic and with an ordinary launch. It writes only what the peers write."""

import torch
from torch import Tensor

import sampling_rt

from .cells import Cell
from .route import Launch, Route

SEED = 2024


def sample(cell: Cell, _: Tensor) -> Launch:
    return lambda rows, call: sampling_rt.sample(
        rows,
        temperature=0.0 if cell.greedy else 1.0,
        top_k=cell.k,
        top_p=cell.top_p,
        seed=SEED,
        position=call,
        input="probs" if cell.probs else "logits",
        draw_version=2,
        token_dtype=torch.int32,
        ordinary_launch=True,
    )


def select(cell: Cell, lengths: Tensor) -> Launch:
    windows = None if cell.windows == "whole" else lengths
    return lambda rows, _: sampling_rt.topk(rows, cell.k, windows, "none", ordinary_launch=True)


def routes(cell: Cell) -> dict[str, Route]:
    return {"topk": select} if cell.selects else {"sample": sample}
