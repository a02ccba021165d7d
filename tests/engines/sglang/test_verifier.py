"""Verification through `eagle_sample`, with SGLang's own inputs and the trees that it builds."""

import functools
from types import SimpleNamespace

import pytest
import torch
from classes import (
    DEVICE,
    LAYOUTS,
    SAMPLED,
    UNHOOKED,
    VOCAB,
    Batch,
    batch_info,
    chain_of,
    eagle_utils,
    engine,
    laid_out,
    random_logits,
    serving,
    start,
)
from sglang.kernels.ops.speculative.reconstruct_tree import reconstruct_indices_from_tree_mask_func
from sglang.srt.constrained.base_grammar_backend import GrammarMask
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.runtime_context import get_context
from sglang.srt.sampling.custom_logit_processor import DisallowedTokensLogitsProcessor
from sglang.srt.speculative.eagle_info import EagleVerifyInput
from sglang.srt.speculative.ngram_info import NgramVerifyInput

import sampling_rt

NODES = 6
REJECTION = {"speculative_algorithm": "EAGLE", "speculative_use_rejection_sampling": True}
SERVERS = {
    "ngram": {"speculative_algorithm": "NGRAM"},
    "eagle": {"speculative_algorithm": "EAGLE"},
    "rejection": REJECTION,
    "block": REJECTION | {"speculative_use_block_verification": True},
}


def speculating(kind, **options):
    return engine(**SERVERS[kind], speculative_num_draft_tokens=NODES, **options)


@functools.cache
def tree_of(kind):
    """SGLang's rows, first children and next siblings for two requests, and the parents."""
    lengths = torch.tensor([3, 5])
    if kind == "eagle":
        # Three steps of the two best tokens. Nodes 3 and 4 follow the first, and 5 follows node 3.
        steps = torch.tensor([[-1, 0, 1, 2, 3]] * 2)
        chosen = torch.tensor([[0, 1, 2, 3, 6]] * 2)
        built = eagle_utils.build_tree_kernel_efficient(
            lengths, steps, chosen, chosen, lengths, 8, 2, 3, NODES
        )
        return torch.stack(built[2:5]), [-1, 0, 0, 1, 1, 3]
    parents = [-1, 0, 0, 0, 1, 4] if kind == "ngram" else list(range(-1, NODES - 1))
    sees = torch.eye(NODES, dtype=torch.bool)
    for node in range(1, NODES):
        sees[node] |= sees[parents[node]]
    links, positions = torch.empty((3, 2, NODES), dtype=torch.long), torch.empty(2 * NODES).long()
    mask = sees.repeat(2, 1).flatten()
    reconstruct_indices_from_tree_mask_func(mask, lengths, positions, *links, 2, NODES)
    return links, parents


def drafted(kind, logits, is_greedy=False):
    """A verify input whose drafts come from a model like the target, so that many are accepted."""
    links, parents = tree_of(kind)
    count = len(logits)
    rows = torch.arange(count * NODES).view(count, NODES)
    assert torch.equal(links[0], rows[:2])
    similar = (logits + random_logits(count, NODES, seed=100) / 4).cpu()[:, parents[1:]]
    probs = similar.softmax(-1)
    if kind in ("rejection", "block") and not is_greedy:
        generator = torch.Generator().manual_seed(0)
        drafts = probs.flatten(0, 1).multinomial(1, generator=generator).view(count, -1)
    else:
        drafts = similar.argmax(-1)
    fields = {
        "draft_token": torch.nn.functional.pad(drafts, (1, 0)).flatten(),
        "retrieve_index": rows,
        "retrieve_next_token": links[1, :1].repeat(count, 1),
        "retrieve_next_sibling": links[2, :1].repeat(count, 1),
        "custom_mask": torch.empty(0),
    }
    fields = {name: array.to(DEVICE) for name, array in fields.items()}
    fields |= {"positions": None, "draft_token_num": NODES}
    if kind == "ngram":
        return NgramVerifyInput(**fields)
    fields |= dict.fromkeys(["retrieve_cum_len", "capture_hidden_mode", "seq_lens_sum"])
    if kind == "eagle":
        return EagleVerifyInput(**fields, seq_lens_cpu=None, spec_steps=3, topk=2)
    fields["draft_probs"] = probs.to(DEVICE)
    return EagleVerifyInput(**fields, seq_lens_cpu=None, spec_steps=NODES - 1, topk=1)


