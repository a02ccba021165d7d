"""What happens once the user has chosen the back end: checks, loading, and the verifier's hook."""

import functools
from typing import Any

from .._core import MOST_DRAFTS, MOST_NODES, Error
from . import ENGINE
from ._backend import Backend, logger
from ._sampler import Sampler

context = ENGINE.hook("sglang.srt.runtime_context")
envs = ENGINE.hook("sglang.srt.environ:envs")

# The algorithms whose workers verify with this function and nothing else.
_EAGLE_SAMPLE = "sglang.srt.speculative.eagle_utils:eagle_sample"
_ALGORITHMS = ("EAGLE", "EAGLE3", "FROZEN_KV_MTP", "STANDALONE", "NGRAM")


def create_sampler() -> Sampler:
    """SGLang calls this for the target model, and again for each draft model."""
    return Sampler(_start())


@functools.cache
def _start() -> Backend:
    settings = context.get_exec()
    if settings.deterministic.rl_on_policy_target is not None:
        raise Error("sampling_rt does not support --rl-on-policy-target, which samples in bfloat16")
    if settings.dllm.dllm_algorithm is not None:
        raise Error("sampling_rt does not support --dllm-algorithm, which replaces the sampler")
    speculation = _speculation(context.get_spec())

    model_config_of = ENGINE.hook("sglang.srt.arg_groups.model_override_base:model_config_of")
    vocab = model_config_of(context.get_server_args()).vocab_size
    is_raw = ENGINE.hook("sglang.srt.layers.sampler:SGLANG_RETURN_ORIGINAL_LOGPROB")
    device = context.get_device().device
    backend = Backend(vocab, device, "raw" if is_raw else "scaled", speculation)

    what = f"{vocab} tokens on {device}, {backend.logprobs} logprobs"
    if settings.deterministic.enable_deterministic_inference:
        what += ", deterministic mode (in place of pytorch)"
    if speculation is not None:
        _hook_verifier(backend)
        what += f", {context.get_spec().speculative_algorithm} verification"
    ENGINE.announce(logger, what)
    return backend


def _speculation(spec: Any) -> str | None:
    """The server's rule, or None if there is nothing for us to verify."""
    if spec.speculative_algorithm is None:
        return None
    if spec.speculative_algorithm not in _ALGORITHMS:
        logger.warning("sampling_rt leaves %s verification to SGLang", spec.speculative_algorithm)
        return None
    if envs.SGLANG_SIMULATE_ACC_LEN.get() > 0:
        logger.warning("sampling_rt leaves verification to SGLang under SGLANG_SIMULATE_ACC_LEN")
        return None
    rule, most = "target_only", MOST_NODES
    if spec.speculative_use_rejection_sampling:
        rule = "block" if spec.speculative_use_block_verification else "rejection"
        most = MOST_DRAFTS + 1
    if spec.speculative_num_draft_tokens > most:
        raise Error(
            f"--speculative-num-draft-tokens is {spec.speculative_num_draft_tokens}, "
            f"but must be at most {most} for sampling_rt"
        )
    return rule


def _hook_verifier(backend: Backend) -> None:
    from ._verifier import verify

    hooks = ENGINE.hook("sglang.srt.plugins.hook_registry")
    stock = ENGINE.hook(_EAGLE_SAMPLE)
    hooks.HookRegistry.register(
        _EAGLE_SAMPLE.replace(":", "."), functools.partial(verify, backend), hooks.HookType.AROUND
    )
    hooks.HookRegistry.apply_hooks()
    # The registry raises nothing when it fails, and skips a function that it has wrapped before.
    if ENGINE.hook(_EAGLE_SAMPLE) is stock:
        raise Error(f"sampling_rt cannot hook {_EAGLE_SAMPLE}; has another plug-in hooked it?")
