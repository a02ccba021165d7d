"""Masks, bias, penalties, logprobs and filter."""

import numpy as np
import pytest
import torch
from support import VOCAB, recorded_logits, rows
from transformers import RepetitionPenaltyLogitsProcessor

import sampling_rt
from sampling_rt import audit, filter, sample

BATCH = 6


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def request_and_its_logits():
    """Keywords in NumPy arrays, and the logits that they prepare, in float64."""
    random = np.random.default_rng(1)
    allowed = random.random((BATCH, 1024)) < 0.5
    ids = random.integers(0, VOCAB, (BATCH, 40))
    values = random.normal(0, 3, (BATCH, 40))
    prompt = random.integers(-1, VOCAB, (BATCH, 300))
    output = random.integers(-1, 200, (BATCH, 300)).astype(np.int32)
    logits = rows(BATCH).astype(np.float64)
    for row, x in enumerate(logits):
        np.add.at(x, ids[row], values[row])
        counts = np.bincount(output[row][output[row] >= 0], minlength=VOCAB)
        seen = np.isin(np.arange(VOCAB), prompt[row]) | (counts > 0)
        x[seen] = np.where(x > 0, x / 1.3, x * 1.3)[seen]
        x -= 0.25 * counts - 0.5 * (counts > 0)
    keywords = {
        "bitmask": np.packbits(allowed, axis=1, bitorder="little").view(np.int32),
        "logit_bias": (ids, values),
        "prompt_tokens": prompt,
        "output_tokens": output,
        "repetition_penalty": 1.3,
        "frequency_penalty": np.full(BATCH, 0.25),
        "presence_penalty": -0.5,
    }
    return keywords, np.where(allowed[:, :VOCAB], logits, -np.inf)


