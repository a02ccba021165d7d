"""`score`, entropies and kept sets, against float64 and against `sample`."""

import numpy as np
import pytest
import torch
from support import VOCAB, recorded_logits, rows

import sampling_rt
from sampling_rt import Scorer, ScoreResult, filter, sample, score

WORDS = (VOCAB + 31) // 32


def masks(batch):
    """As booleans, and as words."""
    allowed = np.random.default_rng(3).random((batch, WORDS * 32)) < 0.7
    return allowed[:, :VOCAB], np.packbits(allowed, axis=1, bitorder="little").view(np.int32)


def in_float64(logits, temperature=1.0, allowed=True):
    """The log-probabilities, and their entropies."""
    allowed = torch.as_tensor(allowed, device=logits.device)
    logprobs = (logits.double() / temperature).masked_fill(~allowed, -np.inf).log_softmax(-1)
    return logprobs, -(logprobs.exp() * logprobs.masked_fill(~allowed, 0)).sum(-1)


@pytest.mark.parametrize("mode", ["raw", "scaled", "processed"])
def test_it_gives_the_bits_of_sample_at_any_batch_size(backend, mode):
    logits, words = backend.put(rows(9), "bfloat16"), backend.put(masks(9)[1])
    asked = {"temperature": 0.7, "top_p": 0.9, "logprobs": 40, "entropy": True, "kept": 5}
    drawn = sample(logits, seed=1, bitmask=words, logprobs_mode=mode, **asked)
    for part in (slice(None), slice(4, 5)):
        scored = score(
            logits[part], drawn.tokens[part], bitmask=words[part], logprobs_mode=mode, **asked
        )
        for name, array in scored._asdict().items():
            assert backend.get(array).tobytes() == backend.get(getattr(drawn, name)[part]).tobytes()


@pytest.mark.parametrize("mode", ["raw", "scaled", "processed"])
def test_recorded_rows_agree_with_float64(device, mode):
    logits = recorded_logits().to(device)
    kept = filter(logits, 1.3, top_p=0.9, output="logits").isfinite()
    expected, entropy = in_float64(
        logits, 1 if mode == "raw" else 1.3, kept if mode == "processed" else True
    )
    order = expected.sort(descending=True, stable=True)
    tokens = order.indices[:, [0, 3, 3, 500, 40_000]]
    result = score(logits, tokens, 1.3, top_p=0.9, logprobs=1024, entropy=True, logprobs_mode=mode)
    close = {"rtol": 1e-5, "atol": 1e-5, "check_dtype": False}
    torch.testing.assert_close(result.logprob, expected.gather(1, tokens), **close)
    torch.testing.assert_close(result.top_logprobs, order.values[:, :1024], **close)
    torch.testing.assert_close(result.entropy, entropy, **close)
    has_any = order.values[:, :1024].isfinite()
    assert torch.equal(result.top_ids, order.indices[:, :1024].where(has_any, -1))
    ranks = torch.tensor([1, 4, 4, 501, 40_001], device=device)
    assert torch.equal(result.rank, ranks.where(result.logprob.isfinite(), -1))
    if mode == "processed":
        every = filter(logits, 1.3, top_p=0.9, output="logprobs")
        torch.testing.assert_close(every, expected, **close)
        assert torch.equal(every.gather(1, tokens), result.logprob)


def test_the_kept_set_is_what_filter_keeps_and_replays_as_a_mask(device):
    logits = torch.tensor(rows(8), device=device)
    top_k = torch.tensor([0, 1, 3, 50, 0, 0, 700, 0], device=device)
    top_p = torch.tensor([1, 1, 1, 0.9, 0.5, 0.99, 1, 1], device=device)
    words = torch.empty((8, WORDS), dtype=torch.int32, device=device)
    drawn = sample(logits, 1.5, top_k, top_p, kept=64, kept_bitmask=words)
    assert drawn.logprob is None
    kept = filter(logits, 1.5, top_k, top_p, output="logits").isfinite()
    bits = np.unpackbits(words.cpu().numpy().view(np.uint8), axis=1, bitorder="little")
    assert bits.tolist() == [row + [False] * (WORDS * 32 - VOCAB) for row in kept.tolist()]
    assert torch.equal(drawn.kept_count, kept.sum(1))
    first = logits.sort(descending=True, stable=True).indices[:, :64]
    assert torch.equal(drawn.kept_ids, first.where(kept.gather(1, first), -1))

    own = score(logits, drawn.tokens, 1.5, top_k, top_p, logprobs_mode="processed")
    replayed = score(logits, drawn.tokens, 1.5, bitmask=words, logprobs_mode="scaled")
    torch.testing.assert_close(replayed.logprob, own.logprob, rtol=1e-5, atol=1e-5)


def test_vllms_rank_counts_equal_tokens():
    logits = np.float32([[1, 3, 1, 1, 0]] * 3)
    tokens = np.array([0, 2, 4])
    assert score(logits, tokens).rank.tolist() == [2, 3, 5]
    assert score(logits, tokens, rank_counts_ties=True).rank.tolist() == [4, 4, 5]
    cut = score(logits, tokens, top_k=3, logprobs_mode="processed", rank_counts_ties=True)
    assert cut.rank.tolist() == [3, 3, -1]


