import numpy as np
import pytest
from support import VOCAB, rows

import sampling_rt
from sampling_rt import audit_verified, filter, sample, verify

BATCH, DRAFTS = 300, 3
STAGES = {"temperature": 1.5, "top_k": 20}


def speculation():
    """Target logits, draft logits near them, and drafts drawn from those."""
    target = rows(BATCH * (DRAFTS + 1)).reshape(BATCH, DRAFTS + 1, VOCAB)
    draft = target[:, :DRAFTS] + rows(BATCH * DRAFTS, seed=1).reshape(BATCH, DRAFTS, VOCAB) / 4
    tokens = [sample(draft[:, step], top_k=30, seed=5, position=step) for step in range(DRAFTS)]
    return target, draft, np.stack(tokens, 1)


@pytest.mark.parametrize("rule", ["rejection", "target_only", "match"])
def test_every_rule_passes_a_conclusive_audit(backend, rule):
    target, draft, drafts = speculation()
    q = filter(draft.reshape(-1, VOCAB), top_k=30).reshape(draft.shape)
    q = backend.put(q) if rule == "rejection" else None
    target, drafts = backend.put(target), backend.put(drafts)
    result = verify(target, drafts, rule, q, **STAGES, seed=5)
    report = audit_verified(target, drafts, result.tokens, **STAGES)
    assert report["passed"] and report["conclusive"]
    tokens, accepted, path = map(backend.get, result)
    assert report["draws"] == (accepted + 1).sum() == (tokens >= 0).sum() > BATCH
    assert (path == np.where(tokens >= 0, np.arange(DRAFTS + 1), -1)).all()


def test_draft_logits_act_as_their_filtered_probabilities():
    target, draft, drafts = speculation()
    q = filter(draft.reshape(-1, VOCAB), top_k=30).reshape(draft.shape)
    by_probs = verify(target, drafts, draft_probs=q, **STAGES, seed=5)
    by_logits = verify(
        target, drafts, draft_logits=draft, draft_temperature=1.0, draft_top_k=30, **STAGES, seed=5
    )
    assert (by_logits.tokens == by_probs.tokens).all() and by_probs.accepted.max() == DRAFTS


def test_the_audit_fails_a_verifier_that_is_secretly_greedy():
    target, _, drafts = speculation()
    tokens = verify(target, drafts, "match", temperature=0).tokens
    last = (tokens >= 0).sum(1) - 1
    bonus = sample(target[range(BATCH), last], **STAGES, seed=1)
    tokens[last == DRAFTS, DRAFTS] = bonus[last == DRAFTS]
    report = audit_verified(target, drafts, tokens, **STAGES)
    assert not report["passed"] and report["violations"] == 0


def test_the_audit_fails_one_that_accepts_too_much_or_runs_past_a_rejection():
    target, _, drafts = speculation()
    loose = verify(target, drafts, "target_only", **STAGES, seed=1, threshold_acc=0.01).tokens
    assert not audit_verified(target, drafts, loose, **STAGES)["passed"]
    tokens = verify(target, drafts, "match", **STAGES, seed=1).tokens
    tokens[tokens[:, 1] < 0, 2] = 7
    assert audit_verified(target, drafts, tokens, **STAGES)["violations"] > 0


def test_a_tree_takes_a_mask_for_each_node():
    target = np.zeros((1, 4, 32), np.float32)
    masks = np.int32([[[1 << 9], [1 << 1], [1 << 5], [1 << 6]]])
    drafts, parents = np.array([[0, 8, 9, 5]]), np.array([-1, 0, 0, 2])
    result = verify(target, drafts, "target_only", parents=parents, bitmask=masks)
    assert result.tokens.tolist() == [[9, 5, 6, -1]] and result.path.tolist() == [[0, 2, 3, -1]]


def test_penalties_count_the_accepted_drafts():
    target = np.tile(np.float32([3, 2, 1, 0]), (1, 4, 1))
    nothing_yet = np.zeros((1, 0), np.int32)
    result = verify(
        target,
        np.array([[0, 1, 1]]),
        "match",
        temperature=0,
        output_tokens=nothing_yet,
        presence_penalty=9.0,
    )
    assert result.tokens.tolist() == [[0, 1, 2, -1]]


TARGET, IDS = np.zeros((2, 3, 5), np.float32), np.zeros((2, 2), np.int32)
Q = np.ones((2, 2, 5), np.float32)


@pytest.mark.parametrize(
    ("named", "keywords"),
    [
        ("draft_probs", {"draft_probs": None}),
        ("draft_probs", {"draft_probs": TARGET}),
        ("draft_probs", {"rule": "match"}),
        ("draft_logits", {"draft_logits": Q}),
        ("draft_temperature", {"draft_probs": None, "draft_logits": Q}),
        ("draft_temperature", {"draft_temperature": 0.5}),
        (
            "draft_top_p",
            {"draft_probs": None, "draft_logits": Q, "draft_temperature": 1, "draft_top_p": 0},
        ),
        ("draft_tokens", {"draft_tokens": IDS[:, :1]}),
        (
            "draft_tokens",
            {
                "target_logits": np.zeros((1, 66, 5), np.float32),
                "draft_tokens": np.zeros((1, 65), int),
                "draft_probs": None,
                "rule": "match",
            },
        ),
        (
            "nodes",
            {
                "target_logits": np.zeros((2, 257, 5), np.float32),
                "draft_probs": None,
                "rule": "match",
            },
        ),
        ("target_logits", {"target_logits": TARGET[0]}),
        ("rule", {"rule": "greedy"}),
        ("rule", {"draft_tokens": np.zeros((2, 3), int), "parents": np.array([-1, 0, 0])}),
        (
            "next_siblings",
            {"draft_tokens": np.zeros((2, 3), int), "first_children": np.array([1, 2, -1])},
        ),
        ("threshold_acc", {"threshold_acc": 0.5}),
        ("bitmask", {"bitmask": np.ones((2, 1), np.int32)}),
        ("accepted", {"adds_to_accepted": True}),
    ],
)
def test_a_wrong_argument_is_named(named, keywords):
    with pytest.raises(ValueError, match=named):
        verify(**{"target_logits": TARGET, "draft_tokens": IDS, "draft_probs": Q, **keywords})


def test_prewarm_takes_the_fields_of_a_verifier():
    fields = {"op": "verify", "dtype": "f32", "vocab": 5, "arch": "sm_90", "check": True}
    modules = sampling_rt.prewarm(**fields, rule=["rejection", "match"], penalties=True)["modules"]
    assert [module["spec"].get("draft_dtype") for module in modules] == ["f32", None]
    with pytest.raises(ValueError, match="gradient"):
        sampling_rt.prewarm(**fields, gradient=True)
