"""Sampling masks: the tokens that a request drew among, which RL trainers replay."""

from typing import Any

import torch

from .._pinned import Scorer
from . import ENGINE
from ._backend import chain

SamplingMaskOutput = ENGINE.hook("sglang.srt.layers.logits_processor:SamplingMaskOutput")
Status = ENGINE.hook("sglang.srt.layers.logits_processor:SamplingMaskStatus")


def sampling_masks(
    score: Scorer, logits: torch.Tensor, tokens: torch.Tensor, info: Any, most: int
) -> Any:
    """A SamplingMaskOutput for the rows that ask, from one launch that reads no others."""
    rows = info.sampling_mask_batch_indices
    width = min(max(info.sampling_mask_top_ks), most, logits.shape[-1])
    drawn = tokens[rows].int()
    result = score(logits, drawn, row_indices=rows, slots=rows, kept=width, **chain(info))

    support_logprobs = None
    if (asking := info.sampling_support_logprobs_capture_indices) is not None:
        # Two kept tokens' logprobs differ as their scaled logits do.
        own = rows[asking]
        kept = logits[own[:, None], result.kept_ids[asking]].float()
        gaps = (kept - logits[own, tokens[own]][:, None]) / info.temperatures[own]
        support_logprobs = gaps + result.logprob[asking, None]

    statuses = torch.where(result.kept_count > width, int(Status.OVERFLOW), int(Status.OK))
    return SamplingMaskOutput(
        token_ids=result.kept_ids,
        lengths=result.kept_count.clamp(max=width),
        selected_logprobs=result.logprob,
        support_logprobs=support_logprobs,
        statuses=statuses.where(result.logprob.isfinite(), int(Status.INVALID)).int(),
    )
