"""Logits to tokens."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from . import _core
from ._arrays import Array, ArrayT, Integer, Kind, Real, count, id_dtype, settle_seed
from ._kinds import kind_of
from ._options import BatchOptions, batch_shape, keywords_of, names_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SampleOptions(BatchOptions, total=False):
    """Those of `RowOptions`, and these.

    Attributes:
        row_indices: The row of the logits that each row of the batch reads.
        draws: Tokens for each row, at `position` and on. It adds a last dimension to the result.
        draw_version: 1 or 2. They draw from one distribution, but give other tokens under top-p
            alone, where 2 is faster. The default is 1 for a seeded deterministic call, and else 2.
        token_dtype: int32, or int64 (the default).
        logprobs_mode: "raw" (the default) for the model's logits, or "processed" for the
            distribution that was drawn from.
    """

    draws: int | None
    draw_version: Literal[1, 2] | None
    token_dtype: object
    logprobs_mode: Literal["raw", "processed"] | None


class SampleResult(NamedTuple):
    """Ranks count from 1. What is unused is -1 or -inf."""

    tokens: Any
    logprob: Any
    rank: Any
    top_ids: Any
    top_logprobs: Any


SAMPLE_OPTIONS = names_of(SampleOptions, "sample")


def tokens_shape(logits: Array, keywords: dict[str, Any]) -> tuple[int, ...]:
    rows = batch_shape(logits, keywords)
    draws = keywords.get("draws")
    if draws is None:
        return rows
    return (*rows, count("draws", draws, _core.MOST_OUTPUTS // max(math.prod(rows), 1)))


def with_logprobs(
    kind: Kind, like: Array, keywords: dict[str, Any], tokens: Any, logprobs: int
) -> SampleResult:
    """Allocates the outputs that go with `tokens`, and adds them to `keywords`."""
    keywords["logprobs"] = count("logprobs", logprobs, _core.MOST_LOGPROBS, fewest=0)
    shape = tokens_shape(like, keywords)
    dtype = "int32" if str(getattr(tokens, "dtype", "")).endswith("int32") else "int64"
    keywords["logprob"] = kind.empty(like, shape, "float32")
    keywords["rank"] = kind.empty(like, shape, dtype)
    keywords["top_ids"] = kind.empty(like, (*shape, keywords["logprobs"]), dtype)
    keywords["top_logprobs"] = kind.empty(like, (*shape, keywords["logprobs"]), "float32")
    return SampleResult(
        tokens, keywords["logprob"], keywords["rank"], keywords["top_ids"], keywords["top_logprobs"]
    )


@overload
def sample(
    logits: ArrayT,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    out: ArrayT | None = None,
    *,
    logprobs: None = None,
    generator: object = None,
    **options: Unpack[SampleOptions],
) -> ArrayT: ...
@overload
def sample(
    logits: ArrayT,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    out: ArrayT | None = None,
    *,
    logprobs: int,
    generator: object = None,
    **options: Unpack[SampleOptions],
) -> SampleResult: ...
def sample(
    logits: ArrayT,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    out: ArrayT | None = None,
    *,
    logprobs: int | None = None,
    generator: object = None,
    **options: Unpack[SampleOptions],
) -> ArrayT | SampleResult:
    """Draws a token from each row of `logits`, in one launch.

    Each of `temperature` to `position` is a number, or an array on the logits' device with an
    element for each row or one for all. Arrays are read when the kernel runs.

    Args:
        logits: batch x vocab, or one row, in float32, float16 or bfloat16. Rows may be strided.
        temperature: 0 is greedy.
        top_k: Off at 0 or less.
        top_p: Off at 1.
        min_p: Off at 0.
        seed: With one for the batch, row r uses `row_seed(seed, r)`. None draws afresh on every
            call, and on every replay of a torch graph.
        position: Advance it for each token of a seeded request.
        chain: The order of the stages: hf, vllm, joint, llamacpp, mlx, or stages with commas.
        deterministic: Whether a seed gives the same token on every device and in every batch.
        out: Receives the tokens, as int32 or int64. It may be a column of a wider array.
        logprobs: From 0 to 32. Returns a SampleResult, with that many of the first tokens.
        generator: A torch.Generator that gives the seed, and advances on each call.
        options: Masks, bias, penalties and more. See `SampleOptions` and `RowOptions`.

    >>> import numpy as np
    >>> logits = np.log(np.array([[0.4, 0.3, 0.2, 0.1]] * 2, dtype=np.float32))
    >>> drawn = sample(logits, top_k=np.array([1, 2]), seed=7, draws=100)
    >>> [sorted(set(row)) for row in drawn.tolist()]
    [[0], [0, 1]]
    >>> result = sample(logits[0], temperature=0, logit_bias={0: -np.inf}, logprobs=2)
    >>> result.tokens.tolist(), result.rank.tolist(), result.top_ids.tolist()
    (1, 2, [0, 1])
    """
    kind = kind_of(logits, "logits")
    keywords: dict[str, Any] = {
        "logits": logits,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "seed": seed,
        "position": position,
        "chain": chain,
        "deterministic": deterministic,
    }
    dtype = "int64"
    if options:
        keywords.update(keywords_of("sample", kind, logits, options, SAMPLE_OPTIONS))
        if (token_dtype := keywords.pop("token_dtype", None)) is not None:
            dtype = id_dtype("token_dtype", token_dtype, out)
    settle_seed(kind, logits, keywords, generator)
    if out is None:
        shape = logits.shape
        usual = len(shape) == 2 and not options
        tokens: ArrayT = kind.empty(
            logits, (shape[0],) if usual else tokens_shape(logits, keywords), dtype
        )
    else:
        tokens = out
    keywords["out"] = tokens
    result = tokens if logprobs is None else with_logprobs(kind, logits, keywords, tokens, logprobs)
    kind.run("sample", logits, keywords)
    return result


def row_seed(seed: int, row: int) -> int:
    """The seed of `row` when a batch has one seed. It is signed, so that it fits an int64 array.

    >>> row_seed(7, 0)
    7
    """
    return (_core.row_seed(seed, row) + 2**63) % 2**64 - 2**63
