"""The extension's tables, the type hints and the torch ops name the same keywords."""

import inspect

import numpy as np
import pytest
import torch

import sampling_rt
from sampling_rt import _core, _options, _torch_ops

OPTIONS = {
    "sample": sampling_rt.SampleOptions,
    "filter": _options.BatchOptions,
    "score": sampling_rt.ScoreOptions,
    "verify": sampling_rt.VerifyOptions,
    "topk": None,
}

# What the package supplies itself, and what it turns into other keywords.
REPORTED = {"logprob", "rank", "top_ids", "top_logprobs", "kept_count", "kept_ids", "pinned"}
SUPPLIED = {
    "sample": REPORTED,
    "score": REPORTED | {"gradient", "logprob_gradient", "entropy_gradient"},
    "verify": REPORTED | {"path"},
}
TRANSLATED = {
    "logit_bias": {"logit_bias_ids", "logit_bias_values"},
    "generator": set(),
    "max_drafts": set(),
    "token_dtype": set(),
    "index_dtype": set(),
    "options": set(),
}


@pytest.mark.parametrize("operation", _core.KEYWORDS)
def test_the_type_hints_name_every_keyword(operation):
    names = set(inspect.signature(getattr(sampling_rt, operation)).parameters)
    names |= set(getattr(OPTIONS[operation], "__annotations__", ()))
    if operation == "score":
        names.remove("out")  # It holds only arrays that are supplied.
    passed = set().union(*(TRANSLATED.get(name, {name}) for name in names))
    assert passed | SUPPLIED.get(operation, set()) == set(_core.KEYWORDS[operation])


@pytest.mark.parametrize("operation", _core.KEYWORDS)
def test_a_torch_op_has_every_array_and_writes_only_outputs(operation):
    arguments = getattr(torch.ops.sampling_rt, operation).packed._schema.arguments
    written = {one.name: one.alias_info is not None for one in arguments if one.has_default_value()}
    _, listed, _ = _torch_ops._ARGUMENTS[operation]
    if listed:
        written |= dict.fromkeys(listed, written.pop("tensors"))
    assert written == {
        name: takes == "output"
        for name, takes in _core.KEYWORDS[operation].items()
        if takes.endswith(("array", "output"))
    }


def test_a_keyword_that_an_op_lacks_is_refused_and_not_dropped():
    logits = torch.zeros(1, 4)
    with pytest.raises(TypeError, match="no argument 'top_a'"):
        _torch_ops.TRACED.run("sample", logits, {"logits": logits, "top_a": 0.5})


def test_a_keyword_that_the_extension_does_not_read_is_refused():
    keywords = {"logits": np.zeros((1, 4), np.float32), "out": np.zeros(1, np.int32)}
    with pytest.raises(TypeError, match="top_a is set"):
        _core.sample(0, keywords | {"top_a": 0.5})
