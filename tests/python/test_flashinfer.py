"""sampling_rt.flashinfer, against plain torch."""

import doctest
import functools

import pytest
import torch

import sampling_rt
from sampling_rt import flashinfer
from sampling_rt.flashinfer import TopKTieBreak, sampling

DISTINCT_ROWS = 9
SIZES = pytest.mark.parametrize(
    ("vocab", "batch"), [(v, b) for v in (111, 32000, 128256) for b in (1, 99, 989)]
)


@functools.cache
def distinct_logits(vocab):
    """In steps of a quarter, so that every cut meets ties."""
    return (
        torch.randn(DISTINCT_ROWS, vocab, generator=torch.Generator().manual_seed(vocab)) * 16
    ).round() / 4


@functools.cache
def reference(vocab, top_k=0, top_p=1.0, min_p=0.0, joint=False):
    """The distribution of each distinct row, in float64. A cut keeps its ties."""
    whole = distinct_logits(vocab).double().softmax(1)
    kept = whole >= min_p * whole.amax(1, keepdim=True)
    if top_k:
        kept &= whole >= whole.topk(top_k).values[:, -1:]
    if top_p < 1:
        ordered = (whole if joint else whole * kept).sort(descending=True).values
        short = (ordered.cumsum(1) < top_p * ordered.sum(1, keepdim=True)).sum(1, keepdim=True)
        kept &= whole >= ordered.gather(1, short)
    return whole * kept / (whole * kept).sum(1, keepdim=True)


def repeated(rows, batch, device):
    return rows.to(device)[torch.arange(batch, device=device) % DISTINCT_ROWS]


@functools.lru_cache(maxsize=1)
def inputs(vocab, batch, device):
    logits = distinct_logits(vocab)
    return {
        "logits": repeated(logits, batch, device),
        "probs": repeated(logits.softmax(1), batch, device),
    }


SAMPLERS = [
    ("sampling_from_logits", {}),
    ("sampling_from_probs", {}),
    ("top_p_sampling_from_probs", {"top_p": 0.7}),
    ("top_k_sampling_from_probs", {"top_k": 10}),
    ("min_p_sampling_from_probs", {"min_p": 0.05}),
    *[
        (
            f"top_k_top_p_sampling_from_{kind}",
            {"top_k": 10, "top_p": 0.7, "filter_apply_order": order},
        )
        for kind in ("logits", "probs")
        for order in ("top_k_first", "joint")
    ],
]


def expected_for(vocab, options):
    stages = {name: value for name, value in options.items() if name != "filter_apply_order"}
    return reference(vocab, **stages, joint=options.get("filter_apply_order") == "joint")


def assert_frequencies(samples, expected):
    """The first token of each row, and the tokens of its first half of mass, over all rows."""
    rows = torch.arange(len(samples)) % DISTINCT_ROWS
    drawn = expected[rows, samples.cpu().long()]
    assert (drawn > 0).all()
    ordered = expected.sort(descending=True).values
    middle = ordered.gather(1, (ordered.cumsum(1) < 0.5).sum(1, keepdim=True))
    for least in (ordered[:, :1], middle):
        chance = (expected * (expected >= least)).sum(1)[rows]
        deviation = (chance * (1 - chance)).sum().clamp(min=0).sqrt()
        assert abs((drawn >= least[rows, 0]).sum() - chance.sum()) <= 5 * deviation + 1


@SIZES
def test_each_sampler_draws_from_its_reference(device, vocab, batch):
    for index, (name, options) in enumerate(SAMPLERS):
        rows = inputs(vocab, batch, device)[name.rpartition("_")[2]]
        samples = getattr(flashinfer, name)(rows, **options, seed=index, offset=0)
        assert (samples.shape, samples.dtype, samples.device) == (
            (batch,),
            torch.int32,
            rows.device,
        )
        assert_frequencies(samples, expected_for(vocab, options))


@pytest.mark.parametrize(("name", "options"), SAMPLERS)
def test_indices_and_tensor_parameters_reach_every_kept_token(device, name, options):
    rows = inputs(111, DISTINCT_ROWS, device)[name.rpartition("_")[2]]
    indices = torch.arange(18000, device=device) % DISTINCT_ROWS
    tensors = {
        key: value if isinstance(value, str) else torch.full((len(rows),), value).to(device)
        for key, value in options.items()
    }
    samples = getattr(sampling, name)(rows, **tensors, indices=indices, seed=1, offset=2)
    assert samples.dtype == torch.int64
    expected = expected_for(111, options)
    assert_frequencies(samples, expected)
    seen = torch.zeros_like(expected).index_put(
        (indices.cpu(), samples.cpu()), torch.ones(()).double()
    )
    assert (seen[expected > 0.01] == 1).all()


