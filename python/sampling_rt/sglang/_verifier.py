"""Verification in place of `eagle_sample`, which SGLang's EAGLE and n-gram workers call."""

from collections.abc import Callable
from typing import Any

import torch

from .._core import Error
from .._verify import VerifyResult
from . import ENGINE
from ._backend import SAMPLED_RULES, Backend, logits_of

get_parallel = ENGINE.hook("sglang.srt.runtime_context:get_parallel")
get_spec = ENGINE.hook("sglang.srt.runtime_context:get_spec")
is_dp_attention_enabled = ENGINE.hook("sglang.srt.layers.dp_attention:is_dp_attention_enabled")
sanitize_nan_logits = ENGINE.hook("sglang.srt.utils.async_probe:sanitize_nan_logits")
apply_processors = ENGINE.hook("sglang.srt.layers.sampler:apply_custom_logit_processor")
apply_scaling_penalties = ENGINE.hook(
    "sglang.srt.sampling.penaltylib.repetition_penalty:apply_scaling_penalties"
)


def verify(
    backend: Backend,
    stock: Callable[..., Any],
    verify_input: Any,
    batch: Any,
    logits_output: Any,
    grammar_mask: Any = None,
    uno_target_max_top_k: int | None = None,
    *,
    watermark_state: Any = None,
    watermark_full_mask: bool = True,
) -> Any:
    """After `backend` and the function that it wraps, it takes and returns what that does."""
    if watermark_state is not None or uno_target_max_top_k is not None:
        raise Error("sampling_rt cannot verify with a watermark, or for UNO")
    if batch.forward_mode.is_idle():
        return stock(verify_input, batch, logits_output)

    info, rows = batch.sampling_info, logits_of(logits_output)
    shape = len(batch.seq_lens), verify_input.draft_token_num
    logits = rows.view(*shape, -1)
    _prepare(rows, logits, info, grammar_mask)

    rule, keywords = _rule_for(backend, info, has_drafts=shape[1] > 1)
    keywords |= {"temperature": 0} if info.is_all_greedy else backend.draw(info, batch.seq_lens)
    drafts = verify_input.draft_token.view(shape)
    if rule in SAMPLED_RULES:
        drafts = drafts[:, 1:]
        keywords |= {"draft_probs": verify_input.draft_probs, "draft_normalized": True}
    else:
        keywords["first_children"] = verify_input.retrieve_next_token
        keywords["next_siblings"] = verify_input.retrieve_next_sibling
    result = backend.kernels(rows).verify[rule](logits, drafts, token_dtype="int32", **keywords)

    outputs = _by_row(result, verify_input)
    group = get_parallel().attn_tp_group if is_dp_attention_enabled() else get_parallel().tp_group
    if group.world_size > 1 and not info.is_all_greedy:
        # Ranks that accepted different drafts would hang in their next collective.
        for output in outputs:
            group.broadcast(output, src=0)
    return outputs


def _prepare(rows: torch.Tensor, logits: torch.Tensor, info: Any, grammar_mask: Any) -> None:
    """Applies SGLang's dense edits in place, since it computes the logprobs from these rows.

    `logits` is their view as requests x nodes x vocab, so one row of edits serves every node.
    """
    sanitize_nan_logits(rows, "sampling_rt: the target's logits")
    if info.acc_additive_penalties is not None:
        logits.add_(info.acc_additive_penalties[:, None])
    if info.acc_scaling_penalties is not None:
        apply_scaling_penalties(logits, info.acc_scaling_penalties[:, None])
    if info.logit_bias is not None:
        logits.add_(info.logit_bias[:, None])
    if grammar_mask is not None:
        grammar_mask.apply(rows)
    if info.has_custom_logit_processor:
        apply_processors(rows, info, logits.shape[1])


def _rule_for(backend: Backend, info: Any, has_drafts: bool) -> tuple[str, dict[str, Any]]:
    """A rule and its keywords. With its thresholds off, "target_only" gives way to "match".

    Those two accept equally often, but only under "match" does a request's text not depend on its
    drafts, and n-gram drafts come from what other requests have said.
    """
    if info.is_all_greedy or not has_drafts:
        return "match", {}
    if backend.speculation in SAMPLED_RULES:
        return backend.speculation, {}
    spec = get_spec()  # An operator may change the thresholds while the server runs.
    single, acc = spec.speculative_accept_threshold_single, spec.speculative_accept_threshold_acc
    if single == acc == 1:
        return "match", {}
    return "target_only", {"threshold_single": single, "threshold_acc": acc}


def _by_row(result: VerifyResult, verify_input: Any) -> tuple[torch.Tensor, ...]:
    """The token that follows each row of the logits, each request's count, and its rows."""
    depth = verify_input.max_tree_depth
    path = result.path[:, :depth]
    rows = (path + verify_input.retrieve_index[:, :1]).int().masked_fill_(path < 0, -1)
    # The -1s that end a path write to one more element, which is cut off.
    following = result.tokens.new_zeros(result.tokens.numel() + 1)
    following[rows] = result.tokens[:, :depth]
    return following[:-1], result.accepted + 1, rows
