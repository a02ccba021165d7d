"""Which version of the draw a call gets."""

import numpy as np
import pytest
import torch
from support import rows

from sampling_rt import flashinfer, sample, verify

LOGITS = torch.tensor(rows(64))
PROBS = LOGITS.softmax(1)
DRAFTS = torch.zeros(64, 0, dtype=torch.int32)


def matched(**options):
    return verify(LOGITS[:, None], DRAFTS, "match", top_p=0.9, **options).tokens[:, 0]


def sampled(**options):
    return sample(LOGITS, top_p=0.9, **options)


@pytest.mark.parametrize("call", [sampled, matched])
def test_a_seeded_deterministic_call_has_version_1_and_any_other_version_2(call, monkeypatch):
    first, second = (sampled(seed=5, draw_version=version).tolist() for version in (1, 2))
    assert first != second
    assert call(seed=5).tolist() == first
    assert call(seed=5, draw_version=2).tolist() == second
    assert call(seed=5, deterministic=False).tolist() == second
    monkeypatch.setattr("sampling_rt._arrays.Kind.fresh_seed", lambda *_: 5)
    assert call().tolist() == second
    assert call(draw_version=1).tolist() == first


def test_the_flashinfer_layer_has_version_2_without_a_seed():
    def expected(version, position):
        options = {"input": "probs", "ties": "all", "seed": 5, "position": position}
        return sample(PROBS, top_p=0.9, draw_version=version, **options).tolist()

    draw = flashinfer.sampling.top_p_sampling_from_probs
    assert draw(PROBS, 0.9, seed=5, offset=0).tolist() == expected(1, 0)
    position = int(torch.randint(2**62, (), generator=torch.Generator().manual_seed(5)))
    unseeded = draw(PROBS, 0.9, generator=torch.Generator().manual_seed(5))
    assert unseeded.tolist() == expected(2, position)


@pytest.mark.parametrize("version", [0, 3, True, "2"])
def test_another_version_is_refused(version):
    with pytest.raises((ValueError, TypeError), match="draw_version is"):
        sample(np.zeros(4, np.float32), draw_version=version)
