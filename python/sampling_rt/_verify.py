"""Speculative decoding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import _core
from ._arrays import Array, Integer, Kind, Real, count, id_dtype, settle_seed
from ._kinds import kind_of
from ._options import RowOptions, keywords_of, names_of
from ._report import ReportOptions, adopt_report, allocate_report, with_arrays

if TYPE_CHECKING:
    from typing_extensions import Unpack

Rule = Literal["rejection", "block", "target_only", "match"]


class TreeOptions(RowOptions, total=False):
    """Adds the shape of a tree, for each request or for all, with -1 for no node.

    Attributes:
        parents: Each node's parent.
        first_children: With `next_siblings`, in place of `parents`.
        row_offsets: batch + 1 integers. The target's rows are then packed, as tokens x vocab, and
            request r has those from `row_offsets[r]` up to `row_offsets[r + 1]`.
    """

    parents: Array | None
    first_children: Array | None
    next_siblings: Array | None
    row_offsets: Array | None


class VerifyOptions(TreeOptions, ReportOptions, total=False):
    """Those of `RowOptions`, `TreeOptions` and `ReportOptions`, and these.

    Attributes:
        logprobs: As for `sample`, and so are `entropy` and `kept`. They are for each emitted token.
        out: A VerifyResult of arrays, which receives every output.
        max_drafts: With `row_offsets`, the most that a request has, which sizes the outputs. By
            default it follows from the shapes of the other arrays.
        draft_normalized: True promises that each row of `draft_probs` sums to 1, which saves
            reading it whole.
        draft_logits: In place of `draft_probs`.
        draft_temperature: This and the next three are what `draft_logits` were sampled with.
        threshold_single: Below 1, "target_only" also accepts a draft of at least this probability.
            This changes the distribution.
        threshold_acc: Below 1, it divides each draft's share. This changes the distribution too.
        draw_version: As for `sample`, whose tokens "match" gives in either version.
        token_dtype: int32, or int64 (the default), for every output.
        accepted: Receives the number of accepted drafts.
        agreed: Receives how many of a chain would be accepted, if a rejection did not end it.
        adds_to_accepted: Whether to add to what is there. Likewise `adds_to_agreed`.
        schedule: "in_turn" is one launch, and "at_once" is two. The result is the same.
    """

    logprobs: int | None
    entropy: bool
    kept: int | None
    out: VerifyResult | None
    max_drafts: int | None
    draft_normalized: bool
    draft_logits: Array | None
    draft_temperature: Real
    draft_top_k: Integer
    draft_top_p: Real
    draft_min_p: Real
    threshold_single: float
    threshold_acc: float
    draw_version: Literal[1, 2] | None
    token_dtype: object
    accepted: Array | None
    agreed: Array | None
    adds_to_accepted: bool
    adds_to_agreed: bool
    schedule: Literal["auto", "in_turn", "at_once"]


class _VerifyTuple(NamedTuple):
    tokens: Any
    accepted: Any = None
    path: Any = None


class VerifyResult(_VerifyTuple):
    """For each request: its tokens and then -1, how many drafts it accepted, and its nodes.

    It unpacks to those three. The other attributes are those of a SampleResult, for each token.
    """

    logprob: Any = None
    rank: Any = None
    top_ids: Any = None
    top_logprobs: Any = None
    entropy: Any = None
    kept_count: Any = None
    kept_ids: Any = None


VERIFY_OPTIONS = names_of(VerifyOptions, "verify")


def _packed_nodes(rows: int, batch: int, keywords: dict[str, Any]) -> int:
    """The most nodes that a request can have, by the shapes of its arrays."""
    shape: tuple[int, ...]
    for name in ("parents", "first_children"):
        if shape := getattr(keywords.get(name), "shape", ()):
            return int(shape[-1])
    for name, axes in (("draft_tokens", 2), ("draft_probs", 3), ("draft_logits", 3)):
        if len(shape := getattr(keywords.get(name), "shape", ())) == axes:
            return int(shape[1]) + 1
    return min(max(rows - batch, 0), _core.MOST_DRAFTS) + 1


def _tokens_shape(logits: Array, keywords: dict[str, Any], max_drafts: Any) -> tuple[int, ...]:
    offsets: Any = keywords.get("row_offsets")
    if not getattr(offsets, "shape", None) or not logits.shape:
        if max_drafts is not None:
            raise ValueError("max_drafts is set, but must be None without row_offsets")
        return tuple(logits.shape)[:-1]
    batch = max(offsets.shape[0] - 1, 0)
    if max_drafts is None:
        return batch, _packed_nodes(logits.shape[0], batch, keywords)
    return batch, count("max_drafts", max_drafts, _core.MOST_NODES - 1, 0) + 1


def add_verify_outputs(kind: Kind, logits: Array, keywords: dict[str, Any]) -> VerifyResult:
    """Allocates the outputs that were not given, and returns the call's result."""
    out = keywords.get("out")
    token_dtype, max_drafts = keywords.pop("token_dtype", None), keywords.pop("max_drafts", None)
    if out is not None and not isinstance(out, VerifyResult):
        raise TypeError(f"out is of type {type(out).__name__}, but must be a VerifyResult")
    dtype = "int64"
    if token_dtype is not None:
        dtype = id_dtype("token_dtype", token_dtype, None if out is None else out.tokens)
    if out is not None:
        if keywords.get("accepted") is not None or max_drafts is not None:
            raise ValueError("accepted and max_drafts must be None with out, which settles both")
        keywords["out"], keywords["accepted"], keywords["path"] = out
        adopt_report(keywords, out)
        return out
    shape = _tokens_shape(logits, keywords, max_drafts)
    if keywords.get("accepted") is None and not keywords.get("adds_to_accepted"):
        keywords["accepted"] = kind.empty(logits, shape[:1], dtype)
    keywords["out"] = kind.empty(logits, shape, dtype)
    keywords["path"] = kind.empty(logits, shape, dtype)
    arrays = allocate_report(kind, logits, keywords, dtype, shape, shape)
    arrays["tokens"], arrays["path"] = keywords["out"], keywords["path"]
    arrays["accepted"] = keywords.get("accepted")
    result: VerifyResult = with_arrays(VerifyResult, arrays)
    return result


