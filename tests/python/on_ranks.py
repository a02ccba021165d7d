"""What each rank does in test_distributed.py. Usage: on_ranks.py STORE DEVICE CHECK..."""

import datetime
import os
import random
import sys

import numpy as np
import pytest
import torch
import torch.distributed as dist

import sampling_rt
from sampling_rt import distributed

VOCAB = 3001
RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
FIELDS = (*sampling_rt.ScoreResult._fields, "tokens")


def own_columns(whole, rng):
    """Cut anywhere, so some shards may be empty."""
    cuts = sorted(rng.choice([0, rng.randrange(VOCAB), 1024]) for _ in range(RANKS - 1))
    starts = [0, *cuts, whole.shape[-1]]
    return whole[..., starts[RANK] : starts[RANK + 1]]


def padded_logits(*rows):
    """Few distinct values, so ties span shards."""
    whole = torch.full((*rows, VOCAB + 71), torch.nan)
    whole[..., :VOCAB] = (torch.randn(*rows, VOCAB) * 4).round() / 2
    return whole.bfloat16()


def request(batch, rng):
    """Some of every feature, by row or by slot."""
    slots = batch + 2 if rng.random() < 0.3 else batch

    def ids(width):
        return torch.randint(-1, VOCAB, (slots, width))

    features = [
        {"temperature": torch.rand(slots).mul(4).floor() / 2},
        {"top_p": torch.rand(slots) * 0.7 + 0.3},
        {"min_p": 0.01},
        {"chain": rng.choice(["vllm", "llamacpp", "joint"])},
        {"ties": rng.choice(["all", "top_k"]), "exact_top_k": rng.random() < 0.5},
        {"bitmask": torch.randint(-(2**31), 2**31, (batch, 94), dtype=torch.int32)},
        {"logit_bias": rng.choice([{VOCAB - 1: 9.0}, (ids(40), torch.randn(slots, 40) * 5)])},
        {"prompt_tokens": ids(900), "output_tokens": ids(700), "repetition_penalty": 1.3},
        {"output_tokens": ids(2000), "frequency_penalty": torch.randn(slots)},
        {"allowed_tokens": ids(500), "banned_tokens": ids(300)},
        {"logprobs": 7, "logprobs_mode": rng.choice(["raw", "scaled", "processed", "processed"])},
        {"kept": 20},
    ]
    options = {"vocab": VOCAB, "top_k": torch.randint(1, 41, (slots,))}
    for feature in features:
        options |= feature if rng.random() < 0.35 else {}
    if "logprobs" in options:
        options["entropy"] = True
    if slots != batch:
        options["slots"] = torch.randint(-1, slots, (batch,))
    return options


def outputs(function, logits, batch, options):
    status = torch.full((batch,), -1, dtype=torch.int32)
    draws = (options["draws"],) if "draws" in options else ()
    mask = {"kept_bitmask": torch.ones(batch, *draws, 94, dtype=torch.int32)}
    mask = mask if "kept" in options else {}
    result = function(logits, status=status, **options, **mask)
    named = [getattr(result, name, None) for name in FIELDS]
    arrays = [result] if isinstance(result, torch.Tensor) else named
    return [
        array.numpy().tobytes() for array in [*arrays, status, *mask.values()] if array is not None
    ]


def random_requests():
    gathers, all_to_alls = [], []
    real_gather, real_all_to_all = dist.all_gather_into_tensor, dist.all_to_all_single
    dist.all_gather_into_tensor = lambda *given: gathers.append(real_gather(*given))
    dist.all_to_all_single = lambda *given: all_to_alls.append(real_all_to_all(*given))
    trials = 40
    for trial in range(trials):
        rng = random.Random(trial)
        torch.manual_seed(trial)
        batch = rng.choice([1, 2, 5, 19])
        whole = padded_logits(batch)
        whole[0, 7] = rng.choice([0, 0, torch.nan, torch.inf])
        shard = own_columns(whole, rng)
        options = request(batch, rng) | {"seed": trial, "position": torch.arange(batch)}
        if trial % 5 == 0:
            options |= {"draws": 3, "row_indices": torch.randint(-1, batch, (batch,))}
        expected = outputs(sampling_rt.sample, whole, batch, options)
        assert outputs(distributed.sample, shard, batch, options) == expected, trial
        options["top_k_bound"] = 40
        assert outputs(distributed.sample, shard, batch, options) == expected, trial
    dist.all_gather_into_tensor, dist.all_to_all_single = real_gather, real_all_to_all
    assert len(gathers) == 2 * trials
    assert 1.1 * trials < len(all_to_alls) < 1.5 * trials, "most bounded calls take candidates"


