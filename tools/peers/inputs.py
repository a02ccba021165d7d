"""A cell's rows, made on the device. Every contestant reads the same ones."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .cells import Cell

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
TOTAL_BYTES = 160_000_000
FEWEST_CALLS, MOST_CALLS = 4, 256
DISTINCT_ROWS = 256
COPIES_ARE_LOWER_BY = 6
DECODE_SPREAD = 32


@dataclass
class Inputs:
    rows: Tensor  # Calls x batch x columns, so that no call finds its rows in L2.
    lengths: Tensor  # Of each row of a batch.
    distinct: Tensor  # The rows repeat these, in order.


def cycled(distinct: Tensor, rows: int) -> Tensor:
    """A copy of the rows, repeated until there are enough."""
    return distinct[torch.arange(rows, device=distinct.device) % len(distinct)]


def widened(recorded: Tensor, vocab: int) -> Tensor:
    if recorded.dim() != 2 or not recorded.numel() or recorded.shape[1] > vocab:
        raise ValueError(f"the recording is {list(recorded.shape)}, not rows of at most {vocab}")
    wide = recorded[:DISTINCT_ROWS].float().repeat(1, math.ceil(vocab / recorded.shape[1]))
    wide[:, recorded.shape[1] :] -= COPIES_ARE_LOWER_BY
    return wide[:, :vocab]


def lengths_of(cell: Cell) -> Tensor:
    if cell.windows == "prefill":
        return torch.arange(cell.columns - cell.batch, cell.columns) + 1
    if cell.windows == "decode":
        steps = torch.randperm(cell.batch, generator=torch.Generator().manual_seed(0))
        return (cell.columns * DECODE_SPREAD ** -(steps / max(cell.batch - 1, 1))).long()
    return torch.full((cell.batch,), cell.columns)


def inputs_of(cell: Cell, recorded: Tensor | None, device: str) -> Inputs:
    dtype = DTYPES[cell.dtype]
    calls = math.ceil(TOTAL_BYTES / (cell.batch * cell.columns * dtype.itemsize))
    count = cell.batch * min(max(calls, FEWEST_CALLS), MOST_CALLS)
    random = {"device": device, "generator": torch.Generator(device).manual_seed(0)}
    if cell.selects:
        rows = distinct = torch.randn(count, cell.columns, dtype=dtype, **random)
    else:
        if cell.flat:
            logits = torch.randn(DISTINCT_ROWS, cell.columns, **random)
        elif recorded is None:
            raise ValueError(f"{cell.name} needs a recording")
        else:
            logits = widened(recorded.to(device), cell.columns)
        distinct = (logits.softmax(1) if cell.probs else logits).to(dtype)[:count]
        rows = cycled(distinct, count)
    lengths = lengths_of(cell).to(device, torch.int32)
    return Inputs(rows.view(-1, cell.batch, cell.columns), lengths, distinct)
