"""Whole steps in vLLM's layout: state by slot, one buffer of tokens, and packed rows."""

import pickle

import numpy as np
import pytest
import torch
from support import VOCAB, rows
from torch.utils._python_dispatch import TorchDispatchMode

import sampling_rt
from sampling_rt import Sampler, Verifier, audit, audit_verified, filter, sample, verify

SLOTS = 6
WORDS = (VOCAB + 31) // 32
FEATURES = {"bitmask": True, "logit_bias": True, "penalties": True, "bans": True}
OUTPUTS = {"logprobs": 3, "entropy": True, "kept": 4}
MODULE = {"vocab": VOCAB, "dtype": "f32", "chain": "vllm", "ties": "top_k"} | FEATURES
MODULE |= {"logprobs": "raw", "entropy": True, "kept": True}
NAMES = (
    "tokens",
    "logprob",
    "rank",
    "top_ids",
    "top_logprobs",
    "entropy",
    "kept_count",
    "kept_ids",
)


def state_by_slot(device):
    """Every list is stale past its length."""
    random = np.random.default_rng(4)

    def ids(width):
        return random.integers(0, VOCAB, (SLOTS, width), dtype=np.int32)

    history = ids(64)
    lengths = np.int32([30, 64, 10, 11, 50, 20])
    words = ids(8)
    words[:, 0] = history[np.arange(SLOTS), lengths - 1]
    state = {
        "seed": np.arange(SLOTS) + 7,
        "temperature": np.float32([1, 0, 0.7, 1.5, 1, 1]),
        "top_k": np.int32([VOCAB, VOCAB, 20, 50, VOCAB, 5]),
        "top_p": np.float32([0.9, 1, 1, 0.95, 1, 0.8]),
        "history_tokens": history,
        "prompt_lengths": np.full(SLOTS, 10, np.int32),
        "history_lengths": lengths,
        "frequency_penalty": np.float32([0, 1, 0.5, 0, 2, 0]),
        "logit_bias_lengths": np.int32([0, 8, 2, 0, 0, 1]),
        "allowed_tokens": ids(100),
        "allowed_lengths": np.int32([0, 0, 100, 0, 30, 0]),
        "banned_tokens": ids(400),
        "banned_lengths": np.int32([400, 400, 0, 100, 0, 400]),
        "banned_until": np.int32([2, 9, 9, 0, 9, 9]),
        "bad_words": words,
        "bad_word_offsets": np.int32([[0, 2, 3, 8]] * SLOTS),
        "bad_word_counts": np.int32([2, 0, 1, 3, 2, 2]),
    }
    state = {name: torch.tensor(array, device=device) for name, array in state.items()}
    bias = ids(8), random.normal(0, 4, (SLOTS, 8)).astype(np.float32)
    return state | {"logit_bias": tuple(torch.tensor(part, device=device) for part in bias)}


def in_released_layout(slots, positions):
    """Gathers the slots' state. The bans become masks, worked out here."""
    state = state_by_slot("cpu")
    ids, values = (part[slots] for part in state.pop("logit_bias"))
    own = {name: array[slots] for name, array in state.items()}
    allowed = torch.zeros(len(slots), WORDS * 32, dtype=torch.bool)
    outputs = torch.full((len(slots), 64), -1)
    for row, position in enumerate(positions):
        one = {name: array[row].tolist() for name, array in own.items()}
        output = one["history_tokens"][10 : one["history_lengths"]]
        outputs[row, : len(output)] = torch.tensor(output)
        ids[row, one["logit_bias_lengths"] :] = -1
        allowed[row, one["allowed_tokens"][: one["allowed_lengths"]] or slice(None)] = True
        if position < one["banned_until"]:
            allowed[row, one["banned_tokens"][: one["banned_lengths"]]] = False
        for i in range(one["bad_word_counts"]):
            *start, last = one["bad_words"][slice(*one["bad_word_offsets"][i : i + 2])]
            allowed[row, last] &= bool(start) and output[-len(start) :] != start
    chain = ("seed", "temperature", "top_k", "top_p", "frequency_penalty")
    return {name: own[name] for name in chain} | {
        "bitmask": torch.tensor(np.packbits(allowed, axis=1, bitorder="little").view(np.int32)),
        "logit_bias": (ids, values),
        "output_tokens": outputs,
        "position": torch.tensor(positions),
    }