def on(backend, value):
    if isinstance(value, dict):
        return {name: on(backend, part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(on(backend, part) for part in value)
    return backend.put(value) if isinstance(value, np.ndarray) else value


@pytest.mark.parametrize("mode", ["raw", "processed"])
def test_a_whole_request_and_its_logprobs_agree_with_float64(backend, mode):
    keywords, prepared = request_and_its_logits()
    logits, keywords = backend.put(rows(BATCH)), on(backend, keywords)
    result = sample(logits, 0.5, 3, seed=1, logprobs=5, logprobs_mode=mode, **keywords)
    assert (
        audit(logits, result, temperature=0.5, top_k=3, logprobs_mode=mode, **keywords)["logprobs"]
        == "passed"
    )
    tokens, logprob, rank, top_ids, top_logprobs = map(backend.get, result)

    third = np.sort(prepared)[:, -3:-2]
    kept = np.where(prepared >= third, prepared / 0.5, -np.inf)
    expected = log_softmax(rows(BATCH).astype(np.float64) if mode == "raw" else kept)
    order = np.argsort(-expected, stable=True)
    best = np.take_along_axis(expected, order[:, :5], 1)
    assert np.isfinite(kept[range(BATCH), tokens]).all()
    assert (order[range(BATCH), rank - 1] == tokens).all()
    assert (top_ids == np.where(np.isfinite(best), order[:, :5], -1)).all()
    np.testing.assert_allclose(logprob, expected[range(BATCH), tokens], atol=1e-5)
    np.testing.assert_allclose(top_logprobs, best, atol=1e-5)


def test_filter_is_the_softmax_of_the_prepared_logits(backend):
    keywords, prepared = request_and_its_logits()
    probs = filter(backend.put(rows(BATCH)), 0.7, **on(backend, keywords))
    np.testing.assert_allclose(backend.get(probs), np.exp(log_softmax(prepared / 0.7)), rtol=1e-5)


def test_filter_keeps_exactly_the_set_that_sample_draws_from(device):
    logits = recorded_logits().to(device)
    stages = {"temperature": 1.2, "top_k": 40, "top_p": 0.9}
    probs = filter(logits, **stages)
    drawn = sample(logits, **stages, seed=1, draws=20000)
    assert torch.equal(probs > 0, torch.zeros_like(probs).scatter(1, drawn, 1) > 0)
    assert all(torch.equal(filter(logits, **stages), probs) for _ in range(20))


def test_the_audit_fails_wrong_logprobs():
    result = sample(rows(3), seed=1, logprobs=2)
    for wrong in (
        {"logprob": result.logprob - 1e-3},
        {"rank": result.rank + 1},
        {"top_ids": result.top_ids[:, ::-1].copy()},
    ):
        report = audit(rows(3), result._replace(**wrong))
        assert (report["passed"], report["logprobs"]) == (False, "failed")
    assert audit(rows(3), draws=50, logprobs=2)["logprobs"] == "passed"


def test_a_greedy_token_has_a_processed_logprob_of_zero():
    result = sample(rows(2), temperature=0, logprobs=2, logprobs_mode="processed")
    assert result.logprob.tolist() == [0, 0] and result.rank.tolist() == [1, 1]
    assert result.top_ids.tolist() == [[token, -1] for token in rows(2).argmax(1)]
    assert result.top_logprobs.tolist() == [[0, -np.inf]] * 2
    assert sample(rows(2), logprobs=0).top_ids.shape == (2, 0)


def test_a_bias_may_be_dicts_and_lift_any_token(backend):
    logits, last = backend.put(rows(3)), rows(3).argmin(1).tolist()
    assert sample(logits, top_k=1, logit_bias={7: 100}).tolist() == [7] * 3
    biases = [{last[0]: 100.0, 5: 1}, None, {int(rows(3)[2].argmax()): -np.inf}]
    expected = [last[0], rows(3)[1].argmax(), np.argsort(-rows(3)[2], stable=True)[1]]
    assert sample(logits, top_k=1, logit_bias=biases).tolist() == expected


def test_bad_ids_are_flagged_and_never_used():
    status = np.zeros(3, np.int32)
    output = np.array([[-1, 5], [VOCAB, 5], [2**32 + 1, -2]])
    tokens = sample(rows(3), 0, output_tokens=output, presence_penalty=-99.0, status=status)
    assert tokens.tolist() == [5, 5, rows(3)[2].argmax()]
    assert status.tolist() == [0] + [sampling_rt.ROW_BAD_ID] * 2


def test_rows_and_masks_are_picked_by_index():
    masks = np.zeros((2, 32), np.int32)
    masks[0, 0], masks[1, 1] = 1 << 3, 1 << 4
    valid = np.zeros(5, bool)
    tokens = sample(
        rows(2),
        0,
        row_indices=np.array([1, 1, 0, 2, 1]),
        bitmask=masks,
        bitmask_indices=np.array([1, -1, 0, -1, 2]),
        valid=valid,
    )
    first, second = rows(2).argmax(1)
    assert tokens.tolist() == [36, second, 3, first, second]
    assert valid.tolist() == [True, True, True, False, False]


def test_state_in_slots_gives_what_gathered_state_gives():
    random = np.random.default_rng(0)
    logits = rows(5)
    state = {
        "temperature": random.uniform(0.5, 2, 8).astype(np.float32),
        "top_k": random.integers(0, 40, 8),
        "seed": random.integers(0, 2**40, 8),
        "output_tokens": logits.argsort(1)[random.integers(0, 5, 8), -30:].copy(),
        "output_lengths": random.integers(0, 31, 8),
        "presence_penalty": random.uniform(0, 9, 8),
    }
    slots = np.array([7, 2, 2, 0, 5])
    by_row = {"position": np.arange(5), "draws": 20}
    gathered = {name: array[slots] for name, array in state.items()}
    np.testing.assert_array_equal(
        sample(logits, slots=slots, **state, **by_row), sample(logits, **gathered, **by_row)
    )
    valid = np.zeros(5, bool)
    sample(logits, slots=slots + 1, valid=valid, **state)
    assert valid.tolist() == [False, True, True, True, True]


def test_a_history_in_one_buffer_gives_what_two_lists_give():
    logits = rows(3)
    history = logits.argsort(1)[:, -8:].copy()
    penalties = {"repetition_penalty": 1.5, "frequency_penalty": 2, "output": "logits"}
    joined = filter(
        logits,
        slots=np.array([2, 1, 0]),
        history_tokens=history[::-1].copy(),
        prompt_lengths=np.full(3, 3),
        history_lengths=np.full(3, 7),
        **penalties,
    )
    apart = filter(logits, prompt_tokens=history[:, :3], output_tokens=history[:, 3:7], **penalties)
    np.testing.assert_array_equal(joined, apart)
    assert (joined != logits).sum(1).tolist() == [7] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": np.ones(8), "top_p": np.ones(5)}, r"top_p is .*5.*must be .*8"),
        ({"temperature": np.ones(8), "position": np.arange(8)}, r"position is .*8.*must be .*5"),
        ({"temperature": 0.5}, "slots is set, but must be None unless"),
    ],
)
def test_slots_refuse_arrays_that_do_not_fit(options, message):
    with pytest.raises(ValueError, match=message):
        sample(rows(5), slots=np.arange(5), **options)


