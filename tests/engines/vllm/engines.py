"""Starts vLLM on SmolLM2, in this process."""

import contextlib
import gc

import pytest
from vllm import LLM

from sampling_rt.vllm import _hooks

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WORKER = "sampling_rt.vllm.Worker"


@contextlib.contextmanager
def engine(worker=WORKER, **options):
    """In f32, so that the logits hardly depend on the batch."""
    settings = {
        "dtype": "float32",
        "enforce_eager": True,
        "compilation_config": {"custom_ops": ["none"]},
        "kernel_config": {"enable_jit_warmup": False},
        "kv_cache_memory_bytes": 2**28,
        "max_model_len": 128,
        "max_num_seqs": 24,
        "enable_prefix_caching": False,
        "max_logprobs": -1,
        "generation_config": "vllm",
    }
    with pytest.MonkeyPatch.context() as patch:
        # A worker has its process to itself, but here the next engine must find this as it was.
        patch.setattr(_hooks.prompt_logprob, "compute_topk_scores", _hooks.compute_topk_scores)
        llm = LLM(MODEL, worker_cls=worker, **settings | options)
        try:
            yield llm
        finally:
            llm.llm_engine.engine_core.shutdown()
            del llm
            gc.collect()


def runner_of(llm):
    return llm.collective_rpc(lambda worker: worker.model_runner)[0]


def assert_same_logprobs(ours, theirs):
    assert (ours is None) == (theirs is None)
    for found, expected in zip(ours or [], theirs or [], strict=True):
        assert (found or {}).keys() == (expected or {}).keys()
        for token, entry in (expected or {}).items():
            assert found[token].logprob == pytest.approx(entry.logprob, abs=1e-4)
            # Tokens far down the list can tie.
            assert found[token].rank == entry.rank or entry.rank > 100
