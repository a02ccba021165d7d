"""Top-K selection."""

import numbers
from typing import Any, Literal, cast

from . import _core
from ._arrays import Array, ArrayT, Integer, Kind, count, id_dtype
from ._kinds import kind_of


def _as_array(kind: Kind, like: Array, name: str, value: Any) -> Any:
    """The kernel reads windows and offsets from arrays alone."""
    if (
        value is None
        or hasattr(value, "__dlpack__")
        or isinstance(value, bool)
        or not isinstance(value, (int, numbers.Integral))
    ):
        return value
    if not -(2**63) <= int(value) < 2**63:
        raise ValueError(f"{name} is too large, but must be from -2^63 to 2^63 - 1")
    return kind.integer(like, int(value))


def topk(
    scores: ArrayT,
    k: int,
    lengths: Integer = None,
    sort: Literal["none", "ascending", "value"] | None = None,
    *,
    ties: Literal["first", "last"] = "first",
    starts: Integer = None,
    ends: Integer = None,
    rows_per_request: int = 1,
    offsets: Integer = None,
    page_table: Array | None = None,
    page_size: int = 1,
    page_table_rows: Integer = None,
    deterministic: bool = True,
    out: ArrayT | None = None,
    values: Array | None = None,
    status: Array | None = None,
    index_dtype: object = None,
    vocab: int | None = None,
    max_k: int | None = None,
    blocks_per_row: int = 0,
    ordinary_launch: bool = False,
) -> ArrayT:
    """The indices of the k best scores of each row's window. A shorter window ends in -1s.

    Windows and offsets are numbers, or arrays on the scores' device.

    Args:
        scores: In float32, float16 or bfloat16. Every axis before the last counts rows, which
            may be strided.
        k: From 1 to 8192. Each k has a module of its own, unless `max_k` is given.
        lengths: The length of each request's window, or as requests x n that of each row's. By
            default it runs to the row's end.
        sort: By index ("ascending", the default when deterministic) or by rank ("value").
        ties: Whether equal scores rank by smaller index or by larger.
        starts: Where each window begins. Indices count from there.
        ends: Where each window ends, in place of `lengths`.
        rows_per_request: With n, row j of a request has its length - n + 1 + j scores.
        offsets: Added to each row's indices.
        page_table: int32 pages for each request. Index i becomes
            `pages[i // page_size] * page_size + i % page_size`.
        page_size: In tokens.
        page_table_rows: The table's row for each row, if that is not its request.
        deterministic: False leaves the order, and ties at the boundary, open.
        out: Receives the indices, as int32 or int64. Its rows may be strided, as may the next.
        values: An array of the scores' dtype and the result's shape, which receives the scores.
        status: An int32 array that receives ROW_BAD_PARAMETER where an index cannot be mapped.
        index_dtype: int32 (the default), or int64.
        vocab: Pins the longest row, so that growing scores never cause a compile.
        max_k: Pins the spec's k, so that one module serves every k up to it.
        blocks_per_row: Forces a launch shape. 0 lets the library choose.
        ordinary_launch: Keeps the launch from overlapping the end of the kernel before it.

    >>> import numpy as np
    >>> scores = np.array([4, 9, 5, 10, 3, 2, 6, 8], dtype=np.float32)
    >>> topk(scores, 4).tolist()
    [1, 3, 6, 7]
    >>> topk(scores, 4, lengths=3, sort="value").tolist()
    [1, 2, 0, -1]
    """
    kind = kind_of(scores, "scores")
    k = count("k", k, _core.MOST_SELECTED)
    dtype = "int32" if index_dtype is None else id_dtype("index_dtype", index_dtype, out)
    if out is None:
        shape = scores.shape
        rows = (shape[0], k) if len(shape) == 2 else (*shape[:-1], k)
        out = cast("ArrayT", kind.empty(scores, rows, dtype))
    keywords = {
        "scores": scores,
        "out": out,
        "values": values,
        "status": status,
        "k": k,
        "lengths": _as_array(kind, scores, "lengths", lengths),
        "page_table": page_table,
        "page_size": page_size,
        "rows_per_request": rows_per_request,
        "sort": sort,
        "ties": ties,
        "deterministic": deterministic,
        "vocab": vocab,
        "max_k": max_k,
        "blocks_per_row": blocks_per_row,
        "ordinary_launch": ordinary_launch,
    }
    for name, value in (
        ("starts", starts),
        ("ends", ends),
        ("offsets", offsets),
        ("page_table_rows", page_table_rows),
    ):
        if value is not None:
            keywords[name] = _as_array(kind, scores, name, value)
    kind.run("topk", scores, keywords)
    return out
