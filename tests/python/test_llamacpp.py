"""The llamacpp chain gives the distribution that llama.cpp's own samplers do.

SAMPLING_RT_TEST_LLAMA names a conda environment that has llama.cpp. The default is .deps/llama.
"""

import functools
import os
import random
from pathlib import Path

import numpy as np
import pytest
from agreement import keeps_the_same, repetitive_text, some_of, untied_row
from support import ROOT

from tools.llamacpp import Chain, Llama, is_installed

TRIALS = 60
ROUNDING = 1e-3  # llama.cpp adds up a row's 49,152 probabilities in f32.


@pytest.fixture(scope="module")
def llama():
    named = os.environ.get("SAMPLING_RT_TEST_LLAMA")
    if not named and not is_installed(ROOT / ".deps/llama"):
        pytest.skip("llama.cpp is not installed; set SAMPLING_RT_TEST_LLAMA")
    return Llama(Path(named or ROOT / ".deps/llama"))


def samplers_for(llama, options):
    """In llama.cpp's default order."""
    get, length = options.get, options["output_tokens"].size
    least = get("min_keep", 1)
    penalties = (
        get("repetition_penalty", 1),
        get("frequency_penalty", 0),
        get("presence_penalty", 0),
    )
    yield llama.stage("penalties", get("penalty_last_n", length), *penalties)
    if "dry_multiplier" in options:
        dry = [options[f"dry_{name}"] for name in ("multiplier", "base", "allowed_length")]
        yield llama.dry(length, *dry, options["dry_breakers"])
    yield llama.stage("top_n_sigma", get("top_n_sigma", -1))
    yield llama.stage("top_k", get("top_k", 0))
    yield llama.stage("typical", get("typical_p", 1), least)
    yield llama.stage("top_p", get("top_p", 1), least)
    yield llama.stage("min_p", get("min_p", 0), least)
    yield llama.stage("xtc", get("xtc_probability", 0), get("xtc_threshold", 0.1), least, 1)
    dynamic = get("dynatemp_range", 0), get("dynatemp_exponent", 1)
    yield llama.stage("temp_ext", get("temperature", 1), *dynamic)


def by_llamacpp(llama, row, options):
    """Tokens at -inf leave the list after each sampler, since only survivors count here."""
    logits, ids = row, None
    for sampler in samplers_for(llama, options):
        chain = Chain(llama, [sampler], len(row))
        chain.accept(options["output_tokens"].tolist())
        chain.fill(logits, ids)
        chain.apply()
        logits, ids = chain.survivors()
    result = np.full_like(row, -np.inf)
    result[ids] = logits
    return result


def option_groups(rng, text):
    return {
        "top_n_sigma": {"top_n_sigma": rng.uniform(0.3, 3)},
        "top_k": {"top_k": rng.choice([20, 40, 300, 5000])},
        "typical_p": {"typical_p": rng.uniform(0.1, 0.98)},
        "top_p": {"top_p": rng.uniform(0.3, 0.98)},
        "min_p": {"min_p": 10 ** rng.uniform(-4, -0.5)},
        "xtc": {"xtc_probability": 1.0, "xtc_threshold": 10 ** rng.uniform(-3, -0.2)},
        "temperature": {"temperature": rng.choice([0, 0.4, 0.8, 1.7])},
        "dynatemp": {
            "dynatemp_range": rng.uniform(0.1, 0.9),
            "dynatemp_exponent": rng.uniform(0, 2),
        },
        "min_keep": {"min_keep": rng.randrange(2, 20), "min_p": rng.uniform(0.05, 0.9)},
        "penalty_last_n": {
            "penalty_last_n": rng.randrange(len(text) + 5),
            "repetition_penalty": rng.uniform(0.8, 1.5),
            "frequency_penalty": rng.uniform(-0.1, 0.3),
            "presence_penalty": rng.uniform(-0.5, 1),
        },
        "dry": {
            "dry_multiplier": rng.uniform(0.1, 2),
            "dry_base": rng.uniform(1, 2),
            "dry_allowed_length": rng.randrange(1, 5),
            "dry_breakers": np.unique(np.int32(rng.choices(text, k=rng.randrange(3)))),
        },
    }


@pytest.mark.parametrize("name", option_groups(random.Random(), [0]))
def test_a_stage_alone_or_among_others_gives_what_llamacpp_does(llama, name):
    same = 0
    for trial in range(TRIALS):
        rng = random.Random(f"{name} {trial}")
        row = untied_row(rng)
        text = repetitive_text(rng, row)
        options = some_of(rng, option_groups(rng, text), name)
        if "min_keep" in options:  # llama.cpp puts no floor on top-n-sigma.
            options.pop("min_keep" if name == "top_n_sigma" else "top_n_sigma", None)
        options |= {"chain": "llamacpp", "output_tokens": np.int32(text)}
        same += keeps_the_same(functools.partial(by_llamacpp, llama), row, options, ROUNDING)
    assert same >= 0.8 * TRIALS
