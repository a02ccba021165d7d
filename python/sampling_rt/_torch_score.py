"""`score` under torch's autograd. The backward pass is one more launch of it."""

from collections.abc import Callable
from typing import Any

import torch

from ._kinds import kind_of
from ._score import ScoreResult, run_score

# What the forward pass writes, or what only says which of those it does.
_FORWARD_ONLY = ("status", "valid", "kept_bitmask", "kept", "entropy", "logprobs")


class _Score(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any,
        as_logits: Callable[[Any], Any],
        plain: dict[str, Any],
        names: tuple[str, ...],
        *arrays: torch.Tensor,
    ) -> tuple[Any, ...]:
        keywords = {**plain, **dict(zip(names, arrays, strict=True))}
        logits = as_logits(arrays[0])
        result = run_score(kind_of(logits, "logits"), logits, keywords)
        context.as_logits = as_logits
        context.plain = {name: plain[name] for name in plain if name not in _FORWARD_ONLY}
        context.names = [name for name in names if name not in _FORWARD_ONLY]
        context.inputs = len(arrays)
        # Saved, so that torch refuses a backward pass once one has changed.
        context.save_for_backward(*[arrays[names.index(name)] for name in context.names])
        context.mark_non_differentiable(result.top_logprobs)
        return tuple(result)

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[misc]
    def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
        given = ScoreResult(*gradients)
        keywords = {**context.plain, **dict(zip(context.names, context.saved_tensors, strict=True))}
        logits = keywords["logits"]
        keywords["logprobs"] = 0
        keywords["logprob_gradient"] = given.logprob.contiguous()
        if given.entropy is not None:
            keywords["entropy_gradient"] = given.entropy.contiguous()
        gradient = keywords["gradient"] = logits.new_empty(logits.shape)
        if keywords.get("vocab") is not None:
            gradient[..., keywords["vocab"] :] = 0
        logits = context.as_logits(logits)
        kind_of(logits, "logits").run("score", logits, keywords)
        return (None, None, None, gradient, *[None] * (context.inputs - 1))


def score_with_gradient(keywords: dict[str, Any], as_logits: Callable[[Any], Any]) -> ScoreResult:
    for name in ("out", "row_indices"):
        if keywords.pop(name, None) is not None:
            raise ValueError(f"{name} is set, but must be None when the logits require a gradient")
    arrays = {"logits": keywords.pop("logits")}
    for name, value in keywords.items():
        if isinstance(value, torch.Tensor):
            if value.requires_grad:
                raise ValueError(f"{name} requires a gradient, but score has one only for logits")
            arrays[name] = value
    plain = {name: value for name, value in keywords.items() if name not in arrays}
    return ScoreResult(*_Score.apply(as_logits, plain, tuple(arrays), *arrays.values()))
