#!/usr/bin/env python3
"""Times a step of vLLM's own samplers and of the plug-in's, on the same state and with no engine.

Exits 1 if they disagree, if ours is the slower in any cell, or if it takes more than a third of
vLLM's time as a geometric mean. `--cpu` runs a tiny grid through Triton's interpreter, to check
this script; its times mean nothing, and are not judged.
"""

import argparse
import dataclasses
import math
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

import sampling_rt

LIMIT = 1 / 3
TOLERANCE = 1e-4
DRAFTS = 3
PROMPT, OUTPUT = 500, 200

_PLAIN: dict[str, Any] = {"temperature": 0.8, "top_k": 50, "top_p": 0.9}
_PENALTIES = {"repetition_penalty": 1.1, "frequency_penalty": 0.3, "presence_penalty": 0.5}
_MIXED: list[dict[str, Any]] = [
    {"temperature": 0.7, "top_p": 0.95, "seed": 1},
    {"temperature": 0},
    _PLAIN,
    {"temperature": 1.0},
    {"temperature": 0.9, "min_p": 0.05},
    {"top_k": 20, "logit_bias": {5: 2.0, 9: -100.0}, "min_tokens": 1000, "stop_token_ids": [2]},
]


@dataclasses.dataclass(frozen=True)
class Kind:
    """A batch's requests take these parameters in turn."""

    requests: list[dict[str, Any]]
    drafts: int = 0
    sampled_drafts: bool = False


KINDS = {
    "plain": Kind([_PLAIN]),
    "mixed": Kind(_MIXED),
    "penalised": Kind([_PLAIN | _PENALTIES]),
    "logprobs": Kind([_PLAIN | {"logprobs": 5}]),
    "speculative, greedy drafts": Kind([_PLAIN], DRAFTS),
    "speculative, sampled drafts": Kind([_PLAIN], DRAFTS, sampled_drafts=True),
}


