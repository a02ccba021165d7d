"""Our sampler beside SGLang's, on the same SamplingBatchInfo."""

import pytest
import torch
from classes import (
    DEVICE,
    LAYOUTS,
    SAMPLED,
    VOCAB,
    batch_info,
    chain_of,
    engine,
    get_parallel,
    laid_out,
    random_logits,
    serving,
    start,
    stock,
)
from sglang.srt.layers.logits_processor import LogitsProcessorOutput, SamplingMaskStatus

import sampling_rt

GREEDY = {"temperature": 0}
FLOOR = torch.finfo(torch.float32).min


def step(sampler, logits, info, top=None, given=None, position=0, layout="dense"):
    output = LogitsProcessorOutput(next_token_logits=laid_out(logits, layout))
    positions = torch.full((len(logits),), position, device=DEVICE)
    arguments = output, info, top is not None, top, given or [None] * len(logits), positions
    if type(sampler) is stock.Sampler:
        return sampler(*arguments), output
    with serving():
        return sampler(*arguments), output


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize("is_deterministic", [False, True])
def test_logprobs_of_every_width_are_sglangs(monkeypatch, is_raw, is_deterministic):
    monkeypatch.setattr(stock, "SGLANG_RETURN_ORIGINAL_LOGPROB", is_raw)
    requests = [GREEDY, *SAMPLED]
    top = [3, 0, 1025, 40, 1024, 1]
    given = [[5, 5, 0], None, list(range(300)), [], list(range(128)), [VOCAB - 1]]
    logits = random_logits(len(requests))
    with engine(enable_deterministic_inference=is_deterministic):
        tokens, ours = step(start(), logits, batch_info(*requests), top, given)
    with engine():
        _, theirs = step(stock.Sampler(), logits, batch_info(*requests), top, given)
        temperatures = 1 if is_raw else batch_info(*requests).temperatures
    exact = (logits.double() / temperatures).log_softmax(-1).float()
    assert_close(ours.next_token_logprobs, exact.gather(1, tokens[:, None])[:, 0])
    for name in ("top_logprobs_val", "token_ids_logprobs_val", "token_ids_logprobs_idx"):
        assert_close(getattr(ours, f"next_token_{name}"), getattr(theirs, f"next_token_{name}"))
    for row, ids in enumerate(ours.next_token_top_logprobs_idx):
        assert len(ids.unique()) == top[row]
        assert_close(exact[row, ids], theirs.next_token_top_logprobs_val[row])


def test_deterministic_logprobs_have_the_bits_that_a_prefill_reports():
    logits = random_logits(4)
    with engine(enable_deterministic_inference=True):
        tokens, output = step(start(), logits, batch_info(*[{}] * 4), [VOCAB] * 4)
    expected = logits.log_softmax(-1)
    assert torch.equal(output.next_token_logprobs, expected.gather(1, tokens[:, None])[:, 0])
    assert torch.equal(output.next_token_top_logprobs_val[0], expected[0].sort(descending=True)[0])


def test_a_top_k_of_one_has_unscaled_logprobs_in_any_batch():
    request, logits = {"top_k": 1, "temperature": 0.5}, random_logits(2)
    with engine():
        _, theirs = step(stock.Sampler(), logits[:1], batch_info(request), [2])
        for neighbour in (GREEDY, {}):
            _, ours = step(start(), logits, batch_info(request, neighbour), [2, 0])
            assert_close(ours.next_token_top_logprobs_val[0], theirs.next_token_top_logprobs_val[0])


def test_top_logprobs_past_a_grammars_tokens_have_distinct_ids_and_finite_values():
    logits = torch.full((3, VOCAB), -torch.inf, device=DEVICE)
    allowed = [[0, 2], [1999], [3, 4, 700]]
    for row, ids in enumerate(allowed):
        logits[row, ids] = 0
    with engine():
        info = batch_info(GREEDY, {}, {})
        info.grammars = [object()] * 3
        sampler = start()
        output = LogitsProcessorOutput(next_token_logits=logits)
        sampler(output, info, True, [5] * 3, [[1]] * 3, None)
    for row, ids in enumerate(allowed):
        top = output.next_token_top_logprobs_idx[row].tolist()
        assert top[: len(ids)] == ids and len(set(top)) == 5 and min(top) >= 0
        assert set(output.next_token_top_logprobs_val[row][len(ids) :].tolist()) == {FLOOR}
        assert output.next_token_token_ids_logprobs_val[row].tolist() == [FLOOR]


