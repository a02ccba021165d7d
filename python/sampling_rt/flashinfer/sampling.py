"""FlashInfer's `sampling` module. docs/flashinfer.md lists what differs.

Rows are batch x vocab, and a threshold is a number or a tensor with an element for each output.
With `indices`, output i is drawn from row `indices[i]`, and has the dtype of `indices`; otherwise
it is int32. Every cut keeps all the values that tie at its edge.
"""

from typing import Any, Literal, TypeAlias, cast

import torch
from torch import Tensor

from .._filter import filter
from .._sample import sample
from .._verify import verify
from ._random import Number, randomness

Samples: TypeAlias = Tensor | tuple[Tensor, Tensor]


def _chain(order: str) -> str:
    if order not in ("top_k_first", "joint"):
        raise ValueError(f"filter_apply_order is {order!r}, but must be top_k_first or joint")
    return "hf" if order == "top_k_first" else "joint"


def _parameter(name: str, value: Any) -> Any:
    """Tensors of the usual dtypes are taken as they are."""
    if not isinstance(value, Tensor):
        return value
    usual = (torch.int32, torch.int64) if name == "top_k" else (torch.float32, torch.float64)
    return (value if value.dtype in usual else value.to(usual[0])).contiguous()


def _draw(
    input: Literal["logits", "probs"],
    rows: Tensor,
    indices: Tensor | None,
    deterministic: bool,
    generator: torch.Generator | None,
    check_nan: bool,
    seed: Number,
    offset: Number,
    return_valid: bool,
    chain: str = "hf",
    **stages: Any,
) -> Samples:
    if check_nan and rows.isnan().any():
        raise ValueError(f"{input} contains NaN")
    outputs = rows.shape[:-1] if indices is None else indices.shape
    for name, value in stages.items():
        by_row = isinstance(value, Tensor) and value.numel() not in (1, outputs.numel())
        if indices is not None and by_row and value.numel() == len(rows):
            value = value[indices]
        stages[name] = _parameter(name, value)
    valid = rows.new_empty(outputs, dtype=torch.bool) if return_valid else None
    samples: Tensor = sample(
        rows,
        **stages,
        **randomness(rows, generator, seed, offset),
        chain=chain,
        deterministic=deterministic,
        input=input,
        ties="all",
        row_indices=indices,
        token_dtype=torch.int32 if indices is None else indices.dtype,
        valid=valid,
    )
    return samples if valid is None else (samples, valid)


def softmax(
    logits: Tensor, temperature: Tensor | float | None = None, enable_pdl: bool | None = None
) -> Tensor:
    """In float32. Unless `enable_pdl` is false, the launch starts early where the GPU can."""
    ordinary = enable_pdl is not None and not enable_pdl
    return filter(logits, _parameter("temperature", temperature), ordinary_launch=ordinary)


def sampling_from_logits(
    logits: Tensor,
    indices: Tensor | None = None,
    deterministic: bool = True,
    generator: torch.Generator | None = None,
    check_nan: bool = False,
    seed: Number = None,
    offset: Number = None,
) -> Tensor:
    """Draws from the softmax of each row."""
    return cast(
        Tensor,
        _draw("logits", logits, indices, deterministic, generator, check_nan, seed, offset, False),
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
) -> Samples:
    """Draws from each row."""
    return _draw(
        "probs", probs, indices, deterministic, generator, check_nan, seed, offset, return_valid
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
) -> Samples:
    """Draws from the largest probabilities that together reach `top_p`."""
    return _draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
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
) -> Samples:
    """Draws from the `top_k` largest probabilities."""
    return _draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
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
) -> Samples:
    """Draws from the probabilities of at least `min_p` times the largest."""
    return _draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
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
) -> Tensor:
    """With "top_k_first", top-p sees only what top-k keeps. With "joint", it sees the whole row."""
    return cast(
        Tensor,
        _draw(
            "logits",
            logits,
            indices,
            deterministic,
            generator,
            check_nan,
            seed,
            offset,
            False,
            _chain(filter_apply_order),
            top_k=top_k,
            top_p=top_p,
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
) -> Samples:
    """As `top_k_top_p_sampling_from_logits`, from probabilities."""
    return _draw(
        "probs",
        probs,
        indices,
        deterministic,
        generator,
        check_nan,
        seed,
        offset,
        return_valid,
        _chain(filter_apply_order),
        top_k=top_k,
        top_p=top_p,
    )


def top_p_renorm_probs(
    probs: Tensor, top_p: Tensor | float, is_deterministic: bool = False
) -> Tensor:
    """What top-p keeps, renormalised, in float32. It is deterministic either way."""
    return filter(probs, top_p=_parameter("top_p", top_p), input="probs", ties="all")


def top_k_renorm_probs(probs: Tensor, top_k: Tensor | int) -> Tensor:
    """What top-k keeps, renormalised, in the dtype of `probs`."""
    return filter(
        probs,
        top_k=_parameter("top_k", top_k),
        out=probs.new_empty(probs.shape),
        input="probs",
        ties="all",
    )


def top_k_mask_logits(logits: Tensor, top_k: Tensor | int) -> Tensor:
    """The logits, with -inf for those that top-k cuts."""
    return filter(
        logits,
        top_k=_parameter("top_k", top_k),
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
