"""`sample`, held to one module."""

from __future__ import annotations

import copy
import json
from typing import Any, Literal

from . import _core, _runtime
from ._arrays import Array, Kind, id_dtype, settle_seed
from ._kinds import kind_of
from ._options import split_bias
from ._sample import SAMPLE_OPTIONS, SampleResult, tokens_shape, with_logprobs

# The keywords of `sample` that choose a module.
_PINNED = frozenset(
    {"chain", "ties", "input", "deterministic", "vocab", "max_top_k", "logprobs_mode"}
)
_KEYWORDS = SAMPLE_OPTIONS - _PINNED | {"out", "logprobs", "generator"}


def _check_names(options: dict[str, Any]) -> None:
    for name in options:
        if name in _PINNED:
            raise TypeError(f"{name} chooses the module, so it is fixed when the Sampler is made")
        if name not in _KEYWORDS:
            raise TypeError(f"Sampler got an unexpected keyword argument {name!r}")


def _add_outputs(kind: Kind, logits: Array, keywords: dict[str, Any]) -> Any:
    """Allocates the outputs that were not given, and returns the call's result."""
    out, logprobs = keywords.get("out"), keywords.get("logprobs")
    tokens = out.tokens if isinstance(out, SampleResult) else out
    token_dtype = keywords.pop("token_dtype", None)
    dtype = "int64" if token_dtype is None else id_dtype("token_dtype", token_dtype, tokens)
    if isinstance(out, SampleResult):
        if logprobs is None:
            raise ValueError("out is a SampleResult, but must be an array without logprobs")
        keywords["out"], *others = out
        for name, array in zip(SampleResult._fields[1:], others, strict=True):
            keywords[name] = array
        return out
    if tokens is None:
        tokens = keywords["out"] = kind.empty(logits, tokens_shape(logits, keywords), dtype)
    return tokens if logprobs is None else with_logprobs(kind, logits, keywords, tokens, logprobs)


class Sampler:
    """Samples with one module, whichever of its features a call uses, so that no call compiles.

    The arguments are the fields of a spec. A call that uses a feature which is off is refused.

    Args:
        vocab: The columns of the logits that compete. Any after them are padding.
        dtype: Of the logits: "f32", "f16" or "bf16", or such a dtype of torch, CuPy or NumPy.
        k: The largest top-k that is expected. It affects speed only.
        logprobs: What the logprobs describe, if calls may ask for them.
        prewarm: Whether to put the module in the cache now, for each GPU that the machine has.
            That starts CUDA. Without it, the first call on a GPU finds or compiles the module.

    >>> import numpy as np
    >>> sampler = Sampler(vocab=3, dtype="f32", logit_bias=True).bind(temperature=0)
    >>> logits = np.array([[0.0, 3.0, 1.0]], dtype=np.float32)
    >>> sampler(logits).tolist(), sampler(logits, logit_bias={2: 5}).tolist()
    ([1], [2])
    """

    def __init__(
        self,
        *,
        vocab: int,
        dtype: object,
        k: int = 64,
        chain: str = "hf",
        ties: Literal["first", "all", "top_k"] = "first",
        input: Literal["logits", "probs"] = "logits",
        deterministic: bool = True,
        bitmask: bool = False,
        logit_bias: bool = False,
        penalties: bool = False,
        logprobs: Literal["raw", "processed"] | None = None,
        prewarm: bool = True,
    ) -> None:
        shared = {"chain": chain, "ties": ties, "input": input, "deterministic": deterministic}
        features = {"bitmask": bitmask, "logit_bias": logit_bias, "penalties": penalties}
        mode = "none" if logprobs is None else logprobs
        fields = {"vocab": vocab, "dtype": dtype, "k": k, "logprobs": mode} | shared | features
        pinned = _core.pin(json.dumps(fields, allow_nan=False, default=_runtime.as_json))
        spec = json.loads(pinned)
        self._keywords: dict[str, Any] = shared | {
            "pinned": pinned,
            "vocab": spec["vocab"],
            "max_top_k": spec["k"],
        }
        if prewarm and _runtime.describe_system()["devices"]:
            _runtime.prewarm({"specs": [spec]})

    @property
    def spec(self) -> dict[str, Any]:
        """Its entry in a manifest."""
        spec: dict[str, Any] = json.loads(self._keywords["pinned"])
        return spec

    def bind(self, **options: Any) -> Sampler:
        """A sampler of the same module, whose calls have these keywords unless they give others.

        Arrays are not copied, so each call reads what they hold when its kernel runs.
        """
        _check_names(options)
        bound = copy.copy(self)
        bound._keywords = self._keywords | options
        return bound

    def __call__(self, logits: Array, **options: Any) -> Any:
        """Takes the keywords of `sample` that do not choose a module, and returns what that does.

        `draw_version` is 2 by default, and a `seed` needs a `position`. With `logprobs`, `out` may
        be a SampleResult of arrays to fill. Those of `logprob` and `rank` may be None.
        """
        _check_names(options)
        kind = kind_of(logits, "logits")
        keywords = {**self._keywords, **options, "logits": logits}
        split_bias(kind, logits, keywords)
        if keywords.get("draw_version") is None:
            keywords["draw_version"] = 2
        is_seeded = keywords.get("seed") is not None
        settle_seed(kind, logits, keywords, keywords.pop("generator", None))
        if is_seeded and keywords.get("position") is None:
            raise ValueError(
                "position is None, but must be given with a seed, "
                "or every step would reuse one random number"
            )
        result = _add_outputs(kind, logits, keywords)
        kind.run("sample", logits, keywords)
        return result
