"""Sampled requests have the stock sampler's distribution, and follow their seeds."""

import pytest
import torch
import transformers
from calls import EVERYTHING, IDS, ours, stock

import sampling_rt

FILTERS = {
    "top-p": {"top_k": 0, "top_p": 0.9},
    "top-k": {"top_k": 5, "temperature": 2.0},
    "every stage": {"temperature": 1.5, "top_k": 30, "top_p": 0.95, "min_p": 0.05},
    "no stage": {"top_k": 0},
}
SYNTH_ID = transformers.SynthIDTextWatermarkingConfig(ngram_len=2, keys=[1, 2, 3])
OTHERS = {
    "defaults": {},
    "top-p of 0": {"top_p": 0.0},
    "top-k above the vocabulary": {"top_k": 10**12},
    "penalty": {"repetition_penalty": 1.7, "min_new_tokens": 2, "eos_token_id": 3, "top_p": 0.8},
    "normalised": {"top_p": 0.7, "renormalize_logits": True},
    "top-h": {"temperature": 1.3, "top_h": 0.5, "top_p": 0.9},
    "typical": {"temperature": 1.3, "typical_p": 0.6},
    "epsilon": {"top_p": 0.95, "epsilon_cutoff": 0.02},
    "eta": {"temperature": 1.2, "top_k": 0, "eta_cutoff": 0.05},
    "every cut": {"min_p": 0.01, "typical_p": 0.8, "epsilon_cutoff": 0.02, "eta_cutoff": 0.1},
    "typical after top-h": {"top_h": 0.9, "typical_p": 0.7, "renormalize_logits": True},
    "cuts that round to off": {"typical_p": 1 - 1e-9, "top_k": 5, "eta_cutoff": 1e-60},
    "n-grams": {"no_repeat_ngram_size": 1, "repetition_penalty": 0.7, "typical_p": 0.9},
    "own top-p": {"logits_processor": [transformers.TopPLogitsWarper(0.1, min_tokens_to_keep=4)]},
    "watermark": {"top_k": 9, "watermarking_config": transformers.WatermarkingConfig()},
    "SynthID": {"top_k": 9, "watermarking_config": SYNTH_ID},
}


def new_tokens(result):
    """In the order of torch.cat(result.logits)."""
    return result.sequences[:, -len(result.logits) :].T.flatten()


def replayed(model, inputs, result, **options):
    """What transformers' own processors make of each step, if it is made to draw our tokens."""
    steps = iter(result.sequences[:, -len(result.logits) :].T[..., None])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "multinomial", lambda *_, **__: next(steps))
        return stock(model, inputs, **options)


@pytest.mark.parametrize("name", FILTERS | OTHERS)
def test_the_scores_are_the_stock_ones_and_the_tokens_fit_them(tiny, name):
    options = {"do_sample": True, **(FILTERS | OTHERS)[name], **EVERYTHING}
    inputs = {"input_ids": IDS["input_ids"].repeat(300, 1)}
    result = ours(tiny, inputs, seed=1, **options)
    expected = replayed(tiny, inputs, result, **options)
    torch.testing.assert_close(result.scores, expected.scores, rtol=1e-6, atol=1e-4)

    has_ended = result.sequences[:, 2:-1].eq(options.get("eos_token_id", -1)).cumsum(1) > 0
    running = ~has_ended.T.flatten()
    scores, tokens = torch.cat(expected.scores)[running], new_tokens(result)[running]
    assert sampling_rt.audit(scores, tokens)["passed"]
    if name != "top-p of 0":
        assert not sampling_rt.audit(scores, scores.argmax(1))["passed"]


@pytest.mark.parametrize("name", FILTERS)
def test_tokens_pass_the_audit_on_a_real_models_logits(model, inputs, name):
    options = {"do_sample": True, "num_return_sequences": 8, "eos_token_id": [], **FILTERS[name]}
    result = ours(model, inputs, seed=2, max_new_tokens=8, **options, **EVERYTHING)
    logits = torch.cat(result.logits)
    report = sampling_rt.audit(logits, new_tokens(result), ties="top_k", **FILTERS[name])
    assert (report["passed"], report["conclusive"]) == (True, True)
    assert not sampling_rt.audit(logits, logits.argmax(1), ties="top_k", **FILTERS[name])["passed"]


