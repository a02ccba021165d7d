import json

import numpy as np
import pytest
import torch
from support import RECORDING, VOCAB, recorded_logits, rows, run_python

import sampling_rt
from sampling_rt import sample

FILTERS = {"temperature": 0.8, "top_k": 50, "top_p": 0.9}


def padded(values):
    return np.pad(np.float32(values), (0, VOCAB - len(values)), constant_values=-np.inf)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_greedy_is_argmax_in_the_same_kind_on_the_same_device(backend, dtype):
    logits = backend.put(rows(5), dtype)
    tokens = sample(logits, temperature=0)
    assert type(tokens) is type(logits) and tokens.device == logits.device
    assert backend.get(tokens).dtype == np.int64
    assert tokens.tolist() == rows(5).argmax(1).tolist()


def test_tokens_are_those_of_the_command_line(device):
    flags = ["--temperature=0.8", "--top-k=50", "--top-p=0.9", "--seed=1", "--draws=4", "--json"]
    printed = run_python("-m", "sampling_rt", "sample", RECORDING, "--device=cpu", *flags).stdout
    logits = recorded_logits().to(device)
    expected = json.loads(printed)["tokens"]
    assert sample(logits, **FILTERS, seed=1, draws=4).tolist() == expected
    assert sample(logits, **FILTERS, seed=1, position=3).tolist() == [row[3] for row in expected]


def test_the_defaults_draw_from_the_softmax(backend):
    shares = np.array([0.4, 0.3, 0.2, 0.1])
    tokens = backend.get(sample(backend.put(padded(np.log(shares))), seed=3, draws=40_000))
    assert np.abs(np.bincount(tokens) / tokens.size - shares).max() < 0.012


@pytest.mark.parametrize(
    ("logits", "options", "kept"),
    [
        (np.log([0.4, 0.3, 0.2, 0.1]), {"top_k": 2, "top_p": 0.5}, {0}),
        (np.log([0.4, 0.3, 0.2, 0.1]), {"top_k": 2, "top_p": 0.5, "chain": "joint"}, {0, 1}),
        (np.log([0.4, 0.3, 0.2, 0.1]), {"min_p": 0.4, "deterministic": False}, {0, 1, 2}),
        ([5, 3, 3, 3], {"top_k": 2}, {0, 1}),
        ([5, 3, 3, 3], {"top_k": 2, "ties": "all"}, {0, 1, 2, 3}),
        ([3, 3, 3, 3], {"top_k": 2, "top_p": 0.7, "ties": "top_k"}, {0, 1, 2}),
    ],
)
def test_options_decide_the_kept_set(backend, logits, options, kept):
    assert set(sample(backend.put(padded(logits)), **options, seed=0, draws=500).tolist()) == kept


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_views_give_what_their_copies_give(backend, dtype):
    wide = rows(12, VOCAB + 24)
    wide[:, VOCAB + 1 :] = 99
    there = backend.put(wide, dtype)
    for view in (np.s_[:, :VOCAB], np.s_[::3, 1 : VOCAB + 1], np.s_[7, :VOCAB]):
        expected = sample(wide[view].copy(), **FILTERS, seed=2)
        assert sample(there[view], **FILTERS, seed=2).tolist() == expected.tolist()
    expected = sample(wide[:, :VOCAB].copy(), **FILTERS, seed=2)
    assert sample(there, **FILTERS, seed=2, vocab=VOCAB).tolist() == expected.tolist()


def test_a_repeated_or_read_only_row_is_taken_as_it_is():
    repeated = np.broadcast_to(rows(1), (50, VOCAB))
    expected = sample(repeated.copy(), seed=1).tolist()
    assert len(set(expected)) > 1
    assert sample(repeated, seed=1).tolist() == expected
    assert (
        sample(torch.tensor(rows(1), requires_grad=True).expand(50, -1), seed=1).tolist()
        == expected
    )


