"""Prompt logprobs."""

from typing import Any

import torch

from .._core import MOST_LOGPROBS
from . import _hooks
from ._modules import Modules
from ._reporter import logprobs_tensors


def score_prompt(
    modules: Modules, logits: torch.Tensor, top: int, tokens: torch.Tensor, logits_mode: bool
) -> Any:
    """Takes the place of vLLM's `compute_topk_scores` for the rows of a prompt."""
    if logits_mode:
        return _hooks.compute_topk_scores(logits, top, tokens, logits_mode=True)
    if not modules.has("score", logits.dtype):
        _hooks.logger.warning_once(
            "sampling_rt leaves prompt logprobs to vLLM: the logits do not have the head's dtype"
        )
        return _hooks.compute_topk_scores(logits, top, tokens)
    scored = modules.scorer(logits.dtype)(
        logits, tokens, logprobs=min(top, MOST_LOGPROBS), rank_counts_ties=True
    )
    ids, logprobs = scored.top_ids, scored.top_logprobs
    if top > MOST_LOGPROBS:
        # The first columns stay the kernel's, so that a neighbour gets what it would get alone.
        rest = logits.argsort(descending=True, stable=True)[:, MOST_LOGPROBS:top]
        ids = torch.cat((ids, rest), 1)
        logprobs = torch.cat((logprobs, _hooks.compute_token_logprobs(logits, rest)), 1)
    return logprobs_tensors((tokens, scored.logprob, scored.rank, ids, logprobs), is_cut=False)