def test_each_step_draws_at_its_own_position(tiny):
    """An audit of each token's distribution would not see one random number being reused."""
    result = ours(tiny, IDS, do_sample=True, seed=[3, 4], **FILTERS["top-p"], **EVERYTHING)
    draw = {"seed": torch.tensor([3, 4]), "draw_version": 2, **FILTERS["top-p"]}
    expected = [
        sampling_rt.sample(logits, position=step, **draw)
        for step, logits in enumerate(result.logits)
    ]
    assert new_tokens(result).tolist() == torch.cat(expected).tolist()


def test_ties_at_the_top_k_cut_are_kept(tiny):
    def three_levels(input_ids, scores):
        return (torch.arange(100) % 3).expand(len(scores), -1).half()

    result = ours(tiny, IDS, do_sample=True, top_k=2, logits_processor=[three_levels], **EVERYTHING)
    assert result.scores[0].isfinite().sum(1).tolist() == [33, 33]


def test_the_models_generation_config_applies(tiny):
    settings = {"do_sample": True, "temperature": 1.4, "top_k": 7, "repetition_penalty": 1.5}
    by_keywords = ours(tiny, IDS, seed=1, **settings)
    assert not torch.equal(ours(tiny, IDS, seed=1, do_sample=True), by_keywords)
    config = transformers.GenerationConfig(max_new_tokens=5, **settings)
    generate = sampling_rt.transformers.generate
    by_config = tiny.generate(**IDS, generation_config=config, seed=1, custom_generate=generate)
    tiny.generation_config.update(**settings)
    assert ours(tiny, IDS, seed=1).tolist() == by_config.tolist() == by_keywords.tolist()
    assert config.do_sample and tiny.generation_config.do_sample


def test_set_seed_repeats_a_run_and_each_call_draws_afresh(tiny):
    def two_calls(seed):
        transformers.set_seed(seed)
        return [ours(tiny, IDS, do_sample=True).tolist() for _ in range(2)]

    first, second = two_calls(1)
    assert two_calls(1) == [first, second]
    assert second != first != two_calls(2)[0]


def test_a_greedy_call_leaves_torchs_generator_alone(tiny):
    state = torch.get_rng_state()
    ours(tiny, IDS)
    assert torch.equal(torch.get_rng_state(), state)


def test_a_seeded_prompt_is_the_same_alone_and_padded_in_any_row(model, tokenizer):
    options = {"do_sample": True, "temperature": 1.5, "top_p": 0.95, "repetition_penalty": 1.3}

    def texts(prompts, **more):
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        return ours(model, inputs, **options, **more)[:, -5:].tolist()

    short, long = "My dog", "Once upon a time, in a village by the sea, there"
    (alone,) = texts([short], seed=[7])
    mixed = texts([long, short, short], seed=[1, 7, 8])
    assert mixed[1] == alone != mixed[2]

    transformers.set_seed(3)
    (alone,) = texts([short])
    transformers.set_seed(3)
    assert texts([short, long])[0] == alone


def test_asking_for_scores_changes_no_token(tiny):
    options = {"do_sample": True, "top_p": 0.9, "repetition_penalty": 1.2, "seed": 4}
    assert torch.equal(ours(tiny, IDS, **options, **EVERYTHING)[0], ours(tiny, IDS, **options))


def test_the_copies_of_a_prompt_differ_and_keep_their_tokens(tiny):
    options = {"do_sample": True, "num_return_sequences": 3}
    both = ours(tiny, IDS, seed=torch.tensor([1, 2]), **options).tolist()
    assert len(set(map(tuple, both))) == 6
    assert ours(tiny, {"input_ids": IDS["input_ids"][1:]}, seed=[2], **options).tolist() == both[3:]
    with pytest.raises(ValueError, match="seed has 3 elements, but .* the 2 prompts"):
        ours(tiny, IDS, seed=[1, 2, 3], **options)
