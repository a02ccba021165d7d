"""The logprobs of given tokens."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from ._arrays import Array, Integer, Kind, Real
from ._core import STAGES_OFF
from ._kinds import kind_of
from ._options import BatchOptions, batch_shape, keywords_of, names_of
from ._report import ReportOptions, adopt_report, allocate_report, ids_like

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ScoreOptions(BatchOptions, ReportOptions, total=False):
    """Those of `RowOptions` and `ReportOptions`, and `row_indices` as for `sample`."""


class ScoreResult(NamedTuple):
    """A logprob and a rank for each token, and the rest for each row, as in a SampleResult."""

    logprob: Any = None
    rank: Any = None
    top_ids: Any = None
    top_logprobs: Any = None
    entropy: Any = None
    kept_count: Any = None
    kept_ids: Any = None


SCORE_OPTIONS = names_of(ScoreOptions, "score")

_OFF = (
    STAGES_OFF
    | {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
    | {"dry_multiplier": 0, "no_repeat_ngram_size": 0}
    | dict.fromkeys(("bitmask", "logit_bias_ids", "allowed_tokens", "banned_tokens", "bad_words"))
)


def run_score(kind: Kind, logits: Array, keywords: dict[str, Any]) -> ScoreResult:
    """Allocates the outputs that were not given, and fills them. It records no gradient."""
    out = keywords.pop("out", None)
    if keywords.get("logprobs") is None:
        keywords["logprobs"] = 0
    if out is None:
        tokens = keywords["tokens"]
        shapes = batch_shape(logits, keywords), tuple(getattr(tokens, "shape", ()))
        out = ScoreResult(**allocate_report(kind, logits, keywords, ids_like(tokens), *shapes))
    elif isinstance(out, ScoreResult):
        adopt_report(keywords, out)
    else:
        raise TypeError(f"out is of type {type(out).__name__}, but must be a ScoreResult")
    kind.run("score", logits, keywords)
    result: ScoreResult = out
    return result


def finish_score(kind: Kind, logits: Array, keywords: dict[str, Any]) -> ScoreResult:
    if not kind.records_gradient(logits):
        return run_score(kind, logits, keywords)
    from ._torch_score import score_with_gradient

    keywords["logits"], as_logits = kind.differentiable(logits)
    return score_with_gradient(keywords, as_logits)


def _shapes_distribution(keywords: dict[str, Any]) -> bool:
    """Whether any keyword would act in another mode than raw."""
    return any(
        hasattr(value := keywords.get(name), "shape") or value not in (None, off)
        for name, off in _OFF.items()
    )


def score(
    logits: Array,
    tokens: Array,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    *,
    logprobs: int = 0,
    entropy: bool = False,
    kept: int | None = None,
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    out: ScoreResult | None = None,
    **options: Unpack[ScoreOptions],
) -> ScoreResult:
    """Reports what `sample` would if it drew `tokens`, bit for bit, in one launch.

    The other arguments are those of `sample`. So the default mode is "raw", which describes the
    logits as they are, and it warns if a parameter is given without a `logprobs_mode`. On torch
    tensors, `logprob` and `entropy` are differentiable with respect to the logits.

    Args:
        logits: rows x vocab. The rows may have several axes, as in batch x sequence.
        tokens: An id for each row, or with one more axis up to 128. An id of -1 is skipped, and
            gets a logprob of 0. One with no probability gets -inf. Both get a rank of -1.
        seed: Only for XTC's coin, which then falls as it does in `sample`.
        position: Only for that coin, and for `banned_until`.

    >>> import numpy as np
    >>> logits = np.log(np.array([[0.5, 0.25, 0.25]], dtype=np.float32))
    >>> result = score(logits, np.array([[2, 0]]), entropy=True)
    >>> np.exp(result.logprob).round(6).tolist(), result.rank.tolist()
    ([[0.25, 0.5]], [[3, 1]])
    >>> round(float(result.entropy[0] / np.log(2)), 6)
    1.5
    """
    kind = kind_of(logits, "logits")
    keywords = keywords_of("score", kind, logits, options, SCORE_OPTIONS)
    keywords.update(
        {
            "logits": logits,
            "tokens": tokens,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "min_p": min_p,
            "logprobs": logprobs,
            "entropy": entropy,
            "kept": kept,
            "seed": seed,
            "position": position,
            "chain": chain,
            "deterministic": deterministic,
            "out": out,
        }
    )
    if keywords.get("logprobs_mode") is None and kind.is_eager and _shapes_distribution(keywords):
        warnings.warn(
            "score() gives raw logprobs, which these parameters do not shape; pass "
            'logprobs_mode="scaled" or "processed" to apply them, or "raw" if that is meant',
            stacklevel=2,
        )
    return finish_score(kind, logits, keywords)
