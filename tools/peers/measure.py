"""Fills in what a results file still lacks."""

import faulthandler
import importlib
import signal
import sys
import time
import traceback
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import torch
from safetensors.torch import load_file

from . import floor
from .cells import Cell
from .checks import Check, check_for
from .inputs import DTYPES, Inputs, inputs_of
from .results import CONTESTANTS, OURS, DeviceLost, Json, best_times, cause_of, load, save
from .route import Route
from .timer import Timer


class Run:
    def __init__(self, options: Namespace, timer: Timer) -> None:
        self._options = options
        self._timer = timer
        self._results = load(options.json) | {"card": timer.card}
        self._recorded = load_file(options.logits)["logits"] if options.logits else None
        self._routes: dict[str, dict[Cell, dict[str, Route]]] = {}
        self._causes: set[str] = set()  # Each one's traceback is printed once.
        self._prepared: tuple[Inputs, Check]

    def _attempt(self, step: str, do: Callable[[], Json]) -> Json:
        """If this process ends within a step, the next one leaves that step out."""
        if step in self._results["fatal"]:
            return {"error": f"left out after {self._results['fatal'][step]}"}
        save(self._results | {"running": step}, self._options.json)
        signal.setitimer(signal.ITIMER_REAL, self._options.patience)
        try:
            try:
                return do()
            finally:
                self._timer.wait()
        except DeviceLost as error:
            self._results["fatal"][step] = cause_of(error)
            save(self._results | {"running": step}, self._options.json)
            raise
        except Exception as error:
            if (cause := cause_of(error)) not in self._causes:
                self._causes.add(cause)
                print(f"{step} failed:\n{traceback.format_exc()}", file=sys.stderr)
            return {"error": cause}
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _import(self, who: str, cells: list[Cell]) -> Json:
        package, module, function = CONTESTANTS[who]
        routes = getattr(importlib.import_module(f".{module}", __package__), function)
        version = str(importlib.import_module(package).__version__)
        self._routes[who] = {cell: routes(cell) for cell in cells}
        return {"version": version}

    def _compile(self, cells: list[Cell]) -> Json:
        """Our modules, side by side. One that fails does so again in its cell, which reports it."""

        def launch_once(cell: Cell) -> None:
            row = torch.ones(1, cell.columns, dtype=DTYPES[cell.dtype], device=self._timer.device)
            for route in self._routes[OURS][cell].values():
                route(replace(cell, batch=1), row.new_ones(1, dtype=torch.int32))(row, 0)

        with ThreadPoolExecutor() as pool:
            for cell in {replace(cell, batch=1): cell for cell in cells}.values():
                pool.submit(launch_once, cell)
        return {}

    def _prepare(self, cell: Cell) -> Json:
        inputs = inputs_of(cell, self._recorded, self._timer.device)
        self._prepared = inputs, check_for(cell, inputs)
        return {}

    def _time_reading(self) -> Json:
        inputs, _ = self._prepared
        reads = [self._timer.time(reader, inputs.rows)[0] for reader in floor.readers(inputs)]
        return {"read_us": min(read["time_us"] for read in reads)}

    def _time(self, cell: Cell, route: Route) -> Json:
        inputs, check = self._prepared
        times, outputs = self._timer.time(route(cell, inputs.lengths), inputs.rows)
        check(outputs)
        return times

    def _measure(self, cell: Cell, entry: Json) -> None:
        if failure := self._attempt(f"inputs of {cell.name}", partial(self._prepare, cell)):
            entry |= failure
            return
        entry |= self._attempt("R", self._time_reading)
        for who, routes in self._routes.items():
            for name, route in routes[cell].items():
                # A peer's route that ends the process is not tried again, to bound the restarts.
                step = f"{who}: {cell.name if who == OURS else name}"
                outcome = self._attempt(step, partial(self._time, cell, route))
                entry["routes"].setdefault(who, {})[name] = outcome

    def finish(self, cells: list[Cell]) -> None:
        start = time.monotonic()
        # The alarm of a step that stalls prints where it is, and then ends the process.
        faulthandler.register(signal.SIGALRM, file=2, chain=True)
        for who in [OURS, *self._options.peers]:
            outcome = self._attempt(f"import of {who}", partial(self._import, who, cells))
            self._results["contestants"][who] = outcome
        waiting = [cell for cell in cells if not self._results["cells"][cell.name]["done"]]
        self._attempt("compiling", partial(self._compile, waiting))
        for cell in waiting:
            entry = self._results["cells"][cell.name]
            self._measure(cell, entry)
            entry["done"] = True
            save(self._results, self._options.json)
            self._timer.trim()
            times = ", ".join(f"{who} {us:.1f}" for who, us in best_times(entry).items())
            print(f"{time.monotonic() - start:3.0f} s  {cell.name}: {times}", file=sys.stderr)
        save(self._results, self._options.json)