def extra_stages_and_history():
    """Only the history leaves the route by candidates open."""
    torch.manual_seed(0)
    whole = padded_logits(7)
    shard = own_columns(whole, random.Random(0))
    text = whole[:, :VOCAB].topk(3).indices.gather(1, torch.randint(3, (7, 20)))
    plain = {"vocab": VOCAB, "top_k": 30, "kept": 30}
    plain |= {"seed": 2, "position": 9, "xtc_probability": 0.0}
    plain |= {"logprobs": 3, "logprobs_mode": "processed", "output_tokens": text}
    history = [
        {"dry_multiplier": 2.0, "dry_allowed_length": 1, "dry_breakers": text[:, :1]},
        {"no_repeat_ngram_size": 2},
        {"presence_penalty": 3.0, "penalty_last_n": 2},
    ]
    stages = [
        {"typical_p": 0.4, "xtc_probability": 0.5, "xtc_threshold": 0.05},
        {"top_n_sigma": 1.0, "dynatemp_range": 0.5},
        {"min_keep": 40},
    ]
    for more in [*history, *stages]:
        options = plain | more
        expected = outputs(sampling_rt.sample, whole, 7, options)
        assert expected != outputs(sampling_rt.sample, whole, 7, plain)
        assert outputs(distributed.sample, shard, 7, options) == expected, more
        tokens = {"tokens": sampling_rt.sample(whole, **options).tokens}
        scores = outputs(sampling_rt.score, whole, 7, options | tokens)
        assert outputs(distributed.score, shard, 7, options | tokens) == scores, more
        if more in history:
            for route in ("rows", "candidates"):
                assert outputs(distributed.sample, shard, 7, options | {"route": route}) == expected
        else:
            with pytest.raises(ValueError, match="an extra stage or min_keep is on"):
                distributed.sample(shard, route="candidates", **options)


def scores_and_gradients():
    for trial, rows in enumerate([(1,), (2, 7), (0,)]):
        torch.manual_seed(trial)
        whole = padded_logits(*rows).float().requires_grad_()
        shard = own_columns(whole.detach(), random.Random(trial)).clone().requires_grad_()
        tokens = torch.randint(-1, VOCAB, (*rows, 3))
        options = {"vocab": VOCAB, "temperature": 0.7, "logprobs_mode": "scaled", "entropy": True}
        expected = sampling_rt.score(whole, tokens, logprobs=2, **options)
        result = distributed.score(shard, tokens, logprobs=2, **options)
        torch.testing.assert_close(tuple(result)[:5], tuple(expected)[:5], rtol=0, atol=0)
        weights = torch.randn(tokens.shape)
        for scored in (expected, result):
            ((scored.logprob * weights).sum() - scored.entropy.sum()).backward()
        assert torch.equal(shard.grad, own_columns(whole.grad, random.Random(trial)))


def calls_with_no_seed():
    shard = torch.zeros(64, 500)
    for route in ("rows", "candidates"):
        first, second = (distributed.sample(shard, top_k=99, route=route) for _ in range(2))
        everyone = torch.empty(RANKS * 64, dtype=torch.int64)
        dist.all_gather_into_tensor(everyone, first)
        assert torch.equal(everyone, first.repeat(RANKS)) and not torch.equal(first, second)


def disagreements():
    last = RANK == RANKS - 1
    shard = torch.zeros(3, 77)
    for message, call in {
        "the shard's rows": lambda: distributed.sample(shard[last:], temperature=0),
        "the shard's dtype": lambda: distributed.sample(shard.half() if last else shard),
        "top_k is 5 on rank 0, and 6": lambda: distributed.sample(shard, top_k=5 + last),
        "logprobs is None": lambda: distributed.sample(shard, logprobs=2 if last else None),
        "vocab is 70": lambda: distributed.Sampler(vocab=70 + last, dtype="f32", width=77),
        "top_p is 0.5": lambda: distributed.Sampler(vocab=70, dtype="f32", width=77).bind(
            top_p=0.9 if last else 0.5
        ),
    }.items():
        with pytest.raises(ValueError, match=f"the ranks disagree: {message}"):
            call()
    with pytest.raises(ValueError, match="vocab is 9999"):
        distributed.sample(shard, vocab=9999)
    with pytest.raises(ValueError, match="set top_k_bound"):
        distributed.sample(shard, route="candidates")
    assert distributed.sample(shard, temperature=0).tolist() == [0, 0, 0]


