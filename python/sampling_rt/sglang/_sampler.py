"""The sampler that SGLang's model runner calls, after its penalties, grammar and bias."""

from typing import Any

import torch

from . import ENGINE, _logprobs
from ._backend import Backend, logger, logits_of
from ._masks import sampling_masks

StockSampler: Any = ENGINE.hook("sglang.srt.layers.sampler:Sampler")


class Sampler(StockSampler):  # type: ignore[misc]
    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend
        self._has_warned_of_beams = False

    def forward(
        self,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        top_logprobs_nums: list[int],
        token_ids_logprobs: list[list[int] | None],
        positions: torch.Tensor,
    ) -> torch.Tensor:
        output, info = logits_output, sampling_info
        if output.beam is not None and not self._has_warned_of_beams:
            logger.warning("sampling_rt leaves the requests that use beam search to SGLang")
            self._has_warned_of_beams = True

        logits = self._preprocess_logits(logits_of(output), info)
        kernels = self.backend.kernels(logits)
        if info.is_all_greedy and not return_logprob:
            keywords: dict[str, Any] = {"temperature": 0}
        else:
            keywords = self.backend.draw(info, positions)

        if not return_logprob:
            tokens = kernels.sample(logits, **keywords)
        else:
            keywords["temperature"] = _logprobs.temperatures(info)
            scale = None if self.backend.logprobs == "raw" else keywords["temperature"]
            if self.enable_deterministic:
                # This mode promises the very bits that a prefill of the same text reports.
                tokens = kernels.sample(logits, **keywords)
                logprobs = _logprobs.log_softmax(logits, scale)
                self.output_logprob_processor.compute_logprobs(
                    logprobs, top_logprobs_nums, token_ids_logprobs, tokens
                ).write_output_to(output)
            else:
                width = _logprobs.fused_width(top_logprobs_nums)
                result = kernels.sample(logits, logprobs=width, **keywords)
                tokens = result.tokens
                output.next_token_logprobs = result.logprob
                _logprobs.write_top(output, result, top_logprobs_nums, info, scale)
                _logprobs.write_given(output, kernels.score, token_ids_logprobs, scale)

        self._sync_token_ids_across_tp(tokens, info)
        if info.sampling_mask_batch_indices is not None:
            masks = sampling_masks(
                kernels.score, logits, tokens, info, self.sampling_mask_max_tokens
            )
            self._agree_on(masks.statuses)
            output.sampling_mask_output = masks
        return tokens

    def _agree_on(self, statuses: torch.Tensor) -> None:
        """A mask's status may abort its request, which all ranks must do together."""
        for group in (self.tp_sync_group, self.cp_sync_group):
            if group is not None and group.size() > 1:
                torch.distributed.all_reduce(statuses, torch.distributed.ReduceOp.MAX, group)
