import numpy as np
import pytest
import torch
from support import rows

import sampling_rt
from sampling_rt import topk

K = 16


def best(window):
    """By rank, padded with -1."""
    order = np.argsort(-window, kind="stable")[:K].tolist()
    return order + [-1] * (K - len(order))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_selection_is_a_stable_sort(backend, dtype):
    scores = backend.put(rows(6), dtype)[::2, 3:]
    expected = [best(row) for row in rows(6)[::2, 3:]]
    indices = topk(scores, K)
    assert type(indices) is type(scores) and backend.get(indices).dtype == np.int32
    assert indices.tolist() == [sorted(row) for row in expected]

    values = backend.put(np.zeros((3, K)), dtype)
    ranked = topk(scores, K, sort="value", values=values, index_dtype="int64")
    assert ranked.tolist() == expected and backend.get(ranked).dtype == np.int64
    assert np.array_equal(backend.get(values), -np.sort(-rows(6)[::2, 3:])[:, :K])


def test_windows_are_arrays_or_numbers(backend):
    values = rows(4)
    scores = backend.put(values)

    def check(windows, **options):
        expected = [best(row[start:end]) for row, (start, end) in zip(values, windows, strict=True)]
        assert topk(scores, K, sort="value", **options).tolist() == expected

    check([(0, 0), (0, 5), (0, 700), (0, 1000)], lengths=backend.put([-1, 5, 700, 9999], "int32"))
    check([(0, 9), (0, 10), (0, 99), (0, 100)], lengths=backend.put([10, 100]), rows_per_request=2)
    check([(37, 40), (37, 90), (37, 37), (37, 500)], starts=37, ends=backend.put([40, 90, 0, 500]))
    check([(0, 300)] * 4, lengths=300)


def test_indices_are_mapped_through_a_page_table(backend):
    table = np.random.default_rng(1).permutation(400).astype(np.int32).reshape(2, 200)
    status = backend.put([9, 9], "int32")
    mapped = topk(
        backend.put(rows(2)),
        K,
        sort="value",
        offsets=backend.put([8, 5000]),
        page_table=backend.put(table)[:, :130],
        page_size=8,
        page_table_rows=backend.put([1, 0]),
        status=status,
    )
    assert mapped.tolist() == [
        [table[1, i // 8 + 1] * 8 + i % 8 for i in best(rows(2)[0])],
        [-1] * K,
    ]
    assert status.tolist() == [0, sampling_rt.ROW_BAD_PARAMETER]


@pytest.mark.gpu
def test_a_pinned_capacity_serves_a_growing_context():
    scores = torch.tensor(rows(1, 20_000)).cuda()
    topk(scores[:, :10], K, vocab=20_000)
    before = sampling_rt.stats()
    for columns in (100, 9000, 20_000):
        chosen = topk(scores[:, :columns], K, vocab=20_000)
        assert chosen.tolist() == [sorted(best(rows(1, 20_000)[0, :columns]))]
    assert sampling_rt.stats() == before


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("scores", rows(2).astype(np.int64), TypeError),
        ("k", 0, ValueError),
        ("k", 2**40, ValueError),
        ("k", 4.0, TypeError),
        ("sort", "descending", ValueError),
        ("lengths", np.ones(3, np.int32), ValueError),
        ("lengths", 2.5, TypeError),
        ("lengths", 2**70, ValueError),
        ("rows_per_request", 3, ValueError),
        ("page_size", 4, ValueError),
        ("page_table", np.ones((2, 4), np.int64), TypeError),
        ("values", np.zeros((2, 5), np.float16), TypeError),
        ("out", np.zeros((2, 4), np.int32), ValueError),
        ("vocab", 10, ValueError),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_argument_is_named_before_any_compile(backend, no_compile, name, value, error):
    arguments = {"scores": backend.put(rows(2)), "k": 5}
    arguments[name] = backend.put(value) if isinstance(value, np.ndarray) else value
    with pytest.raises(error, match=rf"\b{name}\b"):
        topk(**arguments)


def test_one_module_serves_every_k_up_to_max_k(backend):
    scores = backend.put(rows(3))
    topk(scores, 1, sort="value", max_k=K)
    before = sampling_rt.stats()["built"], sampling_rt.manifest()
    for k in (2, 7, K):
        assert topk(scores, k, sort="value", max_k=K).tolist() == [best(r)[:k] for r in rows(3)]
    assert (sampling_rt.stats()["built"], sampling_rt.manifest()) == before
    for bad in (K - 1, 8193):
        with pytest.raises(ValueError, match=rf"max_k is {bad}, but must be from k \(16\) to 8192"):
            topk(scores, K, max_k=bad)
