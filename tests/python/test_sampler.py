"""A Sampler gives what `sample` gives, from one module."""

import itertools
import json
import pickle

import numpy as np
import pytest
import torch
from support import VOCAB, rows, run_python

import sampling_rt
from sampling_rt import Sampler, SampleResult

EVERYTHING = {"bitmask": True, "logit_bias": True, "penalties": True, "logprobs": "raw"}
BATCH = 4


def features_of(put):
    random = np.random.default_rng(1)
    words = random.integers(-(2**31), 2**31, (BATCH, (VOCAB + 31) // 32))
    return [
        {"bitmask": put(words, "int32")},
        {"logit_bias": {3: 6.0, 5: -2.0}},
        {"output_tokens": put(random.integers(0, VOCAB, (BATCH, 300))), "presence_penalty": 2.0},
        {"logprobs": 3},
        {"top_k": 200},
    ]


def as_lists(get, result):
    return [get(part).tolist() for part in (result if isinstance(result, tuple) else [result])]


def test_every_mix_of_features_gives_what_sample_gives_and_builds_nothing(backend):
    sampler = Sampler(vocab=VOCAB, dtype="f32", chain="vllm", **EVERYTHING)
    built = sampling_rt.stats()["built"]
    logits = rows(BATCH)
    common = {"top_p": 0.9, "seed": 5, "position": 2}
    pairs = list(zip(features_of(backend.put), features_of(np.asarray), strict=True))
    for used in itertools.product([False, True], repeat=len(pairs)):
        ours, theirs = dict(common), dict(common)
        for on_device, on_host in itertools.compress(pairs, used):
            ours |= on_device
            theirs |= on_host
        expected = sampling_rt.sample(logits, chain="vllm", draw_version=2, **theirs)
        result = sampler(backend.put(logits), **ours)
        assert as_lists(backend.get, result) == as_lists(np.asarray, expected), used
    assert sampling_rt.stats()["built"] == built


def test_its_calls_imply_its_spec_and_no_other():
    code = """
import json, numpy as np, sampling_rt
sampler = sampling_rt.Sampler(vocab=999, dtype=np.float16, k=20, logit_bias=True,
                              logprobs="processed", ties="top_k", prewarm=False)
assert sampling_rt.manifest() == {"specs": [sampler.spec]}
logits = np.zeros((2, 1024), np.float16)
for options in ({}, {"top_k": 500}, {"logit_bias": {1: 2}}, {"logprobs": 1}):
    sampler(logits, **options)
print(json.dumps(sampling_rt.manifest()["specs"]))
"""
    (spec,) = json.loads(run_python("-c", code).stdout)
    assert spec.items() >= {"vocab": 999, "dtype": "f16", "k": 64, "ties": "top_k"}.items()
    assert (spec["logit_bias"], spec["logprobs"]) == (True, "processed")


def test_processed_logprobs_and_the_draw_version_reach_the_kernel():
    logits = rows(64)
    sampler = Sampler(vocab=VOCAB, dtype="f32", logprobs="processed", prewarm=False)
    common = {"top_p": 0.8, "seed": 1, "position": 0, "logprobs": 2}
    drawn = {}
    for version in (None, 1, 2):
        drawn[version] = as_lists(np.asarray, sampler(logits, draw_version=version, **common))
    expected = sampling_rt.sample(logits, logprobs_mode="processed", **common)
    assert as_lists(np.asarray, expected) == drawn[1] != drawn[2] == drawn[None]


def test_a_bound_array_is_read_afresh_and_a_call_overrides_it():
    logits = np.array([[0, 1, 2]], np.float32)
    plain = Sampler(vocab=3, dtype="f32", bitmask=True, prewarm=False).bind(temperature=0)
    mask = np.array([[0b011]], np.int32)
    bound = plain.bind(bitmask=mask)
    assert bound(logits).tolist() == [1]
    mask[:] = 0b001
    assert bound(logits).tolist() == [0]
    assert bound(logits, bitmask=None).tolist() == plain(logits).tolist() == [2]


def test_calls_without_a_seed_differ_and_a_generator_repeats_them():
    sampler = Sampler(vocab=VOCAB, dtype=torch.float32, prewarm=False)
    logits = torch.zeros(32, VOCAB)
    assert not torch.equal(sampler(logits), sampler(logits))
    one, other = (sampler(logits, generator=torch.Generator().manual_seed(1)) for _ in range(2))
    assert torch.equal(one, other)


def preallocated(device, count):
    shapes = [(BATCH,)] * 3 + [(BATCH, count)] * 2
    dtypes = [torch.int32, torch.float32, torch.int32, torch.int32, torch.float32]
    pairs = zip(shapes, dtypes, strict=True)
    return SampleResult(*(torch.empty(shape, dtype=dtype, device=device) for shape, dtype in pairs))


def step_by_slot(device):
    """Returns a sampler whose arrays are all bound, those arrays, and its outputs."""
    random = np.random.default_rng(2)
    arrays = {
        "slots": torch.tensor([5, 0, 3, 1]),
        "position": torch.arange(BATCH),
        "seed": torch.arange(6) + 10,
        "temperature": torch.linspace(0.5, 1.5, 6),
        "history_tokens": torch.tensor(random.integers(0, VOCAB, (6, 400))),
        "prompt_lengths": torch.arange(6) * 20,
        "frequency_penalty": torch.linspace(0, 2, 6),
    }
    arrays = {name: array.to(device) for name, array in arrays.items()}
    out = preallocated(device, 2)
    sampler = Sampler(vocab=VOCAB, dtype="f32", chain="vllm", **EVERYTHING)
    return sampler.bind(**arrays, out=out, logprobs=2), arrays, out


def expected_of(logits, arrays):
    on_host = {name: torch.as_tensor(array).cpu() for name, array in arrays.items()}
    result = sampling_rt.sample(logits.cpu(), chain="vllm", draw_version=2, logprobs=2, **on_host)
    return [part.tolist() for part in result]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_fills_preallocated_outputs(device, compiled):
    sampler, arrays, out = step_by_slot(device)
    logits = torch.tensor(rows(BATCH), device=device)
    step = torch.compile(lambda x: sampler(x), fullgraph=True, backend="aot_eager")
    result = (step if compiled else sampler)(logits)
    assert result.tokens.data_ptr() == out.tokens.data_ptr()
    assert [part.tolist() for part in out] == expected_of(logits, arrays)


def test_a_repeated_call_sees_every_change_to_its_arrays(device):
    _, arrays, out = step_by_slot(device)
    step = {name: arrays.pop(name) for name in ("slots", "position")}
    sampler = Sampler(vocab=VOCAB, dtype="f32", chain="vllm", **EVERYTHING)
    sampler = sampler.bind(**arrays, out=out, logprobs=2)
    held = []

    def check(logits, **changed):
        held.append((logits, changed))  # So that no address is used twice.
        version = out.rank._version
        assert sampler(logits, **step | changed) is out
        assert out.rank._version > version
        assert [part.tolist() for part in out] == expected_of(logits, arrays | step | changed)

    def fresh(count=BATCH):
        return torch.tensor(rows(count, seed=len(held)), device=device)

    for _ in range(3):
        check(fresh(), slots=step["slots"].roll(len(held)), position=step["position"] + len(held))
    check(fresh(2 * BATCH)[::2])
    check(fresh(), slots=step["slots"].int())
    for position in (1, 2):
        check(fresh(), position=position)
    for top_k in (2, 900):
        check(fresh(), top_k=torch.full((6,), top_k, device=device))
    check(fresh())
    arrays["seed"].set_(arrays["seed"] + 100)
    check(fresh())
    arrays["history_tokens"].resize_(6, 200)
    check(fresh())
    with pytest.raises(ValueError, match="negates"):
        sampler(torch._neg_view(fresh()), **step)
    with pytest.raises(ValueError, match="position is None"):
        sampler(fresh(), slots=step["slots"])
    check(fresh(), slots=step["slots"].int())
    with pytest.raises(ValueError, match="overlaps"):
        sampler(fresh(), slots=out.tokens, position=step["position"])
    copied = pickle.loads(pickle.dumps(sampler))
    assert torch.equal(copied(held[0][0], **step).tokens, sampler(held[0][0], **step).tokens)


@pytest.mark.gpu
def test_its_first_call_can_be_captured_and_replays_as_slots_change():
    sampler, arrays, out = step_by_slot("cuda")
    logits = torch.tensor(rows(BATCH), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sampler(logits)
    for slots in ([5, 0, 3, 1], [2, 2, 4, 0]):
        arrays["slots"].copy_(torch.tensor(slots))
        graph.replay()
        assert [part.tolist() for part in out] == expected_of(logits, arrays)


LIST = np.zeros((BATCH, 1), np.int32)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"bitmask": np.zeros(32, np.int32)}, ValueError, "bitmask is used by this call"),
        ({"logit_bias": {1: 1}}, ValueError, "logit_bias is used by this call"),
        ({"output_tokens": LIST, "presence_penalty": 1}, ValueError, "penalties is used by"),
        ({"logprobs": 0}, ValueError, "logprobs is used by this call"),
        ({"seed": 1}, ValueError, "position is None"),
        ({"seed": 1, "position": 0, "generator": torch.Generator()}, ValueError, "generator is"),
        ({"chain": "vllm"}, TypeError, "chain chooses the module"),
        ({"typical_p": 0.5}, ValueError, "typical_p is used by this call"),
        ({"top_a": 0.5}, TypeError, "unexpected keyword argument 'top_a'"),
        ({"out": preallocated("cpu", 1)}, TypeError, "logprob is set"),
        ({"logits": np.zeros((1, VOCAB), np.float16)}, TypeError, "one of f32, as its module"),
        ({"logits": np.zeros((1, VOCAB - 1), np.float32)}, ValueError, "vocab is 1000"),
    ],
)
def test_what_the_module_cannot_serve_is_refused(options, error, message):
    sampler = Sampler(vocab=VOCAB, dtype="f32", prewarm=False)
    with pytest.raises(error, match=message):
        sampler(**{"logits": rows(BATCH)} | options)


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"dtype": "int8"}, "dtype"),
        ({"vocab": 0}, "vocab"),
        ({"vocab": [5, 6]}, "vocab"),
        ({"k": -1}, "k"),
        ({"logprobs": 5}, "logprobs"),
        ({"logprobs": 0}, "logprobs"),
        ({"ties": "last"}, "ties"),
    ],
)
def test_a_bad_field_is_refused_by_name(fields, name):
    with pytest.raises((ValueError, TypeError), match=rf"^{name}\b"):
        Sampler(**{"vocab": VOCAB, "dtype": "f32"} | fields)
