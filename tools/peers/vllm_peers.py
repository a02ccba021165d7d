"""vLLM's own Triton kernels, in the order in which its default model runner calls them."""

import torch
from torch import Tensor
from vllm.v1.sample.ops.topk_topp_triton import apply_top_k_top_p_triton
from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

from .cells import Cell
from .inputs import MOST_CALLS
from .route import Launch, Route


def gumbel(cell: Cell, lengths: Tensor) -> Launch:
    slots = torch.arange(cell.batch, dtype=torch.int32, device=lengths.device)
    ones, seeds = torch.ones_like(slots, dtype=torch.float32), slots.long()
    temperatures = ones * (0 if cell.greedy else 1)
    # Each is an array of its own, or Triton would compile again for another alignment.
    positions = [torch.full_like(seeds, call) for call in range(MOST_CALLS)]
    top_k = torch.full_like(slots, cell.k) if cell.k else None
    top_p = ones * cell.top_p if cell.top_p < 1 else None

    def launch(logits: Tensor, call: int) -> Tensor:
        if top_k is not None or top_p is not None:
            copy = logits.to(torch.float32, copy=True)
            logits = apply_top_k_top_p_triton(copy, top_k, top_p, has_topp_only_rows=not cell.k)
        requests = slots, temperatures, seeds, positions[call]
        return gumbel_sample(logits, *requests, apply_temperature=False, is_drafting=False)

    return launch


def routes(cell: Cell) -> dict[str, Route]:
    return {} if cell.selects or cell.probs else {"Gumbel": gumbel}
