"""The one logits processor that transformers' loop is given, which also draws the tokens."""

from collections.abc import Sequence
from typing import Any

import torch

from .._core import ROW_EMPTY, ROW_NAN
from ._fuse import keywords_of, split, step_keywords
from ._modules import ENGINE, modules_for

_ProcessorList = ENGINE.hook("transformers:LogitsProcessorList")


class _Drawn:
    """Stands for a step's scores, and answers the greedy loop's argmax with the drawn tokens.

    It is not a tensor, so a loop that does anything else with it fails, and cannot turn greedy.
    """

    def __init__(self, tokens: torch.Tensor) -> None:
        self.tokens = tokens

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        if function is not torch.argmax:
            raise ENGINE.mismatch(
                f"transformers calls {function.__name__} where sampling_rt expects argmax"
            )
        return args[0].tokens


class Step:
    """Runs the processors that cannot be fused, and then draws in one launch.

    Attributes:
        scores: Each step's processed logits, if they are wanted. Otherwise None.
    """

    def __init__(
        self, processors: Sequence[Any], users: Sequence[Any], draw: dict[str, Any], scores: bool
    ) -> None:
        self._processors, self._users = processors, users
        self._fused: dict[str, Any] = {}
        self._draw = draw
        self._statuses: list[torch.Tensor] = []
        self.scores: tuple[torch.Tensor, ...] | None = () if scores else None

    def _start(self, prompts: torch.Tensor, logits: torch.Tensor) -> None:
        """The logits give the vocabulary, which a model's config may state otherwise."""
        self._prompt_width, vocab = prompts.shape[1], logits.shape[1]
        self._keywords = keywords_of(self._fused, prompts, vocab)
        sampler, self._write_scores = modules_for(self._fused, vocab, logits.device)
        self._sampler = sampler.bind(**self._keywords | self._draw)

    def __call__(self, input_ids: torch.Tensor, logits: torch.Tensor) -> _Drawn:
        is_first_step = not self._statuses
        if is_first_step:
            first, self._fused = split(self._processors, self._users, input_ids, logits.shape[1])
            self._first = _ProcessorList(first)
        if self._first:
            logits = self._first(input_ids, logits).float().contiguous()
        if is_first_step:
            self._start(input_ids, logits)
        step = step_keywords(self._fused, input_ids, self._prompt_width)
        step["position"] = len(self._statuses)
        self._statuses.append(logits.new_empty(len(logits), dtype=torch.int32))
        tokens = self._sampler(logits, status=self._statuses[-1], **step)
        if self.scores is not None:
            scores = self._write_scores(logits, **self._keywords, **step)
            if "renormalize_logits" in self._fused:  # It changes no draw.
                scores = scores.log_softmax(1)
            self.scores += (scores,)
        return _Drawn(tokens)

    def bad_rows(self) -> list[int]:
        """Those that had a NaN, or no token to choose, at any step. This waits for the device."""
        flagged = torch.stack(self._statuses) & (ROW_NAN | ROW_EMPTY)
        return [row for row, is_bad in enumerate(flagged.any(0).tolist()) if is_bad]
