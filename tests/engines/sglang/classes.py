"""SGLang's own classes in this process, with no model and no server.

With SGLANG_TEST_DEVICE=cuda their tensors are on a GPU. SGLang is still imported as if there were
none, so that it needs no compiled kernel of its own.
"""

import contextlib
import os
import sys
from types import SimpleNamespace
from unittest import mock

import torch

import sampling_rt

with mock.patch("torch.cuda.is_available", lambda: False):
    import cpu_plugin

    cpu_plugin.use_triton_kernels()
    from sglang.srt.layers import sampler as stock
    from sglang.srt.plugins import load_plugins_by_group
    from sglang.srt.plugins.hook_registry import HookRegistry
    from sglang.srt.runtime_context import get_context, get_parallel
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
    from sglang.srt.sampling.sampling_params import SamplingParams
    from sglang.srt.speculative import eagle_info, eagle_utils, ngram_info  # noqa: F401

    from sampling_rt.sglang import _start

    register, _ = load_plugins_by_group("sglang.srt.plugins")["sampling_rt"]
    register()

DEVICE = os.environ.get("SGLANG_TEST_DEVICE", "cpu")
VOCAB = 2000
# The hook registry would replace a global that held the function itself.
UNHOOKED = SimpleNamespace(verify=eagle_utils.eagle_sample)


@contextlib.contextmanager
def engine(**options):
    """Gives SGLang these server arguments, and afterwards forgets all that the plug-in did."""
    if not torch.distributed.is_initialized():
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    group = SimpleNamespace(device_group=torch.distributed.group.WORLD, world_size=1)
    options = {"device": DEVICE, "sampling_backend": "pytorch"} | options
    torch.manual_seed(0)
    config = SimpleNamespace(vocab_size=VOCAB)
    with mock.patch("torch.cuda.is_available", lambda: False):
        arguments = get_context().override_server_args(_model_config=config, **options)
        arguments.install()
    try:
        with get_parallel().override(tp_group=group, dp_rank=None, attn_dp_rank=0):
            yield
    finally:
        arguments.restore()
        _start._start.cache_clear()
        HookRegistry.reset()
        for name, module in list(sys.modules.items()):
            if name.startswith("sglang.") and "eagle_sample" in vars(module):
                module.eagle_sample = UNHOOKED.verify


def start():
    return stock.create_sampler("sampling_rt")


@contextlib.contextmanager
def serving():
    """Fails a step that asks for a module which start-up did not, or that waits for the GPU."""
    counts = sampling_rt.stats()
    specs = sampling_rt.manifest()
    if DEVICE == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        if DEVICE == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert sampling_rt.manifest() == specs
    assert all(sampling_rt.stats()[name] == counts[name] for name in ("built", "reused"))


class Batch(SimpleNamespace):
    """What the samplers read of a ScheduleBatch."""


def batch_info(*requests):
    """Each request has the fields of SamplingParams, and perhaps a `mask` mode or a `processor`."""
    reqs = []
    for request in map(dict, requests):
        mask, processor = request.pop("mask", None), request.pop("processor", None)
        parameters = SamplingParams(**request)
        parameters.normalize(None)
        reqs.append(
            SimpleNamespace(
                sampling_params=parameters,
                return_sampling_mask=mask is not None,
                sampling_logprobs_mode=mask,
                custom_logit_processor=processor,
            )
        )
    info = SamplingBatchInfo.from_schedule_batch(Batch(reqs=reqs, device=DEVICE), VOCAB)
    info.penalizer_orchestrator = None
    return info


def chain_of(info):
    chain = {"temperature": info.temperatures.view(-1), "top_k": info.top_ks}
    return chain | {"top_p": info.top_ps, "min_p": info.min_ps, "chain": "joint"}


def random_logits(*shape, seed=0, width=VOCAB):
    return 3 * torch.randn(*shape, width, generator=torch.Generator().manual_seed(seed)).to(DEVICE)


def laid_out(logits, layout):
    """A copy: dense, cut from the rows of a padded vocabulary, or gathered by columns."""
    if layout == "padded":
        return torch.nn.functional.pad(logits, (0, 48), value=99)[:, :-48]
    return logits.T.contiguous().T if layout == "transposed" else logits.clone()


LAYOUTS = ["padded", "transposed"]
SAMPLED = [
    {},
    {"temperature": 0.7, "top_p": 0.9},
    {"temperature": 1.3, "top_k": 20},
    {"temperature": 1.5, "top_k": 8, "top_p": 0.6},
    {"temperature": 1.2, "min_p": 0.1},
]
