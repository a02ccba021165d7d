"""Runs sampling-rt-bench, then times and checks each peer on the same inputs by the same method.

Exits 1 if a line is missed or a peer is faster in any cell. A peer that is absent, fails or is
wrong is reported, and does not change the status. Other flags go to sampling-rt-bench.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from ..results import DeviceLost, Json, load, save
from ..timer import Timer
from . import bench, grid, report, serving
from .roster import PEERS, Roster

PARTS = ("bench", "peers", "serving")
GRID_ONLY = ("op", "work", "vocab", "k")
RECORDED_WORK = "greedy,top-k-50-p,top-p,min-p,temperature,top-k-1024"


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if not set(text.split(",")) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {','.join(known)}")
        return text.split(",")

    return names


def parse(arguments: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser("python3 -m tools.peers", None, __doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--folder", type=Path, required=True, help="for the bench's results and inputs")
    add("--json", type=Path, required=True, help="for all the results, written as they come")
    add("--bench", type=Path, default="build/bin/sampling-rt-bench", help="default: %(default)s")
    add("--parts", type=some_of(PARTS), default=PARTS, help="without bench, the folder is reused")
    add("--peers", type=some_of(PEERS), default=list(PEERS), help=f"of {','.join(PEERS)}")
    add("--resume", action="store_true", help="measure only the cells that --json still lacks")
    add("--logits", help="a recording, for a server's traffic and temperatures of 0.7 and 1.5")
    add("--recorded-work", default=RECORDED_WORK, help="default: %(default)s")
    add("--device", type=int, default=0, help="a GPU's ordinal")
    for name in GRID_ONLY:
        add(f"--{name}", help="narrows the grid, and not the recording")
    options, flags = parser.parse_known_args(arguments)
    for_bench = flags or options.logits or any(getattr(options, name) for name in GRID_ONLY)
    if for_bench and "bench" not in options.parts:
        parser.error("flags for sampling-rt-bench need the part called bench")
    return options, flags


def run_bench(options: argparse.Namespace, flags: list[str]) -> None:
    options.folder.mkdir(parents=True, exist_ok=True)
    bench.forget(options.folder)
    flags = [*flags, f"--device={options.device}"]
    narrowing = [f"--{name}={value}" for name in GRID_ONLY if (value := getattr(options, name))]
    bench.run(options.bench, options.folder, bench.GRID, flags + narrowing)
    if options.logits:
        flags += ["--logits", options.logits, "--kernels-only"]
        bench.run(options.bench, options.folder, bench.TRAFFIC, [*flags, "--serving"])
        flags += ["--work", options.recorded_work]
        for name, temperature in bench.TEMPERATURES.items():
            bench.run(options.bench, options.folder, name, [*flags, "--temperature", temperature])


def measure(options: argparse.Namespace, results: Json) -> Iterator[str]:
    """Fills in `results`, and yields a name after each step."""
    timer = Timer(options.device)
    if timer.card != results["card"]:
        raise ValueError(f"the bench ran on {results['card']}, and this is {timer.card}")
    roster = Roster(options.peers, results, timer)
    if "serving" in options.parts:
        like = serving.cells_like(results["runs"][bench.GRID]["cells"])
        cells = results.setdefault("serving", like)
        for step in serving.measure_cells(cells, options.folder / bench.GRID, roster, timer):
            yield f"serving, {step}"
    if "peers" in options.parts:
        for name, run in results["runs"].items():
            for step in grid.measure_cells(run["cells"], options.folder / name, roster, timer):
                yield f"{name}/{step}"


def main(arguments: list[str]) -> int:
    options, flags = parse(arguments)
    start = time.monotonic()
    if options.resume:
        results = load(options.json)
        if "runs" not in results:
            raise ValueError(f"{options.json} is not from a run with --folder")
    else:
        if "bench" in options.parts:
            run_bench(options, flags)
        runs = bench.read(options.folder)
        results = {"card": runs[bench.GRID]["card"], "runs": runs}
        save(results, options.json)

    if set(options.parts) != {"bench"}:
        try:
            for step in measure(options, results):
                save(results, options.json)
                print(f"{time.monotonic() - start:4.0f} s: measured {step}", file=sys.stderr)
        except DeviceLost as error:
            if results.get("fatal_routes", {}).keys() == set(results.get("restarted_for", [])):
                raise ValueError(f"the GPU failed outside any peer: {error}") from error
            results["restarted_for"] = list(results["fatal_routes"])
            save(results, options.json)
            print(f"restarting without {results['restarted_for'][-1]}: {error}", file=sys.stderr)
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], "--resume"])
        save(results, options.json)
    print(report.text_of(results, with_times=False))
    return 1 if report.losses(results) else 0
