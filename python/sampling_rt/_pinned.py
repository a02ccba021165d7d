"""`sample`, `score` and `verify`, each held to one module."""

from __future__ import annotations

import copy
import json
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from . import _core, _runtime
from ._arrays import Array, Kind, settle_seed
from ._kinds import find_kind, kind_of
from ._options import is_array_pair, split_bias
from ._report import Mode
from ._sample import SAMPLE_OPTIONS, SampleResult, add_sample_outputs
from ._score import SCORE_OPTIONS, ScoreResult, finish_score
from ._stages import StageFields
from ._verify import VERIFY_OPTIONS, Rule, VerifyResult, add_verify_outputs

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# The fields of a spec that the extension also takes as keywords.
_SHARED = ("chain", "ties", "input", "deterministic", "vocab", "rule")
_FIXED = frozenset({*_SHARED, "max_top_k", "logprobs_mode"})
_OUTPUTS = frozenset({"out", "logprobs", "entropy", "kept"})

# The keywords of a Sampler's call that go to the extension as they are.
_PASSED_ON = SAMPLE_OPTIONS - _FIXED - {"logit_bias", "token_dtype"}


class SpecFields(StageFields, total=False):
    """The fields of a spec that every pinned module has. Each feature is off by default.

    Attributes:
        k: The largest top-k that is expected, and 64 by default. It affects speed only.
        logprobs: What the logprobs describe, if calls may ask for them.
        bans: Whether calls may have allowed tokens, banned tokens and bad words. The last also need
            `penalties`, since they read the output.
        entropy: Whether calls may ask for it. Likewise `kept`, for the kept set.
        min_keep: Whether calls may have it. Likewise `penalty_last_n`, `dry` and `no_repeat_ngram`,
            which also turn `penalties` on.

    Each extra stage has a field of its name too, such as `typical_p` or `xtc`. It says whether
    calls may have that stage, which then takes its place in the chain hf or llamacpp. A chain that
    lists a stage turns it on as well.
    """

    k: int
    chain: str
    ties: Literal["first", "all", "top_k"]
    input: Literal["logits", "probs"]
    deterministic: bool
    bitmask: bool
    logit_bias: bool
    penalties: bool
    bans: bool
    logprobs: Mode | None
    entropy: bool
    kept: bool
    min_keep: bool
    penalty_last_n: bool
    dry: bool
    no_repeat_ngram: bool


class _Pinned:
    _OPERATION: ClassVar[str]
    _OPTIONS: ClassVar[frozenset[str]]

    def __init__(self, prewarm: bool, fields: dict[str, Any], **more: Any) -> None:
        for name in fields.keys() - SpecFields.__annotations__.keys():
            raise TypeError(f"{type(self).__name__} got an unexpected keyword argument {name!r}")
        given = {name: value for name, value in (fields | more).items() if value is not None}
        given = {"op": self._OPERATION, "k": 64} | given
        pinned = _core.pin(json.dumps(given, allow_nan=False, default=_runtime.as_json))
        spec = json.loads(pinned)
        self._keywords: dict[str, Any] = {name: spec[name] for name in _SHARED if name in spec}
        self._keywords |= {"pinned": pinned, "max_top_k": spec["k"]}
        if prewarm and _runtime.describe_system()["devices"]:
            _runtime.prewarm({"specs": [spec]})

    @property
    def spec(self) -> dict[str, Any]:
        """Its entry in a manifest."""
        spec: dict[str, Any] = json.loads(self._keywords["pinned"])
        return spec

    def bind(self, **options: Any) -> Self:
        """A copy with the same module, whose calls have these keywords unless they give others.

        Arrays are not copied, so each call reads what they hold when its kernel runs.
        """
        bound = copy.copy(self)
        bound._keywords = self._with(options)
        return bound

    def _with(self, options: dict[str, Any]) -> dict[str, Any]:
        own = type(self).__name__
        for name in options:
            if name in _FIXED:
                raise TypeError(f"{name} chooses the module, so it is fixed when the {own} is made")
            if name not in self._OPTIONS:
                raise TypeError(f"{own} got an unexpected keyword argument {name!r}")
        return {**self._keywords, **options}


