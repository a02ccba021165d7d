"""Lets vLLM's CUDA wheel run on a CPU, with torch in place of the CPU wheel's compiled ops.

`install` is a vLLM plug-in.
"""

import torch

from tools.bench_vllm import use_interpreter

ENVIRONMENT = {
    "VLLM_TARGET_DEVICE": "cpu",
    "VLLM_USE_V2_MODEL_RUNNER": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
}


def write_cache(key, value, key_cache, value_cache, slots, *args, **options):
    used = slots >= 0
    size = key_cache.shape[2]
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache[slots[used] // size, :, slots[used] % size] = new[: len(slots)][used]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, block_table, **rest):
    starts, size = query_start_loc.tolist(), key_cache.shape[2]
    for row, length in enumerate(seq_lens.tolist()):
        own = slice(starts[row], starts[row + 1])
        blocks = block_table[row, : -(-length // size)]
        keys, values = (
            cache[blocks].transpose(0, 1).flatten(1, 2)[None, :, :length]
            for cache in (key_cache, value_cache)
        )
        queries = query[own].transpose(0, 1)[None]
        visible = torch.arange(length) <= torch.arange(length - queries.shape[2], length)[:, None]
        output[own] = torch.nn.functional.scaled_dot_product_attention(
            queries, keys, values, visible, scale=rest["scale"], enable_gqa=True
        )[0].transpose(0, 1)


def install():
    use_interpreter()
    from vllm import _custom_ops as ops
    from vllm.model_executor.layers import utils
    from vllm.v1.worker.gpu import structured_outputs
    from vllm.v1.worker.gpu.sample import penalties

    torch.ops._C.init_cpu_memory_env = lambda nodes: None
    ops.cpu_attn_get_scheduler_metadata = lambda **options: None
    ops.cpu_attn_reshape_and_cache = write_cache
    ops.cpu_attention_with_kv_cache = attend
    utils.check_cpu_sgl_kernel = lambda *args: False
    # The interpreter's time goes by the number of blocks.
    penalties.PENALTIES_BLOCK_SIZE = structured_outputs.GRAMMAR_BITMASK_BLOCK_SIZE = 2**16
