"""Our samplers beside vLLM's own classes, on the same state and logits."""

import dataclasses

import numpy as np
import pytest
import torch
from steps import (
    END_THINK,
    MODES,
    PROMPT,
    RULES,
    THINK,
    VOCAB,
    answers,
    random_logits,
    runner,
    step,
)
from torch.utils._python_dispatch import TorchDispatchMode
from vllm.sampling_params import StructuredOutputsParams

import sampling_rt
from tests.engines.prewarmed import prewarmed

# Token 10 leads at a request's first row, 11 at its second and 12 at its third. 20 to 29 follow.
HISTORY = [THINK, 20, 3, 4, 5, 6, 21, 21, 10, 7]
OUTPUTS = len(HISTORY) - PROMPT
GRAMMAR = {"structured_outputs": StructuredOutputsParams(choice=["a"])}

# Each of these changes a greedy request's tokens.
EDITS = {
    "repetition": {"repetition_penalty": 1.9},
    "frequency": {"frequency_penalty": -1.5},
    "presence": {"presence_penalty": 2.0},
    "bias": {"logit_bias": {10: -100.0, 500: 3.0}},
    "allowed": {"allowed_token_ids": [22, 23, 700]},
    "min_tokens": {"min_tokens": OUTPUTS + 1, "stop_token_ids": [10, 11]},
    "bad word": {"_bad_words_token_ids": [[10, 7, 10], [3, 20]]},
    "bad word and penalty": {"_bad_words_token_ids": [[7, 10]], "repetition_penalty": 1.9},
    "custom": {"extra_args": {"multiple": 5}, "logit_bias": {23: 0.9}, "frequency_penalty": 0.4},
    "thinking": {"thinking_token_budget": 2},
    "grammar and min_tokens": {"min_tokens": 99, "stop_token_ids": [10]} | GRAMMAR,
}
# These leave its first token alone.
OTHERS = {
    "plain": {},
    "min_tokens reached": {"min_tokens": OUTPUTS, "stop_token_ids": [10]},
    "min_tokens among drafts": {"min_tokens": OUTPUTS + 2, "stop_token_ids": [11, 12]},
    "bad word among drafts": {"_bad_words_token_ids": [[7, 10, 11]]},
    "bad word in the prompt": {"_bad_words_token_ids": [[6, 21, 21, 10, 7, 10]]},
    "no logprobs": {"logprobs": None},
    "chosen logprob": {"logprobs": 0},
    "many logprobs": {"logprobs": 1050},
    "all logprobs": {"logprobs": -1},
}
SAMPLED = [
    {"temperature": 1.3},
    {"top_p": 0.8},
    {"temperature": 2.0, "top_k": 7},
    {"temperature": 1.5, "min_p": 0.05, "top_k": 40, "top_p": 0.9},
]


def peaked_logits(count, nodes, dtype=torch.bfloat16):
    logits = random_logits(count, nodes)
    logits[..., 20:30] = 11 - torch.arange(10) / 4
    for node in range(nodes):
        logits[:, node, 10 + node] = 12
    return logits.to(dtype)


def assert_close(ours, theirs):
    """Tokens with equal logprobs may come in any order."""
    assert ours["tokens"] == theirs["tokens"]
    assert ours.get("ranks") == theirs.get("ranks")
    if "logprobs" not in theirs:
        return
    np.testing.assert_allclose(ours["logprobs"], theirs["logprobs"], rtol=0, atol=1e-4)
    for place, token in enumerate(ours["tokens"]):
        ids = ours["ids"][place]
        assert ids[0] == token and len(set(ids[1:])) == len(ids) - 1 and min(ids) >= 0
        expected = dict(zip(theirs["ids"][place], theirs["logprobs"][place], strict=True))
        for other, logprob in zip(ids, ours["logprobs"][place], strict=True):
            assert logprob == pytest.approx(expected.get(other, min(expected.values())), abs=1e-4)


