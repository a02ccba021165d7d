import json

import sampling_rt
from tools import bench_generate

TINY = "--device cpu --vocab 200 --batch 1 3 --tokens 3 --rounds 1"


def test_the_benchmark_times_every_request_and_compares_the_greedy_ones(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["bench_generate", *TINY.split(), "--json"])
    assert bench_generate.main() == 0
    cells = json.loads(capsys.readouterr().out)["cells"]
    assert [cell["same_tokens"] for cell in cells] == [True] * 4 + [None] * 4


def test_the_benchmark_fails_for_other_greedy_tokens(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["bench_generate", *TINY.split()])
    monkeypatch.setattr(sampling_rt.transformers, "generate", lambda model, ids, **_: ids)
    assert bench_generate.main() == 1
    assert capsys.readouterr().out.count("TOKENS DIFFER") == 4