def use_interpreter() -> None:
    """Has vLLM run its kernels on the CPU, and makes up for what Triton's interpreter lacks."""
    os.environ.update(VLLM_TARGET_DEVICE="cpu", TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    import triton.language as tl
    import vllm.v1.worker.cpu.shm  # noqa: F401
    from triton.language.extra import libdevice
    from triton.runtime.interpreter import InterpreterBuilder
    from vllm.v1.sample.ops import topk_topp_sampler

    def widened(builder: Any, value: Any) -> Any:
        return builder.cast_impl(value, tl.float32) if value.dtype.scalar == tl.bfloat16 else value

    # It would compare numbers in bf16 by their bits.
    at_least = InterpreterBuilder.create_fcmpOGE
    InterpreterBuilder.create_fcmpOGE = lambda self, *pair: at_least(
        self, *(widened(self, value) for value in pair)
    )
    libdevice.isnan = lambda x: x != x
    libdevice.log1p = lambda x: tl.log(1 + x)
    topk_topp_sampler.HAS_TRITON = False  # It cannot run that kernel, so vLLM uses its torch code.


class Runner:
    """The part of vLLM's model runner that samples, with vLLM's samplers or with ours.

    `options` are those of vLLM's Sampler. With `drafts` it has a rejection sampler too.
    """

    def __init__(
        self,
        ours: bool,
        slots: int,
        vocab: int,
        device: torch.device,
        dtype: torch.dtype,
        drafts: int = 0,
        draft_logits: torch.Tensor | None = None,
        method: str = "standard",
        reasoning: object = None,
        **options: Any,
    ) -> None:
        from vllm.v1.worker.gpu.sample.sampler import Sampler
        from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler
        from vllm.v1.worker.gpu.states import RequestState

        from sampling_rt.vllm._sampler import replace

        self.device, self.draft_logits = device, draft_logits
        self.state = RequestState(slots, 1024, slots * (drafts + 1), drafts, vocab, device)
        config = SimpleNamespace(reasoning_config=reasoning)
        self.sampler = Sampler(config, slots, vocab, device, self.state, **options)
        self.verifier = None
        if drafts:
            speculation = SimpleNamespace(
                num_speculative_tokens=drafts,
                rejection_sample_method=method,
                enable_adaptive_verification=False,
                fly_entropy_threshold=0.3,
                fly_entropy_top_k=3,
            )
            self.verifier = RejectionSampler(self.sampler, speculation, device)
        if ours:
            self.sampler, self.verifier = replace(self.sampler, self.verifier, dtype, draft_logits)

    def admit(
        self, requests: Sequence[dict[str, Any]], histories: list[list[int]], prompt: int
    ) -> list[int]:
        """Replaces the requests, and returns their slots. Each history starts with its prompt."""
        from vllm.sampling_params import SamplingParams

        for name in list(self.state.req_id_to_index):
            self.state.remove_request(name)
        self.state.free_indices.sort()
        slots = []
        for row, (request, history) in enumerate(zip(requests, histories, strict=True)):
            self.state.add_request(str(row), prompt, history, len(history) - 1, 1)
            slots.append(self.state.req_id_to_index[str(row)])
            self.sampler.add_request(slots[-1], SamplingParams(max_tokens=None, **request))
        self.state.apply_staged_writes()
        self.sampler.apply_staged_writes()
        # As after a step: the outputs so far are no longer part of a prefill.
        self.state.prefill_len.np[:] = prompt
        self.state.apply_staged_writes()
        return slots

    def batch(self, slots: list[int], histories: list[list[int]], drafts: list[list[int]]) -> Any:
        """The InputBatch of a step of decoding."""
        from vllm.v1.worker.gpu.input_batch import InputBatch, InputBuffers

        def put(values: Any, dtype: torch.dtype = torch.int32) -> torch.Tensor:
            return torch.tensor(values, dtype=dtype, device=self.device)

        rows = np.array([len(own) + 1 for own in drafts])
        offsets = np.concatenate([[0], rows.cumsum()]).astype(np.int32)
        count, total = len(slots), int(offsets[-1])
        nodes = np.arange(total) - offsets[:-1].repeat(rows)
        starts = np.array([len(history) - 1 for history in histories])
        fed = [[history[-1], *own] for history, own in zip(histories, drafts, strict=True)]
        return dataclasses.replace(
            InputBatch.make_dummy(count, total, InputBuffers(count, total, self.device)),
            idx_mapping=put(slots, torch.int64),
            idx_mapping_np=np.array(slots, np.intp),
            expanded_idx_mapping=put(np.repeat(slots, rows), torch.int64),
            expanded_local_pos=put(nodes),
            num_draft_tokens=total - count,
            seq_lens=put(starts + rows),
            seq_lens_cpu_upper_bound=torch.tensor(starts + rows),
            input_ids=put(np.concatenate(fed)),
            positions=put(starts.repeat(rows) + nodes, torch.int64),
            logits_indices=put(np.arange(total), torch.int64),
            cu_num_logits=put(offsets),
            cu_num_logits_np=offsets,
        )

    def sample(self, logits: torch.Tensor, batch: Any) -> Any:
        if batch.num_draft_tokens and self.verifier is not None:
            return self.verifier(logits, batch, self.draft_logits, None)
        return self.sampler(logits, batch)


def model_like_logits(rows: int, vocab: int, device: torch.device) -> torch.Tensor:
    """A bell of unlikely tokens, and a few dozen likely ones that fall off as Zipf's law says."""
    logits = 2 * torch.randn(rows, vocab, device=device)
    likely = torch.rand(rows, vocab, device=device).topk(64).indices
    ranks = torch.arange(1, 65, device=device)
    heights = 18 - 2 * ranks.log() + 0.5 * torch.randn(rows, 64, device=device)
    return logits.scatter_(1, likely, heights).bfloat16()


class Cell:
    """The two runners, and the inputs that they share."""

    def __init__(self, kind: Kind, count: int, vocab: int, device: torch.device) -> None:
        torch.manual_seed(0)
        self.requests = [kind.requests[row % len(kind.requests)] for row in range(count)]
        self.logits = model_like_logits(count * (kind.drafts + 1), vocab, device)
        by_node = self.logits.view(count, kind.drafts + 1, vocab)
        proposed = (by_node[:, :-1] + 0.5 * torch.randn_like(by_node[:, :-1])).float()
        noise = -torch.empty_like(proposed).exponential_().log() if kind.sampled_drafts else 0
        self.drafts = (proposed / _PLAIN["temperature"] + noise).argmax(-1).tolist()
        # Each history ends in likely tokens, so that penalties change the greedy ones.
        histories = torch.randint(vocab, (count, PROMPT + OUTPUT), device=device)
        histories[:, -4:] = by_node[:, 0].topk(4).indices
        self.histories = histories.tolist()
        # vLLM gives out its slots from the last.
        draft_logits = proposed.flip(0).bfloat16() if kind.sampled_drafts else None
        self.runners = [
            Runner(ours, count, vocab, device, torch.bfloat16, kind.drafts, draft_logits)
            for ours in (False, True)
        ]

    def steps(self, changes: dict[str, Any]) -> list[Callable[[], Any]]:
        """vLLM's step and ours, with these changes to every request."""

        def step_of(runner: Runner) -> Callable[[], Any]:
            requests = [request | changes for request in self.requests]
            slots = runner.admit(requests, self.histories, PROMPT)
            batch = runner.batch(slots, self.histories, self.drafts)
            return lambda: runner.sample(self.logits, batch)

        return [step_of(runner) for runner in self.runners]

    def disagreement(self) -> str | None:
        """Compares the two on these requests made greedy, with logprobs."""
        theirs, ours = (step() for step in self.steps({"temperature": 0, "logprobs": 5}))
        if not torch.equal(theirs.num_sampled, ours.num_sampled):
            return "the numbers of tokens differ"
        nodes = torch.arange(theirs.sampled_token_ids.shape[1], device=self.logits.device)
        emitted = nodes < theirs.num_sampled[:, None]
        if not torch.equal(theirs.sampled_token_ids[emitted], ours.sampled_token_ids[emitted]):
            return "the greedy tokens differ"
        rows, expected, got = emitted.flatten(), theirs.logprobs_tensors, ours.logprobs_tensors
        if not torch.equal(expected.selected_token_ranks[rows], got.selected_token_ranks[rows]):
            return "the ranks differ"
        error = float((expected.logprobs[rows] - got.logprobs[rows]).abs().max())
        return None if error <= TOLERANCE else f"the logprobs differ by {error:.2g}"


def microseconds(steps: list[Callable[[], Any]], rounds: int, on_gpu: bool) -> list[float]:
    """The median of each, from its call on an idle GPU until its outputs are there.

    They take turns in bursts, so that a change of clocks falls on both. The first is a warm-up.
    """
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    times: list[list[float]] = [[] for _ in steps]
    for burst in range(rounds + 1):
        for step, own in zip(steps, times, strict=True):
            for _ in range(20 if on_gpu else 1):
                wait()
                start = time.perf_counter()
                step()
                wait()
                if burst:
                    own.append((time.perf_counter() - start) * 1e6)
    return [statistics.median(own) for own in times]


def measure(name: str, count: int, vocab: int, device: torch.device) -> float:
    """Prints a cell, and returns the ratio of our time to vLLM's."""
    cell = Cell(KINDS[name], count, vocab, device)
    if problem := cell.disagreement():
        raise AssertionError(problem)
    on_gpu = device.type == "cuda"
    steps = cell.steps({})
    theirs, ours = microseconds(steps, 10 if on_gpu else 1, on_gpu)
    note = "  SLOWER" if on_gpu and ours > theirs else ""
    print(f"{name:28} {count:5} {theirs:10.1f} {ours:10.1f} {ours / theirs:7.3f}{note}", flush=True)
    return ours / theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    parser.add_argument("--batch", type=int, nargs="+", help="by default 1, 64 and 256")
    parser.add_argument("--kind", choices=KINDS, nargs="+", default=list(KINDS))
    arguments = parser.parse_args()
    if arguments.cpu:
        use_interpreter()
    elif not torch.cuda.is_available():
        print("error: this needs a GPU, or --cpu", file=sys.stderr)
        return 2
    device = torch.device("cpu" if arguments.cpu else "cuda:0")
    vocab, batches = (1000, [1, 6]) if arguments.cpu else (151936, [1, 64, 256])

    from vllm import __version__
    from vllm.v1.sample.ops.topk_topp_sampler import flashinfer_sampler_supported

    place = "the CPU" if arguments.cpu else torch.cuda.get_device_name()
    peer = "with" if flashinfer_sampler_supported() else "without"
    print(f"vLLM {__version__} {peer} FlashInfer, on {place}; bf16, vocabulary {vocab}")
    print(f"{'Microseconds a step':28} {'batch':>5} {'vLLM':>10} {'ours':>10} {'ratio':>7}")
    ratios, failures = [], 0
    for name in arguments.kind:
        for count in arguments.batch or batches:
            try:
                with torch.inference_mode():
                    ratios.append(measure(name, count, vocab, device))
            except Exception:  # The other cells are still worth having.
                failures += 1
                print(f"{name:28} {count:5} FAILED\n{traceback.format_exc(-6)}", flush=True)

    mean = statistics.geometric_mean(ratios) if ratios else math.nan
    print(f"Geometric mean of ours / vLLM: {mean:.3f} (at most {LIMIT:.3f})")
    print(f"Modules built: {sampling_rt.stats()['built']}")
    is_fast = arguments.cpu or (mean <= LIMIT and max(ratios) <= 1)
    return 0 if is_fast and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
