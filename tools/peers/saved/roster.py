"""The peers by name, and what becomes of one that fails."""

import importlib
import sys
from collections.abc import Callable

from ..results import DeviceLost, Json, cause_of
from ..timer import Timer
from .task import Peer, Route, Task

# Each one's package, and the module and function that give its routes.
PEERS = {
    "torch-sort": ("torch", ".torch_peers", "sort_based"),
    "torch-topk-first": ("torch", ".torch_peers", "topk_first"),
    "torch.topk": ("torch", ".torch_peers", "selector"),
    "flashinfer": ("flashinfer", ".flashinfer_peers", "default"),
    "flashinfer-ties": ("flashinfer", ".flashinfer_peers", "deterministic_selector"),
}


class Roster:
    """Notes in `results` each peer's version, or why it is not run."""

    def __init__(self, names: list[str], results: Json, timer: Timer) -> None:
        self.peers: dict[str, Peer] = {}
        self._timer = timer
        self._fatal: dict[str, str] = results.setdefault("fatal_routes", {})
        results["peers"] = {name: {"not_run": "not chosen"} for name in PEERS}
        for name in names:
            package, module, function = PEERS[name]
            try:
                self.peers[name] = getattr(importlib.import_module(module, __package__), function)
                results["peers"][name] = {"version": str(sys.modules[package].__version__)}
            except Exception as error:
                results["peers"][name] = {"not_run": cause_of(error)}

    def measure(self, task: Task, measure: Callable[[Route], Json]) -> Json:
        """For each peer with a counterpart: all its routes, and the time of the best if one works.

        After DeviceLost, a new process with the same results leaves out the route that caused it.
        """
        entries: Json = {}
        for name, peer in self.peers.items():
            routes = {
                label: self.attempt(f"{name}: {label}", route, measure)
                for label, route in peer(task).items()
            }
            times = {label: one["time_us"] for label, one in routes.items() if "time_us" in one}
            if routes:
                entries[name] = {"routes": routes}
            if times:
                best = min(times, key=times.__getitem__)
                entries[name] |= {"time_us": times[best], "route": best}
        return entries

    def attempt(self, name: str, route: Route, measure: Callable[[Route], Json]) -> Json:
        if name in self._fatal:
            return {"error": f"left out after {self._fatal[name]}"}
        try:
            try:
                return measure(route)
            except DeviceLost:
                raise
            except Exception as error:
                self._timer.wait()
                return {"error": cause_of(error)}
        except DeviceLost as error:
            self._fatal[name] = cause_of(error)
            raise