def _lacks_position() -> ValueError:
    return ValueError(
        "position is None, but must be given with a seed, "
        "or every step would reuse one random number"
    )


def _settle_seed(kind: Kind, logits: Array, keywords: dict[str, Any]) -> None:
    if keywords.get("draw_version") is None:
        keywords["draw_version"] = 2
    settle_seed(kind, logits, keywords, keywords.pop("generator", None))


def _settle_draw(kind: Kind, logits: Array, keywords: dict[str, Any]) -> None:
    is_seeded = keywords.get("seed") is not None
    _settle_seed(kind, logits, keywords)
    if is_seeded and keywords.get("position") is None:
        raise _lacks_position()


class _Settled(NamedTuple):
    """Bound keywords as the extension takes them, and the names that a call may add to those."""

    call: _core.BoundSample
    open_names: frozenset[str]
    result: Any


def _settle(keywords: dict[str, Any]) -> _Settled | None:
    """None if each call has something to allocate, to upload or to draw."""
    out, bias = keywords.get("out"), keywords.get("logit_bias")
    is_result = isinstance(out, SampleResult)
    tokens: Any = getattr(out, "tokens", out)
    kind = find_kind(tokens)
    if kind is None or not kind_of(tokens, "out").is_eager:
        return None
    if keywords.get("seed") is None or not (bias is None or is_array_pair(bias)):
        return None
    if not is_result and any(keywords.get(name) is not None for name in _OUTPUTS - {"out"}):
        return None
    split_bias(kind, tokens, keywords)
    try:
        _settle_seed(kind, tokens, keywords)
        result = add_sample_outputs(kind, tokens, keywords)
    except (TypeError, ValueError):
        return None  # A call's own keywords may mend it, and otherwise the call raises.
    keywords = {name: value for name, value in keywords.items() if value is not None}
    return _Settled(_core.BoundSample(keywords), _PASSED_ON.difference(keywords), result)


class Sampler(_Pinned):
    """Samples with one module, whichever of its features a call uses, so that no call compiles.

    A call that uses a feature which is off is refused.

    Args:
        vocab: The columns of the logits that compete. Any after them are padding.
        dtype: Of the logits: "f32", "f16" or "bf16", or such a dtype of torch, CuPy or NumPy.
        prewarm: Whether to put the module in the cache now, for each GPU that the machine has.
            That starts CUDA. Without it, the first call on a GPU finds or compiles the module.
        fields: See `SpecFields`.

    >>> import numpy as np
    >>> sampler = Sampler(vocab=3, dtype="f32", logit_bias=True).bind(temperature=0)
    >>> logits = np.array([[0.0, 3.0, 1.0]], dtype=np.float32)
    >>> sampler(logits).tolist(), sampler(logits, logit_bias={2: 5}).tolist()
    ([1], [2])
    """

    _OPERATION = "sample"
    _OPTIONS = SAMPLE_OPTIONS | _OUTPUTS | {"generator"}

    def __init__(
        self, *, vocab: int, dtype: object, prewarm: bool = True, **fields: Unpack[SpecFields]
    ) -> None:
        super().__init__(prewarm, dict(fields), vocab=vocab, dtype=dtype)
        self._settled: _Settled | None = None

    def bind(self, **options: Any) -> Self:
        """A copy with the same module, whose calls have these keywords unless they give others.

        Arrays are not copied, so each call reads what they hold when its kernel runs. A call takes
        the least host time if `out` and `seed` are bound, and it adds only the step's arrays.
        """
        bound = super().bind(**options)
        bound._settled = _settle(dict(bound._keywords))
        return bound

    def __call__(self, logits: Array, **options: Any) -> Any:
        """Takes the keywords of `sample` that do not choose a module, and returns what that does.

        `draw_version` is 2 by default, and a `seed` needs a `position`.
        """
        kind = kind_of(logits, "logits")
        settled = self._settled if kind.is_eager else None
        if settled is not None and settled.open_names.issuperset(options):
            if options.get("position") is None and "position" in settled.open_names:
                raise _lacks_position()
            options["logits"] = logits
            settled.call.run(kind.stream(logits), options)
            return settled.result
        keywords = self._with(options)
        keywords["logits"] = logits
        split_bias(kind, logits, keywords)
        _settle_draw(kind, logits, keywords)
        result = add_sample_outputs(kind, logits, keywords)
        kind.run("sample", logits, keywords)
        return result


