"""Sampling as a server meets it: straight after the matrix product that left the logits in L2.

The time is that of a graph of [product, sampler] steps, less that of a graph of the products
alone. The two are replayed in turn, and the median difference is taken.
"""

import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..inputs import cycled
from ..results import Json
from ..timer import Timer
from .checks import Checker
from .inputs import Files, calls_of
from .roster import Roster
from .task import Call, Route, Task

WORK = ("greedy", "top-k-50-p", "top-p")
BATCHES = (1, 8, 64)
VOCAB = 151936
HIDDEN = 1024
STEPS = 16
ROUNDS = 15


def cells_like(grid: list[Json]) -> list[Json]:
    """Serving has the rows and parameters of these cells of the grid."""
    fields = ("work", "op", "dtype", "vocab", "k", "batch", "inputs", "chain", "parameters")
    return [
        {name: cell[name] for name in fields}
        for cell in grid
        if cell["work"] in WORK
        and cell["batch"] in BATCHES
        and (cell["dtype"], cell["vocab"]) == ("bf16", VOCAB)
    ]


def factors_of(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Hidden states and an output layer whose product is `rows`, plus noise of about 0.06."""
    batch, vocab = rows.shape
    random = torch.Generator(rows.device).manual_seed(0)
    hidden = rows.new_empty(batch, HIDDEN).normal_(generator=random)
    weights = rows.new_empty(vocab, HIDDEN).normal_(0, 0.002, generator=random)
    hidden[:, :batch] = torch.eye(batch, device=rows.device)
    weights[:, :batch] = rows.T
    return hidden, weights


def ours(task: Task, call: Call) -> Tensor:
    import sampling_rt  # Here, so that its absence is reported as a peer's is.

    (row,) = task.parameters
    return sampling_rt.sample(
        call.logits, row.temperature, row.top_k, row.top_p, row.min_p, call.seed, chain=task.chain
    )


def measure_cell(cell: Json, rows: Tensor, roster: Roster, timer: Timer) -> Json:
    task, batch = Task.of(cell), cell["batch"]
    hidden, weights = factors_of(cycled(rows, batch))
    (first,) = calls_of(task, {"logits": hidden @ weights.T}, batch, 1)
    logits = first.logits
    checker = Checker(logits)

    def product(_: int) -> Tensor:
        return torch.mm(hidden, weights.T, out=logits)

    def measure(route: Route) -> Json:
        def step(index: int) -> Any:
            product(index)
            return route(task, replace(first, seed=first.seed + index))

        step(0)
        alone, both = timer.capture(product, STEPS), timer.capture(step, STEPS)
        times = timer.replay([alone, both] * ROUNDS)
        checker.check(task, {}, batch, both.outputs)
        extra = [after - before for before, after in zip(times[::2], times[1::2], strict=True)]
        return {
            "time_us": statistics.median(extra) / STEPS,
            "product_us": statistics.median(times[::2]) / STEPS,
        }

    return roster.attempt("sampling_rt", ours, measure) | {"peers": roster.measure(task, measure)}


def measure_cells(cells: list[Json], folder: Path, roster: Roster, timer: Timer) -> Iterator[str]:
    """Gives our time and "peers" to each cell that lacks them, and yields its name."""
    files = Files(folder, timer.device)
    for cell in cells:
        if "peers" not in cell:
            cell.update(measure_cell(cell, files.read(cell["inputs"]["logits"]), roster, timer))
            yield f"{cell['work']} at batch {cell['batch']}"
