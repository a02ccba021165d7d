"""Speculation inside the real engine."""

import pytest
import torch
from engines import MODEL, assert_same_logprobs, engine, runner_of
from vllm import SamplingParams

import sampling_rt

PROMPT = "one, two, three, one, two, three, one,"
NGRAM = {"method": "ngram_gpu", "num_speculative_tokens": 2, "prompt_lookup_max": 3}
DRAFT_MODEL = {
    "method": "draft_model",
    "model": MODEL,
    "num_speculative_tokens": 2,
    "draft_sample_method": "probabilistic",
}
GREEDY = [
    {"logprobs": 2},
    {"frequency_penalty": 2.0, "repetition_penalty": 1.5},
    {"bad_words": ["three, one"]},
    {"min_tokens": 3, "stop_token_ids": [28]},
]
SAMPLED = {"temperature": 1.1, "top_k": 20}


def generate(llm, kinds, max_tokens):
    params = [SamplingParams(**kind, max_tokens=max_tokens) for kind in kinds]
    outputs = llm.generate([PROMPT] * len(kinds), params, use_tqdm=False)
    return [output.outputs[0] for output in outputs]


def greedy(llm):
    return generate(llm, [kind | {"temperature": 0} for kind in GREEDY], 6)


def seeded(llm, count, max_tokens=8):
    kinds = [SAMPLED | {"seed": seed, "ignore_eos": True} for seed in range(count)]
    return [output.token_ids for output in generate(llm, kinds, max_tokens)]


def record_verification(llm, patch):
    """Gives a list that gets the logits, drafts and tokens of each request that had two drafts."""
    verifier, seen = type(runner_of(llm).rejection_sampler), []
    original = verifier.__call__
    assert verifier.__module__.startswith("sampling_rt.")

    def spy(self, logits, batch, *rest):
        output = original(self, logits, batch, *rest)
        inputs = batch.input_ids[batch.logits_indices]
        for row, tokens in enumerate(output.sampled_token_ids):
            own = slice(*batch.cu_num_logits_np[row : row + 2])
            if len(inputs[own]) == 3:
                seen.append((logits[own], inputs[own][1:], tokens))
        return output

    patch.setattr(verifier, "__call__", spy)
    return seen


def audit(seen):
    arrays = [torch.stack(each) for each in zip(*seen, strict=True)]
    return sampling_rt.audit_verified(*arrays, chain="vllm", ties="top_k", **SAMPLED)


@pytest.fixture(scope="module")
def stock():
    with engine("auto", speculative_config=NGRAM) as llm:
        return greedy(llm)


def assert_greedy_as_stock(llm, stock):
    for found, expected in zip(greedy(llm), stock, strict=True):
        assert found.token_ids == expected.token_ids
        assert_same_logprobs(found.logprobs, expected.logprobs)
    assert len({tuple(output.token_ids) for output in stock}) == len(GREEDY)


def test_ngram_drafts_change_no_text_and_a_secretly_greedy_verifier_is_caught(stock, monkeypatch):
    with engine() as llm:
        without = seeded(llm, 24)
    with engine(speculative_config=NGRAM) as llm:
        assert_greedy_as_stock(llm, stock)
        seen = record_verification(llm, monkeypatch)
        assert seeded(llm, 24) == without
        report = audit(seen)
        assert (report["passed"], report["conclusive"]) == (True, True), report
        assert {int((tokens >= 0).sum()) for *_, tokens in seen} == {1, 2, 3}

        def greedily(self, *arrays, **options):
            return original(self, *arrays, **options, temperature=0)

        original = sampling_rt.Verifier.__call__
        monkeypatch.setattr(sampling_rt.Verifier, "__call__", greedily)
        seen.clear()
        seeded(llm, 24)
        assert not audit(seen)["passed"]


def test_a_draft_models_sampled_drafts_are_verified_by_rejection(stock, monkeypatch):
    warm = {"max_num_seqs": 2, "kernel_config": {"enable_jit_warmup": True}}
    with engine(speculative_config=DRAFT_MODEL, **warm) as llm:
        assert_greedy_as_stock(llm, stock)
        seen = record_verification(llm, monkeypatch)
        together = seeded(llm, 2, 7)
        assert audit(seen)["passed"]
        # The drafter is the target itself, so only a draft outside the top k can be rejected.
        for logits, drafts, tokens in seen:
            is_kept = (logits[:2].topk(SAMPLED["top_k"]).indices == drafts[:, None]).any(1)
            assert (tokens >= 0).sum() == 1 + is_kept.cumprod(0).sum()
        assert seeded(llm, 1, 7) == together[:1]
