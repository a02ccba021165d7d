"""The examples that run a model, as separate processes."""

import json
import socket

import pytest
from support import ROOT, real_model, run_python

EXAMPLE = ROOT / "examples/generate.py"
TOP_K = 50

# Runs the example as one rank. A CPU needs no module, so there the rank asks for one itself.
RANK = """
import os, runpy, sys, sampling_rt
if "--device=cpu" in sys.argv:
    sampling_rt.prewarm(op="topk", dtype="f32", vocab=9, k=2, arch="sm_90")
if os.environ["RANK"] == os.environ["GREEDY_RANK"]:
    sampling_rt.sample = lambda logits, **options: logits.argmax(-1)
runpy.run_path(os.environ["EXAMPLE"], run_name="__main__")
"""


def test_four_processes_on_one_cache(tmp_path, device):
    model = real_model() if device == "cpu" else "random"

    def run(*flags):
        common = [f"--model={model}", f"--device={device}", f"--top-k={TOP_K}", "--audit", "--json"]
        return json.loads(
            run_python(EXAMPLE, *common, *flags, SAMPLING_RT_CACHE_DIR=tmp_path).stdout
        )

    greedy = [run("--temperature=0"), run("--temperature=0", "--per-request")]
    sampled = [run(), run("--per-request")]

    for result in greedy + sampled:
        for report in result["audit"].values():
            assert report["passed"] and report["conclusive"]
            assert report["violations"] == report["out_of_range"] == 0
            assert report["allowed_mean"] <= 2 * TOP_K
        assert result["audit"]["generated"]["draws"] == sum(map(len, result["tokens"])) == 96
        redrawn = result["audit"]["redrawn"]
        assert redrawn["replay"] == redrawn["per_row_parameters"] == "passed"
    assert greedy[0]["audit"]["generated"]["divergences"] == 0
    report = sampled[0]["audit"]["generated"]
    assert report["expected_divergences"] > 20
    assert abs(report["divergences"] - report["expected_divergences"]) < 4 * (96 / 4) ** 0.5
    assert greedy[0]["texts"] == greedy[1]["texts"] != sampled[0]["texts"] == sampled[1]["texts"]
    if device == "cuda":
        assert greedy[0]["stats"]["built"] > 0
        assert sampled[1]["stats"]["built"] == 0 < sampled[1]["stats"]["reused"]


def test_a_real_model_writes_json_under_a_grammar():
    pytest.importorskip("xgrammar")
    fields = {
        "animal": {"type": "string", "maxLength": 12},
        "legs": {"type": "integer", "minimum": 0, "maximum": 99},
    }
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    prompts = ["A pet, as JSON: ", "Write a poem. "]
    flags = [
        f"--model={real_model()}",
        f"--schema={json.dumps(schema)}",
        "--tokens=60",
        "--audit",
        "--json",
    ]
    result = json.loads(
        run_python(EXAMPLE, *flags, *[f"--prompt={prompt}" for prompt in prompts]).stdout
    )
    for prompt, text in zip(prompts, result["texts"], strict=True):
        written = json.loads(text.removeprefix(prompt))
        assert {name: type(value) for name, value in written.items()} == {
            "animal": str,
            "legs": int,
        }


def test_speculating_with_match_reproduces_plain_sampling():
    for name in ("openai-community/gpt2", "distilbert/distilgpt2"):
        real_model(name)
    flags = [
        "--rule=rejection",
        "--rule=block",
        "--rule=match",
        "--tokens=12",
        "--drafts=3",
        "--json",
    ]
    results = json.loads(run_python(ROOT / "examples/speculate.py", *flags).stdout)
    assert results["match"]["same_as_plain"] and not results["rejection"]["same_as_plain"]
    assert all(0 < result["acceptance_rate"] < 1 for result in results.values())


def torchrun(folder, device, ranks, greedy_rank=""):
    """Returns the exit status, and each rank's standard output and error."""
    (folder / "rank.py").write_text(RANK)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    done = run_python(
        *["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--redirects=3"],
        *["--master-addr=127.0.0.1", f"--master-port={port}", f"--log-dir={folder / 'logs'}"],
        *[folder / "rank.py", "--model=random", f"--device={device}", "--audit", "--json"],
        check=False,
        EXAMPLE=EXAMPLE,
        GREEDY_RANK=greedy_rank,
        SAMPLING_RT_CACHE_DIR=folder / "cache",
    )

    def logs(name):
        paths = sorted(folder.glob(f"logs/**/{name}.log"))
        assert len(paths) == ranks, done.stderr
        return [path.read_text() for path in paths]

    return done.returncode, logs("stdout"), logs("stderr")


def test_ranks_draw_the_same_tokens_and_build_each_module_once(tmp_path, device):
    ranks = 2 if device == "cpu" else 4
    status, outputs, errors = torchrun(tmp_path, device, ranks)
    assert status == 0, errors
    results = [json.loads(output) for output in outputs]
    assert all(result["tokens"] == results[0]["tokens"] for result in results)
    assert sorted(result["stats"]["built"] for result in results) == [0] * (ranks - 1) + [1]
    assert sum(result["stats"]["reused"] for result in results) == ranks - 1


def test_a_rank_that_is_secretly_greedy_fails_in_its_own_log(tmp_path, device):
    status, _, errors = torchrun(tmp_path, device, 2, greedy_rank=1)
    assert status != 0
    assert "FAILED" not in errors[0]
    assert "rank 1: audit of the generated tokens FAILED" in errors[1]
