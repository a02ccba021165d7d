"""Logprobs and sampling masks, in vLLM's layouts."""

from collections.abc import Sequence
from typing import Any

import torch

from .._engine import with_impossible_tokens
from . import _hooks
from ._modules import Modules
from ._slots import ENGINE_LOGPROBS, FUSED_LOGPROBS, GRAMMAR, Slots


def logprobs_tensors(drawn: Sequence[torch.Tensor], is_cut: bool) -> Any:
    """Takes the five arrays of a SampleResult, and puts the chosen token ahead of the top ones.

    vLLM decodes every id, so none may be -1. In rows that are not cut, only a broken one has any.
    """
    tokens, logprob, rank, top_ids, top_logprobs = drawn
    if is_cut and top_ids.shape[1] > 1:
        top_ids = with_impossible_tokens(top_ids)
    return _hooks.LogprobsTensors(
        torch.column_stack((tokens, top_ids)).clamp_(min=0),
        torch.column_stack((logprob, top_logprobs)),
        rank,
    )


def _merged(by_engine: torch.Tensor, engine: Any, fused: Any) -> Any:
    """Puts the fused logprobs in vLLM's, which are no narrower, but for the rows `by_engine`."""
    for theirs, ours in zip(engine[:2], fused[:2], strict=True):
        shared = theirs[:, : ours.shape[1]]
        shared.copy_(shared.where(by_engine[:, None], ours))
    ranks = engine.selected_token_ranks.where(by_engine, fused.selected_token_ranks)
    return engine._replace(selected_token_ranks=ranks)


class Reporter:
    """`logits` are the model's, and `edited` are those that the kernel was given."""

    def __init__(self, slots: Slots, modules: Modules) -> None:
        self._slots = slots
        self._modules = modules
        self._engine = slots.engine
        self._vocab = slots.engine.req_states.vocab_size

    def keywords(self, batch: Any, needs: int, shape: tuple[int, ...]) -> dict[str, Any]:
        """Asks the kernel for what it is to report about tokens of this shape."""
        asked: dict[str, Any] = {}
        if needs & FUSED_LOGPROBS:
            asked = {"logprobs": self._slots.top_count(batch), "rank_counts_ties": True}
        if self._engine.return_sampling_mask:
            top_k = int(self._engine.sampling_states.top_k.np[batch.idx_mapping_np].max())
            words = (self._vocab + 31) // 32
            asked["kept"] = min(top_k, _hooks.MAX_COMPACT_SUPPORT)
            asked["kept_bitmask"] = batch.idx_mapping.new_empty((*shape, words), dtype=torch.int32)
        return asked

    def masks(self, result: Any, asked: dict[str, Any]) -> Any:
        if "kept" not in asked:
            return None
        # vLLM lists a mask's ids in ascending order, so the -1 that pads them is made the largest.
        ids = result.kept_ids.flatten(0, -2).int().remainder_(self._vocab + 1).sort().values
        return _hooks.SamplingMaskTensors(
            token_ids=ids,
            packed_mask=asked["kept_bitmask"].flatten(0, -2).view(torch.uint8),
            counts=result.kept_count.flatten().int(),
            vocab_size=self._vocab,
            rows_per_request=len(ids) // len(result.tokens),
        )

    def logprobs(
        self,
        logits: torch.Tensor,
        edited: torch.Tensor,
        batch: Any,
        needs: int,
        drawn: Sequence[torch.Tensor],
    ) -> Any:
        """`drawn` is as a SampleResult. Without fused logprobs it needs only the tokens."""
        fused = None
        if needs & FUSED_LOGPROBS:
            fused = logprobs_tensors(drawn, self._slots.is_processed or needs & GRAMMAR != 0)
        if not needs & ENGINE_LOGPROBS:
            return fused
        slots = batch.expanded_idx_mapping
        top, most_ids = self._engine.get_logprobs_dims(batch.idx_mapping_np)
        engine = _hooks.compute_topk_scores(
            self._modules.cut(edited, slots) if self._slots.is_processed else logits,
            top,
            drawn[0],
            logprob_token_ids_state=self._engine.logprob_token_ids_state,
            expanded_idx_mapping=slots,
            max_per_req_token_ids=most_ids,
            logits_mode=self._engine.logprobs_mode.endswith("_logits"),
        )
        if fused is None:
            return engine
        return _merged(self._slots.numbers["engine_logprobs"][slots], engine, fused)

    def verified_logprobs(
        self, logits: torch.Tensor, edited: torch.Tensor, batch: Any, needs: int, result: Any
    ) -> Any:
        """A VerifyResult is requests x nodes, and vLLM wants a row for each row of the logits."""
        if not needs & (FUSED_LOGPROBS | ENGINE_LOGPROBS):
            return None
        nodes = batch.expanded_local_pos
        rows = (nodes == 0).cumsum(0) - 1, nodes
        drawn = [result.tokens[rows].clamp_(min=0)]
        if needs & FUSED_LOGPROBS:
            reported = result.logprob, result.rank, result.top_ids, result.top_logprobs
            drawn += [array[rows] for array in reported]
        logprobs = self.logprobs(logits, edited, batch, needs, drawn)
        if len(logits) == batch.num_reqs:
            return logprobs
        # Under adaptive verification, only the device knows where a request's rows start.
        return logprobs._replace(cu_num_generated_tokens_tensor=batch.cu_num_logits.clone())
