"""Sampled requests through the rejection sampler, on a vocabulary small enough for statistics."""

import numpy as np
import pytest
import torch
from steps import CPU, PROMPT, RULES

import sampling_rt
from tools.bench_vllm import Runner

REQUEST = {"temperature": 1.5, "frequency_penalty": 0.5}
TARGET = torch.tensor([[2.0, 1.5, 0, -1], [0, 2, 1, 1], [1, 0, 2, 0]])
DRAFT = torch.tensor([[0.0, 2, 1, 0], [1, 1, 0, 2]])
HISTORY = [0] * PROMPT + [1]


def verifier(rule, count, draft_logits):
    by_slot = None if rule == "match" else draft_logits.expand(count, -1, -1)
    drafts, vocab = draft_logits.shape
    method = "block" if rule == "block" else "standard"
    return Runner(True, count, vocab, CPU, torch.float32, drafts, by_slot, method)


def draw_drafts(draft_logits, count, seed):
    generator = torch.Generator().manual_seed(seed)
    return torch.multinomial(draft_logits.softmax(-1), count, True, generator=generator).T


def audit(rule, request, count=600):
    ours, histories = verifier(rule, count, DRAFT), [HISTORY] * count
    drafts = draw_drafts(DRAFT / REQUEST["temperature"], count, 0)
    slots = ours.admit([request | {"seed": seed} for seed in range(count)], histories, PROMPT)
    output = ours.sample(TARGET.repeat(count, 1), ours.batch(slots, histories, drafts.tolist()))
    assert output.num_sampled.tolist() == (output.sampled_token_ids >= 0).sum(1).tolist()
    report = sampling_rt.audit_verified(
        TARGET.repeat(count, 1, 1),
        drafts.contiguous(),
        output.sampled_token_ids,
        output_tokens=torch.tensor([[1]]),
        **REQUEST,
    )
    return report, drafts, output


@pytest.mark.parametrize("rule", RULES)
def test_verified_tokens_follow_the_target_and_drafts_are_accepted_as_often_as_they_can_be(rule):
    report, drafts, output = audit(rule, REQUEST)
    assert (report["passed"], report["conclusive"]) == (True, True), report
    p = ((TARGET[0] - torch.tensor([0, 0.5, 0, 0])) / 1.5).softmax(-1)
    q = (DRAFT[0] / 1.5).softmax(-1)
    expected = (p * q if rule == "match" else p.minimum(q)).sum()
    if rule != "block":
        assert (output.num_sampled > 1).float().mean() == pytest.approx(float(expected), abs=0.07)
    else:  # It may give up a first draft, but gains more later.
        assert output.num_sampled.sum() > 0.97 * audit("rejection", REQUEST)[2].num_sampled.sum()


def test_a_verifier_that_is_secretly_greedy_fails_that_audit():
    assert not audit("rejection", REQUEST | {"temperature": 0})[0]["passed"]


def test_block_verification_stays_lossless_from_one_step_to_the_next():
    """Every token is a fair coin. With random numbers that a step before had used, it is 0.58."""
    count, drafts = 400, 2
    draft_logits = torch.tensor([0.9, 0.1]).log().expand(drafts, 2)
    ours, histories = verifier("block", count, draft_logits), [HISTORY] * count
    slots = ours.admit([{"seed": seed} for seed in range(count)], histories, PROMPT)
    tokens = []
    for step in range(6):
        batch = ours.batch(slots, histories, draw_drafts(draft_logits, count, step).tolist())
        rows = ours.sample(torch.zeros(count * (drafts + 1), 2), batch).sampled_token_ids.tolist()
        histories = [
            old + [t for t in new if t >= 0] for old, new in zip(histories, rows, strict=True)
        ]
        tokens += [row[0] for row in rows] if step else []
    assert np.mean(tokens) == pytest.approx(0.5, abs=4 * 0.5 / len(tokens) ** 0.5)
