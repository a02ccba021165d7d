"""Logits to tokens."""

import math
from typing import Any, Literal, cast

from . import _core
from ._arrays import Array, ArrayT, Integer, Real, count, id_dtype, kind_of


def tokens_shape(logits: Array, draws: int | None) -> Any:
    rows = logits.shape[:-1]
    if draws is None:
        return rows
    return (*rows, count("draws", draws, _core.MOST_OUTPUTS // max(math.prod(rows), 1)))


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
    ties: Literal["first", "all"] = "first",
    draws: int | None = None,
    status: Array | None = None,
    token_dtype: object = None,
    vocab: int | None = None,
    max_top_k: int | None = None,
    blocks_per_row: int = 0,
) -> ArrayT:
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
        out: Receives the tokens, as int32 or int64.
        ties: Whether a cut through equal logits keeps the first of them or all.
        draws: Tokens for each row, at `position` and on. It adds a last dimension to the result.
        status: An int32 array that receives each row's ROW_* bits.
        token_dtype: int32, or int64 (the default).
        vocab: The columns that compete, if the rest are padding.
        max_top_k: Pins the spec's k, so that `top_k` never causes a compile. It affects speed only.
        blocks_per_row: Forces a launch shape. 0 lets the library choose.

    >>> import numpy as np
    >>> logits = np.log(np.array([[0.4, 0.3, 0.2, 0.1]] * 2, dtype=np.float32))
    >>> drawn = sample(logits, top_k=np.array([1, 2]), seed=7, draws=100)
    >>> [sorted(set(row)) for row in drawn.tolist()]
    [[0], [0, 1]]
    """
    kind = kind_of(logits, "logits")
    dtype = "int64" if token_dtype is None else id_dtype("token_dtype", token_dtype, out)
    if out is None:
        out = cast("ArrayT", kind.empty(logits, tokens_shape(logits, draws), dtype))
    if seed is None and not (isinstance(temperature, (int, float)) and temperature == 0):
        seed = kind.fresh_seed(logits, position)
    keywords = {
        "logits": logits,
        "out": out,
        "status": status,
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
    kind.run("sample", logits, keywords)
    return out


def row_seed(seed: int, row: int) -> int:
    """The seed of `row` when a batch has one seed. It is signed, so that it fits an int64 array.

    >>> row_seed(7, 0)
    7
    """
    return (_core.row_seed(seed, row) + 2**63) % 2**64 - 2**63