def as_lists(result, names=NAMES):
    return {name: getattr(result, name).tolist() for name in names}


def expected_step(logits, slots):
    released = in_released_layout(slots, range(len(slots)))
    fixed = {"chain": "vllm", "ties": "top_k", "draw_version": 2}
    return as_lists(sample(logits.cpu(), **fixed, **released, **OUTPUTS))


def bound_step(device):
    logits = torch.tensor(rows(4), device=device)
    slots = torch.tensor([5, 0, 2, 1], device=device)
    sampler = Sampler(**MODULE).bind(**state_by_slot(device), **OUTPUTS)
    sampler = sampler.bind(slots=slots, position=torch.arange(4, device=device))
    return sampler, logits, slots


def test_a_step_with_every_feature_is_one_op_and_gives_what_the_released_layout_does(device):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if not op.is_view:
                ran.append(str(op))
            return op(*args, **kwargs or {})

    sampler, logits, slots = bound_step(device)
    out = sampler(logits)
    assert as_lists(out) == expected_step(logits, slots.tolist())
    slots.copy_(slots.roll(1))
    ran = []
    with Recorder():
        sampler(logits, out=out)
    assert ran == ["sampling_rt.sample.packed"]
    assert as_lists(out) == expected_step(logits, slots.tolist())


@pytest.mark.gpu
def test_that_step_is_one_launch_and_replays_as_slots_change():
    sampler, logits, slots = bound_step("cuda")
    out = sampler(logits)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        sampler(logits, out=out)
        torch.cuda.synchronize()
    on_gpu = [event.name for event in profile.events() if event.device_type.name == "CUDA"]
    assert on_gpu == ["sampling_rt_sample"]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sampler(logits, out=out)
    for order in ([3, 4, 0, 1], [2, 2, 5, 3]):
        slots.copy_(torch.tensor(order))
        graph.replay()
        assert as_lists(out) == expected_step(logits, order)


def test_the_new_outputs_outlast_a_compiled_step_and_a_pickle():
    torch.compiler.reset()
    sampler, logits, slots = bound_step("cpu")
    result = torch.compile(lambda x: sampler(x), fullgraph=True, backend="aot_eager")(logits)
    assert len(result) == 5
    assert as_lists(pickle.loads(pickle.dumps(result))) == expected_step(logits, slots.tolist())


def test_the_audit_knows_bans_entropies_and_kept_sets():
    logits, slots = torch.tensor(rows(SLOTS)), torch.arange(SLOTS)
    request = state_by_slot("cpu") | {"seed": 1, "slots": slots, "position": slots}
    report = audit(logits, draws=300, logprobs_mode="processed", **request, **OUTPUTS)
    assert (report["passed"], report["logprobs"]) == (True, "passed")
    result = sample(logits, **request, **OUTPUTS)
    assert audit(logits, result, **request)["passed"]
    result.entropy += 1e-3
    assert audit(logits, result, **request)["logprobs"] == "failed"
    assert audit(logits, request["banned_tokens"][:, 0].clone(), **request)["violations"] >= 3


def test_filter_lifts_a_ban_at_its_position():
    bans = {"banned_tokens": np.array([[0]]), "banned_until": 4}
    probs = filter(np.zeros((2, 2), np.float32), position=np.array([3, 4]), **bans)
    assert probs.tolist() == [[0, 1], [0.5, 0.5]]


