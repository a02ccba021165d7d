"""SGLang's argmax, and its softmax ahead of FlashInfer's samplers, which it depends on.

Both split a row over many blocks, and take only f32.
"""

from functools import partial

import torch
from sglang.kernels.ops.sampling.temperature_softmax import temperature_softmax
from sglang.kernels.ops.speculative.row_argmax import row_argmax
from torch import Tensor

from .cells import Cell
from .flashinfer_peers import from_probs
from .route import Launch, Route


def after_softmax(then: Route, cell: Cell, lengths: Tensor) -> Launch:
    launch = then(cell, lengths)
    ones = lengths.new_ones(cell.batch, 1, dtype=torch.float32)
    return lambda logits, call: launch(temperature_softmax(logits.float(), ones), call)


def routes(cell: Cell) -> dict[str, Route]:
    if cell.selects or cell.probs:
        return {}
    if cell.greedy:
        return {"argmax": lambda *_: lambda logits, _: row_argmax(logits.float())}
    return {f"softmax, {name}": partial(after_softmax, r) for name, r in from_probs(cell).items()}
