"""FlashInfer's `sampling` module. docs/flashinfer.md lists what differs.

Rows are batch x vocab, and a threshold is a number or a tensor with an element for each row.
With `indices`, output i is drawn from row `indices[i]`, and has the dtype of `indices`; otherwise
it is int32. Every cut keeps all the values that tie at its edge, but for top-k where FlashInfer
keeps exactly k.
"""

from typing import cast

import torch
from torch import Tensor

from .._filter import filter
from .._verify import verify
from ._draw import Samples, draw, parameter, top_k_and_top_p
from ._random import Number, randomness


def softmax(
    logits: Tensor,
    temperature: Tensor | float | None = None,
    enable_pdl: bool | None = None,
    *,
    batch_invariant: bool = False,
    out_dtype: torch.dtype | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """In float32 or the logits' dtype, and always invariant to the batch.

    Unless `enable_pdl` is false, the launch starts early where the GPU can.
    """
    if out_dtype is not None:
        if out is not None and out.dtype != out_dtype:
            raise TypeError(f"out_dtype is {out_dtype}, but out is a tensor of {out.dtype}")
        out = logits.new_empty(logits.shape, dtype=out_dtype) if out is None else out
    ordinary = enable_pdl is not None and not enable_pdl
    return filter(logits, parameter("temperature", temperature), out=out, ordinary_launch=ordinary)


def sampling_from_logits(
    logits: Tensor,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    *,
    batch_invariant: bool = False,
    temperature: Tensor | float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Draws from the softmax of each row."""
    return cast(
        Tensor,
        draw(
            "logits",
            logits,
            indices,
            deterministic,
            generator,
            check_nan,
            seed,
            offset,
            False,
            batch_invariant,
            out,
            temperature,
        ),
    )


def sampling_from_probs(
    probs: Tensor,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from each row."""
    return draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        batch_invariant,
        out,
    )


def top_p_sampling_from_probs(
    probs: Tensor,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the largest probabilities that together reach `top_p`."""
    return draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        batch_invariant,
        out,
        top_p=top_p,
    )


def top_k_sampling_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the `top_k` largest probabilities."""
    return draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        batch_invariant,
        out,
        top_k=top_k,
    )


def min_p_sampling_from_probs(
    probs: Tensor,
    min_p: Tensor | float,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    return_valid: bool = False,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """Draws from the probabilities of at least `min_p` times the largest."""
    return draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        batch_invariant,
        out,
        min_p=min_p,
    )


def top_k_top_p_sampling_from_logits(
    logits: Tensor,
    top_k: Tensor | int,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    top_k_max: int | None = None,
    *,
    batch_invariant: bool = False,
    temperature: Tensor | float | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """With "top_k_first", top-p sees only what top-k keeps. With "joint", it sees the whole row."""
    return cast(
        Tensor,
        draw(
            "logits",
            logits,
            indices,
            deterministic,
            generator,
            check_nan,
            seed,
            offset,
            False,
            batch_invariant,
            out,
            temperature,
            **top_k_and_top_p(logits, top_k, top_p, filter_apply_order, top_k_max, batch_invariant),
        ),
    )


def top_k_top_p_sampling_from_probs(
    probs: Tensor,
    top_k: Tensor | int,
    top_p: Tensor | float,
    indices: Tensor | None = None,
    filter_apply_order: str = "top_k_first",
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
    return_valid: bool = False,
    top_k_max: int | None = None,
    *,
    batch_invariant: bool = False,
    out: Tensor | None = None,
) -> Samples:
    """As `top_k_top_p_sampling_from_logits`, from probabilities."""
    return draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        batch_invariant,
        out,
        **top_k_and_top_p(probs, top_k, top_p, filter_apply_order, top_k_max, batch_invariant),
    )


def top_p_renorm_probs(
    probs: Tensor, top_p: Tensor | float, is_deterministic: bool = False
) -> Tensor:
    """What top-p keeps, renormalised, in float32. It is deterministic either way."""
    return filter(probs, top_p=parameter("top_p", top_p), input="probs", ties="all")


def top_k_renorm_probs(
    probs: Tensor, top_k: Tensor | int, is_deterministic: bool = False
) -> Tensor:
    """What top-k keeps, renormalised, in the dtype of `probs`. It is deterministic either way."""
    return filter(
        probs,
        top_k=parameter("top_k", top_k),
        out=probs.new_empty(probs.shape),
        input="probs",
        ties="all",
    )


def top_k_mask_logits(logits: Tensor, top_k: Tensor | int) -> Tensor:
    """The logits, with -inf for those that top-k cuts."""
    return filter(
        logits,
        top_k=parameter("top_k", top_k),
        output="logits",
        out=logits.new_empty(logits.shape),
        ties="all",
    )


top_p_renorm_prob = top_p_renorm_probs
top_k_renorm_prob = top_k_renorm_probs


def chain_speculative_sampling(
    draft_probs: Tensor,
    draft_token_ids: Tensor,
    target_probs: Tensor,
    maybe_output_accepted_token_num: Tensor | None = None,
    maybe_output_emitted_draft_token_num: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    seed: Number = None,
    offset: Number = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Verifies a chain of drafts by rejection sampling.

    Returns the tokens, padded with -1; how many drafts pass when each is judged alone; and how many
    were emitted. A counter that is given is added to, and returned.
    """
    agreed = maybe_output_accepted_token_num
    if agreed is None:
        agreed = target_probs.new_empty(target_probs.shape[:1], dtype=torch.int32)
    result = verify(
        target_probs,
        draft_token_ids,
        "rejection",
        draft_probs,
        **randomness(target_probs, generator, seed, offset, draft_token_ids.shape[-1] + 1),
        deterministic=deterministic,
        input="probs",
        draft_normalized=True,
        token_dtype=torch.int32,
        schedule="in_turn",
        accepted=maybe_output_emitted_draft_token_num,
        adds_to_accepted=maybe_output_emitted_draft_token_num is not None,
        agreed=agreed,
        adds_to_agreed=maybe_output_accepted_token_num is not None,
    )
    return result.tokens, agreed, result.accepted
