"""`generate` with the stock sampler and with ours."""

import torch

import sampling_rt

EVERYTHING = {"return_dict_in_generate": True, "output_scores": True, "output_logits": True}
IDS = {"input_ids": torch.tensor([[5, 6, 7], [8, 9, 5]])}


def stock(model, inputs, **options):
    return model.generate(**inputs, **{"max_new_tokens": 5} | options)


def ours(model, inputs, **options):
    return stock(model, inputs, custom_generate=sampling_rt.transformers.generate, **options)


def assert_same_result(result, expected):
    assert type(result) is type(expected)
    assert list(result.keys()) == list(expected.keys())
    assert result.sequences.tolist() == expected.sequences.tolist()
    torch.testing.assert_close(result.logits, expected.logits, rtol=0, atol=0)
    torch.testing.assert_close(result.scores, expected.scores, rtol=0, atol=1e-4)
