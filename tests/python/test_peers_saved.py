"""The peers on the benchmark's saved inputs, and the checks of them, on the CPU."""

from dataclasses import asdict, replace

import pytest
import torch

import sampling_rt
from tools.peers.checks import WrongOutput
from tools.peers.reference import Parameters, Reference
from tools.peers.results import DeviceLost
from tools.peers.saved import grid, report, roster, torch_peers
from tools.peers.saved.checks import Checker
from tools.peers.saved.extras import with_extras
from tools.peers.saved.grid import time_calls
from tools.peers.saved.inputs import Files, calls_of
from tools.peers.saved.task import Penalties, Task
from tools.peers.timer import Graph

ROWS, VOCAB, BATCH, CALLS = 64, 1000, 48, 16
USUAL = Parameters(top_k=50, top_p=0.9)
GREEDY = Parameters(temperature=0)


def sampling(*rows, op="sample", **fields):
    return Task(op, max(row.top_k for row in rows), rows, **fields)


REQUEST = sampling(Parameters(top_k=50), penalties=Penalties(1.5, 0.2, 0.3))
VERIFY = sampling(Parameters(top_p=0.9), op="verify", drafts=4)
SELECT = Task("topk", 100)
TASKS = {
    "greedy": sampling(GREEDY),
    "temperature": sampling(Parameters(0.8)),
    "top-k": sampling(Parameters(top_k=64)),
    "top-k-p": sampling(USUAL),
    "top-p": sampling(Parameters(1.5, top_p=0.8)),
    "min-p": sampling(Parameters(min_p=0.05)),
    "joint": sampling(USUAL, chain="joint"),
    "per-row": sampling(USUAL, Parameters(0.7, 20, 0.8), Parameters(1.2, 5)),
    "mixed": sampling(GREEDY, USUAL, Parameters(top_p=0.9), Parameters(min_p=0.1), Parameters(2)),
    "request": REQUEST,
    "logprobs": replace(REQUEST, top_logprobs=5),
    "own-logprob": sampling(Parameters(), top_logprobs=0),
    "top-p-logprobs": sampling(Parameters(top_p=0.9), top_logprobs=20),
    "filter-softmax": sampling(Parameters(0.8), op="filter"),
    "filter-top-k-p": sampling(USUAL, op="filter"),
    "select": SELECT,
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def ids(width, low=0, high=VOCAB):
    return torch.randint(low, high, (ROWS, width), dtype=torch.int32)


def inputs_for(task, logits):
    if task.penalties:
        lists = {"mask": ids(32, -(2**31), 2**31), "prompt": ids(300), "output": ids(300)}
        return {"logits": logits, "bias_ids": ids(8), "bias_values": torch.randn(ROWS, 8), **lists}
    if task.drafts:
        probs = (logits + torch.randn_like(logits)).softmax(1)
        return {"logits": logits, "draft_probs": probs, "draft_tokens": probs.multinomial(1).int()}
    return {"logits": logits}


def check(task, route, logits=None):
    inputs = inputs_for(task, 2.5 * torch.randn(ROWS, VOCAB) if logits is None else logits)
    outputs = [route(task, call) for call in calls_of(task, inputs, BATCH, CALLS)]
    Checker(inputs["logits"]).check(task, inputs, BATCH, outputs)


@pytest.mark.parametrize("spread", [2.5, 0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", TASKS)
def test_torch_peers_pass_the_checks(name, dtype, spread):
    peers = torch_peers.sort_based, torch_peers.topk_first, torch_peers.selector
    routes = [route for peer in peers for route in peer(TASKS[name]).values()]
    assert routes
    for route in routes:
        check(TASKS[name], route, (spread * torch.randn(ROWS, VOCAB)).to(dtype))


@pytest.mark.parametrize(
    ("penalties", "make"),
    [
        (Penalties(1, 0, 1.5), lambda: {"output": ids(300)}),
        (Penalties(2, 0.5, 0), lambda: {"output": ids(300)}),
        (Penalties(1, 0.5, 1), lambda: {"output_counts": ids(VOCAB, 0, 3)}),
        (
            Penalties(2, 0, 0),
            lambda: {"output_counts": ids(VOCAB, 0, 2), "prompt_bitmask": ids(32, 0, 2**31)},
        ),
        (Penalties(1, 0, 0), lambda: {"bias_ids": ids(300), "bias_values": ids(300, -5, 5) * 1.0}),
    ],
)
def test_a_peer_applies_each_kind_of_list_alone(penalties, make):
    task = sampling(Parameters(top_k=20), penalties=penalties)
    inputs = {"logits": 2.5 * torch.randn(ROWS, VOCAB), **make()}
    calls, checker = calls_of(task, inputs, BATCH, CALLS), Checker(inputs["logits"])
    route = with_extras(torch_peers.by_topk)
    checker.check(task, inputs, BATCH, [route(task, call) for call in calls])
    with pytest.raises(WrongOutput, match="admissible"):
        checker.check(task, inputs, BATCH, [torch_peers.by_topk(task, call) for call in calls])


@pytest.mark.parametrize("period", [32, 55])
def test_lists_may_repeat_sooner_than_the_logits(period):
    inputs = inputs_for(REQUEST, 2.5 * torch.randn(ROWS, VOCAB))
    inputs = {role: rows if role == "logits" else rows[:period] for role, rows in inputs.items()}
    route, checker = with_extras(torch_peers.by_topk), Checker(inputs["logits"])
    *early, last = (route(REQUEST, call) for call in calls_of(REQUEST, inputs, BATCH, CALLS))
    checker.check(REQUEST, inputs, BATCH, [*early, last])
    with pytest.raises(WrongOutput, match="admissible"):
        checker.check(REQUEST, inputs, BATCH, [*early, last.roll(1)])


def test_a_peer_gets_only_the_used_part_of_a_list(tmp_path):
    torch.arange(6, dtype=torch.int32).numpy().tofile(tmp_path / "ids")
    saved = {"file": "ids", "dtype": "i32", "rows": 2, "columns": 3}
    roles = {"a": saved, "b": saved | {"used_columns": 1}, "c": saved | {"used_columns": 0}}
    used = Files(tmp_path, "cpu").read_used(roles)
    assert {role: rows.tolist() for role, rows in used.items()} == {
        "a": [[0, 1, 2], [3, 4, 5]],
        "b": [[0], [3]],
    }


def test_the_reference_closes_a_cut_over_ties():
    logits = torch.tensor([[0.2, 0.5, 0.1, 0.2]]).log()
    quantiles = Reference(logits).quantiles(Parameters(top_p=0.6), "hf")
    expected = torch.tensor([[0.7 / 0.9, 0.25 / 0.9, torch.nan, 0.7 / 0.9]])
    torch.testing.assert_close(quantiles, expected, equal_nan=True)


def sorting_with(**changes):
    return lambda task, call: torch_peers.by_sorting(task, replace(call, **changes))


def request_with(**changes):
    return lambda task, call: with_extras(torch_peers.by_topk)(replace(task, **changes), call)


def selecting(change):
    return lambda task, call: change(*call.logits.topk(task.k + 1))


def verified(_, call):
    nodes = call.logits.unflatten(0, (-1, 5))
    drafts, probs = call.lists["draft_tokens"], call.lists["draft_probs"]
    return sampling_rt.verify(nodes, drafts, draft_probs=probs, top_p=0.9, seed=call.seed).tokens


def accepting_all(task, call):
    own = torch_peers.by_sorting(replace(task, op="sample"), call).view(-1, 5)
    return torch.cat([call.lists["draft_tokens"], own[:, 4:]], 1)


def rejecting_all(task, call):
    own = torch_peers.by_sorting(replace(task, op="sample"), call).view(-1, 5)
    return own.index_fill(1, torch.arange(1, 5), -1)


def shifted_logprobs(task, call):
    *rest, top = with_extras(torch_peers.by_topk)(task, call)
    return *rest, top + 0.01


def test_a_right_verifier_passes_the_checks_and_a_shifted_one_fails():
    check(VERIFY, verified)
    with pytest.raises(WrongOutput):
        check(VERIFY, lambda task, call: verified(task, call).roll(1, 0))


@pytest.mark.parametrize(
    ("task", "route", "cause"),
    [
        (TASKS["top-k-p"], sorting_with(top_p=0.95), "admissible"),
        (TASKS["top-k"], sorting_with(top_k=80), "admissible"),
        (TASKS["min-p"], sorting_with(min_p=0.03), "admissible"),
        (TASKS["greedy"], sorting_with(top_k=2), "admissible"),
        (TASKS["per-row"], sorting_with(top_k=50), "admissible"),
        (TASKS["top-p"], sorting_with(top_k=1), "mean quantile"),
        (TASKS["temperature"], sorting_with(temperature=1.5), "mean quantile"),
        (TASKS["temperature"], lambda *_: torch.full((BATCH,), VOCAB), "outside the row"),
        (REQUEST, torch_peers.by_topk, "admissible"),
        (REQUEST, request_with(penalties=Penalties(1, 0.2, 0.3)), "admissible"),
        (TASKS["logprobs"], shifted_logprobs, "top logprob"),
        (TASKS["filter-top-k-p"], sorting_with(top_p=None), "admissible"),
        (TASKS["filter-top-k-p"], sorting_with(top_p=0.8), "too few"),
        (TASKS["filter-softmax"], sorting_with(temperature=0.81), "probabilities are wrong"),
        (VERIFY, accepting_all, "admissible"),
        (VERIFY, rejecting_all, "rejected draft"),
        (SELECT, selecting(lambda v, i: (v[:, 1:], i[:, 1:])), "not the largest"),
        (SELECT, selecting(lambda v, i: (v[:, :-1], i[:, 1:])), "not its index's"),
        (SELECT, selecting(lambda v, i: (v[:, [0] * 100], i[:, [0] * 100])), "repeated"),
    ],
)
def test_the_checks_fail_a_wrong_peer(task, route, cause):
    with pytest.raises(WrongOutput, match=cause):
        check(task, route)


class SteadyTimer:
    """Runs calls on the CPU, and says that each took the same time."""

    card, device = "a CPU", "cpu"

    def __init__(self, microseconds):
        self.microseconds = microseconds

    def capture(self, enqueue, calls):
        return Graph(None, [enqueue(call) for call in range(calls)], set())

    def replay(self, graphs):
        return [self.microseconds * len(graph.outputs) for graph in graphs]

    def wait(self):
        pass

    trim = wait


@pytest.mark.parametrize(("microseconds", "calls"), [(1, 256), (50, 20), (5000, 4)])
def test_a_slow_peer_gets_a_shorter_graph(microseconds, calls):
    assert time_calls(SteadyTimer(microseconds), int, 256) == (microseconds, list(range(calls)))


@pytest.fixture
def results(tmp_path):
    """One cell, in which we took 10 microseconds."""
    torch.randn(ROWS, VOCAB).numpy().tofile(tmp_path / "rows.bin")
    cell = {"work": "usual", "op": "sample", "dtype": "f32", "vocab": VOCAB, "k": 50, "batch": 8}
    cell |= {"calls": 4, "read_us": 1.0, "time_us": 10.0, "parameters": [asdict(USUAL)]}
    saved = {"file": "rows.bin", "dtype": "f32", "rows": ROWS, "columns": VOCAB}
    run = {"cells": [cell | {"inputs": {"logits": saved}}], "lines": [], "costs": []}
    return {"card": "none", "runs": {"grid": run}}


def measure(results, folder, microseconds, names=("torch-sort",), **others):
    timer = SteadyTimer(microseconds)
    peers = roster.Roster(list(names), results, timer)
    peers.peers |= {name: lambda _, route=route: {"only": route} for name, route in others.items()}
    list(grid.measure_cells(results["runs"]["grid"]["cells"], folder, peers, timer))


@pytest.mark.parametrize(("microseconds", "ratio"), [(25, "2.5 (2.50)"), (8, "0.8 (0.80)")])
def test_a_faster_peer_is_a_loss(results, tmp_path, microseconds, ratio):
    measure(results, tmp_path, microseconds)
    faster = "grid: usual, f32, 8 x 1000: torch-sort is faster, 8.0 to 10.0 us"
    assert report.losses(results) == ([faster] if microseconds < 10 else [])
    assert f"| `usual` | {ratio} |" in report.text_of(results, with_times=True)


def test_a_missed_line_is_a_loss(results):
    results["runs"]["grid"]["lines"] = [{"work": "usual", "line": "2 R + 1", "met": False}]
    assert report.losses(results) == ["grid: usual misses 2 R + 1"]


def test_absent_broken_and_wrong_peers_are_named_and_stop_no_other(results, tmp_path, monkeypatch):
    monkeypatch.setitem(roster.PEERS, "absent", ("nowhere", "nowhere", "routes"))
    others = {"broken": lambda *_: 1 / 0, "wrong": lambda _, call: call.logits.argmin(1)}
    measure(results, tmp_path, 25, ("absent", "torch-sort"), **others)
    gaps = "\n".join(report.gaps(results))
    assert "absent was not run: ModuleNotFoundError" in gaps
    assert "broken (only) has no time in 1 cells" in gaps and "ZeroDivisionError" in gaps
    assert "wrong (only) has no time in 1 cells" in gaps and "admissible" in gaps
    assert report.peer_times(results["runs"]["grid"]["cells"][0]) == {"torch-sort": 25}


def test_a_route_that_lost_the_device_is_left_out_of_the_next_try(results, tmp_path):
    def fatal(*_):
        raise DeviceLost("an illegal address")

    with pytest.raises(DeviceLost):
        measure(results, tmp_path, 25, fatal=fatal)
    measure(results, tmp_path, 25, fatal=fatal)
    assert "left out after DeviceLost: an illegal address" in "\n".join(report.gaps(results))
    assert report.peer_times(results["runs"]["grid"]["cells"][0]) == {"torch-sort": 25}
