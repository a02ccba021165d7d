"""FlashInfer's samplers and selectors."""

from collections.abc import Callable
from functools import partial

import torch
from flashinfer import cake_sampling, sampling, topk
from torch import Tensor

from .cells import Cell
from .route import Launch, Route

ROW_STATE_BYTES = 1 << 20


def cake(cell: Cell, _: Tensor) -> Launch:
    def launch(probs: Tensor, call: int) -> Tensor:
        if (path := cake_sampling.cake_sampling_route(probs, cell.k)) != "pipeline":
            raise ValueError(f"cake would not run its own kernels ({path})")
        return cake_sampling.top_k_top_p_sampling_from_probs(
            probs, cell.k, cell.top_p, philox_seed=call, philox_offset=0
        )

    return launch


def in_both_modes(name: str, sampler: Callable[..., Tensor], *filters: float) -> dict[str, Route]:
    def route(deterministic: bool, *_: object) -> Launch:
        return lambda rows, call: sampler(
            rows, *filters, deterministic=deterministic, seed=call, offset=0
        )

    return {name: partial(route, True), f"{name}, not deterministic": partial(route, False)}


def from_probs(cell: Cell) -> dict[str, Route]:
    if cell.k:
        first = sampling.top_k_top_p_sampling_from_probs
        return {"cake": cake} | in_both_modes("top-k first", first, cell.k, cell.top_p)
    if cell.top_p < 1:
        return in_both_modes("top-p", sampling.top_p_sampling_from_probs, cell.top_p)
    return in_both_modes("draw", sampling.sampling_from_probs)


def after_softmax(then: Route, cell: Cell, lengths: Tensor) -> Launch:
    launch = then(cell, lengths)
    return lambda logits, call: launch(sampling.softmax(logits), call)


def from_logits(cell: Cell) -> dict[str, Route]:
    if cell.k:
        first = sampling.top_k_top_p_sampling_from_logits
        return in_both_modes("top-k first", first, cell.k, cell.top_p)
    return {} if cell.top_p < 1 else in_both_modes("draw", sampling.sampling_from_logits)


def radix(cell: Cell, lengths: Tensor) -> Launch:
    """Its kernels alone. In a graph, its public functions also clear their state on each call."""
    module, no_ties = topk.get_topk_module(), topk.TopKTieBreak.NONE
    states = lengths.new_zeros(ROW_STATE_BYTES, dtype=torch.uint8)
    if cell.windows == "whole":
        return lambda rows, _: module.radix_topk(rows, cell.k, False, False, no_ties, states, None)
    offsets = torch.zeros_like(lengths)

    def launch(rows: Tensor, _: int) -> Tensor:
        indices = lengths.new_empty(cell.batch, cell.k)
        module.radix_topk_ragged_transform(
            rows, indices, offsets, lengths, states, cell.k, False, no_ties, False
        )
        return indices

    return launch


def ragged(cell: Cell, lengths: Tensor) -> Launch:
    """It chooses among its selectors itself."""
    offsets = torch.zeros_like(lengths)
    return lambda rows, _: topk.top_k_ragged_transform(rows, offsets, lengths, cell.k)


def whole(cell: Cell, _: Tensor) -> Launch:
    """It chooses too, by other rules, and also writes the values."""
    return lambda rows, _: topk.top_k(rows, cell.k)[1]


def routes(cell: Cell) -> dict[str, Route]:
    if cell.selects:
        windowed: dict[str, Route] = {"radix": radix, "ragged transform": ragged}
        return windowed | {"top_k": whole} if cell.windows == "whole" else windowed
    if cell.greedy:
        return {}
    if cell.probs:
        return from_probs(cell)
    return from_logits(cell) | {
        f"softmax, {name}": partial(after_softmax, then) for name, then in from_probs(cell).items()
    }
