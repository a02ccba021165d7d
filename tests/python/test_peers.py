"""The benchmark's peers and its checks of them, on the CPU."""

import os
import time
from argparse import Namespace
from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from tools.peers import measure, ours, report, results, torch_peers
from tools.peers.__main__ import parse, supervise
from tools.peers.cells import CELLS, Cell
from tools.peers.checks import WrongOutput, check_for
from tools.peers.inputs import inputs_of, lengths_of, widened
from tools.peers.reference import Parameters, Reference
from tools.peers.results import OURS, DeviceLost

RECORDED = torch.randn(64, 400, generator=torch.Generator().manual_seed(1)).bfloat16() * 2
CALLS = 64
SMALL = {
    f"{cell.work}, {cell.windows}": replace(cell, columns=1000, batch=16, k=min(cell.k, 100))
    for cell in CELLS
}
USUAL = SMALL["k = 50, p = 0.9, bf16 logits, whole"]
DECODE = SMALL["f32, K = 2048, decode"]


def outputs_of(launch, rows):
    return torch.stack([launch(rows[call], call) for call in range(CALLS)])


def check(cell, route, spoil=lambda outputs: outputs):
    inputs = inputs_of(cell, RECORDED, "cpu")
    check_for(cell, inputs)(spoil(outputs_of(route(cell, inputs.lengths), inputs.rows)))


@pytest.mark.parametrize("contestant", [ours, torch_peers])
@pytest.mark.parametrize("name", SMALL)
def test_right_outputs_pass_the_checks(name, contestant):
    (route,) = contestant.routes(SMALL[name]).values()
    check(SMALL[name], route)


def quantiles(logits, top_k, top_p):
    return Reference(logits).quantiles(Parameters(top_k=top_k, top_p=top_p), "hf")


def test_quantiles_are_the_middles_of_tie_groups():
    logits = torch.tensor([[0.2, 0.4, 0.2, 0.15, 0.05]]).log()
    assert quantiles(logits, 0, 1)[0].tolist() == pytest.approx([0.6, 0.2, 0.6, 0.875, 0.975])
    expected = pytest.approx([0.75, 0.25, 0.75, torch.nan, torch.nan], nan_ok=True)
    assert quantiles(logits, 2, 1)[0].tolist() == expected
    assert quantiles(logits, 0, 0.5)[0].tolist() == expected


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"k": 0}, "admissible"), ({"top_p": 1}, "admissible"), ({"greedy": True}, "mean quantile")],
)
def test_draws_from_another_distribution_fail(changes, message):
    with pytest.raises(WrongOutput, match=message):
        check(USUAL, lambda cell, lengths: ours.sample(replace(cell, **changes), lengths))


def with_index(value):
    def spoil(outputs):
        outputs[..., 0] = value(outputs)
        return outputs

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda outputs: outputs[..., 1:], "not K"),
        (with_index(lambda _: -2), "outside its window"),
        (with_index(lambda _: lengths_of(DECODE)), "outside its window"),
        (with_index(lambda _: -1), "too few"),
        (with_index(lambda outputs: outputs[..., 1].clone()), "repeated"),
        (lambda outputs: outputs.roll(1, 0), "not the largest"),
    ],
)
def test_wrong_selections_fail(spoil, message):
    with pytest.raises(WrongOutput, match=message):
        check(DECODE, torch_peers.select, lambda out: spoil(out.sort(descending=True).values))


def test_rows_are_widened_and_windowed_as_documented():
    assert widened(torch.tensor([[1.0, 2.0]]), 5).tolist() == [[1, 2, -5, -4, -5]]
    cell = Cell("selection", "", "f32", 1024, 3)
    assert lengths_of(replace(cell, windows="prefill")).tolist() == [1022, 1023, 1024]
    assert sorted(lengths_of(replace(cell, windows="decode")).tolist()) == [32, 181, 1024]


class HostTimer:
    card, device = "a CPU", "cpu"

    def wait(self):
        pass

    def trim(self):
        pass

    def time(self, launch, rows):
        return {"time_us": 1.0}, outputs_of(launch, rows)


