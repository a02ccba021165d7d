"""Ordinary ways to hold an argument or an output, and the ones that would be misread."""

import numpy as np
import pytest
import torch
from support import VOCAB, rows

from sampling_rt import audit, filter, sample, topk


def repeated(backend, value, dtype, count):
    one = backend.put([value], dtype)
    return one.expand(count) if isinstance(one, torch.Tensor) else np.broadcast_to(one, count)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_parameter_may_have_16_bits(backend, dtype):
    temperatures = [0, 0.75, 1.5, 3]
    expected = sample(rows(4), np.float32(temperatures), seed=1, draws=9).tolist()
    given = backend.put(temperatures, dtype)
    assert sample(backend.put(rows(4)), given, seed=1, draws=9).tolist() == expected


def test_an_expanded_parameter_acts_as_its_copy(backend):
    asked = {"top_p": (0.9, "float32"), "seed": (5, "int64"), "row_indices": (2, "int32")}
    views = {name: repeated(backend, *value, 6) for name, value in asked.items()}
    copies = {name: np.full(6, *value) for name, value in asked.items()}
    expected = sample(rows(3), **copies, draws=9).tolist()
    assert sample(backend.put(rows(3)), **views, draws=9).tolist() == expected == expected[:1] * 6


def test_tokens_fill_a_column_or_a_corner_of_a_buffer(backend):
    logits, greedy = backend.put(rows(4)), rows(4).argmax(1)[:, None]
    column, status = backend.put(np.zeros((4, 1), int)), backend.put(np.ones((4, 1), np.int32))
    assert sample(logits, 0, out=column, status=status) is column
    assert column.tolist() == greedy.tolist() and status.tolist() == [[0]] * 4

    buffer, expected = backend.put(np.full((6, 600), -1)), np.full((6, 600), -1)
    sample(logits, 0, out=buffer[:4, 599:], output_tokens=buffer[:4, :599])
    sample(logits, 0, out=buffer[2:, 598])
    sample(logits, seed=1, draws=512, out=buffer[:4, :512])
    expected[:4, 599:] = expected[2:, 598:599] = greedy
    expected[:4, :512] = sample(rows(4), seed=1, draws=512)
    assert buffer.tolist() == expected.tolist()
    assert audit(logits, sample(logits, seed=1, out=column, logprobs=2))["logprobs"] == "passed"


def test_topk_fills_a_corner_of_a_buffer(backend):
    indices = backend.put(np.full((6, 40), -7, np.int32))
    values = backend.put(np.zeros((4, 99), np.float32))
    topk(backend.put(rows(4)), 16, sort="value", out=indices[:4, :16], values=values[:, 1:17])
    expected = np.full((6, 40), -7)
    expected[:4, :16] = np.argsort(-rows(4), stable=True)[:, :16]
    assert indices.tolist() == expected.tolist()
    assert values.tolist() == np.pad(-np.sort(-rows(4))[:, :16], [(0, 0), (1, 82)]).tolist()


def test_topk_takes_leading_axes_as_rows_and_a_length_for_each(backend):
    lengths = np.array([[5, 900, 40], [700, 20, 300]])
    expected = topk(rows(6), 16, lengths.ravel())
    scores, by_head = backend.put(rows(6)), backend.put(rows(6).reshape(2, 3, VOCAB))
    assert topk(by_head, 16).tolist() == topk(rows(6), 16).reshape(2, 3, 16).tolist()
    assert topk(by_head, 16, backend.put(lengths)).tolist() == expected.reshape(2, 3, 16).tolist()
    for each in (1, 3):
        chosen = topk(scores, 16, backend.put(lengths), rows_per_request=each)
        assert chosen.tolist() == expected.tolist()

    transposed = backend.put(lengths.T.copy())
    with pytest.raises(ValueError, match="lengths"):
        topk(by_head, 16, transposed)
    with pytest.raises(ValueError, match="lengths"):
        topk(scores, 16, transposed, rows_per_request=3)
    with pytest.raises(ValueError, match="scores"):
        topk(by_head[:, :2], 16)


def test_an_output_that_overlaps_an_input_is_refused(backend):
    scores, positions = backend.put(rows(4, 16)), backend.put([1, 2, 3, 4])
    with pytest.raises(ValueError, match="values overlaps scores"):
        topk(scores, 16, sort="value", values=scores)
    with pytest.raises(ValueError, match="overlaps position"):
        sample(backend.put(rows(4)), position=positions, out=positions)
    assert scores.tolist() == rows(4, 16).tolist() and positions.tolist() == [1, 2, 3, 4]


def test_a_mask_for_the_tokenizers_vocabulary_bans_the_padding():
    logits = np.zeros((1, 151936), np.float32)
    logits[0, 151669:], logits[0, 151668] = 9, 5
    mask = np.packbits(np.arange(4740 * 32) < 151669, bitorder="little").view(np.int32)
    assert sample(logits, 0, bitmask=mask).tolist() == [151668]
    assert (filter(logits, bitmask=mask)[0] > 0).sum() == 151669
    assert audit(logits, bitmask=mask, top_k=5, draws=99)["allowed_mean"] == 151669
    with pytest.raises(ValueError, match="vocab="):
        sample(logits, 0, bitmask=mask[:4650])


def test_a_mask_with_a_word_for_each_token_is_refused():
    with pytest.raises(ValueError, match="bitmask.*pack 32 tokens"):
        sample(rows(2), bitmask=np.ones((2, VOCAB), np.int32))
    for_all_columns = np.full((2, 32), 1 << 7, np.int32)
    assert sample(rows(2), bitmask=for_all_columns, vocab=20).tolist() == [7, 7]


def test_the_ids_of_a_bias_may_be_text():
    logits = np.float32([[0, 9, 1]])
    assert sample(logits, 0, logit_bias={"1": -100}).tolist() == [2]
    assert sample(logits, 0, logit_bias=[{"0": 100, 1: 1}]).tolist() == [0]
