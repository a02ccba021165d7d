"""Runs sampling-rt-bench, and reads what it left in the folder.

A run called NAME leaves NAME.json, its tables as NAME.md, and its inputs in NAME/.
"""

import json
import subprocess
from pathlib import Path

from ..results import Json

GRID = "grid"
TEMPERATURES = {"recorded-0.7": "0.7", "recorded-1.5": "1.5"}
TRAFFIC = "traffic"
RUNS = (GRID, TRAFFIC, *TEMPERATURES)


def run(program: Path, folder: Path, name: str, flags: list[str]) -> None:
    summary = folder / f"{name}.json"
    command = [program, *flags, "--save-inputs", folder / name, "--json", summary]
    with (folder / f"{name}.md").open("w") as tables:
        status = subprocess.run(list(map(str, command)), stdout=tables).returncode
    # Status 1 with a summary is a missed line, which the summary holds.
    if status not in (0, 1) or not summary.exists() or summary.stat().st_size == 0:
        raise ValueError(f"{program} failed in the run {name!r}, with status {status}")


def forget(folder: Path) -> None:
    for name in RUNS:
        (folder / f"{name}.json").unlink(missing_ok=True)


def read(folder: Path) -> dict[str, Json]:
    runs = {}
    for name in RUNS:
        path = folder / f"{name}.json"
        if name == GRID or path.exists():
            try:
                runs[name] = json.loads(path.read_text())
            except json.JSONDecodeError as error:
                raise ValueError(f"{path} is not a finished run's summary: {error}") from error
            if any("inputs" not in cell for cell in runs[name]["cells"]):
                raise ValueError(f"{path} was written without --save-inputs")
    return runs
