"""The commands of tools.peers that release 0.1.0 published, and the results that it stored."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from test_peers_saved import SteadyTimer

from tools.peers.__main__ import main
from tools.peers.saved import command

RELEASE = Path("tests/release/0.1.0")

CELL = {"work": "greedy", "op": "sample", "dtype": "f32", "vocab": 100, "k": 0, "batch": 8}
CELL |= {"calls": 4, "read_us": 1.0, "time_us": 10.0, "parameters": [{"temperature": 0}]}
CELL |= {"inputs": {"logits": {"file": "../rows", "dtype": "f32", "rows": 8, "columns": 100}}}
SUMMARY = {"card": "a CPU", "cells": [CELL], "lines": [], "costs": []}

# Stands in for sampling-rt-bench, which needs a GPU. Its tables are its arguments.
BENCH = f"""#!/bin/sh
echo "$@"
while [ "$1" != --save-inputs ]; do shift; done
mkdir -p "$2"
echo '{json.dumps(SUMMARY)}' >"$4"
"""


def output_of(module, *arguments):
    program = [sys.executable, "-m", f"tools.peers.{module}", *arguments]
    return subprocess.run(program, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_released_results_give_the_report_that_they_gave():
    assert output_of("report", RELEASE / "peers.json") == (RELEASE / "peers.txt").read_text()


def test_released_results_give_a_chart(tmp_path):
    output_of("chart", RELEASE / "peers.json", tmp_path / "svg")
    labels = {text.text for text in ElementTree.parse(tmp_path / "svg").iterfind(".//{*}text")}
    assert labels >= {"sampling_rt", "torch-sort", "torch.topk", "R (one read)", "Top-p 0.95"}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the command in a folder of its own, where a peer's call takes the time given."""
    monkeypatch.chdir(tmp_path)
    Path("inputs").mkdir()
    torch.arange(800.0).numpy().tofile("inputs/rows")
    bench = tmp_path / "bench"
    bench.write_text(BENCH)
    bench.chmod(0o755)

    def run(flags, microseconds=25):
        monkeypatch.setattr(command, "Timer", lambda _: SteadyTimer(microseconds))
        return main([f"--bench={bench}", "--json", "peers.json", *flags.split()])

    return run


def peers_of(run_name):
    return json.loads(Path("peers.json").read_text())["runs"][run_name]["cells"][0].get("peers")


@pytest.mark.parametrize(("microseconds", "status"), [(25, 0), (8, 1)])
def test_the_released_command_times_the_peers_in_each_run(run, microseconds, status):
    assert run("--folder inputs --logits rows.safetensors", microseconds) == status
    for name in ("grid", "recorded-0.7", "recorded-1.5"):
        assert peers_of(name)["torch-sort"]["time_us"] == microseconds


def test_flags_reach_the_benchmark_and_some_narrow_only_its_grid(run):
    run("--folder=inputs --parts bench --logits L --recorded-work top-p --vocab 9 --batch 1,8")
    assert peers_of("grid") is None
    grid, recorded = (Path(f"inputs/{name}.md").read_text() for name in ("grid", "recorded-1.5"))
    assert grid.startswith("--batch 1,8 --device=0 --vocab=9 --save-inputs inputs/grid ")
    assert recorded.startswith(
        "--batch 1,8 --device=0 --logits L --kernels-only --work top-p --temperature 1.5 "
    )


def test_a_later_run_reuses_the_folder_and_resume_keeps_what_was_measured(run):
    run("--folder inputs --parts bench")
    Path("bench").unlink()
    run("--folder inputs --parts peers --peers torch-sort,torch.topk", 30)
    assert peers_of("grid")["torch-sort"]["time_us"] == 30
    run("--folder inputs --resume", 40)
    assert peers_of("grid")["torch-sort"]["time_us"] == 30


def test_results_of_the_other_kind_are_not_resumed(run):
    Path("peers.json").write_text('{"contestants": {}}')
    with pytest.raises(ValueError, match="not from a run with --folder"):
        run("--folder inputs --resume")