@pytest.mark.parametrize(("real", "integer"), [("float32", "int32"), ("float64", "int64")])
def test_arrays_give_each_row_what_scalars_give_it_alone(backend, real, integer):
    asked = {
        "temperature": np.array([0, 0.7, 1.3, 2], real),
        "top_k": np.array([0, 5, 900, -1], integer),
        "top_p": np.array([1, 0.9, 0.99, 1], real),
        "min_p": np.array([0, 0, 0.001, 0.01], real),
        "seed": np.array([1, -2, 3, 4], integer),
        "position": np.array([9, 8, 7, 6], integer),
    }
    alone = [
        sample(row, **{name: values[i] for name, values in asked.items()}, draws=20).tolist()
        for i, row in enumerate(rows(4))
    ]
    for shape in [(4,), (4, 1)]:
        arrays = {name: backend.put(values.reshape(shape)) for name, values in asked.items()}
        assert sample(backend.put(rows(4)), **arrays, draws=20).tolist() == alone


def test_one_seed_stands_for_the_row_seeds(backend):
    logits, seed = backend.put(rows(30)), 2**64 - 5
    expected = sample(logits, seed=seed).tolist()
    seeds = [sampling_rt.row_seed(seed, row) for row in range(30)]
    for given in (-5, backend.put(-5), backend.put([seed], "uint64"), backend.put(seeds)):
        assert sample(logits, seed=given).tolist() == expected


def test_without_a_seed_calls_draw_afresh(backend):
    logits = backend.put(rows(30))
    assert sample(logits).tolist() != sample(logits).tolist()


def test_a_forked_child_draws_other_tokens_than_its_parent():
    code = f"""
import os, numpy as np, sampling_rt
child = os.fork()
os.write(1, f"{{sampling_rt.sample(np.zeros((9, {VOCAB}), np.float32)).tolist()}}\\n".encode())
if child: os.wait()
"""
    assert len(set(run_python("-c", code).stdout.splitlines())) == 2


def test_out_and_status_are_filled(backend):
    values = rows(4)
    values[1, 3], values[2] = np.nan, -np.inf
    out, status = backend.put([-1] * 4, "int32"), backend.put([-1] * 4, "int32")
    temperature = backend.put([0, 0, 0, -1], "float32")
    assert sample(backend.put(values), temperature, out=out, status=status) is out
    flags = [sampling_rt.ROW_NAN, sampling_rt.ROW_EMPTY, sampling_rt.ROW_BAD_PARAMETER]
    assert status.tolist() == [0, *flags]
    assert out.tolist() == np.nanargmax(values, axis=1).tolist()
    assert sampling_rt.stats()["row_status"] & sum(flags) == sum(flags)


@pytest.mark.parametrize("dtype", ["int32", np.int32, torch.int32])
def test_token_dtype_is_spelled_in_any_library(backend, dtype):
    assert backend.get(sample(backend.put(rows(2)), token_dtype=dtype)).dtype == np.int32


