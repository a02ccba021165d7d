"""An SGLang plug-in for the tests. It supplies what the CUDA wheel lacks on a CPU, and writes each
step's logits, parameters and tokens to the folder that RECORD_STEPS_IN names.
"""

import itertools
import os
import sys
from pathlib import Path
from types import ModuleType

import torch


def stand_in(name, **attributes):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(attributes)


def use_triton_kernels():
    """SGLang has Triton kernels for its trees on Intel's GPUs, which Triton can interpret."""
    stand_in("sgl_kernel.speculative", reconstruct_indices_from_tree_mask=None)
    from sglang.kernels.ops.speculative import cache_locs, reconstruct_tree, spec_tree

    cache_locs._is_xpu = reconstruct_tree._is_xpu = spec_tree._is_xpu = True


def attend_in_trees(extend, backend, q, k, v, layer, batch, *args, **kwargs):
    """The torch back end knows no trees. A node sees its request's text and its own ancestors."""
    if not batch.forward_mode.is_target_verify():
        return extend(backend, q, k, v, layer, batch, *args, **kwargs)
    pool, nodes = backend.token_to_kv_pool, batch.spec_info.draft_token_num
    keys, values = pool.get_key_buffer(layer.layer_id), pool.get_value_buffer(layer.layer_id)
    keys[batch.out_cache_loc] = k.view(-1, *keys.shape[1:])
    values[batch.out_cache_loc] = v.view(-1, *values.shape[1:])
    lengths = (batch.seq_lens + nodes).tolist()
    masks = batch.spec_info.custom_mask.split([nodes * length for length in lengths])
    queries = q.view(len(lengths), nodes, layer.tp_q_head_num, -1)
    attended = []
    for query, slot, length, mask in zip(
        queries, batch.req_pool_indices, lengths, masks, strict=False
    ):
        places = backend.req_to_token_pool.req_to_token[slot, :length]
        by_head = [part.transpose(0, 1) for part in (query, keys[places], values[places])]
        heads = torch.nn.functional.scaled_dot_product_attention(
            *by_head, mask.view(nodes, length), scale=layer.scaling, enable_gqa=True
        )
        attended.append(heads.transpose(0, 1).flatten(1))
    return torch.cat(attended)


steps = itertools.count()


def record(info, **arrays):
    chain = {"temperature": info.temperatures.view(-1), "top_k": info.top_ks}
    chain |= {"top_p": info.top_ps, "min_p": info.min_ps}
    torch.save(chain | arrays, Path(os.environ["RECORD_STEPS_IN"], f"{next(steps):06}.pt"))


def record_sampled(tokens, runner, output, batch):
    record(batch.sampling_info, logits=output.next_token_logits, tokens=tokens.long())


def record_verified(result, worker, batch, *args, **kwargs):
    tree = batch.spec_info
    if batch.forward_mode.is_decode():
        shape = tree.retrieve_index.shape
        is_emitted = torch.arange(shape[1]) < result.accept_lens[:, None]
        record(
            batch.sampling_info,
            target_logits=result.logits_output.next_token_logits.view(*shape, -1),
            draft_tokens=tree.draft_token.view(shape),
            first_children=tree.retrieve_next_token,
            next_siblings=tree.retrieve_next_sibling,
            tokens=result.next_token_ids.view(shape).where(is_emitted, -1),
        )


def register():
    from sglang.srt.arg_groups.choices import DETERMINISTIC_ATTENTION_BACKEND_CHOICES
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    stand_in("vllm._custom_ops", rotary_embedding=None)
    use_triton_kernels()
    # Deterministic mode's own attention and matrix products need a GPU.
    DETERMINISTIC_ATTENTION_BACKEND_CHOICES.append("torch_native")
    HookRegistry.register(
        "sglang.srt.batch_invariant_ops.enable_batch_invariant_mode", lambda: None, HookType.REPLACE
    )
    HookRegistry.register(
        "sglang.srt.layers.attention.torch_native_backend.TorchNativeAttnBackend.forward_extend",
        attend_in_trees,
        HookType.AROUND,
    )
    if "RECORD_STEPS_IN" in os.environ:
        for target, hook in (
            ("model_executor.model_runner.ModelRunner.sample", record_sampled),
            ("speculative.ngram_worker.NGRAMWorker.forward_batch_generation", record_verified),
        ):
            HookRegistry.register(f"sglang.srt.{target}", hook)
