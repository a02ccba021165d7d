"""The outputs that describe a distribution, which `sample`, `score` and `verify` share."""

from typing import Any, Literal, TypedDict

from . import _core
from ._arrays import Array, Kind, count

Mode = Literal["raw", "scaled", "processed"]

# The arrays that a result may hold, under the names of the extension's keywords.
REPORTED = ("logprob", "rank", "top_ids", "top_logprobs", "entropy", "kept_count", "kept_ids")


class ReportOptions(TypedDict, total=False):
    """What goes with the keywords `logprobs`, `entropy` and `kept`.

    Attributes:
        logprobs_mode: What the logprobs and the entropy describe. "raw" (the default) is the
            model's logits. "scaled" comes after masks, edits and the temperature, with nothing cut.
            "processed" is the distribution that is drawn from.
        rank_counts_ties: A rank counts every token at or above the chosen one, as vLLM's does.
        kept_bitmask: An int32 array that receives the kept tokens, laid out as in `bitmask`.
    """

    logprobs_mode: Mode | None
    rank_counts_ties: bool
    kept_bitmask: Array | None


def ids_like(array: object) -> str:
    """The dtype of the ranks, counts and ids that go with these tokens."""
    return "int32" if str(getattr(array, "dtype", "")).endswith("int32") else "int64"


def _wants_entropy(keywords: dict[str, Any]) -> bool:
    """Takes that flag out, since the extension has the array under its name."""
    entropy = keywords.pop("entropy", None)
    if entropy is not None and not isinstance(entropy, bool):
        raise TypeError(f"entropy is of type {type(entropy).__name__}, but must be True or False")
    if entropy and keywords.get("logprobs") is None:
        keywords["logprobs"] = 0
    return bool(entropy)


def allocate_report(
    kind: Kind,
    like: Array,
    keywords: dict[str, Any],
    dtype: str,
    described: tuple[int, ...],
    chosen: tuple[int, ...],
) -> dict[str, Any]:
    """Adds the outputs that `keywords` ask for to them, and returns those.

    Logprobs and ranks have the shape `chosen`. The others are for each of `described`.
    """
    arrays = {}
    if _wants_entropy(keywords):
        arrays["entropy"] = kind.empty(like, described, "float32")
    if keywords.get("logprobs") is not None:
        top = keywords["logprobs"] = count("logprobs", keywords["logprobs"], _core.MOST_LOGPROBS, 0)
        arrays["logprob"] = kind.empty(like, chosen, "float32")
        arrays["rank"] = kind.empty(like, chosen, dtype)
        arrays["top_ids"] = kind.empty(like, (*described, top), dtype)
        arrays["top_logprobs"] = kind.empty(like, (*described, top), "float32")
    if keywords.get("kept") is not None:
        width = keywords["kept"] = count("kept", keywords["kept"], _core.MOST_KEPT, 0)
        arrays["kept_count"] = kind.empty(like, described, dtype)
        arrays["kept_ids"] = kind.empty(like, (*described, width), dtype)
    keywords.update(arrays)
    return arrays


def adopt_report(keywords: dict[str, Any], out: Any) -> None:
    """Adds the outputs of a result that the caller has allocated. One that is None is left out."""
    if _wants_entropy(keywords) != (out.entropy is not None):
        raise ValueError("out.entropy must be an array with entropy=True, and otherwise None")
    for name in REPORTED:
        keywords[name] = getattr(out, name)


def with_arrays(result_type: Any, arrays: dict[str, Any]) -> Any:
    """A named tuple. The arrays that it has no field for become its attributes."""
    result = result_type(*[arrays.get(name) for name in result_type._fields])
    for name, array in arrays.items():
        if name not in result_type._fields:
            setattr(result, name, array)
    return result
