"""A user's own logits processor."""

import torch
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor


class BanMultiples(LogitsProcessor):
    """Bans the multiples of `extra_args["multiple"]`, and halves the other logits."""

    def __init__(self, vllm_config=None, req_states=None):
        self.staged, self.multiples = {}, {}

    def add_request(self, req_idx, sampling_params):
        self.staged[req_idx] = (sampling_params.extra_args or {}).get("multiple")
        return self.staged[req_idx] is not None

    def apply_staged_writes(self):
        self.multiples = dict(self.staged)

    def apply(self, logits, ctx):
        logits = logits.clone()
        for row, slot in enumerate(ctx.expanded_idx_mapping.tolist()):
            if multiple := self.multiples.get(slot):
                logits[row] /= 2
                logits[row, ::multiple] = -torch.inf
        return logits