@SIZES
def test_each_filter_equals_its_reference(device, vocab, batch):
    logits, probs = inputs(vocab, batch, device).values()
    top_10 = reference(vocab, top_k=10)
    for ours, expected in [
        (lambda: sampling.softmax(logits, 2.0), (distinct_logits(vocab).double() / 2).softmax(1)),
        (lambda: sampling.top_p_renorm_prob(probs, 0.7), reference(vocab, top_p=0.7)),
        (lambda: sampling.top_k_renorm_prob(probs, 10), top_10),
        (
            lambda: sampling.top_k_mask_logits(logits, 10),
            distinct_logits(vocab).where(top_10 > 0, -torch.inf),
        ),
    ]:
        filtered = ours()
        assert (filtered.shape, filtered.dtype) == (logits.shape, torch.float32)
        first = filtered[:DISTINCT_ROWS]
        torch.testing.assert_close(first.cpu(), expected[:batch].float(), rtol=1e-5, atol=0)
        assert torch.equal(filtered[DISTINCT_ROWS:], filtered[:-DISTINCT_ROWS])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_top_k_filters_keep_a_narrow_dtype(device, dtype):
    logits = distinct_logits(111).to(device, dtype)
    ks = torch.full((DISTINCT_ROWS,), 10, device=device)
    kept = reference(111, top_k=10).to(device) > 0
    assert torch.equal(sampling.top_k_mask_logits(logits, ks), logits.where(kept, -torch.inf))
    weights = logits.clamp(min=0)
    expected = (weights * kept).double() / (weights * kept).double().sum(1, keepdim=True)
    torch.testing.assert_close(sampling.top_k_renorm_probs(weights, ks), expected.to(dtype))


@SIZES
def test_chain_sampling_emits_the_target_and_adds_to_its_counters(device, vocab, batch):
    target = inputs(vocab, batch, device)["probs"][:, None].expand(-1, 3, -1)
    narrow = reference(vocab, top_k=3)
    draft = repeated(narrow.float(), batch, device)[:, None].expand(-1, 2, -1)
    drawn = torch.multinomial(narrow, 220, True, generator=torch.Generator().manual_seed(1))
    ids = (
        drawn.reshape(DISTINCT_ROWS, -1, 2).transpose(0, 1).reshape(-1, 2)[:batch].int().to(device)
    )
    counters = [torch.full((batch,), 100, dtype=torch.int32, device=device) for _ in range(2)]
    tokens, agreed, emitted = sampling.chain_speculative_sampling(
        draft, ids, target, *counters, seed=1, offset=0
    )
    assert (tokens.shape, tokens.dtype) == ((batch, 3), torch.int32)
    assert agreed is counters[0] and emitted is counters[1]
    assert torch.equal((tokens >= 0).sum(1), emitted.long() - 99) and (agreed >= emitted).all()
    assert (
        (tokens[:, :2] == ids) | (torch.arange(2, device=device) >= emitted[:, None] - 100)
    ).all()
    assert_frequencies(tokens[:, 0], reference(vocab))
    rate = torch.minimum(narrow, reference(vocab)).sum(1)[torch.arange(batch) % DISTINCT_ROWS]
    assert abs((agreed - 100).sum().item() - 2 * rate.sum()) <= 5 * (batch / 2) ** 0.5


def test_chain_sampling_makes_its_own_counters():
    target = torch.eye(4)[None]
    ids = torch.tensor([[0, 3, 2]], dtype=torch.int32)
    result = sampling.chain_speculative_sampling(torch.eye(4)[ids.long()], ids, target)
    assert [part.tolist() for part in result] == [[[0, 1, -1, -1]], [2], [1]]


def stable_top_k(scores, k, tie_break):
    if tie_break != TopKTieBreak.LARGE:
        return scores.sort(descending=True, stable=True).indices[..., :k]
    return scores.shape[-1] - 1 - stable_top_k(scores.flip(-1), k, TopKTieBreak.SMALL)


