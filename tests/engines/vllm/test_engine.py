"""Inside the real engine, beside one with vLLM's own worker."""

import numpy as np
import pytest
import torch
from engines import assert_same_logprobs, engine, runner_of
from vllm import SamplingParams
from vllm.sampling_params import StructuredOutputsParams

import sampling_rt

PROMPT = "one, two, one, two, one, two,"
ONE, TWO, COMMA = 582, 827, 28
OPTIONS = {
    "logits_processors": ["processors:BanMultiples"],
    "enable_trace_replay": True,
    "reasoning_config": {"reasoning_start_str": "<repo_name>", "reasoning_end_str": "<file_sep>"},
    "max_num_batched_tokens": 64,  # So that some prompts are split.
}

# Each of these changes the greedy text.
EDITS = {
    "repetition": {"repetition_penalty": 2.0},
    "frequency": {"frequency_penalty": -2.0, "presence_penalty": -2.0},
    "bias": {"logit_bias": {ONE: -100}},
    "allowed": {"allowed_token_ids": [TWO, 1000, 2000]},
    "min_tokens": {"min_tokens": 2, "stop_token_ids": [COMMA]},
    "bad words": {"bad_words": ["one,"]},
    "grammar": {"structured_outputs": StructuredOutputsParams(regex="[0-9]{9}")},
    "grammar and min_tokens": {
        "structured_outputs": StructuredOutputsParams(choice=["a"]),
        "min_tokens": 4,
    },
    "custom": {"extra_args": {"multiple": 2}},
    "thinking": {"thinking_token_budget": 1},
    "trace": {"trace_decode_token_ids": [100, 200, 300, 400]},
}
REPORTS = {
    "plain": {},
    "given ids": {"logprobs": None, "logprob_token_ids": [5, TWO]},
    "prompt": {"prompt_logprobs": 3},
    "prompt ids": {"prompt_logprob_token_ids": [[ONE, TWO]] * 11},
}
WIDE = {"logprobs": 1030, "prompt_logprobs": 1030, "max_tokens": 1}


def greedy_outputs(llm):
    def params(kind):
        return SamplingParams(**{"temperature": 0, "max_tokens": 4, "logprobs": 3} | kind)

    kinds = EDITS | REPORTS
    prompts = [PROMPT + ("<repo_name>" if name == "thinking" else "") for name in kinds]
    outputs = llm.generate(prompts, [params(kind) for kind in kinds.values()], use_tqdm=False)
    outputs += llm.generate("one, two", params(WIDE), use_tqdm=False)
    return dict(zip([*kinds, "wide"], outputs, strict=True))


@pytest.fixture(scope="module")
def stock():
    with engine("auto", **OPTIONS) as llm:
        assert type(runner_of(llm).sampler).__module__.startswith("vllm.")
        return greedy_outputs(llm)


@pytest.fixture(scope="module")
def llm(stock):
    with engine(**OPTIONS) as llm:
        assert type(runner_of(llm).sampler).__module__.startswith("sampling_rt.")
        yield llm


@pytest.fixture(scope="module")
def ours(llm):
    loaded = sampling_rt.manifest()
    outputs = greedy_outputs(llm)
    assert sampling_rt.manifest() == loaded
    return outputs


@pytest.mark.parametrize("kind", [*EDITS, *REPORTS, "wide"])
def test_a_greedy_request_gets_the_stock_tokens_and_logprobs(stock, ours, kind):
    found, expected = ours[kind].outputs[0], stock[kind].outputs[0]
    assert found.token_ids == expected.token_ids
    assert_same_logprobs(found.logprobs, expected.logprobs)
    assert_same_logprobs(ours[kind].prompt_logprobs, stock[kind].prompt_logprobs)
    np.testing.assert_equal(
        ours[kind].prompt_token_id_logprobs, stock[kind].prompt_token_id_logprobs
    )
    if kind != "wide":
        assert (found.token_ids != stock["plain"].outputs[0].token_ids) == (kind in EDITS)


def test_prompt_logprobs_are_the_kernels_and_equal_those_of_the_same_token_when_drawn(llm):
    def spy(logits, top, tokens, **options):
        calls.append((logits, tokens))
        return scorer(logits, top, tokens, **options)

    from vllm.v1.worker.gpu.sample import prompt_logprob

    calls, scorer = [], prompt_logprob.compute_topk_scores
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prompt_logprob, "compute_topk_scores", spy)
        (output,) = llm.generate(PROMPT, SamplingParams(max_tokens=1, prompt_logprobs=0))
    ((logits, tokens),) = calls
    drawn = sampling_rt.sample(logits, allowed_tokens=tokens[:, None], logprobs=0)
    found = [entry.logprob for each in output.prompt_logprobs[1:] for entry in each.values()]
    assert found == drawn.logprob[:-1].tolist()


def test_sampled_requests_pass_the_audit_on_the_engines_logits(llm, monkeypatch):
    kinds = [
        {"temperature": 1.5, "top_p": 0.9},
        {"temperature": 2.0, "top_k": 20, "repetition_penalty": 1.3},
        {"temperature": 1.2, "min_p": 0.05, "frequency_penalty": 1.0, "logit_bias": {COMMA: 2.0}},
    ]
    runner, seen = runner_of(llm), {}
    original = type(runner.sampler).__call__

    def spy(self, logits, batch):
        output = original(self, logits, batch)
        for name, row, count in zip(batch.req_ids, logits, output.num_sampled, strict=True):
            seen.setdefault(name.split("-")[0], []).extend([row] * count)
        return output

    monkeypatch.setattr(type(runner.sampler), "__call__", spy)
    params = [
        SamplingParams(**kinds[seed % 3], seed=seed, max_tokens=14, ignore_eos=True)
        for seed in range(24)
    ]
    outputs = llm.generate(["Once upon a"] * 24, params, use_tqdm=False)
    for first, kind in enumerate(kinds):
        own = outputs[first::3]
        tokens = torch.tensor([output.outputs[0].token_ids for output in own])
        earlier = tokens[:, None].where(torch.arange(14) < torch.arange(14)[:, None], -1)
        report = sampling_rt.audit(
            torch.stack([row for output in own for row in seen[output.request_id]]),
            tokens.flatten(),
            prompt_tokens=torch.tensor([own[0].prompt_token_ids]),
            output_tokens=earlier.flatten(0, 1),
            chain="vllm",
            ties="top_k",
            **kind,
        )
        assert (report["passed"], report["conclusive"]) == (True, True), report


def test_a_seeded_request_is_the_same_alone_and_in_a_mixed_batch(llm):
    def params(**kind):
        return SamplingParams(**kind, max_tokens=8, ignore_eos=True)

    seeded = params(n=2, seed=7, temperature=1.2, top_p=0.95, repetition_penalty=1.2)
    others = [params(temperature=0, logprobs=40), params(**EDITS["custom"]), params(top_k=5)]
    alone = llm.generate("Once upon a", seeded, use_tqdm=False)[0]
    mixed = llm.generate([PROMPT] * 3 + ["Once upon a"], [*others, seeded], use_tqdm=False)[3]
    first, second = (output.token_ids for output in alone.outputs)
    assert [output.token_ids for output in mixed.outputs] == [first, second]
    assert first != second
