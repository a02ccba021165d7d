"""Greedy requests give the stock sampler's tokens and scores."""

import pytest
import torch
import transformers
from calls import EVERYTHING, IDS, assert_same_result, ours, stock


def favour_sevens(input_ids, scores):
    return scores + 9.0 * (torch.arange(scores.shape[1]) % 7 == input_ids.shape[1] % 7)


# In SmolLM2, 28 is a comma, 30 a full stop, 827 " two" and 7042 " Paris".
REQUESTS = {
    "repetition": {"repetition_penalty": 1.8},
    "end tokens": {"eos_token_id": [28, 30]},
    "normalised": {"renormalize_logits": True, "repetition_penalty": 1.3},
    "n-grams": {"no_repeat_ngram_size": 2, "repetition_penalty": 1.1},
    "bad words": {"bad_words_ids": [[7042], [827, 28]], "min_new_tokens": 2},
    "bias": {"sequence_bias": [[[827], -9.0]], "repetition_penalty": 1.1},
    "suppressed": {"suppress_tokens": [28], "begin_suppress_tokens": [7042]},
    "forced": {"forced_eos_token_id": 30},
    "prefix": {"prefix_allowed_tokens_fn": lambda row, ids: [100 + row, 200 + len(ids)]},
    "own processor": {"logits_processor": [favour_sevens], "repetition_penalty": 1.3},
    "watermark": {"watermarking_config": transformers.WatermarkingConfig(bias=9.0)},
}


@pytest.fixture(scope="module")
def plain():
    """The stock sampler's tokens with no option, worked out once."""
    return []


@pytest.mark.parametrize("name", REQUESTS)
def test_a_request_gives_the_stock_result(model, inputs, plain, name):
    expected = stock(model, inputs, **EVERYTHING, **REQUESTS[name])
    assert_same_result(ours(model, inputs, **EVERYTHING, **REQUESTS[name]), expected)
    plain[:] = plain or stock(model, inputs).tolist()
    assert expected.sequences.tolist() != plain


@pytest.mark.parametrize(
    ("options", "steps"),
    [({"min_new_tokens": 3}, 4), ({"min_length": 5}, 3), ({"min_length": 2}, 1)],
)
def test_an_end_token_is_banned_until_the_least_length(tiny, options, steps):
    options = {"eos_token_id": [3, 4], "sequence_bias": [[[4], 99.0]], **options, **EVERYTHING}
    result = ours(tiny, IDS, **options)
    assert len(result.scores) == steps
    assert_same_result(result, stock(tiny, IDS, **options))


@pytest.mark.parametrize("size", [1, 2, 3, 300])
@pytest.mark.parametrize("penalty", [1.0, 1.6])
def test_n_grams_include_the_left_padding_and_the_penalty_does_not(tiny, size, penalty):
    ids = torch.tensor([[0, 0, 0, 5, 6, 5], [0, 0, 0, 7, 0, 0], [8, 9, 8, 9, 5, 8]])
    inputs = {
        "input_ids": ids,
        "attention_mask": (torch.arange(6) >= torch.tensor([[3], [3], [0]])).long(),
    }
    options = {"no_repeat_ngram_size": size, "repetition_penalty": penalty, **EVERYTHING}
    result = ours(tiny, inputs, **options)
    assert_same_result(result, stock(tiny, inputs, **options))
    assert result.scores[0][1, 0].isinf() == (size <= 3)


def test_an_n_gram_may_hold_an_id_that_has_no_logit(tiny):
    tiny.model.embed_tokens = torch.nn.Embedding(110, 16)
    inputs = {"input_ids": torch.tensor([[5, 105, 6, 5], [105, 7, 8, 105]])}
    options = {"no_repeat_ngram_size": 2, "repetition_penalty": 1.3, **EVERYTHING}
    result = ours(tiny, inputs, **options)
    assert_same_result(result, stock(tiny, inputs, **options))
    assert result.scores[0].isinf().nonzero().tolist() == [[1, 7]]


def test_a_plain_request_returns_a_tensor_with_the_stock_tokens(model, inputs):
    assert torch.equal(ours(model, inputs), stock(model, inputs))


def test_transition_scores_are_the_stock_logprobs(model, inputs):
    results = [run(model, inputs, repetition_penalty=1.2, **EVERYTHING) for run in (ours, stock)]
    logprobs = [
        model.compute_transition_scores(one.sequences, one.scores, normalize_logits=True)
        for one in results
    ]
    torch.testing.assert_close(*logprobs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_in_half_precision_gives_the_stock_result(tiny, dtype):
    options = {"repetition_penalty": 1.5, **EVERYTHING}
    assert_same_result(ours(tiny.to(dtype), IDS, **options), stock(tiny, IDS, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"use_cache": False},
        {"cache_implementation": "static"},
        {"guidance_scale": 2.0},
        {"output_hidden_states": True},
    ],
    ids=str,
)
def test_the_options_of_the_loop_work(tiny, options):
    options = options | EVERYTHING
    assert_same_result(ours(tiny, IDS, **options), stock(tiny, IDS, **options))


@pytest.mark.parametrize("more", [{}, {"no_repeat_ngram_size": 1}], ids=str)
def test_a_prompt_may_be_embeddings(tiny, more):
    inputs = {"inputs_embeds": tiny.get_input_embeddings()(IDS["input_ids"])}
    options = {"repetition_penalty": 2.0, "min_new_tokens": 2, "eos_token_id": 3, **EVERYTHING}
    options |= more
    with pytest.warns(UserWarning, match="only to newly generated"):
        assert_same_result(ours(tiny, inputs, **options), stock(tiny, inputs, **options))


def test_an_encoder_and_decoder_give_the_stock_result():
    torch.manual_seed(0)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=100, decoder_start_token_id=0, **sizes)
    model = transformers.T5ForConditionalGeneration(config).eval()
    options = {"repetition_penalty": 3.0, **EVERYTHING}
    assert_same_result(ours(model, IDS, **options), stock(model, IDS, **options))
