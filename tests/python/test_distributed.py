"""Sharded logits under torchrun. on_ranks.py has the checks."""

import pytest
from support import RECORDING, ROOT, real_model, run_python


def passes_on_ranks(folder, ranks, device, *checks, **variables):
    """Both stores are files, so only the back end listens, and that on loopback."""
    done = run_python(
        *["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--rdzv-backend=c10d"],
        *["--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"],
        *[ROOT / "tests/python/on_ranks.py", folder / "store", device, *checks],
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1,
        GLOO_SOCKET_IFNAME="lo",
        NCCL_SOCKET_IFNAME="lo",
        OMP_NUM_THREADS=1,
        **variables,
    )
    expected = {f"{check} passed on rank {rank}" for check in checks for rank in range(ranks)}
    return expected <= set(done.stdout.splitlines())


@pytest.mark.parametrize("ranks", [2, 3, 4, 8])
def test_every_rank_gets_what_the_whole_rows_give(tmp_path, ranks):
    checks = "random_requests", "scores_and_gradients", "calls_with_no_seed", "a_pinned_sampler"
    checks += "disagreements", "a_refused_gradient", "numpy_arguments", "dtensors_of_like_widths"
    assert passes_on_ranks(tmp_path, ranks, "cpu", *checks, "extra_stages_and_history")


def test_a_model_with_a_tensor_parallel_head_writes_the_same_text(tmp_path):
    assert passes_on_ranks(tmp_path, 2, "cpu", "a_model_with_a_divided_head", MODEL=real_model())


@pytest.mark.gpu
def test_a_call_with_nccl_replays_in_a_graph(tmp_path):
    assert passes_on_ranks(tmp_path, 1, "cuda", "a_pinned_sampler", "a_graph_with_no_seed")


def test_the_benchmark_counts_what_a_rank_receives():
    table = run_python("-m", "tools.peers.shards", RECORDING, "--cpu").stdout
    # Seven ranks each send 32 rows of 18992 logits, and 12 bytes of results for each of 32 rows.
    assert f"| rows | 8 | 256 | {7 * 32 * (2 * 18992 + 12):,} | 68,067,328 |" in table
    assert f"| candidates | 8 | 256 | {7 * 256 * 52 * 8:,} |" in table