class Scorer(_Pinned):
    """`score` with one module. It is made and used as a Sampler is.

    Args:
        gradient: Whether the logits may require a gradient.

    >>> import numpy as np
    >>> scorer = Scorer(vocab=2, dtype="f32", logprobs="processed")
    >>> scorer(np.float32([[0, 1]]), np.array([1]), top_k=1).logprob.tolist()
    [0.0]
    """

    _OPERATION = "score"
    _OPTIONS = SCORE_OPTIONS | _OUTPUTS

    def __init__(
        self,
        *,
        vocab: int,
        dtype: object,
        gradient: bool = False,
        prewarm: bool = True,
        **fields: Unpack[SpecFields],
    ) -> None:
        super().__init__(prewarm, dict(fields), vocab=vocab, dtype=dtype, gradient=gradient)

    def __call__(self, logits: Array, tokens: Array, **options: Any) -> ScoreResult:
        keywords = self._with(options)
        kind = kind_of(logits, "logits")
        if keywords.get("seed") is not None and keywords.get("position") is None:
            raise _lacks_position()
        keywords["logits"], keywords["tokens"] = logits, tokens
        split_bias(kind, logits, keywords)
        return finish_score(kind, logits, keywords)


class Verifier(_Pinned):
    """`verify` with one module. It is made and used as a Sampler is.

    Args:
        draft: Whether calls have `draft_probs` (the default) or `draft_logits`.
        draft_dtype: Theirs. By default it is f32 for probabilities, and `dtype` for logits.
        draft_vocab: Their width, if that is less than `vocab`.

    >>> import numpy as np
    >>> verifier = Verifier(vocab=3, dtype="f32", rule="match").bind(temperature=0)
    >>> verifier(np.eye(3, dtype=np.float32)[None], np.array([[0, 2]])).tokens.tolist()
    [[0, 1, -1]]
    """

    _OPERATION = "verify"
    _OPTIONS = VERIFY_OPTIONS | {"draft_probs", "generator"}

    def __init__(
        self,
        *,
        vocab: int,
        dtype: object,
        rule: Rule = "rejection",
        draft: Literal["probs", "logits"] | None = None,
        draft_dtype: object = None,
        draft_vocab: int | None = None,
        prewarm: bool = True,
        **fields: Unpack[SpecFields],
    ) -> None:
        drafts = {"draft": draft, "draft_dtype": draft_dtype, "draft_vocab": draft_vocab}
        super().__init__(prewarm, dict(fields), vocab=vocab, dtype=dtype, rule=rule, **drafts)

    def __call__(self, target_logits: Array, draft_tokens: Array, **options: Any) -> VerifyResult:
        keywords = self._with(options)
        kind = kind_of(target_logits, "target_logits")
        keywords["target_logits"], keywords["draft_tokens"] = target_logits, draft_tokens
        split_bias(kind, target_logits, keywords)
        _settle_draw(kind, target_logits, keywords)
        result = add_verify_outputs(kind, target_logits, keywords)
        kind.run("verify", target_logits, keywords)
        return result