def test_sampling_masks_are_sglangs():
    requests = [
        {"top_k": 50, "top_p": 0.8, "temperature": 1.5, "mask": "selected"},
        {},
        GREEDY | {"mask": "support"},
        {"top_k": 1500, "temperature": 2.0, "mask": "support"},
        {"top_k": 30, "min_p": 0.2, "temperature": 0.8, "mask": "support"},
        {"top_k": 30, "mask": "support"},
    ]
    logits = random_logits(len(requests))
    logits[5, 4:] = -torch.inf
    with engine():
        tokens, ours = step(start(), logits, batch_info(*requests))
        _, theirs = step(stock.Sampler(), logits, batch_info(*requests))
    ours, theirs = ours.sampling_mask_output, theirs.sampling_mask_output
    assert_close((ours.lengths, ours.statuses), (theirs.lengths, theirs.statuses))
    for place, (row, length) in enumerate(zip([0, 2, 3, 4, 5], ours.lengths, strict=True)):
        ids = theirs.token_ids[place, :length]
        assert_close(ours.token_ids[place, :length], ids)
        scaled = logits[row] / (requests[row].get("temperature") or 1)
        selected = scaled[tokens[row]] - scaled[ids].logsumexp(0)
        assert_close(ours.selected_logprobs[place], selected)
        if place > 0:
            support = [masks.support_logprobs[place - 1, :length] for masks in (ours, theirs)]
            assert_close(*support)


def test_a_mask_that_is_too_long_or_empty_says_so():
    logits = random_logits(3)
    logits[2] = -torch.inf
    with engine(sampling_mask_max_tokens=4):
        info = batch_info(*[{"top_k": k, "mask": "selected"} for k in (4, 5, 4)])
        masks = step(start(), logits, info)[1].sampling_mask_output
    statuses = [SamplingMaskStatus(status).name for status in masks.statuses.tolist()]
    assert statuses == ["OK", "OVERFLOW", "INVALID"]
    assert masks.lengths[:2].tolist() == [4, 4]


@pytest.mark.parametrize("is_deterministic", [False, True])
def test_draws_pass_the_audit(is_deterministic):
    requests = [request | {"sampling_seed": i} for i, request in enumerate(SAMPLED * 20)]
    logits = random_logits(len(requests))
    with engine(enable_deterministic_inference=is_deterministic):
        sampler, info = start(), batch_info(GREEDY, *requests[1:])
        tokens = torch.stack([step(sampler, logits, info, position=i)[0] for i in range(100)], 1)
    report = sampling_rt.audit(logits, tokens, **chain_of(info))
    assert report["passed"] and report["conclusive"], report


def test_a_seeded_request_draws_the_same_beside_any_neighbour():
    logits = random_logits(2)
    neighbours = [(GREEDY, None), ({}, 40), ({"top_k": 5, "mask": "support"}, 1500)]
    with engine(enable_deterministic_inference=True):
        sampler = start()
        for request in SAMPLED:
            request = request | {"sampling_seed": 7}
            for position in range(10):
                alone = step(sampler, logits[1:], batch_info(request), position=position)[0]
                for neighbour, top in neighbours:
                    info = batch_info(neighbour, request)
                    tokens = step(sampler, logits, info, top and [top, 0], position=position)[0]
                    assert tokens[1] == alone[0]


def test_ranks_with_one_random_seed_draw_the_same_unless_they_are_replicas():
    def rank(seed, replica=0):
        with engine(), get_parallel().override(dp_rank=replica):
            sampler = start()
            torch.manual_seed(seed)
            return [step(sampler, logits, batch_info(*[{}] * 8))[0].tolist() for _ in range(3)]

    logits = random_logits(8)
    assert rank(1) == rank(1) != rank(2)
    assert rank(1) != rank(1, replica=1)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, 3])
def test_logits_may_be_in_any_layout_that_sglang_gives_them(layout, rows):
    logits = random_logits(rows)
    with engine():
        tokens, _ = step(start(), logits, batch_info(*[GREEDY] * rows), layout=layout)
    assert torch.equal(tokens, logits.argmax(-1))


def test_logits_wider_than_the_config_says_are_all_sampled_with_a_warning(caplog):
    logits = random_logits(1, width=VOCAB + 8)
    logits[0, -1] = 100
    with engine():
        output = LogitsProcessorOutput(next_token_logits=logits)
        assert start()(output, batch_info(GREEDY), False, None, None, None).tolist() == [VOCAB + 7]
    assert "loads more modules now, for logits of width 2008" in caplog.text
