"""Speculative decoding."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ._arrays import Array, Integer, Real, id_dtype, settle_seed
from ._kinds import kind_of
from ._options import RowOptions, keywords_of, names_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class TreeOptions(RowOptions, total=False):
    """Adds the shape of a tree, for each request or for all, with -1 for no node.

    Attributes:
        parents: Each node's parent.
        first_children: With `next_siblings`, in place of `parents`.
    """

    parents: Array | None
    first_children: Array | None
    next_siblings: Array | None


class VerifyOptions(TreeOptions, total=False):
    """Those of `RowOptions` and `TreeOptions`, and these.

    Attributes:
        draft_normalized: True promises that each row of `draft_probs` sums to 1, which saves
            reading it whole.
        draft_logits: In place of `draft_probs`, in the target's dtype.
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


class VerifyResult(NamedTuple):
    """For each request: its tokens and then -1, how many drafts it accepted, and its nodes."""

    tokens: Any
    accepted: Any
    path: Any


_OPTIONS = names_of(VerifyOptions, "verify")


def verify(
    target_logits: Array,
    draft_tokens: Array,
    rule: Literal["rejection", "target_only", "match"] = "rejection",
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
        draft_tokens: batch x drafts, which -1 ends. For a tree, batch x nodes, with the root first.
        rule: "rejection" for a chain that was sampled from `draft_probs`; "target_only" for any
            drafts; "match" for the very tokens that `sample` gives.
        draft_probs: batch x drafts x vocab.
        options: See `VerifyOptions`.

    >>> import numpy as np
    >>> target = np.eye(3, dtype=np.float32)[None]
    >>> result = verify(target, np.array([[0, 2]]), rule="match", temperature=0)
    >>> result.tokens.tolist(), result.accepted.tolist()
    ([[0, 1, -1]], [1])
    """
    kind = kind_of(target_logits, "target_logits")
    keywords = keywords_of("verify", kind, target_logits, options, _OPTIONS)
    token_dtype = keywords.pop("token_dtype", None)
    dtype = "int64" if token_dtype is None else id_dtype("token_dtype", token_dtype, None)
    shape = tuple(target_logits.shape)[:-1]
    if keywords.get("accepted") is None and not keywords.get("adds_to_accepted"):
        keywords["accepted"] = kind.empty(target_logits, shape[:1], dtype)
    result = VerifyResult(
        kind.empty(target_logits, shape, dtype),
        keywords.get("accepted"),
        kind.empty(target_logits, shape, dtype),
    )
    keywords.update(
        {
            "target_logits": target_logits,
            "draft_tokens": draft_tokens,
            "rule": rule,
            "draft_probs": draft_probs,
            "out": result.tokens,
            "path": result.path,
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
    kind.run("verify", target_logits, keywords)
    return result