def verify(tree, logits, info, grammar_mask=None, *, function=None, length=9, layout="dense"):
    """Each request's tokens and then -1, its rows, and the logits as the call left them."""
    lengths = torch.full((len(logits),), length, device=DEVICE)
    batch = Batch(
        device=DEVICE, forward_mode=ForwardMode.TARGET_VERIFY, seq_lens=lengths, sampling_info=info
    )
    output = LogitsProcessorOutput(next_token_logits=laid_out(logits.flatten(0, 1), layout))
    if function is None:
        assert eagle_utils.eagle_sample is not UNHOOKED.verify
        with serving():
            following, counts, rows = eagle_utils.eagle_sample(tree, batch, output, grammar_mask)
    else:
        following, counts, rows = function(tree, batch, output, grammar_mask)
    assert {following.dtype, counts.dtype, rows.dtype} == {torch.int32}
    assert following.shape == (logits.shape[:2].numel(),) and rows.is_contiguous()
    assert torch.equal(counts, (rows >= 0).sum(1).int())
    assert following.min() >= 0
    return following[rows].where(rows >= 0, -1), rows, output.next_token_logits


def audit(tree, logits, info, tokens):
    return sampling_rt.audit_verified(
        logits,
        tree.draft_token.view(-1, NODES),
        torch.nn.functional.pad(tokens, (0, NODES - tokens.shape[1]), value=-1),
        first_children=tree.retrieve_next_token,
        next_siblings=tree.retrieve_next_sibling,
        **chain_of(info),
    )


def mask_logits(logits, vocab_mask):
    logits.masked_fill_(vocab_mask, -torch.inf)


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("is_edited", [False, True])
def test_greedy_requests_get_what_sglangs_verifier_gives(kind, is_edited):
    logits = random_logits(16, NODES)
    tree, grammar = drafted(kind, logits, is_greedy=True), None
    tree.draft_probs = None  # SGLang drafts a greedy batch without them.
    with speculating(kind):
        start()
        info = batch_info(*[{"temperature": 0}] * 16)
        if is_edited:
            info.acc_additive_penalties = random_logits(16, seed=1) / 8
            info.acc_scaling_penalties = 1 + random_logits(16, seed=2).abs() / 40
            info.logit_bias = random_logits(16, seed=3) / 8
            banned = random_logits(16 * NODES, seed=4) > 4
            grammar = GrammarMask(SimpleNamespace(apply_vocab_mask=mask_logits), banned)
        ours = verify(tree, logits, info, grammar)
        theirs = verify(tree, logits, info, grammar, function=UNHOOKED.verify)
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)
    assert len((ours[1] >= 0).sum(1).unique()) >= 3


@pytest.mark.parametrize("kind", SERVERS)
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_sampled_requests_pass_the_audit(kind, is_deterministic):
    requests = [*SAMPLED, {"temperature": 0}] * 200
    logits = random_logits(len(requests), NODES)
    tree = drafted(kind, logits)
    with speculating(kind, enable_deterministic_inference=is_deterministic):
        start()
        info = batch_info(*[each | {"sampling_seed": i} for i, each in enumerate(requests)])
        tokens = verify(tree, logits, info)[0]
    report = audit(tree, logits, info, tokens)
    assert report["passed"] and report["conclusive"], report
    assert (tokens[:, 2] >= 0).sum() > 50


@pytest.mark.parametrize("kind", SERVERS)
def test_a_verifier_that_is_secretly_greedy_fails_that_audit(kind):
    logits = random_logits(1200, NODES)
    tree = drafted(kind, logits)
    with speculating(kind):
        start()
        info = batch_info(*[*SAMPLED, {"temperature": 0}] * 200)
        info.is_all_greedy = True
        tokens = verify(tree, logits, info)[0]
    assert not audit(tree, logits, info, tokens)["passed"]


def test_rejection_accepts_more_than_matching_and_blocks_more_still():
    logits = random_logits(1000, NODES)
    tree, emitted = drafted("rejection", logits), []
    for kind in ("eagle", "rejection", "block"):
        with speculating(kind, enable_deterministic_inference=True):
            start()
            info = batch_info(*[{"sampling_seed": i} for i in range(1000)])
            emitted.append(int((verify(tree, logits, info)[0] >= 0).sum()))
    assert emitted[0] < emitted[1] < emitted[2]


