"""The distribution that `sample` draws from, written out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from ._arrays import ArrayT, Integer, Real, count
from ._kinds import kind_of
from ._options import BatchOptions, batch_shape, keywords_of, names_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_OPTIONS = names_of(BatchOptions, "filter")


def filter(
    logits: ArrayT,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    *,
    output: Literal["probs", "logprobs", "logits"] = "probs",
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    out: ArrayT | None = None,
    **options: Unpack[BatchOptions],
) -> ArrayT:
    """Keeps exactly the tokens that `sample` would draw from, in one launch.

    With every filter off it is a softmax. The other arguments are those of `sample`.

    Args:
        output: "probs" renormalises, and "logprobs" gives the logarithms of that. "logits" divides
            by the temperature, with -inf for the rest.
        seed: Only for XTC's coin, which then falls as it does in `sample`.
        position: Only for that coin, and for `banned_until`.
        out: Receives the result, as float32 (the default) or in the logits' dtype.

    >>> import numpy as np
    >>> weights = np.array([6, 1, 2, 1], dtype=np.float32)
    >>> filter(weights, top_k=2, input="probs").astype(float).round(6).tolist()
    [0.75, 0.0, 0.25, 0.0]
    """
    kind = kind_of(logits, "logits")
    keywords = keywords_of("filter", kind, logits, options, _OPTIONS)
    if out is None:
        width = logits.shape[-1] if len(logits.shape) else 0
        vocab = width if keywords.get("vocab") is None else count("vocab", keywords["vocab"], width)
        result: ArrayT = kind.empty(logits, (*batch_shape(logits, keywords), vocab), "float32")
    else:
        result = out
    keywords.update(
        {
            "logits": logits,
            "out": result,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "min_p": min_p,
            "output": output,
            "seed": seed,
            "position": position,
            "chain": chain,
            "deterministic": deterministic,
        }
    )
    kind.run("filter", logits, keywords)
    return result
