"""The results file. It is always whole, and names the step that is running.

    card
    contestants: by name, a "version", or an "error" that says why it is missing
    cells: by name, its fields, "read_us", and under "routes" each contestant's outcomes
    fatal: by name, the steps that ended a process
    running

An outcome has a "time_us" or an "error". A run with --folder has "runs" in place of "contestants",
and the layout that saved/report.py gives.
"""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

OURS = "sampling_rt"

# Each one's package, and the module and function that give its routes.
CONTESTANTS = {
    OURS: ("sampling_rt", "ours", "routes"),
    "FlashInfer": ("flashinfer", "flashinfer_peers", "routes"),
    "SGLang sampler": ("sglang", "sglang_sampler", "routes"),
    "SGLang top-k": ("sglang", "sglang_selectors", "own_routes"),
    "DeepSelect": ("sglang", "sglang_selectors", "deep_select_routes"),
    "vLLM": ("vllm", "vllm_peers", "routes"),
    "torch": ("torch", "torch_peers", "routes"),
}


class DeviceLost(Exception):
    """A failure that leaves CUDA unusable in this process."""


def cause_of(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"


def load(path: Path) -> Json:
    results: Json = json.loads(path.read_text())
    if not isinstance(results, dict) or not results.keys() & {"contestants", "runs"}:
        raise ValueError(f"{path} is not a results file of tools.peers")
    return results


def save(results: Json, path: Path) -> None:
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(json.dumps(results) + "\n")
    unfinished.replace(path)


def best_times(cell: Json, early: bool = False) -> dict[str, float]:
    """Each contestant's fastest right route, of those with an early launch too if `early`."""
    fields = ("time_us", "early_us") if early else ("time_us",)
    times = {
        who: [one[field] for one in outcomes.values() for field in fields if field in one]
        for who, outcomes in cell["routes"].items()
    }
    return {who: min(own) for who, own in times.items() if own}