@pytest.mark.parametrize(
    ("mode", "rule"),
    [(mode, None) for mode in MODES]
    + [(mode, "match") for mode in MODES[:2]]
    + [("processed_logits", "rejection"), ("raw_logprobs", "block")],
)
def test_greedy_requests_get_vllms_tokens_and_logprobs(mode, rule):
    kinds = EDITS | OTHERS
    requests = [{"temperature": 0, "logprobs": 5} | kind for kind in kinds.values()]
    count = len(requests)
    logits = peaked_logits(count, 3 if rule else 1).flatten(0, 1)
    inputs = requests, logits, [HISTORY] * count, [[10, 11]] * count if rule else None
    draft_logits = random_logits(count, 2).bfloat16()
    theirs, ours = (
        step(runner(own, count, rule, draft_logits, logprobs_mode=mode), *inputs)
        for own in (False, True)
    )
    for name in ("sampled_token_ids", "num_sampled", "num_rejected"):
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
    assert ours.num_rejected.tolist() == theirs.num_rejected.tolist()
    found = dict(zip(kinds, answers(ours, requests), strict=True))
    for name, expected in zip(kinds, answers(theirs, requests), strict=True):
        assert_close(found[name], expected)
        assert (expected["tokens"][0] != 10) == (name in EDITS), name
    assert found["thinking"]["tokens"][0] == END_THINK
    if rule:
        assert found["plain"]["tokens"] == [10, 11, 12]
        assert found["min_tokens among drafts"]["tokens"] == [10, 20]
        assert found["bad word among drafts"]["tokens"] == [10, 20]


@pytest.mark.parametrize("mode", MODES)
def test_given_ids_and_a_trace_are_described_as_vllm_describes_them(mode):
    requests = [
        {"temperature": 0, "logprob_token_ids": [900, 10, 21], "presence_penalty": 0.5},
        {"temperature": 0, "logprobs": 2},
        {"logprobs": 2, "top_k": 5, "trace_decode_token_ids": [0] * OUTPUTS + [21]},
        {"trace_decode_token_ids": [0] * OUTPUTS + [333]},
    ]
    inputs = requests, peaked_logits(4, 1)[:, 0], [HISTORY] * 4
    theirs, ours = (
        answers(
            step(runner(own, 4, logprobs_mode=mode, enable_trace_replay=True), *inputs), requests
        )
        for own in (False, True)
    )
    assert [answer["tokens"] for answer in ours] == [[10], [10], [21], [333]]
    assert ours[0]["ids"] == [[10, 900, 10, 21]]
    for found, expected in zip(ours, theirs, strict=True):
        assert_close(found, expected)


def test_given_ids_are_described_for_each_verified_token():
    requests = [{"temperature": 0, "logprob_token_ids": [900, 21]}]
    logits = peaked_logits(1, 3)[0]
    output = step(runner(True, 1, "match"), requests, logits, [HISTORY], [[10, 11]])
    (found,) = answers(output, requests)
    assert found["ids"] == [[token, 900, 21] for token in (10, 11, 12)]
    expected = logits.double().log_softmax(-1).gather(1, torch.tensor(found["ids"]))
    np.testing.assert_allclose(found["logprobs"], expected, atol=1e-4)


def test_a_grammar_that_allows_only_a_stop_token_outranks_min_tokens():
    requests = [{"min_tokens": 99, "stop_token_ids": [77]} | GRAMMAR, {"logprobs": 4} | GRAMMAR]
    logits = torch.full((2, VOCAB), -torch.inf, dtype=torch.bfloat16)
    logits[0, 77] = logits[1, 1] = 1
    for own in (False, True):
        found = answers(step(runner(own, 2), requests, logits, [HISTORY] * 2), requests)
        assert [answer["tokens"] for answer in found] == [[77], [1]]
    assert found[1]["ids"] == [[1, 1, 0, 2, 3]]
    assert found[1]["logprobs"] == [[0, 0, -np.inf, -np.inf, -np.inf]]


def stock_processed(requests, logits):
    """vLLM's processed logits for one row of each request, which say what it would draw from."""
    everything = [request | {"logprobs": -1} for request in requests]
    stock = runner(False, len(requests), logprobs_mode="processed_logits")
    ids, values, *_ = step(stock, everything, logits, [HISTORY] * len(logits)).logprobs_tensors
    return torch.empty(logits.shape).scatter_(1, ids[:, 1:], values[:, 1:])


@pytest.fixture(scope="module")
def sampled():
    """The logits are in f32, so that no top-p cut falls among equal ones."""
    requests = [SAMPLED[row % 4] | kind | {"seed": row} for row, kind in enumerate(EDITS.values())]
    requests += [request | {"seed": 99 + row} for row, request in enumerate(SAMPLED)]
    logits = peaked_logits(len(requests), 1, torch.float32)[:, 0]
    return requests, logits, stock_processed(requests, logits)


