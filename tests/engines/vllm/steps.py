"""Single steps through vLLM's sampler classes and ours, on made-up logits and with no model."""

from types import SimpleNamespace

import torch
from processors import BanMultiples

from tools.bench_vllm import Runner

VOCAB = 1100
PROMPT = 6
THINK, END_THINK = 1001, 1002
CPU = torch.device("cpu")
MODES = ["raw_logprobs", "processed_logprobs", "raw_logits", "processed_logits"]
RULES = ["match", "rejection", "block"]


def runner(ours, slots, rule=None, draft_logits=None, drafts=2, dtype=torch.bfloat16, **options):
    """`draft_logits` are by request."""
    reasoning = SimpleNamespace(
        reasoning_start_token_ids=[THINK],
        reasoning_end_token_ids=[END_THINK],
        natural_reasoning_end_token_ids=[END_THINK],
    )
    return Runner(
        ours,
        slots,
        options.pop("vocab", VOCAB),
        CPU,
        dtype,
        drafts=drafts if rule else 0,
        draft_logits=draft_logits.flip(0) if rule in ("rejection", "block") else None,
        method="block" if rule == "block" else "standard",
        reasoning=reasoning,
        custom_logits_processors=[BanMultiples()],
        **options,
    )


def random_logits(*shape, seed=0):
    return 2 * torch.randn(*shape, VOCAB, generator=torch.Generator().manual_seed(seed))


def step(runner, requests, logits, histories, drafts=None):
    slots = runner.admit(requests, histories, PROMPT)
    return runner.sample(logits, runner.batch(slots, histories, drafts or [[]] * len(slots)))


def answers(output, requests):
    """What each request is sent: its tokens, and for each its ids, logprobs and rank."""
    lists = output.logprobs_tensors.tolists() if output.logprobs_tensors else None
    found = []
    for row, (request, count) in enumerate(zip(requests, output.num_sampled.tolist(), strict=True)):
        answer = {"tokens": output.sampled_token_ids[row, :count].tolist()}
        top = len(request.get("logprob_token_ids", ())) or request.get("logprobs")
        if top is not None:
            ids, logprobs, ranks, _ = lists.slice_request(row, count)
            width = 1 + (VOCAB if top == -1 else top)
            answer["ids"], answer["logprobs"] = (
                ids[:, :width].tolist(),
                logprobs[:, :width].tolist(),
            )
            answer["ranks"] = ranks.tolist()
        found.append(answer)
    return found