@pytest.mark.parametrize("kind", ["ngram", "eagle"])
def test_a_seeded_request_emits_what_the_sampler_would_at_each_row(kind):
    requests = [each | {"sampling_seed": i} for i, each in enumerate(SAMPLED * 10)]
    logits = random_logits(len(requests), NODES)
    with speculating(kind, enable_deterministic_inference=True):
        sampler, info = start(), batch_info(*requests)
        tokens, rows, flat = verify(drafted(kind, logits), logits, info, length=9)
        assert (rows[:, 2] >= 0).any()
        for depth in range(3):
            output = LogitsProcessorOutput(next_token_logits=flat[rows[:, depth]])
            positions = torch.full((len(requests),), 9 + depth, device=DEVICE)
            drawn = sampler(output, info, False, None, None, positions)
            assert tokens[:, depth].tolist() == drawn.where(rows[:, depth] >= 0, -1).tolist()


@pytest.mark.parametrize("threshold", ["single", "acc"])
def test_a_threshold_that_is_lowered_while_serving_accepts_every_likely_draft(threshold):
    logits = random_logits(100, NODES)
    tree = drafted("eagle", logits)
    first = logits[:, 0].softmax(-1).gather(1, tree.draft_token.view(-1, NODES)[:, 1:2])[:, 0]
    with speculating("eagle"):
        start()
        info = batch_info(*[{}] * 100)
        assert not (verify(tree, logits, info)[1][first > 0.11, 1] >= 0).all()
        get_context().override("test", **{f"speculative_accept_threshold_{threshold}": 0.1})
        assert (verify(tree, logits, info)[1][first > 0.11, 1] >= 0).all()


def test_a_custom_processor_acts_at_every_node():
    logits = random_logits(2, NODES)
    logits[..., 7] = 50
    request = {"temperature": 0, "custom_params": {"token_ids": [7]}}
    request["processor"] = DisallowedTokensLogitsProcessor.to_str()
    tree = drafted("ngram", logits.masked_fill(torch.arange(VOCAB, device=DEVICE) == 7, -50))
    with speculating("ngram", enable_custom_logit_processor=True):
        start()
        info = batch_info({"temperature": 0}, request)
        tokens, _, edited = verify(tree, logits, info, function=eagle_utils.eagle_sample)
    assert tokens[0, 0] == 7 and 7 not in tokens[1]
    assert edited[:, 7].tolist() == [50] * NODES + [-torch.inf] * NODES


@pytest.mark.parametrize("layout", LAYOUTS)
def test_logits_may_be_in_any_layout_that_sglang_gives_them(layout):
    logits = random_logits(4, NODES)
    tree = drafted("eagle", logits)
    with speculating("eagle", enable_deterministic_inference=True):
        start()
        info = batch_info(*SAMPLED[:4])
        assert torch.equal(
            verify(tree, logits, info, layout=layout)[0], verify(tree, logits, info)[0]
        )


@pytest.mark.parametrize("kind", ["eagle", "rejection"])
def test_a_step_for_which_adaptive_speculation_drafts_nothing_still_samples(kind):
    logits = random_logits(1000)
    rows, none = torch.arange(1000, device=DEVICE), torch.full((1000, 1), -1, device=DEVICE)
    tree = EagleVerifyInput(rows, None, None, rows[:, None], none, none, None, 0, 1, 1, *[None] * 3)
    with speculating(kind, enable_deterministic_inference=True):
        start()
        info = batch_info(*[each | {"sampling_seed": i} for i, each in enumerate(SAMPLED * 200)])
        tokens = verify(tree, logits[:, None], info)[0]
    report = sampling_rt.audit(logits, tokens, **chain_of(info))
    assert report["passed"] and report["conclusive"], report


def test_an_idle_rank_gets_empty_outputs():
    with speculating("eagle"):
        start()
        outputs = eagle_utils.eagle_sample(
            None, Batch(device=DEVICE, forward_mode=ForwardMode.IDLE), None
        )
    assert [output.numel() for output in outputs] == [0, 0, 0]
