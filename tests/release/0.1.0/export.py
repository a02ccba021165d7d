"""Wrote export.pt2 and export.json, with the package of release 0.1.0 and torch 2.11."""

import json

import torch

from sampling_rt import filter, sample, topk, verify


class Step(torch.nn.Module):
    def forward(self, logits, history, top_p):
        request = {"output_tokens": history, "presence_penalty": 2.0, "logit_bias": {3: 5.0}}
        drawn = sample(logits, 0.8, 20, top_p, seed=2**64 - 1, position=3, logprobs=2, **request)
        target = logits.reshape(2, 4, -1)
        drafts = target.argmax(2)[:, :3]
        probs = (target[:, :3] * 2).softmax(2)
        values = logits.new_empty((8, 4))
        return (
            *drawn,
            sample(logits, min_p=0.1, chain="llamacpp", seed=5, draws=3),
            filter(logits, top_k=3, output="logits").isfinite().sum(1),
            *verify(target, drafts, "rejection", probs, top_p=0.9, seed=1),
            *verify(target, drafts, "match", temperature=0.5, seed=1),
            topk(logits, 4, lengths=50, sort="value", values=values),
            values,
        )


torch.manual_seed(0)
inputs = (torch.randn(8, 64) * 2, torch.randint(64, (8, 5)), torch.linspace(0.5, 1, 8))
program = torch.export.export(Step(), inputs, strict=True)
for node in program.graph.nodes:
    node.meta.pop("stack_trace", None)
torch.export.save(program, "export.pt2")
with open("export.json", "w") as file:
    json.dump([part.tolist() for part in Step()(*inputs)], file)