def a_refused_gradient():
    """Ranks that get no row raise too."""
    shard, tokens = torch.zeros(1, 9, requires_grad=True), torch.tensor([1])
    options = {"logprobs_mode": "scaled", "repetition_penalty": 1.2, "output_tokens": tokens[None]}
    with pytest.raises(ValueError, match="repetition_penalty"):
        distributed.score(shard, tokens, **options).logprob.sum().backward()


def numpy_arguments():
    whole = torch.eye(2 * RANKS)
    out, indices = np.full(2, RANK), np.array([3, 0])
    shard = whole.chunk(RANKS, 1)[RANK]
    distributed.sample(shard, temperature=np.zeros(2), row_indices=indices, out=out)
    assert out.tolist() == [3, 0]


def dtensors_of_like_widths():
    """Only the last rank's width differs between the two."""
    from torch.distributed.tensor import Shard, distribute_tensor

    mesh = dist.init_device_mesh("cpu", (RANKS,))
    for columns in (10 * RANKS - 1, 10 * RANKS):
        logits = distribute_tensor(torch.arange(columns).float()[None], mesh, [Shard(1)])
        assert distributed.sample(logits, temperature=0).tolist() == [columns - 1]
    with pytest.raises(ValueError, match="sharded on its last dimension"):
        distributed.sample(distribute_tensor(torch.eye(RANKS), mesh, [Shard(0)]))


def a_pinned_sampler():
    """On a GPU, each route also replays in a graph."""
    torch.manual_seed(0)
    whole = padded_logits(6).to(DEVICE)
    shard = own_columns(whole, random.Random(0))
    top_k = torch.tensor([1, 5, 50, 50, 9, 50], device=DEVICE)
    position = torch.zeros(6, dtype=torch.int64, device=DEVICE)
    options = {"top_k": top_k, "top_p": 0.95, "seed": 5, "position": position}
    for route in ("rows", "candidates"):
        sampler = distributed.Sampler(
            vocab=VOCAB, dtype="bf16", width=shard.shape[-1], top_k_bound=50, route=route
        ).bind(**options)
        assert sampler.spec["sharded"] and sampler.spec in sampling_rt.manifest()["specs"]
        tokens = sampler(shard)
        if DEVICE == "cuda":
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                tokens = sampler(shard)
        for _ in range(3):
            position += 1
            whole.copy_(padded_logits(6))
            if DEVICE == "cuda":
                graph.replay()
            else:
                tokens = sampler(shard)
            expected = sampling_rt.sample(whole, vocab=VOCAB, draw_version=2, **options)
            assert torch.equal(tokens, expected)


def a_graph_with_no_seed():
    shard = torch.zeros(64, VOCAB, dtype=torch.bfloat16, device=DEVICE)
    for route in ("rows", "candidates"):
        distributed.sample(shard, top_k=50, route=route)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            tokens = distributed.sample(shard, top_k=50, route=route)
            with pytest.raises(ValueError, match="before the capture"):
                distributed.sample(shard[:9], top_k=50, route=route)
        graph.replay()
        first = tokens.clone()
        graph.replay()
        assert tokens.max() < 50 and not torch.equal(tokens, first)


@torch.no_grad()
def a_model_with_a_divided_head():
    from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(os.environ["MODEL"])
    model = AutoModelForCausalLM.from_pretrained(os.environ["MODEL"], dtype=torch.float32)
    mesh = dist.init_device_mesh("cpu", (RANKS,))
    parallelize_module(model, mesh, {"lm_head": ColwiseParallel(use_local_output=False)})

    def text(sample, **options):
        ids, cache, drawn = torch.tensor([tokenizer.encode("Once upon a time")] * 3), None, []
        for position in range(10):
            output = model(ids, past_key_values=cache, logits_to_keep=1)
            logits, cache = output.logits[:, -1], output.past_key_values
            assert logits.to_local().shape[-1] < logits.shape[-1]
            ids = sample(logits, seed=11, position=position, **options)[:, None]
            drawn.append(ids)
        return tokenizer.batch_decode(torch.cat(drawn, 1))

    def unsharded(logits, **options):
        return sampling_rt.sample(logits.full_tensor(), **options)

    for options in ({"top_p": 0.95}, {"top_k": 40}):
        texts = text(distributed.sample, **options)
        assert texts == text(unsharded, **options) and len(set(texts)) == 3


if __name__ == "__main__":
    store, DEVICE, *checks = sys.argv[1:]
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(
        "nccl" if DEVICE == "cuda" else "gloo",
        init_method=f"file://{store}",
        rank=RANK,
        world_size=RANKS,
        timeout=datetime.timedelta(seconds=120),
    )
    for check in checks:
        globals()[check]()
        print(f"{check} passed on rank {RANK}\n", end="", flush=True)
    dist.destroy_process_group()
