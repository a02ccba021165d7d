"""The extra stages and the ordered history, beside transformers and through each entry point."""

import random

import numpy as np
import pytest
import torch
import transformers
from agreement import RECORDED, keeps_the_same, repetitive_text, some_of, untied_row
from support import VOCAB, rows
from torch._dynamo.testing import CompileCounterWithBackend

import sampling_rt
from sampling_rt import Sampler, Scorer, Verifier, filter, sample, score, verify

TRIALS = 40
ROUNDING = 2e-5
WARPERS = {
    "top_k": transformers.TopKLogitsWarper,
    "top_p": transformers.TopPLogitsWarper,
    "min_p": transformers.MinPLogitsWarper,
    "typical_p": transformers.TypicalLogitsWarper,
    "epsilon_cutoff": transformers.EpsilonLogitsWarper,
    "eta_cutoff": transformers.EtaLogitsWarper,
}


def by_transformers(row, options):
    """In float64, and in the order of `generate`."""
    processors = [
        transformers.RepetitionPenaltyLogitsProcessor(options.get("repetition_penalty", 1.0))
    ]
    if "no_repeat_ngram_size" in options:
        processors.append(
            transformers.NoRepeatNGramLogitsProcessor(options["no_repeat_ngram_size"])
        )
    processors.append(transformers.TemperatureLogitsWarper(options.get("temperature", 1.0)))
    for name, warper in WARPERS.items():
        if name in options:
            processors.append(warper(options[name], min_tokens_to_keep=options.get("min_keep", 1)))
    text = torch.tensor(np.concatenate([options["prompt_tokens"], options["output_tokens"]]))
    scores = torch.tensor(row).double()
    return transformers.LogitsProcessorList(processors)(text[None], scores[None])[0].numpy()


def option_groups(rng):
    return {
        "typical_p": {"typical_p": rng.uniform(0.05, 0.98)},
        "epsilon_cutoff": {"epsilon_cutoff": 10 ** rng.uniform(-5, -0.3)},
        "eta_cutoff": {"eta_cutoff": 10 ** rng.uniform(-5, -0.3)},
        "no_repeat_ngram": {"no_repeat_ngram_size": rng.randrange(1, 6)},
        "min_keep": {"min_keep": rng.randrange(2, 30), "epsilon_cutoff": rng.uniform(0.001, 0.1)},
        "repetition_penalty": {"repetition_penalty": rng.uniform(0.8, 1.5)},
        "temperature": {"temperature": rng.uniform(0.5, 2)},
        "top_k": {"top_k": rng.choice([3, 50, 700, 5000])},
        "top_p": {"top_p": rng.uniform(0.3, 0.98)},
        "min_p": {"min_p": 10 ** rng.uniform(-4, -0.5)},
    }


def with_text(rng, row, options):
    text = np.int64(repetitive_text(rng, row))
    split = rng.randrange(len(text) + 1)
    return options | {"prompt_tokens": text[:split], "output_tokens": text[split:]}


@pytest.mark.parametrize(
    "name", ["typical_p", "epsilon_cutoff", "eta_cutoff", "no_repeat_ngram", "min_keep"]
)
def test_a_stage_alone_or_among_others_gives_what_transformers_does(name):
    same = 0
    for trial in range(TRIALS):
        rng = random.Random(f"{name} {trial}")
        row = untied_row(rng)
        options = with_text(rng, row, some_of(rng, option_groups(rng), name))
        same += keeps_the_same(by_transformers, row, options, ROUNDING)
    assert same >= 0.9 * TRIALS


