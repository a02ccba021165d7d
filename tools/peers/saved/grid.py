"""Times and checks the peers in the cells of one run of sampling-rt-bench."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..inputs import FEWEST_CALLS
from ..results import Json
from ..timer import REPLAYS, Timer
from .checks import Checker
from .inputs import Files, calls_of
from .roster import Roster
from .task import Route, Task

LONG_ENOUGH_US = 1000


def time_calls(timer: Timer, enqueue: Callable[[int], Any], most: int) -> tuple[float, list[Any]]:
    """Microseconds for a call, and the outputs of the calls that were timed.

    A graph has as many calls as ours had, but a slow peer's stops growing when it is long enough.
    """
    enqueue(0)
    calls = min(most, FEWEST_CALLS)
    graph = timer.capture(enqueue, calls)
    if calls < most:
        wanted = min(most, int(calls * LONG_ENOUGH_US / timer.replay([graph])[0]))
        if wanted > calls:
            del graph
            graph, calls = timer.capture(enqueue, wanted), wanted
    return statistics.median(timer.replay([graph] * REPLAYS)) / calls, graph.outputs


def measure_cell(cell: Json, files: Files, checker: Checker, roster: Roster, timer: Timer) -> Json:
    task = Task.of(cell)
    is_ours_alone = task.op == "score" or "kept" in cell
    if is_ours_alone or not any(peer(task) for peer in roster.peers.values()):
        return {}
    inputs = files.read_used(cell["inputs"])
    calls = calls_of(task, inputs, cell["batch"], cell["calls"])

    def measure(route: Route) -> Json:
        time, outputs = time_calls(timer, lambda call: route(task, calls[call]), len(calls))
        checker.check(task, inputs, cell["batch"], outputs)
        return {"time_us": time, "calls": len(outputs)}

    return roster.measure(task, measure)


def measure_cells(cells: list[Json], folder: Path, roster: Roster, timer: Timer) -> Iterator[str]:
    """Gives "peers" to each cell that lacks them. Yields each input's name when it is done."""
    by_input: dict[str, list[Json]] = {}
    for cell in cells:
        if "peers" not in cell:
            by_input.setdefault(cell["inputs"]["logits"]["file"], []).append(cell)
    for name, sharing in by_input.items():
        files = Files(folder, timer.device)
        checker = Checker(files.read(sharing[0]["inputs"]["logits"]))
        for cell in sharing:
            cell["peers"] = measure_cell(cell, files, checker, roster, timer)
        del files, checker
        timer.trim()
        yield name