def test_padding_is_skipped_and_another_id_is_flagged(backend):
    status = backend.put(np.zeros(3, np.int32))
    tokens = backend.put([-1, -100, 0], "int32")
    result = score(backend.put(np.zeros((3, VOCAB)), "float32"), tokens, status=status)
    assert backend.get(result.logprob).tolist() == [0, -np.inf, pytest.approx(-np.log(VOCAB))]
    assert backend.get(result.rank).tolist() == [-1, -1, 1]
    assert backend.get(status).tolist() == [0, sampling_rt.ROW_BAD_ID, 0]


def test_many_rows_take_no_temporary_of_their_size(device):
    logits = torch.tensor(rows(1), device=device).expand(20_000, -1)
    tokens = torch.zeros(20_000, dtype=torch.int64, device=device)
    score(logits[:1], tokens[:1], entropy=True)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
    result = score(logits, tokens, entropy=True)
    if device == "cuda":
        assert torch.cuda.max_memory_allocated() - before < 20_000 * 32
    assert result.logprob.unique().numel() == result.entropy.unique().numel() == 1


def loss_of(logprob, entropy):
    weights = torch.linspace(-1, 2, logprob.numel(), device=logprob.device).view_as(logprob)
    return (logprob * weights).sum() + (entropy * weights[..., 0]).sum()


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("mode", ["raw", "scaled", "processed"])
def test_the_gradient_agrees_with_float64(device, mode, compiled):
    torch.compiler.reset()
    allowed, words = (torch.tensor(part, device=device).view(2, 3, -1) for part in masks(6))
    logits = torch.tensor(rows(6, VOCAB + 24), device=device).view(2, 3, -1).requires_grad_()
    shaping = {"temperature": 0.8, "top_k": 30, "bitmask": words, "vocab": VOCAB}
    if mode == "processed":
        flat = shaping | {"bitmask": words.view(6, -1)}
        allowed = filter(logits.view(6, -1), output="logits", **flat).isfinite().view(2, 3, -1)
    expected, entropy = in_float64(
        logits[..., :VOCAB], *((1, True) if mode == "raw" else (0.8, allowed))
    )
    tokens = expected.topk(9).indices[..., [0, 8, 0, 2]]
    tokens[0, 1, 1:] = -1
    chosen = expected.gather(2, tokens.clamp(min=0)).where(tokens >= 0, 0)
    (wanted,) = torch.autograd.grad(loss_of(chosen, entropy), logits)

    def loss(logits):
        result = score(logits, tokens, entropy=True, logprobs_mode=mode, **shaping)
        return loss_of(result.logprob, result.entropy)

    step = torch.compile(loss, fullgraph=True, backend="aot_eager") if compiled else loss
    step(logits).backward()
    torch.testing.assert_close(logits.grad, wanted, rtol=1e-5, atol=2e-6)


def test_a_scorer_takes_a_bf16_gradient_with_its_one_module(device):
    scorer = Scorer(vocab=VOCAB, dtype="bf16", logprobs="scaled", gradient=True)
    specs = sampling_rt.manifest()
    logits = torch.tensor(rows(4), device=device).bfloat16().requires_grad_()
    tokens = torch.arange(4, device=device)
    scorer(logits, tokens, temperature=2).logprob.sum().backward()
    (wanted,) = torch.autograd.grad(in_float64(logits, 2)[0].trace(), logits)
    torch.testing.assert_close(logits.grad, wanted, rtol=2**-7, atol=1e-9)
    assert sampling_rt.manifest() == specs


def test_a_gradient_that_it_cannot_give_is_refused():
    logits, tokens = torch.zeros(1, 4, requires_grad=True), torch.zeros(1, dtype=torch.int64)
    scaled = {"logprobs_mode": "scaled"}
    with pytest.raises(ValueError, match="temperature requires a gradient"):
        score(logits, tokens, torch.ones(1, requires_grad=True), **scaled)
    repeated = score(logits, tokens, output_tokens=tokens[None], repetition_penalty=2, **scaled)
    with pytest.raises(ValueError, match="repetition_penalty is set"):
        repeated.logprob.backward()
    result = score(logits, tokens, logprobs=2)
    assert not result.top_logprobs.requires_grad
    tokens += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.logprob.backward()


def test_a_parameter_that_the_default_mode_passes_over_gets_a_warning():
    with pytest.warns(UserWarning, match="logprobs_mode"):
        score(rows(1), np.array([0]), temperature=0.5)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tokens": np.zeros((2, 129), np.int32)}, "tokens is 129 wide"),
        ({"tokens": np.zeros(3, np.int32)}, "tokens is of shape"),
        ({"tokens": [0, 0]}, "tokens is of type list"),
        ({"seed": 1}, "seed is set, but is not used by score"),
        ({"position": 1}, "position is set"),
        ({"entropy": 1}, "entropy is of type int"),
        ({"kept": -1}, "kept is -1"),
        ({"kept_bitmask": np.zeros((2, WORDS + 1), np.int32)}, "kept_bitmask is of shape"),
        ({"out": np.zeros(2, np.float32)}, "must be a ScoreResult"),
        ({"out": ScoreResult(), "entropy": True}, "out.entropy"),
    ],
)
def test_a_wrong_argument_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        score(rows(2), **{"tokens": np.zeros(2, np.int32)} | keywords)
