"""Loads the plug-in's modules, once for each vocabulary and device."""

import functools
import logging
from typing import Any

import torch

from .._engine import Engine
from .._filter import filter
from .._pinned import Sampler
from .._runtime import prewarm

ENGINE = Engine("transformers", "5.27")
LOGGER = logging.getLogger("transformers.sampling_rt")


@functools.cache
def load(vocab: int, device: torch.device) -> tuple[Sampler, Any]:
    """A sampler, and `filter` with the keywords that hold it to one module."""
    specs = ENGINE.specs(vocab=vocab)
    if device.type == "cuda":  # Those that are not in the cache compile side by side.
        prewarm({"specs": specs})
    fields = {spec.pop("op"): spec for spec in specs}
    sampler = Sampler(prewarm=False, **fields["sample"])
    no_tokens = torch.full((1, 1), -1, device=device)
    write_scores = functools.partial(
        filter,
        output=fields["filter"]["output"],
        max_top_k=fields["filter"]["k"],
        chain=fields["filter"]["chain"],
        ties=fields["filter"]["ties"],
        prompt_tokens=no_tokens,
        repetition_penalty=1.0,
        banned_tokens=no_tokens,
        banned_until=0,
    )
    row = torch.zeros(1, vocab, dtype=torch.float32, device=device)
    sampler(row, temperature=0)
    write_scores(row)
    ENGINE.announce(LOGGER, f"a vocabulary of {vocab}, on {device}")
    return sampler, write_scores
