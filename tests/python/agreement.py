"""Compares `filter` with another engine's sampler, on recorded logits and random requests."""

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from support import recorded_logits

import sampling_rt

Options = dict[str, Any]

# It gives the logits that an engine would draw from, with -inf for the tokens that it drops.
Peer = Callable[[np.ndarray, Options], np.ndarray]

# The parameters that place a cut.
CUTS = {
    "top_p",
    "min_p",
    "top_n_sigma",
    "typical_p",
    "epsilon_cutoff",
    "eta_cutoff",
    "xtc_threshold",
}

RECORDED = recorded_logits().float().numpy()


def untied_row(rng: random.Random) -> np.ndarray:
    """A recorded row, made flatter or sharper. Noise parts its many equal values."""
    row = rng.choice(RECORDED)
    noise = np.random.default_rng(rng.getrandbits(32)).uniform(-0.05, 0.05, len(row))
    return ((row + noise) * rng.choice([0.6, 1, 1, 1.5])).astype(np.float32)


def repetitive_text(rng: random.Random, row: np.ndarray) -> list[int]:
    """Some of the row's likeliest tokens, with passages that copy earlier ones."""
    words = np.argsort(-row)[: rng.choice([3, 8, 30])].tolist()
    text = [rng.choice(words)]
    for _ in range(rng.randrange(1, 12)):
        text += rng.choices(words, k=rng.randrange(4))
        start = rng.randrange(len(text))
        text += text[start : start + rng.randrange(1, 12)]
    return text


def some_of(rng: random.Random, groups: dict[str, Options], wanted: str) -> Options:
    """The wanted group of options, alone or with others at random."""
    share = rng.choice([0, 0.3, 0.6])
    chosen = [group for name, group in groups.items() if name == wanted or rng.random() < share]
    return {name: value for group in chosen for name, value in group.items()}


def _nudged(row: np.ndarray, options: Options, by: float) -> Iterator[tuple[np.ndarray, Options]]:
    for factor in (1 - by, 1 + by):
        for name in sorted(options.keys() & CUTS):
            yield row, options | {name: options[name] * factor}
        if "typical_p" in options:  # Its cut also moves with the entropy, which this changes.
            yield row * factor, options


def _logprobs(logits: np.ndarray) -> np.ndarray:
    wide = logits.astype(np.float64)
    return wide - np.logaddexp.reduce(wide)


def keeps_the_same(peer: Peer, row: np.ndarray, options: Options, rounding: float) -> bool:
    """Whether the kept sets are equal. It fails unless `rounding` explains any difference.

    That is a relative change of one input, under which the peer itself keeps or drops a token.
    """
    ours = sampling_rt.filter(row, output="logprobs", **options)
    theirs = peer(row, options)
    kept, expected = np.isfinite(ours), np.isfinite(theirs)
    is_same = np.array_equal(kept, expected)
    if is_same:
        difference = ours[kept] - _logprobs(theirs[kept])
    else:
        near = np.isfinite([theirs, *(peer(*other) for other in _nudged(row, options, rounding))])
        assert kept[near.all(0)].all() and near.any(0)[kept].all(), options
        both = kept & expected
        difference = _logprobs(ours[both]) - _logprobs(theirs[both])
    likely = ours[kept & expected] > -30
    assert np.abs(difference[likely]).max(initial=0) < 20 * rounding, options
    return is_same
