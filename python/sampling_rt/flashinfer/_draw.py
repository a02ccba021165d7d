"""What the sampling functions share: from FlashInfer's arguments to one call of `sample`."""

import warnings
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from .._sample import sample
from ._random import Number, randomness

Samples: TypeAlias = Tensor | tuple[Tensor, Tensor]

# Within these bounds FlashInfer selects exactly k tokens before it applies top-p.
_MOST_SELECTED = 256
_NARROWEST_SELECTED_ROW = 65536


def parameter(name: str, value: Any) -> Any:
    """Tensors of the usual dtypes are taken as they are."""
    if not isinstance(value, Tensor):
        return value
    if name == "top_k" and value.dtype not in (torch.int32, torch.int64):
        value = value.to(torch.int32)
    elif name != "top_k" and not value.is_floating_point():
        value = value.to(torch.float32)
    return value.contiguous()


def top_k_and_top_p(
    rows: Tensor,
    top_k: Tensor | int,
    top_p: Tensor | float,
    order: str,
    top_k_max: int | None,
    batch_invariant: bool,
) -> dict[str, Any]:
    """The keywords of `draw` for both cuts."""
    if order not in ("top_k_first", "joint"):
        raise ValueError(f"filter_apply_order is {order!r}, but must be top_k_first or joint")
    most = top_k_max if isinstance(top_k, Tensor) else top_k
    exact = (
        order == "top_k_first"
        and not batch_invariant
        and most is not None
        and 0 < most <= _MOST_SELECTED
        and rows.shape[-1] >= _NARROWEST_SELECTED_ROW
    )
    if exact and isinstance(top_k, Tensor):
        top_k = top_k.clamp(1, most).masked_fill(top_k < 0, most)
    chain = "hf" if order == "top_k_first" else "joint"
    return {"top_k": top_k, "top_p": top_p, "chain": chain, "exact_top_k": bool(exact)}


def _by_output(name: str, value: Any, rows: Tensor, indices: Tensor | None) -> Any:
    """A threshold belongs to the row that is read."""
    if indices is None or not isinstance(value, Tensor) or value.numel() == 1:
        return value
    count = rows.shape[:-1].numel()
    if value.numel() == count:
        return value.reshape(count)[indices.clamp(0, count - 1)]  # `sample` flags a bad index.
    if value.numel() == indices.numel() and not torch.compiler.is_compiling():
        warnings.warn(
            f"{name} has an element for each output, but should have one for each of the {count} "
            "rows, and is read that way whenever there are as many outputs as rows",
            stacklevel=4,
        )
    return value


def draw(
    input: Literal["logits", "probs"],
    rows: Tensor,
    indices: Tensor | None,
    deterministic: bool,
    generator: torch.Generator | None,
    check_nan: bool,
    seed: Number,
    offset: Number,
    return_valid: bool,
    batch_invariant: bool,
    out: Tensor | None,
    temperature: Tensor | float | None = None,
    chain: str = "hf",
    exact_top_k: bool = False,
    **thresholds: Any,
) -> Samples:
    if check_nan and rows.isnan().any():
        raise ValueError(f"{input} contains NaN")
    outputs = rows.shape[:-1] if indices is None else indices.shape
    for name, value in thresholds.items():
        thresholds[name] = parameter(name, _by_output(name, value, rows, indices))
    if batch_invariant and outputs.numel() > 1 and not _is_by_output(seed, outputs):
        raise ValueError("seed must have an element for each output when batch_invariant is set")
    valid = rows.new_empty(outputs, dtype=torch.bool) if return_valid else None
    usual_dtype = torch.int32 if indices is None else indices.dtype
    samples: Tensor = sample(
        rows,
        parameter("temperature", temperature),
        **thresholds,
        **randomness(rows, generator, seed, offset),
        chain=chain,
        deterministic=deterministic or batch_invariant,
        out=out,
        input=input,
        ties="all",
        exact_top_k=exact_top_k,
        row_indices=indices,
        token_dtype=usual_dtype if out is None else None,
        valid=valid,
    )
    return samples if valid is None else (samples, valid)


def _is_by_output(seed: Number, outputs: torch.Size) -> bool:
    return isinstance(seed, Tensor) and seed.numel() == outputs.numel()
