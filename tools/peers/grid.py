"""Times and checks the peers in the cells of one run of sampling-rt-bench."""

from collections.abc import Iterator
from pathlib import Path

from .checks import Checker
from .inputs import Files, calls_of
from .roster import Roster
from .task import Json, Route, Task
from .timer import Timer, time_calls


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
