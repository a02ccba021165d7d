"""Float64 checks of tokens against the logits they were drawn from."""

import math
from typing import Any, Literal, TypedDict, cast

from . import _core
from ._arrays import Array, Integer, Real, find_kind, kind_of
from ._sample import tokens_shape

_USUAL_DRAWS = 100_000


class AuditReport(TypedDict):
    passed: bool
    conclusive: bool
    draws: int
    violations: int
    out_of_range: int
    allowed_mean: float
    divergences: int
    expected_divergences: float
    p_value: float
    replay: Literal["skipped", "passed", "failed"]
    per_row_parameters: Literal["skipped", "passed", "failed"]


def _on_host(value: Any) -> Any:
    kind = find_kind(value)
    return value if kind is None else kind.to_host(value)


def audit(
    logits: Array,
    tokens: Array | None = None,
    *,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = 0,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    ties: Literal["first", "all"] = "first",
    draws: int | None = None,
    vocab: int | None = None,
    max_top_k: int | None = None,
    blocks_per_row: int = 0,
) -> AuditReport:
    """Checks draws in float64. It copies to the host and waits, so it is not for serving.

    With `tokens`, of shape batch or batch x draws, it judges whichever sampler drew them. Without,
    it draws on the logits' device, about 100,000 tokens unless `draws` gives the number for each
    row. The other arguments are those of `sample`. A failed audit raises nothing: read `passed`.

    >>> import numpy as np
    >>> logits = np.log(np.array([[0.4, 0.3, 0.2, 0.1]], dtype=np.float32))
    >>> audit(logits, top_k=2)["passed"]
    True
    >>> audit(logits, np.array([3]), top_k=2)["violations"]
    1
    """
    kind = kind_of(logits, "logits")
    keywords = {
        "logits": logits,
        "tokens": tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "seed": seed,
        "position": position,
        "chain": chain,
        "ties": ties,
        "deterministic": deterministic,
        "draws": draws,
        "vocab": vocab,
        "max_top_k": max_top_k,
        "blocks_per_row": blocks_per_row,
    }
    on_host = {name: _on_host(value) for name, value in keywords.items()}
    if tokens is None:
        if draws is None:
            draws = on_host["draws"] = -(-_USUAL_DRAWS // max(math.prod(logits.shape[:-1]), 1))
        like = on_host["logits"]
        on_host["out"] = kind_of(like, "logits").empty(like, tokens_shape(logits, draws), "int32")
    elif draws is None and len(getattr(tokens, "shape", ())) == len(logits.shape) > 0:
        on_host["draws"] = tokens.shape[-1]
    return cast(AuditReport, _core.audit(kind.device(logits), on_host))