def test_sampled_requests_follow_the_distribution_that_vllm_would_draw_from(sampled):
    requests, logits, expected = sampled
    ours, histories = runner(True, len(requests)), [HISTORY] * len(requests)
    batch = ours.batch(ours.admit(requests, histories, PROMPT), histories, [[]] * len(requests))
    draws = []
    for _ in range(150):
        ours.sampler.slots.numbers["seed"].add_(1000)
        draws.append(ours.sample(logits, batch).sampled_token_ids)
    report = sampling_rt.audit(expected, torch.cat(draws, 1))
    assert (report["passed"], report["conclusive"]) == (True, True), report


@pytest.mark.parametrize("mode", ["processed_logprobs", "processed_logits"])
@pytest.mark.parametrize("top", [12, -1])
def test_processed_logprobs_of_sampled_requests_are_vllms(sampled, mode, top):
    requests, logits, expected = sampled
    requests = [request | {"logprobs": top} for request in requests]
    ours = runner(True, len(requests), logprobs_mode=mode)
    output = step(ours, requests, logits, [HISTORY] * len(requests))
    ids, values, ranks, *_ = output.logprobs_tensors
    expected = expected.log_softmax(-1) if mode == "processed_logprobs" else expected
    np.testing.assert_allclose(values, expected.gather(1, ids), atol=1e-4)
    np.testing.assert_allclose(values[:, 1:], expected.topk(ids.shape[1] - 1).values, atol=1e-4)
    assert values[:, 0].isfinite().all() and values.isinf().any()
    assert all(len(set(row)) == len(row) for row in ids[:, 1:].tolist())
    assert ranks.tolist() == (expected >= expected.gather(1, ids[:, :1])).sum(1).tolist()


@pytest.mark.parametrize("rule", [None, "match", "rejection"])
def test_sampling_masks_are_vllms(rule):
    requests = [{"top_k": 8, "top_p": 0.7}, {"top_k": 3}, {"top_k": 5, "presence_penalty": 2.0}]
    logits = peaked_logits(3, 3 if rule else 1, torch.float32)
    logits[1, :, 100:120] = 11  # Ties at the top-k cut, which overflow the list of ids.
    logits[:, 0, 10] += 30 if rule else 0  # So that both accept the first draft.
    inputs = requests, logits.flatten(0, 1), [HISTORY] * 3, [[10, 999]] * 3 if rule else None
    options = {"logprobs_mode": "processed_logprobs", "return_sampling_mask": True}
    masks = []
    for own in (False, True):
        output = step(runner(own, 3, rule, logits[:, :2] * 0, **options), *inputs)
        assert output.num_sampled.tolist() == [2 if rule else 1] * 3
        lists = output.sampling_mask_tensors.tolists(output.num_sampled.numpy())
        masks.append(
            [lists.slice_request(row, 2 if rule else 1).to_nested_list() for row in range(3)]
        )
    assert masks[1] == masks[0]
    assert len(masks[1][1][-1]) == 22


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("rule", [None, *RULES])
def test_a_seeded_request_gets_the_same_bits_beside_any_neighbours(mode, rule):
    own = {"temperature": 2.0, "top_p": 0.9, "repetition_penalty": 1.3, "frequency_penalty": 0.7}
    seeded = [own | {"seed": seed, "logprobs": 3} for seed in range(4)]
    neighbours = [
        {"temperature": 0, "logprobs": 40},
        {"logprobs": -1},
        {"logprob_token_ids": [5]},
        EDITS["custom"] | {"logprobs": 1},
        EDITS["bad word"],
    ]
    count = len(seeded + neighbours)
    logits, draft_logits = peaked_logits(count, 3), peaked_logits(count, 2)
    ours = runner(True, count, rule, draft_logits, logprobs_mode=mode)

    def run(requests, drafts):
        rows = torch.cat([logits[row, : len(each) + 1] for row, each in enumerate(drafts)])
        return answers(step(ours, requests, rows, [HISTORY] * len(drafts), drafts), requests)[:4]

    for drafts in ([], [10, 11]) if rule else ([],):
        alone = run(seeded, [drafts] * 4)
        assert run(seeded + neighbours, [drafts] * 4 + [[10] if rule else []] * 5) == alone
        assert len({tuple(answer["tokens"]) for answer in alone}) > 1


@pytest.mark.parametrize(("rule", "drafts"), [(None, []), ("match", [10, 11])])
def test_logits_that_lack_the_heads_dtype_are_served_all_the_same(rule, drafts):
    requests, logits = [{"temperature": 0}], peaked_logits(1, len(drafts) + 1, torch.float16)[0]
    output = step(runner(True, 1, rule), requests, logits, [HISTORY], [drafts])
    assert answers(output, requests) == [{"tokens": logits.argmax(1).tolist()}]