def test_probabilities_are_weights():
    weights = np.array([[8, 0, 1, 1], [4, -1, 0, np.nan], [0, 0, 0, 0]], np.float32)
    status = np.zeros(3, np.int32)
    probs = filter(weights, temperature=3, input="probs", status=status)
    np.testing.assert_allclose(probs, [[0.5, 0, 0.25, 0.25], [1, 0, 0, 0], [0] * 4], rtol=1e-6)
    assert status.tolist() == [0, sampling_rt.ROW_NAN, sampling_rt.ROW_EMPTY]


def test_the_repetition_penalty_is_that_of_transformers(device):
    logits = recorded_logits().float()
    best = logits.topk(30).indices
    history = torch.cat(
        [best, best, torch.randint(49152, (len(logits), 500), generator=torch.manual_seed(0))], 1
    )
    expected = RepetitionPenaltyLogitsProcessor(1.7)(history, logits.clone())
    history = history.to(device)
    ours = filter(
        logits.to(device),
        output="logits",
        repetition_penalty=1.7,
        prompt_tokens=history[:, :45],
        output_tokens=history[:, 45:],
    )
    assert torch.equal(ours.cpu(), expected)


def test_a_mask_from_xgrammar_acts_as_it_does_there():
    xgrammar = pytest.importorskip("xgrammar")
    words = ["{", "}", '"', ":", ",", "[", "]", "a", "true", " ", *map(str, range(89)), "</s>"]
    info = xgrammar.TokenizerInfo(words, stop_token_ids=[99])
    matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_builtin_json_grammar())
    mask = xgrammar.allocate_token_bitmask(4, 100)
    for row, text in enumerate(["", '{"a"', ":[", "1"]):
        assert matcher.accept_string(text)
        matcher.fill_next_token_bitmask(mask, row)
    logits = torch.tensor(rows(4, 100))
    ours = filter(logits, output="logits", bitmask=mask)
    xgrammar.apply_token_bitmask_inplace(logits, mask)
    assert torch.equal(ours, logits) and ours[0].isfinite().nonzero().tolist() == [[0], [5]]


HISTORY = np.zeros((3, 2), np.int32)


