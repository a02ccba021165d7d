"""Loads the plug-in's modules, once for each vocabulary and device."""

import functools
import logging
from collections.abc import Iterable
from typing import Any

import torch

from .._core import STAGES_OFF
from .._engine import Engine
from .._filter import filter
from .._pinned import Sampler
from .._runtime import describe_system, prewarm

ENGINE = Engine("transformers", "5.27")
LOGGER = logging.getLogger("transformers.sampling_rt")

# The settings that only the extended modules have, so that other requests do not pay for them.
_EXTENDED = frozenset({"typical_p", "epsilon_cutoff", "eta_cutoff", "no_repeat_ngram_size"})


def _specs(vocab: int, is_extended: bool) -> list[dict[str, Any]]:
    return [spec for spec in ENGINE.specs(vocab=vocab) if ("typical_p" in spec) == is_extended]


@functools.cache
def _load(vocab: int, device: torch.device, is_extended: bool) -> tuple[Sampler, Any]:
    fields = {spec.pop("op"): spec for spec in _specs(vocab, is_extended)}
    sampler = Sampler(prewarm=False, **fields["sample"])
    no_tokens = torch.full((1, 1), -1, device=device)
    # An array turns its feature on, even with a value that leaves it off.
    off = {name: value for name, value in STAGES_OFF.items() if name in _EXTENDED}
    off |= {"no_repeat_ngram_size": 0, "penalty_last_n": -1}
    arrays: dict[str, Any] = {
        name: torch.full((1,), off[name], device=device) for name in off if is_extended
    }
    write_scores: Any = functools.partial(
        filter,
        output=fields["filter"]["output"],
        max_top_k=fields["filter"]["k"],
        chain=fields["filter"]["chain"],
        ties=fields["filter"]["ties"],
        prompt_tokens=no_tokens,
        repetition_penalty=1.0,
        banned_tokens=no_tokens,
        banned_until=0,
        **arrays,
    )
    row = torch.zeros(1, vocab, dtype=torch.float32, device=device)
    sampler(row, temperature=0)
    write_scores(row)
    return sampler, write_scores


def _is_cache_fixed(device: torch.device) -> bool:
    return bool(device.type == "cuda" and describe_system()["no_compile"])


@functools.cache
def _start_up(vocab: int, device: torch.device) -> None:
    """Where nothing can compile, the extended modules wait until a request needs them.

    A cache that lacks them then still serves every other request.
    """
    pairs = [False] if _is_cache_fixed(device) else [False, True]
    if device.type == "cuda":  # Those that are not in the cache compile side by side.
        prewarm({"specs": [spec for is_extended in pairs for spec in _specs(vocab, is_extended)]})
    for is_extended in pairs:
        _load(vocab, device, is_extended)
    ENGINE.announce(LOGGER, f"a vocabulary of {vocab}, on {device}")


def modules_for(settings: Iterable[str], vocab: int, device: torch.device) -> tuple[Sampler, Any]:
    """A sampler, and `filter` with the keywords that hold it to one module."""
    _start_up(vocab, device)
    return _load(vocab, device, not _EXTENDED.isdisjoint(settings))