def test_a_slot_keeps_nothing_of_its_last_request():
    ours, logits = runner(True, 2), peaked_logits(2, 1)[:, 0]
    everything = EDITS["bias"] | EDITS["bad word and penalty"]
    for kind in EDITS.values():
        step(ours, [everything, kind], logits, [HISTORY] * 2)
        output = step(ours, [everything, {"temperature": 0}], logits, [HISTORY] * 2)
        assert output.sampled_token_ids[1].tolist() == [10]


@pytest.mark.parametrize("rule", [None, "match"])
def test_a_chunk_of_a_prompt_gains_no_token_and_nans_are_counted(rule, monkeypatch):
    monkeypatch.setenv("VLLM_COMPUTE_NANS_IN_LOGITS", "1")
    drafts = [[], [10, 11] if rule else []]
    logits = peaked_logits(2, 3).flatten(0, 1)[2 : 6 if rule else 4]
    logits[0, 500:503] = torch.nan
    outputs = []
    for own in (False, True):
        each = runner(own, 2, rule)
        slots = each.admit([{"temperature": 0}] * 2, [HISTORY] * 2, PROMPT)
        each.state.prefill_len.np[slots[0]] = 50
        each.state.apply_staged_writes()
        batch = dataclasses.replace(each.batch(slots, [HISTORY] * 2, drafts), has_prefill=True)
        output = each.sample(logits, batch)
        outputs.append([output.num_sampled.tolist(), output.num_rejected.tolist()])
        assert output.num_nans[:2].tolist() == [3, 0]
    assert outputs == [[[0, 3 if rule else 1], [0, 0]]] * 2


def test_a_draft_that_the_grammar_rules_out_ends_the_chain():
    for own in (False, True):
        each, requests = runner(own, 1, "match"), [{"temperature": 0}]
        batch = each.batch(each.admit(requests, [HISTORY], PROMPT), [HISTORY], [[10, 11]])
        invalid = torch.tensor([False, False, True])
        output = each.verifier(peaked_logits(1, 3)[0], batch, None, invalid)
        assert answers(output, requests) == [{"tokens": [10, 11]}]


def test_a_step_with_every_fused_edit_is_one_launch_and_no_other_op():
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if not op.is_view and "empty" not in str(op):
                ran.append(str(op))
            return op(*args, **kwargs or {})

    requests = [*EDITS.values()][:8]
    ours, histories, ran = runner(True, 8), [HISTORY] * 8, []
    batch = ours.batch(ours.admit(requests, histories, PROMPT), histories, [[]] * 8)
    logits = peaked_logits(8, 1)[:, 0]
    with Recorder():
        ours.sampler.apply_staged_writes()
        ours.sample(logits, batch)
    assert ran == ["sampling_rt.sample.packed"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rule", [None, *RULES])
def test_start_up_loads_exactly_the_listed_modules_and_no_request_asks_for_more(
    mode, rule, monkeypatch
):
    def modules():
        return [spec for spec in sampling_rt.manifest()["specs"] if spec["vocab"] == vocab]

    def spy(self, operation, like, keywords):
        called.add((operation, like.dtype))
        run(self, operation, like, keywords)

    vocab = 1010 + 4 * MODES.index(mode) + [None, *RULES].index(rule)  # Each has a manifest apart.
    called, run = set(), sampling_rt._arrays.Kind.run
    monkeypatch.setattr(sampling_rt._arrays.Kind, "run", spy)
    draft_logits = random_logits(3, 2)[..., :vocab].bfloat16()
    ours = runner(True, 3, rule, draft_logits, vocab=vocab, logprobs_mode=mode)
    flags = [f"--vocab={vocab}", "--dtype=bf16", f"--logprobs={mode}"]
    loaded, listed = modules(), prewarmed("vllm", *flags, *([f"--rule={rule}"] if rule else []))
    assert len(called) == len(loaded) == len(listed)
    assert all(spec in listed for spec in loaded)

    logits = peaked_logits(3, 2)[..., :vocab]
    for requests in (
        [{"logprobs": 3, "top_k": 900}, EDITS["bias"], EDITS["bad word and penalty"]],
        [{"logprobs": -1}, {"temperature": 0, "logprobs": 1}, EDITS["custom"]],
    ):
        step(ours, requests, logits[:, 0], [HISTORY] * 3)
        if rule:
            step(ours, requests, logits.flatten(0, 1), [HISTORY] * 3, [[10]] * 3)
    assert modules() == loaded