@pytest.mark.parametrize(
    ("named", "keywords"),
    [
        ("repetition_penalty", {"repetition_penalty": 1.1}),
        ("repetition_penalty", {"repetition_penalty": 0.0, "prompt_tokens": HISTORY}),
        ("frequency_penalty", {"frequency_penalty": 1.0, "prompt_tokens": HISTORY}),
        ("presence_penalty", {"presence_penalty": np.inf, "output_tokens": HISTORY}),
        ("output_tokens", {"output_tokens": HISTORY[:, 0].copy()}),
        ("output_tokens", {"output_tokens": HISTORY[:2]}),
        ("output_tokens", {"output_tokens": np.zeros((1, 2000001), np.int32)}),
        ("prompt_tokens", {"prompt_tokens": HISTORY.astype(np.float32)}),
        ("bitmask", {"bitmask": np.zeros((3, 30), np.int32)}),
        ("bitmask", {"bitmask": np.zeros((2, 32), np.int32)}),
        ("bitmask", {"bitmask": np.zeros((3, 32), np.int64)}),
        ("bitmask_indices", {"bitmask_indices": np.zeros(3, np.int32)}),
        ("logit_bias", {"logit_bias": {VOCAB: 1.0}}),
        ("logit_bias", {"logit_bias": {"five": 1.0}}),
        ("logit_bias", {"logit_bias": {str(VOCAB): 1.0}}),
        ("logit_bias", {"logit_bias": [{}, {}]}),
        ("bias_values", {"logit_bias": (HISTORY, np.zeros((3, 1)))}),
        ("input", {"input": "probs", "logit_bias": {1: 1.0}}),
        ("logprobs", {"logprobs": 1025}),
        ("logprobs_mode", {"logprobs_mode": "raw"}),
        ("logprobs_mode", {"logprobs": 1, "logprobs_mode": "cooked"}),
        ("repetition_penality", {"repetition_penality": 1.1}),
    ],
)
def test_a_wrong_argument_is_named(named, keywords):
    with pytest.raises((ValueError, TypeError), match=named):
        sample(rows(3), **keywords)


def test_filter_refuses_to_overwrite_its_logits_and_to_take_a_seed_without_xtc():
    logits = rows(3)
    with pytest.raises(ValueError, match="out"):
        filter(logits, out=logits)
    with pytest.raises(ValueError, match="seed is set, but is not used by filter"):
        filter(logits, seed=1)


@pytest.mark.gpu
def test_a_replayed_graph_sees_its_history_grow():
    logits, graph = torch.tensor(rows(2), device="cuda"), torch.cuda.CUDAGraph()
    history = torch.full((2, 8), -1, device="cuda")
    with torch.cuda.graph(graph):
        tokens = sample(logits, 0, output_tokens=history, presence_penalty=99.0)
        with pytest.raises(ValueError, match="logit_bias"):
            sample(logits, 0, logit_bias={1: 1.0})
    for step in range(8):
        graph.replay()
        history[:, step] = tokens
    assert history.tolist() == np.argsort(-rows(2), stable=True)[:, :8].tolist()


def test_lengths_and_dense_histories_prepare_the_same_logits(backend):
    keywords, expected = request_and_its_logits()
    prompt, output = keywords.pop("prompt_tokens"), keywords.pop("output_tokens")
    ids, values = keywords.pop("logit_bias")

    def with_stale_ids(array):
        return backend.put(np.concatenate([array, np.full_like(array, 5)], axis=1))

    def lengths(array):
        return backend.put([array.shape[1]] * BATCH, np.int32)

    common = {
        name: backend.put(value) if isinstance(value, np.ndarray) else value
        for name, value in keywords.items()
    }
    common["logit_bias"] = with_stale_ids(ids), with_stale_ids(values)
    common["logit_bias_lengths"] = lengths(ids)
    in_prompt = [np.isin(np.arange(1024), row) for row in prompt]
    for history in (
        {
            "prompt_tokens": with_stale_ids(prompt),
            "prompt_lengths": lengths(prompt),
            "output_tokens": with_stale_ids(output),
            "output_lengths": lengths(output),
        },
        {
            "prompt_bitmask": backend.put(
                np.packbits(in_prompt, axis=1, bitorder="little").view(np.int32)
            ),
            "output_counts": backend.put(
                [np.bincount(row[row >= 0], minlength=VOCAB) for row in output], np.int32
            ),
        },
    ):
        logits = backend.put(rows(BATCH))
        prepared = filter(logits, output="logits", **common, **history)
        np.testing.assert_allclose(backend.get(prepared), expected, atol=1e-4)
        assert audit(logits, draws=500, **common, **history)["passed"]


def test_lengths_without_their_list_are_refused():
    with pytest.raises(TypeError, match="output_lengths is set"):
        sample(rows(1), output_lengths=np.zeros(1, np.int32))
