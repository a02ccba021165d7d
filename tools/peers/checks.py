"""Checks the outputs that were timed against float64."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from .cells import Cell
from .inputs import Inputs
from .reference import Parameters, Reference

FALSE_ALARMS = 1e-9  # The chance that right draws fail the check of their mean.
MEAN_SLACK = 0.05  # For what ties and the reference's slack move that mean.
SELECTED_ROWS = 12

Check = Callable[[Tensor], None]  # Takes the outputs of the first calls, stacked.


class WrongOutput(Exception):
    pass


def require(holds: Tensor | bool, otherwise: str) -> None:
    if not (holds if isinstance(holds, bool) else holds.all()):
        raise WrongOutput(otherwise)


def require_centred(quantiles: Tensor) -> None:
    """Independent right draws keep within this bound, by Hoeffding's inequality."""
    bound = math.sqrt(math.log(2 / FALSE_ALARMS) / (2 * len(quantiles))) + MEAN_SLACK
    mean = float(quantiles.mean())
    require(abs(mean - 0.5) <= bound, f"the draws' mean quantile is {mean:.2f}, not 0.5")


def check_tokens(cell: Cell, reference: Tensor, outputs: Tensor) -> None:
    require(outputs.shape[1:] == (cell.batch,), "a row has not one token")
    tokens = outputs.flatten().long()
    require((tokens >= 0) & (tokens < cell.columns), "a token is outside the row")
    drawn = reference[torch.arange(len(tokens), device=tokens.device) % len(reference), tokens]
    require(~drawn.isnan(), "a token is outside the admissible set")
    require_centred(drawn)


def check_selection(cell: Cell, inputs: Inputs, outputs: Tensor) -> None:
    """Every row must be in range and full, and some must hold the largest scores."""
    require(outputs.shape[1:] == (cell.batch, cell.k), "a row has not K indices")
    require((outputs >= -1) & (outputs < inputs.lengths[:, None]), "an index is outside its window")
    require((outputs >= 0).sum(2) == inputs.lengths.clamp(max=cell.k), "a row has too few indices")

    every = outputs.flatten(0, 1)
    rows = (
        torch.arange(SELECTED_ROWS, device=every.device) * (len(every) - 1) // (SELECTED_ROWS - 1)
    )
    indices = every[rows].long().sort().values
    require((indices.diff() != 0) | (indices[:, 1:] == -1), "an index is repeated")
    columns = torch.arange(cell.columns, device=every.device)
    scores = inputs.distinct[rows].double()
    scores.masked_fill_(columns >= inputs.lengths[rows % cell.batch, None], -torch.inf)
    values = scores.gather(1, indices.clamp(min=0)).masked_fill_(indices == -1, -torch.inf)
    best = scores.topk(cell.k).values
    require(values.sort(descending=True).values == best, "the scores are not the largest")


def check_for(cell: Cell, inputs: Inputs) -> Check:
    if cell.selects:
        return partial(check_selection, cell, inputs)
    logits = inputs.distinct.double().log() if cell.probs else inputs.distinct
    filters = Parameters(top_k=1 if cell.greedy else cell.k, top_p=cell.top_p)
    return partial(check_tokens, cell, Reference(logits).quantiles(filters, "hf"))
