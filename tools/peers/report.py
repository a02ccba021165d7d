"""Prints a results file as Markdown. It needs no GPU and no torch.

It exits 1 on a miss, unless the file is from a run with --folder.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from .cells import SHORT_ROW, TABLES
from .markdown import as_table
from .results import CONTESTANTS, OURS, Json, best_times, load
from .saved.report import text_of

MEAN_BAR, WORST_BAR = 0.85, 1.1
SHORT_ROW_SLOPE, SHORT_ROW_OFFSET = 2, 8
LABELS = {"sampling": ["Work", "Batch"], "selection": ["Scores", "N x batch"]}


def over_best_peer(cell: Json, early: bool = False) -> float | None:
    peers = [time for who, time in best_times(cell, early).items() if who != OURS]
    ours = best_times(cell).get(OURS)
    return ours / min(peers) if ours and peers else None


def markdown(table: str, cells: dict[str, Json]) -> str:
    """The fastest time of each row is bold, and a contestant with no counterpart has none."""
    entered = [who for who in CONTESTANTS if any(who in cell["routes"] for cell in cells.values())]
    rows, work = [], None
    for cell in cells.values():
        times, ratio = best_times(cell), over_best_peer(cell)
        shown = dict.fromkeys(cell["routes"], "failed") | {w: f"{t:.1f}" for w, t in times.items()}
        if ratio:
            fastest = min(times, key=times.__getitem__)
            shown[fastest] = f"**{shown[fastest]}**"
        read = f"{cell['read_us']:.1f}" if "read_us" in cell else ""
        labels = [cell["work"] if cell["work"] != work else "", cell["size"], read]
        rows.append(
            [*labels, *(shown.get(w, "") for w in entered), f"{ratio:.2f}" if ratio else ""]
        )
        work = cell["work"]
    return as_table([*LABELS[table], "R", *entered, "Over the best peer"], rows, 1)


def ratios_of(cells: dict[str, Json], early: bool = False) -> dict[str, float]:
    return {name: ratio for name, cell in cells.items() if (ratio := over_best_peer(cell, early))}


def standing(ratios: dict[str, float]) -> str:
    worst = max(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    return f"the geometric mean is {mean:.2f}, and the worst cell is {ratios[worst]:.2f} ({worst})"


def misses(table: str, cells: dict[str, Json]) -> Iterator[str]:
    ratios = ratios_of(cells)
    if ratios and (mean := statistics.geometric_mean(ratios.values())) > MEAN_BAR:
        yield f"the geometric mean of {table} is {mean:.3f}, above {MEAN_BAR}"
    for name, cell in cells.items():
        ours = best_times(cell).get(OURS)
        if ours is None or "read_us" not in cell:
            yield f"{name} has no time for {'R' if ours else OURS}"
            continue
        if ratios.get(name, 0) > WORST_BAR:
            yield f"{name} takes {ratios[name]:.3f} of the best peer's time, above {WORST_BAR}"
        line = SHORT_ROW_SLOPE * cell["read_us"] + SHORT_ROW_OFFSET
        if cell["columns"] <= SHORT_ROW and ours > line:
            yield f"{name} takes {ours:.1f} us, above its line of {line:.1f}"


def gaps(results: Json) -> Iterator[str]:
    """What has no time, and why."""
    for who, outcome in results["contestants"].items():
        if "error" in outcome:
            yield f"{who} is missing: {outcome['error']}"
    failed = defaultdict(list)
    for name, cell in results["cells"].items():
        if "error" in cell or not cell["done"]:
            failed["Measuring", cell.get("error", "the run did not finish")].append(name)
        for who, outcomes in cell["routes"].items():
            for route, outcome in outcomes.items():
                if "error" in outcome:
                    failed[f"{who} ({route})", outcome["error"]].append(name)
    for (what, cause), names in failed.items():
        yield f"{what} failed in {len(names)} cells, such as {names[0]}: {cause}"


def show(results: Json) -> int:
    """Returns the exit status."""
    versions = [f"{w} {c['version']}" for w, c in results["contestants"].items() if "version" in c]
    print(f"Microseconds for a call on {results.get('card', 'no GPU')}: {', '.join(versions)}.\n")
    missed: list[str] = []
    for table in TABLES:
        cells = {name: cell for name, cell in results["cells"].items() if cell["table"] == table}
        if not cells:
            continue
        print(markdown(table, cells) + "\n")
        if ratios := ratios_of(cells):
            print(f"Over the best peer, in {len(ratios)} cells, {standing(ratios)}.")
            if (early := ratios_of(cells, early=True)) != ratios:
                print(f"If the peers alone may launch early, {standing(early)}.")
            print(f"The bars are {MEAN_BAR} and {WORST_BAR}.\n")
        missed += misses(table, cells)
    for finding in [*gaps(results), *(f"MISSED: {miss}" for miss in missed)]:
        print(f"- {finding}")
    return 1 if missed else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m tools.peers.report", description=__doc__)
    parser.add_argument("results", type=Path)
    try:
        found = load(parser.parse_args().results)
        if "runs" in found:
            print(text_of(found, with_times=True))
        else:
            sys.exit(show(found))
    except (OSError, ValueError) as error:
        parser.error(str(error))
