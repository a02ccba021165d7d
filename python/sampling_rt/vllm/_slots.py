"""The requests' state, by slot, as the kernels take it.

vLLM keeps a request's numbers in pinned host memory, and moves them to another buffer at every
step. They change only when a request is added, so a copy on the device can be bound once.
"""

import copy
from typing import Any

import numpy as np
import torch

from .._core import MOST_HISTORY, MOST_LOGPROBS
from . import _hooks

# What a request needs of a step. Its own parameters decide, and never its neighbours'.
LISTS = 1  # A bias, allowed ids or min_tokens.
PENALTIES = 2
BAD_WORDS = 4
FUSED_EDITS = LISTS | PENALTIES | BAD_WORDS
ENGINE_EDITS = 8  # vLLM makes all of its edits before the launch, so the kernel makes none.
FUSED_LOGPROBS = 16
ENGINE_LOGPROBS = 32  # vLLM works them out after the launch.
GRAMMAR = 64
TRACE = 128


class Slots:
    """Takes over the state of vLLM's sampler, which it keeps up to date as `engine`.

    Attributes:
        rehearsing: Sends new requests through vLLM's code too, so that vLLM's dummy requests
            measure the memory which that takes, and compile its kernels.
    """

    def __init__(self, stock: Any) -> None:
        fused = (_hooks.LogitBiasState, _hooks.PenaltiesState, _hooks.BadWordsState)
        self.processors = stock.logits_processors
        self._lists, self._penalties, self._bad_words = (
            next(each for each in self.processors if type(each) is kind) for kind in fused
        )
        self._custom = [each for each in self.processors if type(each) not in fused]
        self.engine = copy.copy(stock)
        self.engine.logits_processors = [self._lists, self._penalties, self._bad_words]
        self.rehearsing = False

        slots = stock.req_states.max_num_reqs
        self._needs = np.zeros(slots, np.uint8)
        self._top_counts = np.zeros(slots, np.int32)
        numbers = self._numbers()
        self._host = np.zeros((len(numbers), slots), np.int64)
        self._table = torch.zeros(
            self._host.shape, dtype=torch.int64, device=stock.req_states.device
        )
        self.numbers = {
            name: row.view(getattr(torch, values.dtype.name))[:slots]
            for row, (name, values) in zip(self._table, numbers.items(), strict=True)
        }
        self._upload()

    def add_request(self, slot: int, params: Any) -> None:
        self.engine.add_request(slot, params)
        customized = [each.add_request(slot, params) for each in self._custom]
        by_engine = self.rehearsing or any(customized) or self._has_unfused_edit(slot, params)
        needs = self._logprobs_needs(params, by_engine)
        # Processed logprobs are worked out from the edited rows.
        if by_engine or (needs & ENGINE_LOGPROBS and self.is_processed):
            needs |= ENGINE_EDITS
        else:
            needs |= LISTS if self._lists.use_logit_bias[slot] else 0
            needs |= PENALTIES if self._penalties.use_penalty[slot] else 0
            needs |= BAD_WORDS if params.bad_words_token_ids else 0
        needs |= GRAMMAR if params.structured_outputs is not None else 0
        needs |= TRACE if params.trace_decode_token_ids and self.engine.trace_replay_state else 0
        self._needs[slot] = needs
        self._top_counts[slot] = params.logprobs if needs & FUSED_LOGPROBS else 0
        self._stale = True

    def apply_staged_writes(self) -> None:
        self.engine.apply_staged_writes()
        for processor in self._custom:
            processor.apply_staged_writes()
        if self._stale:
            self._upload()

    @property
    def is_processed(self) -> bool:
        return bool(self.engine.logprobs_mode.startswith("processed_"))

    def needs(self, batch: Any) -> int:
        """What any request of the batch needs."""
        return int(np.bitwise_or.reduce(self._needs[batch.idx_mapping_np]))

    def top_count(self, batch: Any) -> int:
        """The most top logprobs that a request of the batch needs from the kernel."""
        return int(self._top_counts[batch.idx_mapping_np].max())

    def keywords(self, needs: int) -> dict[str, Any]:
        """The arrays of a call. Each costs host time, so those that no row needs are left out."""
        requests = self.engine.req_states
        names = ["seed", "temperature", "top_k", "top_p", "min_p"]
        arrays: dict[str, Any] = {}
        if needs & LISTS:
            names += ["logit_bias_lengths", "allowed_lengths", "banned_lengths", "banned_until"]
            arrays["logit_bias"] = self._lists.logit_bias_token_ids.gpu, self._lists.logit_bias.gpu
            arrays["allowed_tokens"] = self._lists.allowed_token_ids.gpu
            arrays["banned_tokens"] = self._lists.stop_token_ids.gpu
        if needs & PENALTIES:
            names += ["repetition_penalty", "frequency_penalty", "presence_penalty"]
        if needs & BAD_WORDS:
            # The history is in host memory, so it is read only when the tokens' order matters.
            names += ["bad_word_counts", "prompt_lengths"]
            arrays["bad_words"] = self._bad_words.bad_word_token_ids.gpu
            arrays["bad_word_offsets"] = self._bad_words.bad_word_offsets.gpu
            arrays["history_tokens"] = requests.all_token_ids.gpu
            arrays["history_lengths"] = requests.total_len.gpu
        elif needs & PENALTIES:
            arrays["prompt_bitmask"] = self._penalties.prompt_bin_mask
            arrays["output_counts"] = self._penalties.output_bin_counts
        return arrays | {name: self.numbers[name] for name in names}

    def _has_unfused_edit(self, slot: int, params: Any) -> bool:
        thinking = self.engine.thinking_budget_state
        return bool(
            (thinking.enabled and thinking.use_thinking_budget[slot])
            or self._lists.restore_when_all_masked.np[slot]
            or (params.bad_words_token_ids and self.engine.req_states.max_model_len > MOST_HISTORY)
        )

    def _logprobs_needs(self, params: Any, edited_by_engine: bool) -> int:
        if params.logprobs is None and not params.logprob_token_ids:
            return 0
        unfused = (
            self.rehearsing
            or self.engine.logprobs_mode.endswith("_logits")
            or params.logprob_token_ids
            or params.trace_decode_token_ids
            or not 0 <= params.logprobs <= MOST_LOGPROBS
            # vLLM describes a greedy row uncut, and the kernel does not see an edited row raw.
            or (params.temperature == 0 if self.is_processed else edited_by_engine)
        )
        return ENGINE_LOGPROBS if unfused else FUSED_LOGPROBS

    def _numbers(self) -> dict[str, Any]:
        chain, lists, penalties = self.engine.sampling_states, self._lists, self._penalties
        by_engine = self._needs & ENGINE_EDITS != 0

        def fused(values: Any, off: int = 0) -> Any:
            return np.where(by_engine, off, values.np)

        return {
            "seed": chain.seeds.np,
            "temperature": chain.temperature.np,
            "top_k": chain.top_k.np,
            "top_p": chain.top_p.np,
            "min_p": chain.min_p.np,
            "logit_bias_lengths": fused(lists.num_logit_bias),
            "allowed_lengths": fused(lists.num_allowed_token_ids),
            "banned_lengths": fused(lists.num_stop_token_ids),
            "banned_until": lists.min_lens.np,
            "repetition_penalty": fused(penalties.repetition_penalty, 1),
            "frequency_penalty": fused(penalties.frequency_penalty),
            "presence_penalty": fused(penalties.presence_penalty),
            "bad_word_counts": fused(self._bad_words.num_bad_words),
            "prompt_lengths": self.engine.req_states.prompt_len.np,
            "described_temperature": np.where(chain.temperature.np == 0, 1, chain.temperature.np),
            "engine_edits": by_engine,
            "engine_logprobs": self._needs & ENGINE_LOGPROBS != 0,
        }

    def _upload(self) -> None:
        """One copy on the stream, so the steps that are in flight keep what they were given."""
        for row, values in zip(self._host, self._numbers().values(), strict=True):
            row.view(values.dtype)[: len(values)] = values
        _hooks.async_tensor_h2d(self._host, out=self._table)
        self._stale = False
