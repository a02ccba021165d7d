"""The benchmark of the CPU back end checks what it times."""

import math

import pytest
import torch
from safetensors.torch import save_file

import sampling_rt
from tools import bench_cpu


@pytest.fixture(autouse=True)
def tiny_run(tmp_path, monkeypatch):
    path = tmp_path / "rows.safetensors"
    logits = 3 * torch.randn(4, 1500, generator=torch.Generator().manual_seed(0))
    save_file({"logits": logits.bfloat16()}, path)
    monkeypatch.setattr("sys.argv", ["bench_cpu", str(path), "--vocab=4000", "--rounds=1"])
    # The other tests of this process keep their threads.
    monkeypatch.setattr(sampling_rt, "configure", lambda **_: None)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)


@pytest.mark.parametrize(
    ("line", "worst_cell", "status"), [(math.inf, math.inf, 0), (0, math.inf, 1), (math.inf, 0, 1)]
)
def test_it_fails_unless_the_mean_and_every_cell_meet_the_line(
    line, worst_cell, status, monkeypatch
):
    monkeypatch.setattr(bench_cpu, "LINE", line)
    monkeypatch.setattr(bench_cpu, "WORST_CELL", worst_cell)
    assert bench_cpu.main() == status


@pytest.mark.parametrize("work", bench_cpu.WORKS, ids=lambda work: work.name)
def test_it_stops_at_a_wrong_result(work, monkeypatch):
    sample, topk = sampling_rt.sample, sampling_rt.topk
    monkeypatch.setattr(bench_cpu, "WORKS", [work])
    monkeypatch.setattr(sampling_rt, "sample", lambda row, *a, **k: sample(-row, *a, **k))
    monkeypatch.setattr(sampling_rt, "topk", lambda row, k: topk(-row, k))
    with pytest.raises(SystemExit, match="ours gave a wrong result"):
        bench_cpu.main()
