"""Times sampling_rt and its peers on the same inputs by the same method, and checks their outputs.

Prints the tables as Markdown. Exits 1 if a bar is missed or sampling_rt fails in a cell. A peer
that is missing, fails or is wrong is reported, and does not change the status.

With --folder it times the cells of sampling-rt-bench instead, and has other options.
`--folder FOLDER --help` lists them.
"""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from . import report
from .cells import CELLS, TABLES, Cell
from .results import CONTESTANTS, OURS, Json, load, save

PEERS = [who for who in CONTESTANTS if who != OURS]


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[Cell]]:
    parser = argparse.ArgumentParser("python3 -m tools.peers", None, __doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--json", type=Path, required=True, help="for the results, written as they come")
    add("--logits", type=Path, help="a .safetensors recording, which the sampling table needs")
    add("--table", choices=TABLES, help="default: both")
    add("--cells", default="", help='a regular expression for names like "f32, K = 512: 4096 x 64"')
    who = parser.add_mutually_exclusive_group().add_argument
    who("--peers", nargs="+", choices=PEERS, default=PEERS, help="default: all")
    who("--ours-only", dest="peers", action="store_const", const=[])
    add("--device", type=int, default=0, help="a GPU's ordinal")
    add("--patience", type=float, default=7200, help="seconds for one step, with what it compiles")
    options = parser.parse_args(arguments)
    try:
        wanted = re.compile(options.cells)
    except re.error as error:
        parser.error(f"--cells: {error}")
    cells = [c for c in CELLS if options.table in (None, c.table) and wanted.search(c.name)]
    if not cells:
        parser.error("the options leave no cell")
    if not options.logits and any(not (cell.selects or cell.flat) for cell in cells):
        parser.error("sampling needs --logits; tools/record_logits.py makes a recording")
    if options.logits and not options.logits.is_file():
        parser.error(f"{options.logits} is not a file")
    if not options.patience > 0:
        parser.error("--patience must be above 0")
    return options, cells


def measure(options: argparse.Namespace, cells: list[Cell]) -> None:
    # Only the measuring process loads torch, since CUDA does not survive a fork.
    from .measure import Run
    from .timer import Timer

    Run(options, Timer(options.device)).finish(cells)


def supervise(
    work: Callable[[argparse.Namespace, list[Cell]], None],
    options: argparse.Namespace,
    cells: list[Cell],
) -> Json:
    """Starts a new process after each step that crashes, stalls or loses the GPU."""
    results: Json = {
        "contestants": {who: {"error": "not chosen"} for who in CONTESTANTS},
        "cells": {
            cell.name: asdict(cell) | {"size": cell.size, "routes": {}, "done": False}
            for cell in cells
        },
        "fatal": {},
    }
    while True:
        save(results, options.json)
        process = multiprocessing.get_context("fork").Process(target=work, args=(options, cells))
        process.start()
        process.join()
        results = load(options.json)
        if process.exitcode == 0:
            return results
        if not (step := results.pop("running", None)):
            raise ValueError(f"measuring failed outside any step, with status {process.exitcode}")
        results["fatal"].setdefault(step, f"a crash or a stall, with status {process.exitcode}")
        print(f"restarting without {step}", file=sys.stderr)


def main(arguments: list[str]) -> int:
    if any(argument.partition("=")[0] == "--folder" for argument in arguments):
        from .saved import command  # It loads torch, which the supervisor must not.

        return command.main(arguments)
    return report.show(supervise(measure, *parse(arguments)))


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
