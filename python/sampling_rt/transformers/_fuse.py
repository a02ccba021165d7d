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
        "no_repeat_ngram_size": "NoRepeatNGramLogitsProcessor",
        "min_length": "MinLengthLogitsProcessor",
        "min_new_tokens": "MinNewTokensLengthLogitsProcessor",
        "temperature": "TemperatureLogitsWarper",
        "top_k": "TopKLogitsWarper",
        "top_p": "TopPLogitsWarper",
        "min_p": "MinPLogitsWarper",
        "typical_p": "TypicalLogitsWarper",
        "epsilon_cutoff": "EpsilonLogitsWarper",
        "eta_cutoff": "EtaLogitsWarper",
        "renormalize_logits": "LogitNormalization",
    }.items()
}

_LONGEST_NGRAM = 256
_FLOAT32 = torch.finfo(torch.float32)


def _can_fuse(name: str, processor: Any, prompts: torch.Tensor, vocab: int) -> bool:
    """An n-gram may hold an id that has no logit, which a launch cannot read as part of a text."""
    if name != "no_repeat_ngram_size":
        return True
    return processor.ngram_size <= _LONGEST_NGRAM and bool(_has_logit(prompts, vocab).all())


def split(
    processors: Sequence[Any], users: Sequence[Any], prompts: torch.Tensor, vocab: int
) -> tuple[list[Any], dict[str, Any]]:
    """Those that transformers must run first, and the fused ones by the names of their settings.

    The user's own are never fused, since they may have other options, or change between steps.
    """
    first, fused = list(processors), {}
    for name, kind in reversed(_FUSABLE.items()):
        if not first or type(first[-1]) is not kind or any(first[-1] is own for own in users):
            continue
        if _can_fuse(name, first[-1], prompts, vocab):
            fused[name] = first.pop()
    return first, fused


def keywords_of(fused: dict[str, Any], prompts: torch.Tensor, vocab: int) -> dict[str, Any]:
    """What `sample` and `filter` need at every step, where position 0 is the first new token."""
    stages = fused.keys() & {"temperature", "top_k", "top_p", "min_p"}
    keywords = {name: getattr(fused[name], name) for name in stages}
    if keywords.get("top_p") == 0:  # In transformers, that keeps one token.
        keywords["top_p"] = _FLOAT32.tiny

    # A value that rounded to off would have `filter` ask for another module.
    for name, attribute in (
        ("typical_p", "mass"),
        ("epsilon_cutoff", "epsilon"),
        ("eta_cutoff", "epsilon"),
    ):
        if name in fused:
            value = float(getattr(fused[name], attribute))
            keywords[name] = min(max(value, _FLOAT32.tiny), 1 - _FLOAT32.eps / 2)

    if penalty := fused.get("repetition_penalty"):
        keywords["repetition_penalty"] = penalty.penalty
        keywords["prompt_tokens"] = _penalised(prompts, penalty.prompt_ignore_length, vocab)
    if ngrams := fused.get("no_repeat_ngram_size"):  # They include the padding.
        keywords["no_repeat_ngram_size"] = ngrams.ngram_size
        keywords["prompt_tokens"] = prompts.contiguous()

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


def step_keywords(fused: dict[str, Any], texts: torch.Tensor, prompt_width: int) -> dict[str, Any]:
    """Those that change as the texts grow."""
    penalty, has_ngrams = fused.get("repetition_penalty"), "no_repeat_ngram_size" in fused
    keywords = {}
    if penalty or has_ngrams:
        keywords["output_tokens"] = texts[:, prompt_width:]
    if penalty and has_ngrams and penalty.prompt_ignore_length is not None:
        # The text has its padding, so a window keeps the penalty off that.
        padding = penalty.prompt_ignore_length.to(texts.device)
        keywords["penalty_last_n"] = (texts.shape[1] - padding).clamp_(min=0)
    return keywords


def _has_logit(ids: torch.Tensor, vocab: int) -> torch.Tensor:
    return (ids >= 0) & (ids < vocab)


def _within(ids: torch.Tensor, vocab: int) -> torch.Tensor:
    """transformers passes over an id that has no logit, such as that of an image."""
    return ids.where(_has_logit(ids, vocab), -1).contiguous()


def _penalised(prompts: torch.Tensor, padding: torch.Tensor | None, vocab: int) -> torch.Tensor:
    """The prompts, with -1 for each row's left padding."""
    if padding is not None:
        columns = torch.arange(prompts.shape[1], device=prompts.device)
        prompts = prompts.where(columns >= padding.to(prompts.device)[:, None], -1)
    return _within(prompts, vocab)
