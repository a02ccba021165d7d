"""Runs transformers' own decoding loop, with our step in place of its processors and its draw."""

import copy
import inspect
import numbers
import operator
from collections.abc import Sequence
from typing import Any

import torch

from .._core import Error
from .._sample import row_seed
from ._modules import ENGINE, LOGGER
from ._step import Step

_GENERATE = inspect.unwrap(ENGINE.hook("transformers:GenerationMixin.generate")).__code__
_LOOP = ENGINE.hook("transformers:GenerationMixin._sample")
_loop_keywords = ENGINE.hook("transformers:GenerationMixin._extract_generation_mode_kwargs")
_CriteriaList = ENGINE.hook("transformers:StoppingCriteriaList")


def _withheld(*names: str) -> list[Any]:
    """Arguments of the running `model.generate`, which it passes to no `custom_generate`."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code is not _GENERATE:
        frame = frame.f_back
    if frame is None:
        raise Error("pass this function to model.generate as custom_generate, and do not call it")
    return [frame.f_locals[name] for name in names]


def _require_plain_loop(model: Any, config: Any, assistant: Any) -> None:
    mode = config.get_generation_mode(assistant).value
    if mode not in ("sample", "greedy_search"):
        raise ValueError(f"sampling_rt cannot do {mode}; leave out custom_generate")
    if type(model)._sample is not _LOOP:
        raise ValueError(
            f"{type(model).__name__} has a decoding loop of its own; leave out custom_generate"
        )


def _seeds(seed: Any, rows: torch.Tensor, copies: int) -> Any:
    """transformers has repeated each prompt `copies` times, and each copy needs its own seed."""
    if seed is None:
        return torch.randint(2**63 - 1, (1,), device=rows.device)
    if isinstance(seed, numbers.Integral):
        return seed
    if len(seed) * copies != len(rows):
        raise ValueError(
            f"seed has {len(seed)} elements, but must have one for each of the "
            f"{len(rows) // copies} prompts"
        )
    seeds = [row_seed(operator.index(own), index) for own in seed for index in range(copies)]
    return torch.tensor(seeds, device=rows.device)


class _Criteria(_CriteriaList):  # type: ignore[misc, valid-type]
    """The same stopping criteria, given the real scores in place of what the loop has kept."""

    def __init__(self, criteria: Any, step: Step) -> None:
        super().__init__(criteria)
        self._step = step

    def __call__(self, input_ids: torch.Tensor, scores: object, **more: Any) -> Any:
        return super().__call__(input_ids, self._step.scores, **more)


def generate(
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: Any,
    stopping_criteria: Any,
    generation_config: Any,
    seed: int | Sequence[int] | None = None,
    **model_kwargs: Any,
) -> Any:
    """A decoding method for `model.generate(..., custom_generate=generate)`.

    It does sampling and greedy search, and returns what transformers would. It refuses other modes.

    Args:
        seed: A further keyword of `model.generate`. With one for each prompt, a prompt's tokens do
            not depend on its row. One number serves the whole batch, as in `sampling_rt.sample`.
            By default that number comes from torch's generator, which `set_seed` sets.
    """
    users, synced_gpus, assistant, streamer = _withheld(
        "logits_processor", "synced_gpus", "assistant_model", "streamer"
    )
    _require_plain_loop(model, generation_config, assistant)
    config = copy.copy(generation_config)
    config.do_sample = False

    draw: dict[str, Any] = {"temperature": 0}
    if generation_config.do_sample:
        draw = {"seed": _seeds(seed, input_ids, config.num_return_sequences)}
    wants_scores = bool(config.return_dict_in_generate and config.output_scores)
    step = Step(logits_processor, users, draw, wants_scores)
    result = _LOOP(
        model,
        input_ids,
        logits_processor=step,
        stopping_criteria=_Criteria(stopping_criteria, step),
        generation_config=config,
        **_loop_keywords(model, None, {}, synced_gpus, None, streamer) | model_kwargs,
    )
    if step.scores is not None:  # The loop may have run a step ahead, and dropped it.
        result.scores = step.scores[: len(result.scores)]

    if rows := step.bad_rows():
        message = f"the logits of rows {rows} had a NaN, or no token to choose"
        if generation_config.do_sample:  # transformers raises only when it samples.
            raise Error(message)
        LOGGER.warning("%s", message)
    return result
