"""Float64 checks of tokens against the logits they were drawn from."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, TypedDict, cast

from . import _core
from ._arrays import Array, Integer, Real
from ._kinds import find_kind, kind_of
from ._options import batch_shape, keywords_of, names_of
from ._report import REPORTED
from ._sample import SAMPLE_OPTIONS, SampleOptions, SampleResult, add_sample_outputs
from ._verify import TreeOptions

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_OUTPUTS = {"status", "valid", "token_dtype"}
_LAUNCH_OPTIONS = {"max_top_k", "blocks_per_row", "ordinary_launch"}
# The parameters of `filter` are those that shape a distribution, and the seed of XTC's coin.
_TARGET_OPTIONS = names_of(TreeOptions, "filter") - _NO_OUTPUTS - _LAUNCH_OPTIONS - {"seed"}
_USUAL_DRAWS = 100_000


class AuditReport(TypedDict):
    passed: bool
    conclusive: bool
    draws: int
    violations: int
    out_of_range: int
    allowed_mean: float
    divergences: int
    expected_divergences: float
    p_value: float
    replay: Literal["skipped", "passed", "failed"]
    per_row_parameters: Literal["skipped", "passed", "failed"]
    logprobs: Literal["skipped", "passed", "failed"]


def _on_host(keywords: dict[str, Any]) -> dict[str, Any]:
    kinds = {name: find_kind(value) for name, value in keywords.items()}
    return keywords | {
        name: kind.to_host(keywords[name], name) for name, kind in kinds.items() if kind
    }


def audit(
    logits: Array,
    tokens: Array | SampleResult | None = None,
    *,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    seed: Integer = 0,
    position: Integer = 0,
    chain: str = "hf",
    deterministic: bool = True,
    logprobs: int | None = None,
    entropy: bool = False,
    kept: int | None = None,
    **options: Unpack[SampleOptions],
) -> AuditReport:
    """Checks draws in float64. It copies to the host and waits, so it is not for serving.

    With `tokens`, of shape batch or batch x draws, it judges whichever sampler drew them, and
    all else that a SampleResult holds. Without, it draws on the logits' device, about 100,000
    tokens unless `draws` gives the number for each row. The other arguments are those of `sample`,
    but for its outputs. A failed audit raises nothing: read `passed`.

    >>> import numpy as np
    >>> logits = np.log(np.array([[0.4, 0.3, 0.2, 0.1]], dtype=np.float32))
    >>> audit(logits, top_k=2)["passed"]
    True
    >>> audit(logits, np.array([3]), top_k=2)["violations"]
    1
    """
    kind = kind_of(logits, "logits")
    keywords = keywords_of("audit", kind, logits, options, SAMPLE_OPTIONS - _NO_OUTPUTS)
    keywords |= {
        "logits": logits,
        "tokens": tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "seed": seed,
        "position": position,
        "chain": chain,
        "deterministic": deterministic,
    }
    asked = {"logprobs": logprobs, "entropy": entropy or None, "kept": kept}
    for name, value in asked.items():
        if tokens is not None and value is not None:
            raise TypeError(f"{name} is for the audit's own draws; pass a SampleResult as tokens")
    if isinstance(tokens, SampleResult):
        keywords |= {name: getattr(tokens, name) for name in ("tokens", *REPORTED)}
        for name, ids in (("logprobs", tokens.top_ids), ("kept", tokens.kept_ids)):
            keywords[name] = None if ids is None else ids.shape[-1]
    keywords = _on_host(keywords)
    like, rows = keywords["logits"], batch_shape(logits, keywords)
    if tokens is None:
        if keywords.get("draws") is None:
            keywords["draws"] = -(-_USUAL_DRAWS // max(math.prod(rows), 1))
        keywords |= asked | {"token_dtype": "int32"}
        add_sample_outputs(kind_of(like, "logits"), like, keywords)
    elif keywords.get("draws") is None and len(getattr(keywords["tokens"], "shape", ())) > len(
        rows
    ):
        keywords["draws"] = keywords["tokens"].shape[-1]
    return cast(AuditReport, _core.audit(kind.device(logits), keywords))


def audit_verified(
    target_logits: Array,
    draft_tokens: Array,
    tokens: Array,
    *,
    temperature: Real = 1.0,
    top_k: Integer = 0,
    top_p: Real = 1.0,
    min_p: Real = 0.0,
    position: Integer = 0,
    chain: str = "hf",
    **options: Unpack[TreeOptions],
) -> AuditReport:
    """Checks the `tokens` of any verifier, at each depth, against the target's distribution.

    The arguments are those of `verify`. The requests must have drawn independently, and it takes
    many for a report to be `conclusive`.

    >>> import numpy as np
    >>> target = np.zeros((500, 2, 4), dtype=np.float32)
    >>> drafts = np.zeros((500, 1), dtype=np.int32)
    >>> secretly_greedy = np.zeros((500, 2), dtype=np.int32)
    >>> audit_verified(target + np.float32([1, 0, 0, 0]), drafts, secretly_greedy)["passed"]
    False
    """
    kind = kind_of(target_logits, "target_logits")
    keywords = keywords_of("audit_verified", kind, target_logits, options, _TARGET_OPTIONS)
    keywords |= {
        "target_logits": target_logits,
        "draft_tokens": draft_tokens,
        "tokens": tokens,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "min_p": min_p,
        "position": position,
        "chain": chain,
    }
    return cast(AuditReport, _core.audit_verified(_on_host(keywords)))
