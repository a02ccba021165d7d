"""Logits to tokens."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

from . import _core
from ._arrays import Array, ArrayT, Integer, Kind, Real, count, id_dtype, settle_seed
from ._kinds import kind_of
from ._options import BatchOptions, batch_shape, keywords_of, names_of
from ._report import ReportOptions, adopt_report, allocate_report, ids_like, with_arrays

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SampleOptions(BatchOptions, ReportOptions, total=False):
    """Those of `RowOptions` and `ReportOptions`, and these.

    Attributes:
        row_indices: The row of the logits that each row of the batch reads.
        draws: Tokens for each row, at `position` and on. It adds a last dimension to the result.
        draw_version: 1 or 2. They draw from one distribution, but give other tokens under top-p
            alone, where 2 is faster. The default is 1 for a seeded deterministic call, and else 2.
        token_dtype: int32, or int64 (the default).
    """

    draws: int | None
    draw_version: Literal[1, 2] | None
    token_dtype: object


class _SampleTuple(NamedTuple):
    tokens: Any
    logprob: Any = None
    rank: Any = None
    top_ids: Any = None
    top_logprobs: Any = None


class SampleResult(_SampleTuple):
    """It unpacks to five values. `entropy`, `kept_count` and `kept_ids` are attributes alone.

    Ranks count from 1. What is unused is -1 or -inf, and what was not asked for is None.
    """

    entropy: Any = None
    kept_count: Any = None
    kept_ids: Any = None


SAMPLE_OPTIONS = names_of(SampleOptions, "sample")


def tokens_shape(logits: Array, keywords: dict[str, Any]) -> tuple[int, ...]:
    rows = batch_shape(logits, keywords)
    draws = keywords.get("draws")
    if draws is None:
        return rows
    return (*rows, count("draws", draws, _core.MOST_OUTPUTS // max(math.prod(rows), 1)))


def add_sample_outputs(kind: Kind, logits: Array, keywords: dict[str, Any]) -> Any:
    """Allocates the outputs that were not given, and returns the call's result."""
    out = keywords.get("out")
    tokens = out.tokens if isinstance(out, SampleResult) else out
    token_dtype = keywords.pop("token_dtype", None)
    dtype = "int64" if token_dtype is None else id_dtype("token_dtype", token_dtype, tokens)
    if tokens is None:
        tokens = kind.empty(logits, tokens_shape(logits, keywords), dtype)
    keywords["out"] = tokens
    if isinstance(out, SampleResult):
        if out.tokens is None:
            raise ValueError("out.tokens is None, but must be an array")
        adopt_report(keywords, out)
        return out
    if (
        keywords.get("logprobs") is None
        and keywords.get("kept") is None
        and "entropy" not in keywords
    ):
        return tokens
    shape = tokens_shape(logits, keywords)
    arrays = allocate_report(kind, logits, keywords, ids_like(tokens), shape, shape)
    return with_arrays(SampleResult, {"tokens": tokens, **arrays}) if arrays else tokens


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
    entropy: Literal[False] = False,
    kept: None = None,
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
    out: ArrayT | SampleResult | None = None,
    *,
    logprobs: int | None = None,
    entropy: bool = False,
    kept: int | None = None,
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
    out: ArrayT | SampleResult | None = None,
    *,
    logprobs: int | None = None,
    entropy: bool = False,
    kept: int | None = None,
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
        out: Receives the tokens, as int32 or int64. It may be a column of a wider array. A
            SampleResult of arrays receives every output.
        logprobs: From 0 to 1024. Returns a SampleResult, with that many of the first tokens.
        entropy: Returns one with the entropy of what the logprobs describe, in nats.
        kept: Returns one with the number of tokens that the chain kept, and this many of their ids.
        generator: A torch.Generator that gives the seed, and advances on each call.
        options: Masks, penalties and more. See `SampleOptions`, `RowOptions` and `StageOptions`.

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
    if options:
        keywords.update(keywords_of("sample", kind, logits, options, SAMPLE_OPTIONS))
    settle_seed(kind, logits, keywords, generator)
    if entropy is not False:
        keywords["entropy"] = entropy
    keywords["logprobs"], keywords["kept"], keywords["out"] = logprobs, kept, out
    result: ArrayT | SampleResult = add_sample_outputs(kind, logits, keywords)
    kind.run("sample", logits, keywords)
    return result


def row_seed(seed: int, row: int) -> int:
    """The seed of `row` when a batch has one seed. It is signed, so that it fits an int64 array.

    >>> row_seed(7, 0)
    7
    """
    return (_core.row_seed(seed, row) + 2**63) % 2**64 - 2**63
