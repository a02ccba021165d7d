import os

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig, LlamaForCausalLM

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = ["One, two, one, two, one,", "The capital of France is", "Yes"]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("SAMPLING_RT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def tokenizer():
    return AutoTokenizer.from_pretrained(NAME, padding_side="left")


@pytest.fixture(scope="session")
def model():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


@pytest.fixture
def inputs(tokenizer):
    """Prompts of three lengths, padded on the left."""
    return dict(tokenizer(PROMPTS, padding=True, return_tensors="pt"))


@pytest.fixture
def tiny():
    """A random model, for tests that need thousands of rows or that change the model."""
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=100,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.4,
        pad_token_id=0,
        eos_token_id=None,
    )
    return LlamaForCausalLM(config).eval()