def verify(
    target_logits: Array,
    draft_tokens: Array,
    rule: Rule = "rejection",
    draft_probs: Array | None = None,
    *,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = None,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    **options: Unpack[VerifyOptions],
) -> VerifyResult:
    """Accepts drafts, and draws one more token, so that every token follows the target.

    The token at depth d uses `position + d`, so advance by `accepted + 1`. The parameters are those
    of `sample`, for each request. There is a mask for each node.

    Args:
        target_logits: batch x nodes x vocab. A chain has a node for each draft, and one more.
            With `row_offsets`, tokens x vocab.
        draft_tokens: batch x drafts, which -1 ends. For a tree, batch x nodes, with the root first.
            With `row_offsets` it may be one list, of an id for each row or each but the roots.
        rule: "rejection" or "block" for a chain that was sampled from `draft_probs`; "target_only"
            for any drafts; "match" for the very tokens that `sample` gives. Under "block",
            the drafter must not use a random number again in a later step.
        draft_probs: batch x drafts x vocab, or narrower. With `slots`, it has a row for each slot.
        position: With `row_offsets` it may have an element for each row.
        options: See `VerifyOptions`.

    >>> import numpy as np
    >>> target = np.eye(3, dtype=np.float32)[None]
    >>> result = verify(target, np.array([[0, 2]]), rule="match", temperature=0)
    >>> result.tokens.tolist(), result.accepted.tolist()
    ([[0, 1, -1]], [1])
    """
    kind = kind_of(target_logits, "target_logits")
    keywords = keywords_of("verify", kind, target_logits, options, VERIFY_OPTIONS)
    keywords.update(
        {
            "target_logits": target_logits,
            "draft_tokens": draft_tokens,
            "rule": rule,
            "draft_probs": draft_probs,
            "temperature": temperature,
            "top_k": top_k,
            "top_p": top_p,
            "min_p": min_p,
            "seed": seed,
            "position": position,
            "chain": chain,
            "deterministic": deterministic,
        }
    )
    settle_seed(kind, target_logits, keywords)
    result = add_verify_outputs(kind, target_logits, keywords)
    kind.run("verify", target_logits, keywords)
    return result
