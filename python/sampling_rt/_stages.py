"""The keywords of the extra stages: those of a call, and those of a pinned module."""

from typing import TypedDict

from ._arrays import Array, Integer, Real


class StageOptions(TypedDict, total=False):
    """The extra stages of a chain, and what reads a row's history in order. Each is off by default.

    Under the chains hf and llamacpp, a stage that is on takes its place by itself. Any other chain
    must list it. The history is the prompt and then the output, as lists of tokens.

    Attributes:
        top_n_sigma: Keeps the logits within this many standard deviations of the largest. Off at 0.
        typical_p: Keeps the tokens whose -log p is nearest to the entropy, until they have this
            share of the mass. Off at 1.
        epsilon_cutoff: Keeps the tokens with at least this probability. Off at 0.
        eta_cutoff: Likewise, but the bound falls as the entropy rises. Off at 0.
        xtc_probability: How often to drop every token that reaches `xtc_threshold`, apart from the
            least likely of them. Its coin comes from the seed and the position. Off at 0.
        xtc_threshold: A probability, which is 0.1 by default.
        dynatemp_range: The entropy moves the temperature by up to this much either way. Off at 0.
        dynatemp_exponent: The power of the relative entropy that does so, which is 1 by default.
        min_keep: The fewest tokens that any filter leaves. Off at 1.
        penalty_last_n: The three penalties see only this many of the last tokens. Off at -1.
        dry_multiplier: A token that would continue a repeat of length L loses this times
            `dry_base ** (L - dry_allowed_length)` from its logit. Off at 0.
        dry_base: At least 1, and 1.75 by default.
        dry_allowed_length: A shorter repeat costs nothing. It is 2 by default, and at most 256.
        dry_breakers: batch x n ids, padded with -1, across which DRY follows no repeat.
        dry_breaker_lengths: How many of each row's breakers count.
        no_repeat_ngram_size: Bans a token that would repeat an n-gram of this size, which is at
            most 256. Off at 0.
    """

    top_n_sigma: Real
    typical_p: Real
    epsilon_cutoff: Real
    eta_cutoff: Real
    xtc_probability: Real
    xtc_threshold: Real
    dynatemp_range: Real
    dynatemp_exponent: Real
    min_keep: Integer
    penalty_last_n: Integer
    dry_multiplier: Real
    dry_base: Real
    dry_allowed_length: Integer
    dry_breakers: Array | None
    dry_breaker_lengths: Array | None
    no_repeat_ngram_size: Integer


class StageFields(TypedDict, total=False):
    """The part of `SpecFields` that says which extra stages a chain has."""

    top_n_sigma: bool
    typical_p: bool
    epsilon_cutoff: bool
    eta_cutoff: bool
    xtc: bool
    dynatemp: bool
