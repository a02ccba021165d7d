"""The keywords that `sample`, `filter`, `score`, `verify` and the audits share."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from . import _core
from ._arrays import Array, Integer, Kind, Real
from ._stages import StageOptions

_BiasById = Mapping[int, float] | Mapping[str, float]
Bias = _BiasById | Sequence[_BiasById | None] | tuple[Array, Array] | None


class RowOptions(StageOptions, total=False):
    """What shapes each row's distribution, beside the chain's parameters and `StageOptions`.

    Arrays are on the logits' device. One with a single row serves every row of the batch.

    Attributes:
        input: "probs" for weights, which need not sum to 1.
        ties: Whether a cut through equal values keeps the first of them or all. "top_k" keeps all
            at the top-k cut and the first at top-p, as transformers and vLLM do.
        exact_top_k: Top-k keeps exactly k under any `ties`.
        slots: Each row's slot. Parameters, seeds, lists and their lengths then have a row for each
            slot. Positions and masks stay by row.
        bitmask: int32 words for each row, as XGrammar lays them out.
        bitmask_indices: Each row's mask, or -1 for none.
        logit_bias: Arrays (ids, values) of batch x n, a dict for all rows, or a dict for each.
            A dict's ids may be text, as JSON gives them.
        prompt_tokens: batch x n ids, padded with -1.
        output_tokens: Likewise.
        prompt_lengths: How much of each row's list counts. Nothing past that is read. Likewise
            `output_lengths` and `logit_bias_lengths`.
        history_tokens: In place of those two lists, one that has the prompt and then the output.
            `prompt_lengths` splits it, and `history_lengths` counts both parts.
        prompt_bitmask: In place of `prompt_tokens`, a bit for each token, as in `bitmask`.
        output_counts: In place of `output_tokens`, batch x vocab counts.
        repetition_penalty: For tokens of either list. Off at 1.
        frequency_penalty: Times a token's count in the output. Off at 0.
        presence_penalty: Once for a token of the output. Off at 0.
        allowed_tokens: batch x n ids, padded with -1. Only these may be drawn, unless a row has
            none. `allowed_lengths` and `banned_lengths` are as `prompt_lengths` is.
        banned_tokens: These may not be drawn.
        banned_until: Lifts that ban from this position on, as `min_tokens` does for stop tokens.
        bad_words: The ids of a row's words, one after another. A word's last token may not be drawn
            while its others end the output.
        bad_word_offsets: Where each word starts, and then where the last one ends.
        bad_word_counts: How many of a row's words count.
        vocab: The columns that compete, if the rest are padding.
        max_top_k: Pins the spec's k, so that `top_k` never causes a compile. It affects speed only.
        blocks_per_row: Forces a launch shape. 0 lets the library choose.
        ordinary_launch: Keeps the launch from overlapping the end of the kernel before it.
        status: An int32 array that receives each row's ROW_* bits.
        valid: A bool array that receives whether each row's status is 0.
    """

    input: Literal["logits", "probs"]
    ties: Literal["first", "all", "top_k"]
    exact_top_k: bool
    slots: Array | None
    bitmask: Array | None
    bitmask_indices: Array | None
    logit_bias: Bias
    prompt_tokens: Array | None
    output_tokens: Array | None
    prompt_lengths: Array | None
    output_lengths: Array | None
    logit_bias_lengths: Array | None
    history_tokens: Array | None
    history_lengths: Array | None
    prompt_bitmask: Array | None
    output_counts: Array | None
    repetition_penalty: Real
    frequency_penalty: Real
    presence_penalty: Real
    allowed_tokens: Array | None
    allowed_lengths: Array | None
    banned_tokens: Array | None
    banned_lengths: Array | None
    banned_until: Integer
    bad_words: Array | None
    bad_word_offsets: Array | None
    bad_word_counts: Array | None
    vocab: int | None
    max_top_k: int | None
    blocks_per_row: int
    ordinary_launch: bool
    status: Array | None
    valid: Array | None


class BatchOptions(RowOptions, total=False):
    """Adds `row_indices`: the row of the logits that each row of the batch reads."""

    row_indices: Array | None


def names_of(options: Any, operation: str) -> frozenset[str]:
    """The keywords that a TypedDict declares, and the per-row parameters of an operation."""
    keywords = _core.KEYWORDS[operation]
    parameters = {name for name, takes in keywords.items() if takes.endswith(" or array")}
    return frozenset(options.__annotations__) | parameters


def _is_id(token: object) -> bool:
    if isinstance(token, str):
        return token.isascii() and token.isdecimal()
    return isinstance(token, (int, numbers.Integral)) and not isinstance(token, bool)


def is_array_pair(bias: Any) -> bool:
    is_pair = isinstance(bias, (list, tuple)) and len(bias) == 2
    return is_pair and hasattr(bias[0], "shape") and hasattr(bias[1], "shape")


def _bias_arrays(kind: Kind, like: Array, bias: Any) -> tuple[Any, Any]:
    if is_array_pair(bias):
        return bias[0], bias[1]
    rows = [bias] if isinstance(bias, Mapping) else bias
    if not isinstance(rows, (list, tuple)):
        raise TypeError(
            f"logit_bias is of type {type(bias).__name__}, but must be arrays (ids, values), "
            "a dict, or a list of dicts"
        )
    rows = [{} if row is None else row for row in rows] or [{}]
    for row in rows:
        if not isinstance(row, Mapping):
            raise TypeError(f"logit_bias has a {type(row).__name__}, where a dict or None must be")
        for token, value in row.items():
            if not _is_id(token) or not isinstance(value, (float, int, numbers.Real)):
                raise TypeError(f"logit_bias has {token!r}: {value!r}, but must map ids to numbers")
            if not 0 <= int(token) < like.shape[-1]:
                raise ValueError(
                    f"logit_bias has the id {token}, but must have ids "
                    f"from 0 to {like.shape[-1] - 1}"
                )
    width = max([len(row) for row in rows])
    ids = [[int(token) for token in row] + [-1] * (width - len(row)) for row in rows]
    values = [[float(value) for value in row.values()] + [0.0] * (width - len(row)) for row in rows]
    return kind.upload(like, ids, "int32", "logit_bias"), kind.upload(
        like, values, "float32", "logit_bias"
    )


def split_bias(kind: Kind, like: Array, keywords: dict[str, Any]) -> None:
    """Replaces `logit_bias` with the two arrays that the extension takes."""
    bias = keywords.pop("logit_bias", None)
    if bias is not None:
        keywords["logit_bias_ids"], keywords["logit_bias_values"] = _bias_arrays(kind, like, bias)


def keywords_of(
    function: str, kind: Kind, like: Array, options: Mapping[str, Any], known: frozenset[str]
) -> dict[str, Any]:
    """The options as the extension takes them."""
    keywords = dict(options)
    for name in keywords:
        if name not in known:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")
    split_bias(kind, like, keywords)
    return keywords


def batch_shape(logits: Array, keywords: Mapping[str, Any]) -> tuple[int, ...]:
    """The shape of an output with an element for each row."""
    indices = keywords.get("row_indices")
    if indices is not None and hasattr(indices, "shape"):
        return tuple(indices.shape)
    return tuple(logits.shape)[:-1]