def lose_device(*_):
    raise DeviceLost("on purpose")


def troubled_routes(cell):
    return {
        "wrong": lambda *_: lambda rows, _: rows.argmin(1),
        "raises": lambda *_: 1 / 0,
        "crashes": lambda *_: os._exit(9),
        "stalls": lambda *_: time.sleep(60),
        "loses": lose_device,
    } | torch_peers.routes(cell)


def on_host(options, cells):
    torch.set_num_threads(1)  # A fork has none of its parent's OpenMP threads.
    measure.Run(options, HostTimer()).finish(cells)


def test_a_peer_in_trouble_is_named_and_stops_no_other(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(results.CONTESTANTS, "absent", ("nowhere", "nowhere", "routes"))
    monkeypatch.setitem(results.CONTESTANTS, "troubled", ("torch", "torch_peers", "troubled"))
    monkeypatch.setattr(torch_peers, "troubled", troubled_routes, raising=False)
    monkeypatch.setattr(measure.floor, "readers", lambda _: [lambda rows, _: rows[0, 0]])
    save_file({"logits": RECORDED}, tmp_path / "rows")
    peers = ["absent", "troubled", "torch"]
    options = Namespace(json=tmp_path / "json", logits=tmp_path / "rows", peers=peers, patience=3)
    found = supervise(on_host, options, [USUAL, replace(USUAL, batch=8)])

    for cell in found["cells"].values():
        assert results.best_times(cell) == {OURS: 1, "troubled": 1, "torch": 1}
    report.show(found)
    text = capsys.readouterr().out
    assert f"torch {torch.__version__}" in text
    assert "absent is missing: ModuleNotFoundError" in text
    assert "vLLM is missing: not chosen" in text
    for route in ("wrong", "raises", "crashes", "stalls", "loses"):
        assert f"troubled ({route}) failed in 2 cells" in text


def results_with(*our_times, columns=4096):
    def cell(our_time):
        routes = {
            OURS: {"only": {"time_us": our_time} if our_time else {"error": "no"}},
            "torch": {"slow": {"time_us": 90}, "fast": {"time_us": 20, "early_us": 10}},
            "vLLM": {"only": {"time_us": 40}},
        }
        labels = {"table": "selection", "work": "w", "size": "s", "columns": columns}
        return labels | {"read_us": 2, "routes": routes, "done": True}

    return {"contestants": {}, "cells": {str(i): cell(t) for i, t in enumerate(our_times)}}


@pytest.mark.parametrize(
    ("found", "status", "text"),
    [
        (results_with(5, 20), 0, "mean is 0.50, and the worst cell is 1.00 (1)"),
        (results_with(5, 20), 0, "early, the geometric mean is 1.00"),
        (results_with(5), 0, "| w | s | 2.0 | **5.0** | 40.0 | 20.0 | 0.25 |"),
        (results_with(18, 18), 1, "is 0.900, above 0.85"),
        (results_with(5, 23), 1, "1 takes 1.150 of the best"),
        (results_with(5, None), 1, "1 has no time for sampling_rt"),
        (results_with(12, 13, columns=1024), 1, "1 takes 13.0 us, above its line of 12.0"),
    ],
)
def test_the_report_judges_each_bar(found, status, text, capsys):
    assert report.show(found) == status
    assert text in capsys.readouterr().out


def test_options_pick_cells_and_peers():
    options, cells = parse(["--json=x", "--table=selection", "--cells=f16.* x 6$", "--ours-only"])
    assert options.peers == []
    assert {cell.dtype for cell in cells} == {"bf16", "f16"}
    assert {cell.batch for cell in cells} == {6}
    assert len(parse(["--json=x", "--cells=flat"])[0].peers) == len(results.CONTESTANTS) - 1
    for flags in ([], ["--cells=nothing"], ["--cells=("], ["--logits=nowhere"]):
        with pytest.raises(SystemExit):
            parse(["--json=x", *flags])
