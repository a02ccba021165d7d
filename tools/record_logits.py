#!/usr/bin/env python3
"""Records next-token logits from a Hugging Face model, as input for sampling-rt and its benchmark.

The model continues each prompt by sampling, and the logits of evenly spaced steps are kept.
Needs torch, transformers and safetensors.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = (
    "The lighthouse keeper climbed the stairs and",
    "def merge_sorted(left, right):\n",
    "Photosynthesis is the process by which",
    "Here is a recipe for a quick dinner.",
)
QUESTIONS = (
    "Write a short story about a lighthouse keeper who finds a message in a bottle.",
    "Write a Python function that merges two sorted lists, and explain how it works.",
    "Explain photosynthesis to a ten-year-old.",
    "Give me a recipe for a quick vegetarian dinner.",
    "A train travels 180 km in two and a half hours. Work out its speed, step by step.",
    "Draft a polite email that asks my landlord to repair the heating.",
    "What were the main causes of the French Revolution?",
    "Plan a weekend in Lisbon for two people on a small budget.",
    "Compare SQL and NoSQL databases, and say when to use each.",
    "Write a poem about the first snow of winter.",
    "I cannot sleep before exams. What can I do about it?",
    "Brainstorm ten names for a bakery, each with a slogan.",
    "Describe three fictional library books as a JSON array.",
    "How does compound interest work? Give an example.",
    "You are a pirate captain. Tell me about your day.",
    "Should cities ban cars from their centres? Argue both sides.",
)
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def record(
    model_name: str, prompts: list[str], rows: int, spacing: int, chat: bool
) -> torch.Tensor:
    """Returns rows x vocab logits, taking a row from each prompt in turn."""
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    model = AutoModelForCausalLM.from_pretrained(model_name).float()
    steps = -(-rows // len(prompts)) * spacing
    by_prompt = []
    for prompt in prompts:
        text = prompt
        if chat:
            turn = [{"role": "user", "content": prompt}]
            text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        generated = model.generate(
            **tokenizer(text, add_special_tokens=not chat, return_tensors="pt"),
            **({"temperature": 1.0, "top_k": 0, "top_p": 1.0} if chat else {"top_k": 50}),
            do_sample=True,
            min_new_tokens=steps,
            max_new_tokens=steps,
            output_logits=True,
            return_dict_in_generate=True,
        )
        by_prompt.append(torch.cat(generated.logits[::spacing]))
    return torch.stack(by_prompt, dim=1).flatten(0, 1)[:rows]


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a .safetensors or .npy file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", action="append", help="repeat it for several")
    parser.add_argument(
        "--chat", action="store_true", help="answer the prompts, at temperature 1 with no filter"
    )
    parser.add_argument("--rows", type=positive, default=8)
    parser.add_argument("--spacing", type=positive, default=4, help="steps between kept rows")
    parser.add_argument("--dtype", choices=DTYPES, default="f32")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.output.suffix not in (".safetensors", ".npy"):
        parser.error("the output must end in .safetensors or .npy")
    if args.output.suffix == ".npy" and args.dtype == "bf16":
        parser.error(".npy has no bf16; write a .safetensors file")

    torch.manual_seed(args.seed)
    prompts = args.prompt or list(QUESTIONS if args.chat else PROMPTS)
    logits = record(args.model, prompts, args.rows, args.spacing, args.chat)
    logits = logits.to(DTYPES[args.dtype]).contiguous()
    if args.output.suffix == ".npy":
        np.save(args.output, logits.numpy())
    else:
        save_file({"logits": logits}, args.output, metadata={"model": args.model})
    print(f"{args.output}: {logits.shape[0]} rows of {logits.shape[1]} {args.dtype} logits")


if __name__ == "__main__":
    main()
