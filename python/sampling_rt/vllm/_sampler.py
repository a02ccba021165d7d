"""What takes the place of the model runner's sampler and rejection sampler.

A `batch` is vLLM's InputBatch. A token's position is its index in its sequence, which is one more
than the position of the row that it is drawn from. So vLLM's `seq_lens` and `min_lens` serve as
`position` and `banned_until` just as they are.
"""

from typing import Any

import torch

from . import _hooks
from ._modules import Modules, Speculation
from ._reporter import Reporter
from ._slots import ENGINE_EDITS, TRACE, Slots


class Sampler:
    def __init__(self, stock: Any, dtype: torch.dtype, speculation: Speculation | None) -> None:
        self.slots = Slots(stock)
        self.modules = Modules(self.slots, dtype, speculation)
        self._reporter = Reporter(self.slots, self.modules)
        self._engine = engine = self.slots.engine
        self._speculation = speculation
        requests = engine.req_states
        self._ones = torch.ones(requests.max_num_reqs, dtype=torch.int32, device=requests.device)
        self._zeros = torch.zeros_like(self._ones)

        # The rest of what the model runner uses of a sampler.
        self.add_request = self.slots.add_request
        self.apply_staged_writes = self.slots.apply_staged_writes
        self.compute_nans = engine.compute_nans
        self.get_logprobs_dims = engine.get_logprobs_dims
        self.penalties_state = engine.penalties_state
        self.sampling_states = engine.sampling_states

    def __call__(self, logits: torch.Tensor, batch: Any) -> Any:
        if self._speculation and self._speculation.rule != "match":
            # These rules have random numbers of their own. A request with no drafts must draw with
            # them too, or its token would depend on whether a neighbour had any.
            return self.verify(logits, batch)
        count, needs = batch.num_reqs, self.slots.needs(batch)
        edited = logits
        if needs & ENGINE_EDITS:
            rows = batch.logits_indices
            edited = self._edit(logits, batch, batch.input_ids[rows], batch.positions[rows])
        elif not self.modules.has("sample", logits.dtype):
            edited = logits.float()

        asked = self._reporter.keywords(batch, needs, (count,))
        result = self.modules.bound("sample", edited.dtype, needs)(
            edited, slots=batch.idx_mapping, position=batch.seq_lens[:count], **asked
        )
        tokens = result.tokens if asked else result
        if needs & TRACE:
            self._engine.trace_replay_state.apply_trace(tokens, batch.idx_mapping)

        drawn = result if asked else (tokens,)
        logprobs = self._reporter.logprobs(logits, edited, batch, needs, drawn)
        masks = self._reporter.masks(result, asked)
        counts = self._ones[:count], self._zeros[:count]
        if batch.has_prefill:
            counts = self._count(batch, counts[0].clone())
        return self._output(logits, tokens.view(-1, 1), counts, logprobs, masks)

    def verify(
        self, logits: torch.Tensor, batch: Any, invalid_drafts: torch.Tensor | None = None
    ) -> Any:
        assert self._speculation is not None
        needs = self.slots.needs(batch)
        inputs, positions = self._inputs(batch, len(logits))
        edited = logits
        if needs & ENGINE_EDITS:
            edited = self._edit(logits, batch, inputs, positions)
        elif not self.modules.has("verify", logits.dtype):
            edited = logits.float()

        drafts = self._speculation.drafts if batch.num_draft_tokens else 0
        asked = self._reporter.keywords(batch, needs, (batch.num_reqs, drafts + 1))
        result = self.modules.bound("verify", edited.dtype, needs)(
            edited,
            inputs if invalid_drafts is None else inputs.masked_fill(invalid_drafts, -1),
            slots=batch.idx_mapping,
            row_offsets=batch.cu_num_logits,
            position=positions + 1,
            max_drafts=drafts,
            **asked,
        )

        logprobs = self._reporter.verified_logprobs(logits, edited, batch, needs, result)
        masks = self._reporter.masks(result, asked)
        emitted = torch.add(result.accepted, 1, out=self._ones.new_empty(batch.num_reqs))
        return self._output(logits, result.tokens, self._count(batch, emitted), logprobs, masks)

    def _inputs(self, batch: Any, rows: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The token that was fed at each row of the logits, and its position."""
        if not batch.has_prefill and batch.num_tokens == rows:
            return batch.input_ids[:rows], batch.positions[:rows]
        gathered: tuple[torch.Tensor, torch.Tensor] = _hooks.gather_draft_sampled(
            batch.input_ids,
            batch.positions,
            batch.logits_indices,
            batch.expanded_idx_mapping,
            batch.expanded_local_pos,
            self._engine.req_states.prefill_len.gpu,
        )
        return gathered

    def _edit(
        self, logits: torch.Tensor, batch: Any, inputs: torch.Tensor, positions: torch.Tensor
    ) -> torch.Tensor:
        """A copy in f32, in which vLLM has edited the rows of the requests that need it to.

        The kernel edits the other rows as ever, since vLLM's arithmetic rounds differently.
        """
        context = _hooks.LogitsContext(
            expanded_idx_mapping=batch.expanded_idx_mapping,
            idx_mapping=batch.idx_mapping,
            idx_mapping_np=batch.idx_mapping_np,
            expanded_local_pos=batch.expanded_local_pos,
            input_ids=inputs,
            pos=positions,
            seq_lens_upper_bound_np=batch.seq_lens_cpu_upper_bound.numpy(),
        )
        edited = logits.to(torch.float32, copy=True)
        for processor in self.slots.processors:
            edited = processor.apply(edited, context)
        self._engine.thinking_budget_state.apply(edited, context)
        by_engine = self.slots.numbers["engine_edits"][batch.expanded_idx_mapping]
        return torch.where(by_engine[:, None], edited, logits, out=edited)

    def _count(self, batch: Any, emitted: torch.Tensor) -> Any:
        """How many tokens each request has gained, and how many drafts it has lost."""
        return _hooks.get_num_sampled_and_rejected(
            emitted,
            batch.seq_lens,
            batch.cu_num_logits,
            batch.idx_mapping,
            self._engine.req_states.prefill_len.gpu,
        )

    def _output(
        self, logits: torch.Tensor, tokens: torch.Tensor, counts: Any, logprobs: Any, masks: Any
    ) -> Any:
        return _hooks.SamplerOutput(
            sampled_token_ids=tokens,
            logprobs_tensors=logprobs,
            num_nans=_hooks.get_num_nans(logits) if self.compute_nans else None,
            num_sampled=counts[0],
            num_rejected=counts[1],
            sampling_mask_tensors=masks,
        )


class RejectionSampler:
    def __init__(self, sampler: Sampler, stock: Any, draft_logits: torch.Tensor | None) -> None:
        self._sampler = sampler
        self._draft_logits = draft_logits
        self.enable_adaptive_verification = stock.enable_adaptive_verification

    def __call__(
        self,
        logits: torch.Tensor,
        batch: Any,
        draft_logits: torch.Tensor | None = None,
        invalid_drafts: torch.Tensor | None = None,
    ) -> Any:
        if draft_logits is not self._draft_logits:
            raise ValueError("draft_logits must be the buffer that the drafter had at start-up")
        return self._sampler.verify(logits, batch, invalid_drafts)


def replace(
    stock: Any, stock_verifier: Any, dtype: torch.dtype, draft_logits: torch.Tensor | None
) -> tuple[Sampler, RejectionSampler | None]:
    """Ours in place of vLLM's two samplers, of which the second may be None."""
    if stock_verifier is None:
        return Sampler(stock, dtype, None), None
    drafts = stock_verifier.num_speculative_steps
    if draft_logits is None:
        # No lossless rule accepts a draft that was not sampled more often than this one does.
        speculation = Speculation("match", drafts)
    elif stock_verifier.use_block_verification:
        speculation = Speculation("block", drafts, draft_logits)
    else:
        speculation = Speculation("rejection", drafts, draft_logits)
    sampler = Sampler(stock, dtype, speculation)
    return sampler, RejectionSampler(sampler, stock_verifier, draft_logits)