def test_no_rows_give_no_tokens(backend):
    assert tuple(sample(backend.put(rows(0))).shape) == (0,)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("logits", [[1.0, 2.0]], TypeError),
        ("logits", rows(3).astype(np.float64), TypeError),
        ("logits", rows(3).astype(np.int32), TypeError),
        ("logits", rows(3)[None], ValueError),
        ("logits", rows(3)[:, :0], ValueError),
        ("logits", np.array(1, np.float32), ValueError),
        ("temperature", -1, ValueError),
        ("temperature", float("nan"), ValueError),
        ("temperature", 1e60, ValueError),
        ("temperature", 10**400, ValueError),
        ("temperature", "0.8", TypeError),
        ("temperature", True, TypeError),
        ("temperature", np.ones(2, np.float32), ValueError),
        ("temperature", np.ones((1, 3), np.float32), ValueError),
        ("temperature", np.ones(3, np.int32), TypeError),
        ("top_k", 2.5, TypeError),
        ("top_k", 2**70, ValueError),
        ("top_k", np.ones(3, np.float32), TypeError),
        ("top_p", 0, ValueError),
        ("top_p", [0.9] * 3, TypeError),
        ("min_p", 1.5, ValueError),
        ("seed", 2**64, ValueError),
        ("seed", 1.0, TypeError),
        ("position", np.ones(3, np.int16), TypeError),
        ("chain", "best", ValueError),
        ("chain", "hf\0", ValueError),
        ("chain", 1, TypeError),
        ("ties", "some", ValueError),
        ("deterministic", "no", TypeError),
        ("draws", 0, ValueError),
        ("draws", 2**40, ValueError),
        ("draws", 1.5, TypeError),
        ("out", np.zeros(4, np.int64), ValueError),
        ("out", np.zeros(3, np.float32), TypeError),
        ("status", np.zeros(3, np.int64), TypeError),
        ("token_dtype", "int16", TypeError),
        ("vocab", VOCAB + 1, ValueError),
        ("vocab", 0, ValueError),
        ("max_top_k", -1, ValueError),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_a_wrong_argument_is_named_before_any_compile(backend, no_compile, name, value, error):
    arguments = {"logits": backend.put(rows(3, VOCAB - 1))}
    arguments[name] = backend.put(value) if isinstance(value, np.ndarray) else value
    with pytest.raises(error, match=name):
        sample(**arguments)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("logits", rows(3)[:, ::2], ValueError),
        ("logits", rows(3)[::-1], ValueError),
        ("logits", rows(VOCAB, 3).T, ValueError),
        ("logits", rows(3).astype(">f4"), TypeError),
        ("logits", np.ma.masked_less(rows(3), 0), TypeError),
        ("logits", torch.tensor(rows(3)).to_sparse(), ValueError),
        ("logits", torch.tensor(rows(3), device="meta"), ValueError),
        ("logits", torch._neg_view(torch.tensor(rows(3))), ValueError),
        ("seed", np.arange(6)[::2], ValueError),
        ("out", np.zeros(3, np.int64)[::-1], ValueError),
        ("out", torch.zeros(1, dtype=torch.int64).expand(3), ValueError),
        ("status", np.zeros(6, np.int32)[::2], ValueError),
        ("out", np.frombuffer(bytes(24), np.int64), ValueError),
        ("blocks_per_row", 2, ValueError),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_memory_that_would_be_misread_is_refused(name, value, error):
    with pytest.raises(error, match=name):
        sample(**{"logits": rows(3), name: value})


def test_a_stage_that_the_chain_lacks_is_refused():
    with pytest.raises(ValueError, match="top_p is set"):
        sample(rows(1), top_p=0.5, chain="temperature,top_k")


@pytest.mark.gpu
def test_arrays_on_two_devices_are_refused():
    with pytest.raises(
        ValueError, match="top_p is on the host, but must be on cuda:0, with logits"
    ):
        sample(torch.tensor(rows(3)).cuda(), top_p=torch.ones(3))
    with pytest.raises(ValueError, match="out is on cuda:0"):
        sample(rows(3), out=torch.zeros(3, dtype=torch.int64).cuda())


def test_the_audit_passes_these_draws_and_fails_wrong_ones(backend):
    logits = backend.put(rows(8))
    own = sampling_rt.audit(logits, **FILTERS)
    assert own["passed"] and own["conclusive"] and own["draws"] == 100_000
    assert own["replay"] == own["per_row_parameters"] == "passed"
    filters = {**FILTERS, "top_k": backend.put([50] * 8)}
    assert sampling_rt.audit(logits, sample(logits, **FILTERS, seed=1, draws=99), **filters)[
        "passed"
    ]
    greedy = sampling_rt.audit(logits, sample(logits, temperature=0, draws=99), **filters)
    assert not greedy["passed"] and greedy["divergences"] == greedy["violations"] == 0
    assert sampling_rt.audit(logits, backend.put(rows(8).argmin(1)), **filters)["violations"] == 8
    with pytest.raises(ValueError, match="tokens"):
        sampling_rt.audit(logits, backend.put([0] * 7))
