import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

ROOT = Path(__file__).parents[2]
RECORDING = ROOT / "examples/data/smollm2.safetensors"

# One size for most tests, so that they share their modules.
VOCAB = 1000


class Backend:
    """Moves NumPy arrays to one kind of array and back."""

    def __init__(self, name):
        self.name = name
        self.on_gpu = name in ("torch-cuda", "cupy")

    def put(self, array, dtype=None):
        array = np.asarray(array, ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        if self.name == "numpy":
            return array.copy()
        if self.name == "cupy":
            return pytest.importorskip("cupy").asarray(array)
        if array.dtype == ml_dtypes.bfloat16:
            tensor = torch.tensor(array.astype(np.float32)).bfloat16()
        else:
            tensor = torch.tensor(array)
        return tensor.cuda() if self.on_gpu else tensor

    def get(self, array):
        if isinstance(array, torch.Tensor):
            return (array.float() if array.dtype == torch.bfloat16 else array).cpu().numpy()
        return array.get() if self.name == "cupy" else array


def rows(batch, columns=VOCAB, seed=0):
    """Values that every dtype holds exactly."""
    normal = np.random.default_rng(seed).normal(0, 2.5, (batch, columns))
    return (np.round(normal * 16) / 16).astype(np.float32)


def recorded_logits():
    return load_file(RECORDING)["logits"]


def real_model(*names):
    for name in names or ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"):
        try:
            hf_hub_download(name, "model.safetensors")
            return name
        except OSError:
            continue
    pytest.skip("no model can be downloaded")


def run_python(*arguments, check=True, **variables):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **{name: str(value) for name, value in variables.items()}},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0 or not check, done.stderr
    return done