@SIZES
def test_selection_equals_a_stable_sort(device, vocab, batch):
    scores, k = inputs(vocab, batch, device)["logits"], 64
    tie_break = TopKTieBreak.LARGE if batch == 99 else TopKTieBreak.SMALL
    values, indices = flashinfer.top_k(scores, k, sorted=True, tie_break=tie_break)
    assert torch.equal(
        indices, repeated(stable_top_k(distinct_logits(vocab), k, tie_break), batch, device)
    )
    assert torch.equal(values, scores.gather(1, indices))

    starts, lengths = torch.arange(DISTINCT_ROWS), vocab - 12 * torch.arange(DISTINCT_ROWS)
    raw = torch.full((DISTINCT_ROWS, k), -1)
    for row, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        best = stable_top_k(distinct_logits(vocab)[row, start : start + length], k, tie_break)
        raw[row, : len(best)] = best.sort().values
    raw, starts, lengths = (repeated(part.int(), batch, device) for part in (raw, starts, lengths))
    ragged = flashinfer.top_k_ragged_transform(
        scores, lengths * 2, lengths, k, tie_break=tie_break, row_starts=starts
    )
    assert torch.equal(ragged, (raw + lengths[:, None] * 2).where(raw >= 0, -1))

    table = torch.randperm(DISTINCT_ROWS * vocab, device=device).int().reshape(DISTINCT_ROWS, vocab)
    for page_size, first_pages in [(1, None), (4, starts * 2)] if batch < 989 else [(1, None)]:
        given_raw = torch.empty_like(raw) if page_size > 1 else None
        slots = flashinfer.top_k_page_table_transform(
            scores,
            table,
            lengths,
            k,
            8 - starts,
            tie_break=tie_break,
            row_starts=starts,
            page_table_row_starts=first_pages,
            page_size=page_size,
            out_raw_indices=given_raw,
        )
        first = starts if first_pages is None else first_pages
        pages = table[8 - starts[:, None], first[:, None] + raw // page_size]
        assert torch.equal(slots, (pages * page_size + raw % page_size).where(raw >= 0, -1))
        assert given_raw is None or torch.equal(given_raw, raw)


def test_generators_advance_and_follow_their_seed(device):
    probs = torch.ones(50, 111, device=device)

    def twice(**options):
        return [sampling.sampling_from_probs(probs, **options).tolist() for _ in range(2)]

    generator = torch.Generator(device)
    by_generator = twice(generator=generator.manual_seed(3))
    assert by_generator[0] != by_generator[1] and len(set(by_generator[0])) > 20
    assert (
        twice(generator=generator.manual_seed(3))
        == by_generator
        != twice(generator=generator.manual_seed(4))
    )
    torch.manual_seed(3)
    assert twice() == by_generator
    for options in ({"seed": 1}, {"offset": 1}):
        first, second = twice(**options)
        assert first != second
    one = torch.ones(1, dtype=torch.int64, device=device)
    assert twice(seed=one * 5, offset=one) == twice(seed=5, offset=1) != twice(seed=5, offset=2)


def test_bad_rows_are_reported_when_asked(device):
    probs = torch.ones(3, 111, device=device)
    probs[1], probs[2] = 0, torch.nan
    samples, valid = sampling.top_k_sampling_from_probs(probs, 5, return_valid=True)
    assert valid.dtype == torch.bool and valid.tolist() == [True, False, False]
    assert samples[1:].tolist() == [0, 0]
    with pytest.raises(ValueError, match="NaN"):
        sampling.top_k_sampling_from_probs(probs, 5, check_nan=True)


def test_a_threshold_belongs_to_the_row_that_is_read(device):
    probs = torch.tensor([[0.4, 0.3, 0.2, 0.1] + [0] * 107] * 2, device=device)
    top_p, swapped = torch.tensor([0.1, 1], device=device), torch.tensor([1, 0], device=device)
    drawn = torch.stack(
        [sampling.top_p_sampling_from_probs(probs, top_p, swapped) for _ in range(200)]
    )
    assert [set(column) for column in drawn.T.tolist()] == [{0, 1, 2, 3}, {0}]


def test_thresholds_for_each_output_still_work_and_warn():
    probs, top_k = torch.tensor([[0.4, 0.3, 0.2, 0.1]] * 2), torch.tensor([1, 2] * 100)
    with pytest.warns(UserWarning, match="top_k has an element for each output"):
        drawn = sampling.top_k_sampling_from_probs(probs, top_k, torch.zeros_like(top_k))
    assert [set(column) for column in drawn.reshape(-1, 2).T.tolist()] == [{0}, {0, 1}]


@pytest.mark.parametrize(
    ("vocab", "top_k", "options", "kept"),
    [
        (65536, 3, {}, 3),
        (65535, 3, {}, 6),
        (65536, 3, {"filter_apply_order": "joint"}, 6),
        (65536, [3], {}, 6),
        (65536, [-1], {"top_k_max": 4}, 4),
    ],
)
def test_top_k_first_keeps_exactly_k_where_flashinfer_does(device, vocab, top_k, options, kept):
    """Top-p reaches its mass at the second token, and keeps that token's ties."""
    logits = torch.full((1, vocab), -torch.inf, device=device)
    logits[0, :6] = torch.tensor([0.1, 0, 0, 0, 0, 0])
    top_k = torch.tensor(top_k, device=device) if isinstance(top_k, list) else top_k
    indices = torch.zeros(300, dtype=torch.int32, device=device)
    drawn = sampling.top_k_top_p_sampling_from_logits(logits, top_k, 0.4, indices, **options)
    assert set(drawn.tolist()) == set(range(kept))


def test_the_keywords_of_flashinfer_0_7_are_honoured():
    logits, seeds = distinct_logits(111), torch.arange(DISTINCT_ROWS)
    probs, out = logits.softmax(1), torch.empty(DISTINCT_ROWS, dtype=torch.int32)
    renormalised = sampling.top_k_renorm_probs(probs, 10, is_deterministic=True)
    torch.testing.assert_close(renormalised, reference(111, top_k=10).float())
    narrow = sampling.softmax(logits.bfloat16(), batch_invariant=True, out_dtype=torch.bfloat16)
    torch.testing.assert_close(narrow, probs.bfloat16())

    keys = {"offset": 3, "batch_invariant": True, "temperature": 2.0}
    assert sampling.sampling_from_logits(logits, seed=seeds, out=out, **keys) is out
    assert out.tolist() == sampling_rt.sample(logits, 2.0, seed=seeds, position=3).tolist()
    with pytest.raises(ValueError, match="seed must have an element for each output"):
        sampling.sampling_from_logits(logits, seed=1, **keys)


def test_what_cannot_be_honoured_raises():
    probs = torch.ones(3, 10000)
    for named, call in [
        (
            "filter_apply_order",
            lambda: sampling.top_k_top_p_sampling_from_probs(probs, 1, 1.0, None, "p"),
        ),
        (
            "generator",
            lambda: sampling.sampling_from_probs(
                probs, generator=torch.Generator(), seed=1, offset=1
            ),
        ),
        ("top_p", lambda: sampling.top_p_sampling_from_probs(probs, torch.ones(2))),
        ("tie_break", lambda: flashinfer.top_k(probs, 1, tie_break=3)),
        ("k is 9000", lambda: flashinfer.top_k(probs, 9000)),
        ("k is 6", lambda: flashinfer.top_k(probs[:, :5], 6)),
    ]:
        with pytest.raises(ValueError, match=named):
            call()


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(flashinfer) == (0, 3)


def every_sampling_call(seed, offset):
    rows = inputs(111, 99, "cuda")
    indices = torch.arange(99, device="cuda")
    calls = [
        functools.partial(
            getattr(sampling, name),
            rows[name.rpartition("_")[2]],
            **options,
            seed=seed,
            offset=offset,
        )
        for name, options in SAMPLERS
    ]
    three, ids = rows["probs"].reshape(33, 3, 111), rows["probs"].argmax(1).reshape(33, 3)
    return [
        *calls,
        lambda: calls[3](indices=indices, return_valid=True)[0],
        lambda: sampling.chain_speculative_sampling(
            three[:, :2], ids[:, :2], three, seed=seed, offset=offset
        )[0],
    ]


@pytest.mark.gpu
def test_each_call_is_one_launch_and_does_not_wait():
    calls = every_sampling_call(None, None)
    for call in calls:
        call()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        torch.cuda._sleep(200_000_000)
        for call in calls:
            call()
        assert not torch.cuda.current_stream().query()
        torch.cuda.synchronize()
    on_gpu = [
        event.name
        for event in profile.events()
        if event.device_type == torch.autograd.DeviceType.CUDA
    ]
    assert [name for name in on_gpu if "spin" not in name] == ["sampling_rt_sample"] * (
        len(calls) - 1
    ) + ["sampling_rt_verify"]


@pytest.mark.gpu
def test_a_captured_call_never_repeats_its_random_numbers():
    offset, graph = torch.zeros(1, dtype=torch.int64, device="cuda"), torch.cuda.CUDAGraph()
    seeded, unseeded = every_sampling_call(offset + 7, offset), every_sampling_call(None, None)
    fixed = every_sampling_call(1, 2)
    with torch.cuda.graph(graph):
        outputs = [call() for call in seeded + unseeded]
        for call in fixed:
            with pytest.raises(ValueError, match="graph capture"):
                call()
    replays = []
    for _ in range(2):
        offset += 3
        graph.replay()
        replays.append([output.tolist() for output in outputs])
        assert replays[-1][: len(seeded)] == [call().tolist() for call in seeded]
    assert all(first != second for first, second in zip(*replays, strict=True))


@pytest.mark.gpu
def test_sweeping_k_takes_three_modules():
    probs = inputs(32000, 1, "cuda")["probs"].half()
    before = sampling_rt.stats()
    for k in range(1, 32001):
        sampling.top_k_sampling_from_probs(probs, k)
    after = sampling_rt.stats()
    assert after["built"] + after["reused"] - before["built"] - before["reused"] == 3