@pytest.mark.parametrize("rule", ["rejection", "block"])
def test_packed_rows_and_drafts_by_slot_verify_as_padded_ones_do(device, rule):
    counts, slots = [4, 1, 3, 2], torch.tensor([3, 0, 5, 1])
    padded = torch.tensor(rows(16)).view(4, 4, -1) * 3
    padded.view(16, -1)[range(16), range(100, 116)] += 40
    by_slot = torch.tensor(rows(SLOTS * 3, seed=1)).view(SLOTS, 3, -1)
    by_slot[slots] += padded[:, :3]
    by_slot = by_slot[..., :900].bfloat16()
    drafts = sample(by_slot[slots].view(12, -1), seed=1).view(4, 3)
    present = torch.arange(4) < torch.tensor(counts)[:, None]
    starts = torch.tensor([1, 5, 0, 8])

    def gathered(value):
        return tuple(map(gathered, value)) if isinstance(value, tuple) else value[slots]

    expected = verify(
        padded,
        drafts.where(present[:, 1:], -1),
        rule,
        draft_logits=torch.nn.functional.pad(by_slot[slots].float(), (0, 100), value=-np.inf),
        draft_temperature=1,
        position=starts,
        chain="vllm",
        ties="top_k",
        draw_version=2,
        **{name: gathered(value) for name, value in state_by_slot("cpu").items()},
        **OUTPUTS,
    )
    assert expected.accepted.max() > 1

    verifier = Verifier(rule=rule, draft="logits", draft_dtype="bf16", draft_vocab=900, **MODULE)
    specs = sampling_rt.manifest()
    step = {
        "target_logits": padded[present],
        "draft_tokens": torch.nn.functional.pad(drafts, (1, 0))[present],
        "row_offsets": torch.tensor([0, *np.cumsum(counts)], dtype=torch.int32),
        "position": (starts[:, None] + torch.arange(4))[present],
        "draft_logits": by_slot,
        "slots": slots,
    }
    step = {name: array.to(device) for name, array in step.items()}
    verifier = verifier.bind(**state_by_slot(device), **OUTPUTS, draft_temperature=1)
    names = (*NAMES, "accepted", "path")
    result = verifier(**step)
    assert as_lists(result, names) == as_lists(expected, names)
    result.logprob.zero_()
    assert verifier(**step, out=result) is result
    assert as_lists(result, names) == as_lists(expected, names)
    assert len(result) == 3
    assert sampling_rt.manifest() == specs
    with pytest.raises(ValueError, match="logits of f32, 900 wide, but must be logits of bf16"):
        verifier(**step | {"draft_logits": step["draft_logits"].float()})


def test_packed_drafts_alone_size_the_outputs_and_pass_the_audit():
    target = np.tile(np.log(np.float32([0.5, 0.3, 0.2])), (3000, 1))
    packing = {"row_offsets": np.concatenate([[0], np.cumsum([1, 2, 3] * 500)])}
    drafts = np.zeros(1500, np.int32)
    result = verify(target, drafts, "target_only", seed=1, max_drafts=2, **packing)
    unsized = verify(target, drafts, "target_only", seed=1, **packing).tokens
    assert unsized.shape == (1500, 65)
    assert unsized[:, :3].tolist() == result.tokens.tolist()
    report = audit_verified(target, drafts, result.tokens, **packing)
    assert (report["passed"], report["conclusive"]) == (True, True)


LIST = np.zeros((1, 2), np.int32)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"banned_until": 3}, "banned_until is set"),
        ({"banned_lengths": LIST[0, :1]}, "banned_lengths is set"),
        ({"bad_words": LIST, "output_tokens": LIST}, "bad_word_offsets"),
        ({"bad_words": LIST, "bad_word_offsets": LIST}, "without output_tokens or history_tokens"),
        ({"rank_counts_ties": True}, "rank_counts_ties is set"),
    ],
)
def test_a_keyword_that_would_do_nothing_is_refused(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sample(rows(1), **keywords)