@pytest.mark.parametrize("name", ["typical_p", "epsilon_cutoff", "eta_cutoff"])
def test_equal_logits_are_kept_together_as_in_transformers(name):
    """Its top-p and its floor part equal values in no fixed order."""
    for trial in range(TRIALS // 2):
        rng = random.Random(f"{name} {trial}")
        row, groups = rng.choice(RECORDED), option_groups(rng)
        del groups["top_p"], groups["min_keep"]
        options = with_text(rng, row, some_of(rng, groups, name) | {"ties": "top_k"})
        assert keeps_the_same(by_transformers, row, options, ROUNDING)


# The tests below that run on a GPU have every feature in their specs, so that they share modules.
FEATURES = ["top_n_sigma", "typical_p", "epsilon_cutoff", "eta_cutoff", "xtc", "dynatemp"]
FEATURES += ["min_keep", "penalty_last_n", "dry", "no_repeat_ngram"]
FIELDS = {"vocab": VOCAB, "dtype": "f32", "chain": "llamacpp", **dict.fromkeys(FEATURES, True)}
PROCESSED = {"logprobs": 3, "logprobs_mode": "processed"}
BATCH = 24

# For each parameter, a value that leaves it off or at its default, and another.
VALUES = {
    "temperature": (1.0, 1.4),
    "top_k": (0, 60),
    "top_p": (1.0, 0.9),
    "top_n_sigma": (0.0, 2.0),
    "typical_p": (1.0, 0.6),
    "epsilon_cutoff": (0.0, 0.004),
    "eta_cutoff": (0.0, 0.02),
    "xtc_probability": (0.0, 0.6),
    "xtc_threshold": (0.1, 0.02),
    "dynatemp_range": (0.0, 0.5),
    "dynatemp_exponent": (1.0, 2.0),
    "min_keep": (1, 40),
    "presence_penalty": (0.0, 1.5),
    "penalty_last_n": (-1, 3),
    "dry_multiplier": (0.0, 0.8),
    "dry_base": (1.75, 1.25),
    "dry_allowed_length": (2, 1),
    "dry_breaker_lengths": (0, 1),
    "no_repeat_ngram_size": (0, 4),
}
LOGITS = rows(BATCH)


def mixed_requests():
    """Each row has about half of the parameters on, and a text of its likeliest tokens."""
    rng = np.random.default_rng(1)
    options = {name: rng.choice(values, BATCH) for name, values in VALUES.items()}
    likeliest = np.argsort(-LOGITS)
    options["output_tokens"] = np.take_along_axis(likeliest, rng.integers(0, 3, (BATCH, 30)), 1)
    options["dry_breakers"] = likeliest[:, :1].copy()
    return options | {"seed": rng.integers(0, 2**62, BATCH), "position": np.arange(BATCH)}


REQUESTS = mixed_requests()


def put(backend, options):
    return {name: backend.put(array) for name, array in options.items()}


def tensors(device, options):
    return {name: torch.tensor(array, device=device) for name, array in options.items()}


def alone(row):
    """One row's request, with a number for each parameter."""
    own = {name: array[row] for name, array in REQUESTS.items()}
    own["dry_breakers"] = own["dry_breakers"][: own.pop("dry_breaker_lengths")]
    return {name: value if value.ndim else value.item() for name, value in own.items()}


def test_each_row_gets_what_its_own_numbers_give_alone(backend):
    logits, options = backend.put(LOGITS), put(backend, REQUESTS)
    result = sample(logits, chain="llamacpp", **options, **PROCESSED)
    probs = backend.get(filter(logits, chain="llamacpp", **options))
    for row in range(BATCH):
        expected = sample(LOGITS[row], chain="llamacpp", **alone(row), **PROCESSED)
        assert [backend.get(part)[row].tolist() for part in result] == [
            part.tolist() for part in expected
        ]
        assert np.array_equal(probs[row], filter(LOGITS[row], chain="llamacpp", **alone(row)))


@pytest.mark.parametrize("name", VALUES)
def test_no_parameter_of_the_mixed_requests_is_idle(name):
    without = REQUESTS | {name: np.full(BATCH, VALUES[name][0])}
    probs = [filter(LOGITS, chain="llamacpp", **options) for options in (REQUESTS, without)]
    assert not np.array_equal(*probs)


def test_a_score_is_the_logprob_of_the_draw_bit_for_bit(backend):
    logits, options = backend.put(LOGITS), put(backend, REQUESTS) | PROCESSED
    drawn = sample(logits, chain="llamacpp", **options)
    scored = score(logits, drawn.tokens, chain="llamacpp", **options)
    assert np.isfinite(backend.get(drawn.logprob)).all()
    for own, expected in zip(scored[:4], drawn[1:], strict=True):
        assert backend.get(own).tobytes() == backend.get(expected).tobytes()


def test_matching_drafts_gives_the_tokens_of_sample_step_by_step(backend):
    steps, text, tokens = 4, REQUESTS["output_tokens"], []
    for step in range(steps):
        now = {"output_tokens": text, "position": REQUESTS["position"] + step}
        tokens.append(sample(LOGITS, chain="llamacpp", draw_version=2, **REQUESTS | now))
        text = np.column_stack([text, tokens[-1]])
    expected = np.column_stack(tokens)
    accepted = np.arange(BATCH) % steps
    is_wrong = np.arange(steps - 1) == accepted[:, None]
    drafts = backend.put((expected[:, :-1] + is_wrong) % VOCAB)
    expected[np.arange(steps) > accepted[:, None]] = -1

    target, options = backend.put(LOGITS[:, None].repeat(steps, 1)), put(backend, REQUESTS)
    for result in (
        verify(target, drafts, "match", chain="llamacpp", draw_version=2, **options),
        Verifier(rule="match", prewarm=False, **FIELDS)(target, drafts, **options),
    ):
        assert backend.get(result.tokens).tolist() == expected.tolist()
        assert backend.get(result.accepted).tolist() == accepted.tolist()


def test_a_pinned_sampler_serves_any_of_its_stages_with_one_module(backend):
    logits = backend.put(LOGITS)
    sampler = Sampler(logprobs="processed", prewarm=False, **FIELDS).bind(seed=5, position=2)
    requests = [{}, {"typical_p": 0.4}, {"xtc_probability": 0.5}, {"min_p": 0.9, "min_keep": 9}]
    draw = {"chain": "llamacpp", "seed": 5, "position": 2, "draw_version": 2}
    expected = [sample(LOGITS, **draw, **options).tolist() for options in requests]
    before = sampling_rt.manifest()
    assert [backend.get(sampler(logits, **options)).tolist() for options in requests] == expected
    assert sampling_rt.manifest() == before
    assert all(sampler.spec[feature] for feature in FEATURES) and sampler.spec in before["specs"]


def test_a_bound_sampler_reads_the_arrays_as_they_change(device):
    logits, options = torch.tensor(LOGITS, device=device), tensors(device, REQUESTS)
    out = torch.empty(BATCH, dtype=torch.int64, device=device)
    step = Sampler(logprobs="processed", prewarm=False, **FIELDS).bind(out=out, **options)
    for typical_p in (0.9, 0.5, 0.1):
        options["typical_p"].fill_(typical_p)
        now = REQUESTS | {"typical_p": typical_p}
        assert step(logits).tolist() == sample(LOGITS, chain="llamacpp", **now).tolist()


def test_a_gradient_is_that_of_float64_over_the_kept_tokens(device):
    """The kept sets come from transformers and from XTC's definition. Half of the coins say no."""
    logits = torch.tensor(LOGITS, device=device, requires_grad=True)
    exact = torch.tensor(LOGITS, dtype=torch.float64, requires_grad=True)
    typical = transformers.TypicalLogitsWarper(0.7)(None, exact.detach())
    top_choices = (typical.softmax(1) >= 0.03).sum(1, keepdim=True)
    places = typical.argsort(dim=1, descending=True, stable=True).argsort(dim=1)
    acts = torch.arange(BATCH) % 2 == 0
    kept = typical.isfinite() & ~(acts[:, None] & (places < top_choices - 1))
    assert (kept != typical.isfinite()).any(1).sum() > BATCH // 4
    logprobs = (exact / 0.8).where(kept, -torch.inf).log_softmax(1)
    tokens = logprobs.argmax(1)
    expected = logprobs[torch.arange(BATCH), tokens]
    entropy = -(logprobs.exp() * logprobs.where(kept, 0)).sum(1)
    (expected.sum() + 0.5 * entropy.sum()).backward()

    scorer = Scorer(logprobs="processed", entropy=True, gradient=True, prewarm=False, **FIELDS)
    xtc = {
        "xtc_probability": acts.float().to(device),
        "xtc_threshold": 0.03,
        "seed": 1,
        "position": 0,
    }
    result = scorer(logits, tokens.to(device), temperature=0.8, typical_p=0.7, entropy=True, **xtc)
    (result.logprob.sum() + 0.5 * result.entropy.sum()).backward()
    torch.testing.assert_close(result.logprob.cpu().double(), expected, rtol=0, atol=1e-5)
    torch.testing.assert_close(logits.grad.cpu().double(), exact.grad, rtol=0, atol=1e-5)


def test_the_backward_pass_tosses_the_same_coin():
    logits = torch.tensor([[2.0, 1.5, 0.0]] * 64, requires_grad=True)
    coin = {"xtc_probability": 0.5, "xtc_threshold": 0.2, "seed": 3, "position": 7}
    score(logits, torch.full((64,), 2), logprobs_mode="processed", **coin).logprob.sum().backward()
    probs = filter(logits, **coin)
    assert 16 < (probs[:, 0] == 0).sum() < 48
    torch.testing.assert_close(logits.grad, torch.tensor([0.0, 0, 1]) - probs)


def test_a_compiled_step_gives_the_eager_results(device):
    def step(logits, options):
        drawn = sample(logits, chain="llamacpp", **options, **PROCESSED)
        scored = score(logits, drawn.tokens, chain="llamacpp", **options, **PROCESSED)
        target, drafts = logits[:, None].repeat(1, 2, 1), drawn.tokens[:, None]
        verified = verify(target, drafts, "match", chain="llamacpp", **options)
        return *drawn, scored.logprob, filter(logits, chain="llamacpp", **options), *verified

    torch.compiler.reset()
    backend = "aot_eager" if device == "cpu" else "inductor"
    logits, options = torch.tensor(LOGITS, device=device), tensors(device, REQUESTS)
    options |= {"eta_cutoff": 0.02, "min_keep": 3}
    results = torch.compile(step, fullgraph=True, backend=backend)(logits, options)
    assert all(map(torch.equal, results, step(logits, options)))


def test_an_exported_step_keeps_its_stages(tmp_path):
    class Step(torch.nn.Module):
        def forward(self, logits, options):
            return sample(logits, chain="llamacpp", **options)

    inputs = torch.tensor(LOGITS), tensors("cpu", REQUESTS)
    torch.export.save(torch.export.export(Step(), inputs), tmp_path / "step.pt2")
    assert torch.equal(torch.export.load(tmp_path / "step.pt2").module()(*inputs), Step()(*inputs))


def test_a_stage_whose_float_changes_is_not_compiled_for_each_value():
    def step(logits, value):
        return sample(logits, typical_p=value, xtc_probability=value, seed=1, draws=20)

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled, logits = torch.compile(step, fullgraph=True, backend=counter), torch.tensor(LOGITS)
    for value in (0.2, 0.3, 0.4, 0.5, 0.6):
        assert torch.equal(compiled(logits, value), step(logits, value))
    assert counter.frame_count == 2


def test_a_dynamic_float_that_is_off_turns_no_stage_on():
    def step(logits, one, zero, tenth):
        xtc = {"xtc_probability": zero, "xtc_threshold": tenth}
        return sample(logits, chain="vllm", typical_p=one, top_n_sigma=-one, seed=1, **xtc)

    torch.compiler.reset()
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    logits = torch.tensor(LOGITS)
    assert torch.equal(compiled(logits, 1.0, 0.0, 0.1), sample(logits, chain="vllm", seed=1))


@pytest.mark.parametrize(
    "options", [{"xtc_probability": 0.5, "xtc_threshold": 0.01}, {"dynatemp_range": 2.0}], ids=str
)
def test_a_temperature_of_0_still_gets_a_fresh_seed_where_a_stage_draws(options):
    logits = LOGITS[:1].repeat(200, 0)
    first, second = (sample(logits, 0, chain="llamacpp", **options) for _ in range(2))
    assert first.tolist() != second.tolist()


def test_filter_and_score_take_the_seed_at_any_probability_of_xtc():
    coin = {"seed": 1, "position": 4, "xtc_probability": 0.0}
    assert np.array_equal(filter(LOGITS, **coin), filter(LOGITS))
    tokens = np.zeros(BATCH, np.int64)
    assert np.array_equal(score(LOGITS, tokens, **coin).logprob, score(LOGITS, tokens).logprob)


def test_the_audits_take_the_stages():
    options = {"chain": "llamacpp", "typical_p": 0.3, "xtc_probability": 0.5, "xtc_threshold": 0.05}
    assert sampling_rt.audit(LOGITS[:2], draws=2000, **options)["passed"]
    drawn = sample(LOGITS[:2], seed=1, draws=2000, **options)
    assert sampling_rt.audit(LOGITS[:2], drawn, **options)["passed"]
    assert not sampling_rt.audit(LOGITS[:2], drawn, **options | {"typical_p": 0.1})["passed"]

    target, drafts = LOGITS[:1, None].repeat(500, 0).repeat(2, 1), np.zeros((500, 1), np.int64)
    tokens = verify(target, drafts, "match", seed=1, **options).tokens
    assert sampling_rt.audit_verified(target, drafts, tokens, **options)["passed"]
    tokens = verify(target, drafts, "match", seed=1).tokens
    assert not sampling_rt.audit_verified(target, drafts, tokens, **options)["passed"]


def test_a_manifest_has_the_fields_that_the_keywords_imply():
    row, text = np.zeros(321, np.float32), np.zeros(1, np.int64)
    sample(row, typical_p=1.0, min_keep=0, top_n_sigma=-1.0, xtc_probability=0.0)
    sample(row, typical_p=0.5, dry_multiplier=1.0, output_tokens=text)
    specs = [spec for spec in sampling_rt.manifest()["specs"] if spec["vocab"] == 321]
    assert sorted(sorted(spec.keys() & FEATURES) for spec in specs) == [[], ["dry", "typical_p"]]


def test_score_warns_of_a_stage_that_raw_logprobs_ignore():
    with pytest.warns(UserWarning, match="raw logprobs"):
        score(LOGITS, np.zeros(BATCH, np.int64), typical_p=0.5)


TEXT = {"output_tokens": np.zeros((BATCH, 2), np.int64)}
COUNTS = {"output_counts": np.zeros((BATCH, VOCAB), np.int32)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"typical_p": 0.0}, "typical_p is 0"),
        ({"epsilon_cutoff": 1.5}, "epsilon_cutoff is 1.5"),
        ({"top_n_sigma": np.nan}, "top_n_sigma is nan"),
        ({"dynatemp_range": -1.0}, "dynatemp_range is -1"),
        ({"min_keep": 1.5}, "min_keep is of type float"),
        ({"eta_cutoff": np.zeros(BATCH + 1)}, "eta_cutoff is of shape"),
        ({"xtc_threshold": 0.2}, "xtc_threshold is set, but must be off without xtc_probability"),
        ({"xtc_probability": 0.5}, "seed is None, but must be that of the draw"),
        ({"dynatemp_exponent": 2.0}, "dynatemp_exponent is set, .* without dynatemp_range"),
        ({"typical_p": 0.5, "chain": "vllm"}, 'typical_p is on, but the chain "vllm"'),
        ({"chain": "temperature,dynatemp"}, "temperature after dynatemp"),
        ({"typical_p": 0.5, "input": "probs"}, "input is probs"),
        ({"dry_multiplier": 1.0}, "dry_multiplier is set, .* without output_tokens"),
        ({"penalty_last_n": 4}, "penalty_last_n is set, .* without output_tokens"),
        ({"dry_breakers": np.int64([1]), **TEXT}, "dry_breakers is set, .* without dry_multiplier"),
        ({"dry_multiplier": 1.0, "dry_base": 0.5, **TEXT}, "dry_base is 0.5"),
        ({"no_repeat_ngram_size": 257, **TEXT}, "no_repeat_ngram_size is 257"),
        (
            {"no_repeat_ngram_size": 2, "prompt_tokens": TEXT["output_tokens"], **COUNTS},
            "output_counts is set, .* no_repeat_ngram_size",
        ),
    ],
)
def test_a_wrong_argument_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        filter(LOGITS, **options)


def test_a_pinned_module_refuses_a_stage_that_it_lacks_and_a_coin_with_no_position():
    scorer = Scorer(vocab=VOCAB, dtype="f32", logprobs="processed", xtc=True, prewarm=False)
    tokens = np.zeros(BATCH, np.int64)
    with pytest.raises(ValueError, match="eta_cutoff is used by this call"):
        scorer(LOGITS, tokens, eta_cutoff=0.1)
    with pytest.raises(ValueError, match="position is None"):
        scorer(LOGITS, tokens, xtc_probability=0.5, seed=1)


def test_a_chain_that_lists_a_stage_pins_it():
    chain = "xtc,typical_p,temperature"
    sampler = Sampler(vocab=VOCAB, dtype="f32", chain=chain, prewarm=False)
    options = {"typical_p": 0.5, "xtc_probability": 1.0, "seed": 1, "position": 0}
    assert sampler(LOGITS, **options).tolist() == sample(LOGITS, chain=chain, **options).tolist()
