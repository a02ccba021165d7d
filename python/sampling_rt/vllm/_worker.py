"""The worker that puts our samplers in vLLM's model runner."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from .._core import MOST_DRAFTS, Error
from . import _hooks
from ._hooks import ENGINE
from ._prompt import score_prompt
from ._sampler import Sampler, replace

_StockWorker = ENGINE.hook(
    "vllm.v1.worker.cpu_worker:CPUWorker"
    if _hooks.platform.is_cpu()
    else "vllm.v1.worker.gpu_worker:Worker"
)


def _replaces_the_draw(runner: Any) -> str | None:
    """The feature of this engine, if any, that only vLLM's own samplers have."""
    speculation = runner.vllm_config.speculative_config
    if runner.vllm_config.watermark_config is not None:
        return "watermarking"
    if type(runner.sampler) is not _hooks.Sampler:
        return f"the model's own sampler, {type(runner.sampler).__name__}"
    if speculation is None:
        return None
    if type(runner.rejection_sampler) is not _hooks.RejectionSampler:
        return f"the model's own verifier, {type(runner.rejection_sampler).__name__}"
    if speculation.rejection_sample_method not in ("standard", "block"):
        return f"rejection_sample_method={speculation.rejection_sample_method}"
    if speculation.num_speculative_tokens > MOST_DRAFTS:
        return f"num_speculative_tokens above {MOST_DRAFTS}"
    return None


def install(runner: Any) -> None:
    """Replaces the samplers of a runner that has loaded its model, and loads every module."""
    if runner.sampler is None:  # It pools, or is an early stage of a pipeline.
        return
    if feature := _replaces_the_draw(runner):
        _hooks.logger.warning("sampling_rt leaves all sampling to vLLM, because of %s", feature)
        return
    runner.sampler, runner.rejection_sampler = replace(
        runner.sampler,
        runner.rejection_sampler,
        runner.model_config.head_dtype,
        getattr(runner.speculator, "draft_logits", None),
    )
    modules = runner.sampler.modules
    _hooks.prompt_logprob.compute_topk_scores = functools.partial(score_prompt, modules)
    loaded = ", ".join(f"{spec['op']} {spec['dtype']}" for spec in modules.specs)
    ENGINE.announce(_hooks.logger, f"loaded {loaded}")


class Worker(_StockWorker):  # type: ignore[misc, valid-type]
    """vLLM's worker for NVIDIA GPUs or for the CPU, with sampling_rt as its sampler."""

    def load_model(self, *args: Any, **options: Any) -> None:
        if not (_hooks.platform.is_cuda() or _hooks.platform.is_cpu()):
            raise Error(
                f"sampling_rt needs an NVIDIA GPU or the CPU, not {_hooks.platform.device_name}"
            )
        if not self.use_v2_model_runner:
            raise Error(
                "sampling_rt needs vLLM's default model runner, V2, and this engine has V1; "
                "unset VLLM_USE_V2_MODEL_RUNNER, or see vLLM's log for the feature that needs V1"
            )
        super().load_model(*args, **options)
        try:
            install(self.model_runner)
        except AttributeError as error:
            raise ENGINE.mismatch(f"sampling_rt needs what this vLLM lacks ({error})") from error

    def determine_available_memory(self) -> Any:
        with self._rehearsing():
            return super().determine_available_memory()

    def compile_or_warm_up_model(self) -> Any:
        with self._rehearsing():
            return super().compile_or_warm_up_model()

    @contextlib.contextmanager
    def _rehearsing(self) -> Iterator[None]:
        sampler = self.model_runner.sampler
        if not isinstance(sampler, Sampler):
            yield
            return
        sampler.slots.rehearsing = True
        try:
            yield
        finally:
            sampler.slots.rehearsing = False
