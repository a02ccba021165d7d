"""What the sampler and the verifier share: the loaded modules, and a batch's parameters."""

import functools
import logging
import random
from typing import Any

import torch

from .._pinned import Sampler, Scorer, Verifier
from . import ENGINE

logger = logging.getLogger(__package__)

SAMPLED_RULES = ("rejection", "block")


class Kernels:
    """The modules for logits like these. A call to each loads it on their device."""

    def __init__(self, like: torch.Tensor, logprobs: str, speculation: str | None) -> None:
        vocab = like.shape[-1]
        nodes = like.new_zeros((1, 2, vocab))
        token = like.new_zeros((1, 1), dtype=torch.int64)
        self.verify: dict[str, Verifier] = {}
        for spec in ENGINE.specs(vocab=vocab, logprobs=logprobs, rule=speculation):
            fields = spec | {"dtype": like.dtype}
            operation = fields.pop("op")
            if operation == "sample":
                self.sample = Sampler(**fields, prewarm=False)
                self.sample(nodes[0])
            elif operation == "score":
                self.score = Scorer(**fields, prewarm=False)
                self.score(nodes[0, :1], token)
            else:
                rule = fields["rule"]
                self.verify[rule] = Verifier(**fields, prewarm=False)
                drafted = nodes[:, :1].float().softmax(-1) if rule in SAMPLED_RULES else None
                self.verify[rule](nodes, token, draft_probs=drafted)


class Backend:
    """One process's state. `logprobs` is the mode, and `speculation` the rule, if there is one."""

    def __init__(self, vocab: int, device: str, logprobs: str, speculation: str | None) -> None:
        self.logprobs, self.speculation = logprobs, speculation
        like = torch.empty((0, vocab), dtype=torch.float32, device=device)
        self._kernels = {(vocab, like.dtype): Kernels(like, logprobs, speculation)}

    def kernels(self, logits: torch.Tensor) -> Kernels:
        key = logits.shape[-1], logits.dtype
        if key not in self._kernels:
            logger.warning(
                "sampling_rt loads more modules now, for logits of width %d and %s, "
                "which the model's config did not announce",
                *key,
            )
            self._kernels[key] = Kernels(logits, self.logprobs, self.speculation)
        return self._kernels[key]

    @functools.cached_property
    def _seeds(self) -> random.Random:
        """The same on the ranks that share a batch, and different on data-parallel replicas.

        SGLang gives torch one seed on all ranks, but only after the sampler is made.
        """
        parallel = ENGINE.hook("sglang.srt.runtime_context:get_parallel")()
        return random.Random(f"{torch.initial_seed()} {parallel.dp_rank} {parallel.attn_dp_rank}")

    def draw(self, info: Any, positions: torch.Tensor) -> dict[str, Any]:
        """The keywords that draw for a SamplingBatchInfo, which has seeds in deterministic mode."""
        if info.sampling_seed is None:
            return chain(info) | {"seed": self._seeds.getrandbits(63), "position": 0}
        return chain(info) | {"seed": info.sampling_seed, "position": positions}


def chain(info: Any) -> dict[str, Any]:
    """A batch's parameters. SGLang gives a greedy request a top-k of 1."""
    return {
        "temperature": info.temperatures.view(-1),
        "top_k": info.top_ks,
        "top_p": info.top_ps,
        "min_p": info.min_ps,
    }


def logits_of(output: Any) -> torch.Tensor:
    """The logits of a LogitsProcessorOutput. Under --enable-dp-lm-head they may be transposed."""
    if output.next_token_logits.stride(1) != 1:
        output.next_token_logits = output.next_token_logits.contiguous()
    return output.next_token_logits
