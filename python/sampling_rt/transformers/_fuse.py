"""Turns the end of transformers' list of logits processors into the keywords of one launch."""

from collections.abc import Sequence
from typing import Any

import torch

from ._modules import ENGINE

# In the order in which both transformers and the kernel apply them.
_FUSABLE = {
    name: ENGINE.hook(f"transformers:{processor}")
    for name, processor in {
        "repetition_penalty": "RepetitionPenaltyLogitsProcessor",
        "min_length": "MinLengthLogitsProcessor",
        "min_new_tokens": "MinNewTokensLengthLogitsProcessor",
        "temperature": "TemperatureLogitsWarper",
        "top_k": "TopKLogitsWarper",
        "top_p": "TopPLogitsWarper",
        "min_p": "MinPLogitsWarper",
        "renormalize_logits": "LogitNormalization",
    }.items()
}


def split(processors: Sequence[Any], users: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    """Those that transformers must run first, and the fused ones by the names of their settings.

    The user's own are never fused, since they may have other options, or change between steps.
    """
    first, fused = list(processors), {}
    for name, kind in reversed(_FUSABLE.items()):
        if first and type(first[-1]) is kind and not any(first[-1] is own for own in users):
            fused[name] = first.pop()
    return first, fused


def keywords_of(fused: dict[str, Any], prompts: torch.Tensor, vocab: int) -> dict[str, Any]:
    """What `sample` and `filter` need at every step, where position 0 is the first new token."""
    stages = fused.keys() & {"temperature", "top_k", "top_p", "min_p"}
    keywords = {name: getattr(fused[name], name) for name in stages}
    if keywords.get("top_p") == 0:  # In transformers, that keeps one token.
        keywords["top_p"] = torch.finfo(torch.float32).tiny

    if penalty := fused.get("repetition_penalty"):
        keywords["repetition_penalty"] = penalty.penalty
        keywords["prompt_tokens"] = _penalised(prompts, penalty.prompt_ignore_length, vocab)

    # Both of these ban the generation config's end tokens.
    width = prompts.shape[1]
    bans = []
    if ban := fused.get("min_length"):
        bans.append((ban.min_length - width, ban.eos_token_id))
    if ban := fused.get("min_new_tokens"):
        bans.append((ban.prompt_length_to_skip + ban.min_new_tokens - width, ban.eos_token_id))
    if bans:
        until, ends = max(bans, key=lambda ban: ban[0])
        keywords["banned_until"] = max(until, 0)
        keywords["banned_tokens"] = _within(ends.to(prompts.device).view(1, -1), vocab)
    return keywords


def _within(ids: torch.Tensor, vocab: int) -> torch.Tensor:
    """transformers passes over an id that has no logit, such as that of an image."""
    return ids.where((ids >= 0) & (ids < vocab), -1).contiguous()


def _penalised(prompts: torch.Tensor, padding: torch.Tensor | None, vocab: int) -> torch.Tensor:
    """The prompts, with -1 for each row's left padding."""
    if padding is not None:
        columns = torch.arange(prompts.shape[1], device=prompts.device)
        prompts = prompts.where(columns >= padding.to(prompts.device)[:, None], -1)
    return _within(prompts, vocab)
