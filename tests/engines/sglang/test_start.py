"""What start-up loads, logs, refuses and leaves to SGLang."""

import logging
import subprocess
import sys

import pytest
from classes import UNHOOKED, VOCAB, HookRegistry, eagle_utils, engine, start, stock
from sglang.srt.arg_groups.validation_hook import check_watermark_server_args
from sglang.srt.runtime_context import get_server_args

import sampling_rt
from sampling_rt.sglang import register
from tests.engines.prewarmed import prewarmed

EAGLE = {"speculative_algorithm": "EAGLE", "speculative_num_draft_tokens": 4}
REJECTION = EAGLE | {"speculative_use_rejection_sampling": True}


def test_start_up_loads_what_prewarm_builds():
    table = prewarmed("sglang", f"--vocab={VOCAB}", "--dtype=bf16", "--rule=block")
    with engine(**REJECTION, speculative_use_block_verification=True):
        kernels = start().backend._kernels.popitem()[1]
    pinned = [kernels.sample, kernels.score, *kernels.verify.values()]
    assert [each.spec for each in pinned] == table
    assert all(spec in sampling_rt.manifest()["specs"] for spec in table)


def test_importing_the_entry_point_imports_no_engine():
    code = "import sys, sampling_rt.sglang; assert not {'sglang', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_another_back_end_keeps_sglangs_sampler_and_verifier():
    with engine(**EAGLE):
        assert type(stock.create_sampler()) is stock.Sampler
        assert eagle_utils.eagle_sample is UNHOOKED.verify


def test_a_target_and_its_draft_model_log_one_line_and_hook_the_eagle_worker(caplog):
    from sglang.srt.speculative import eagle_worker_common

    with engine(**EAGLE), caplog.at_level(logging.INFO, "sampling_rt"):
        start(), start()
        assert eagle_worker_common.eagle_sample is eagle_utils.eagle_sample is not UNHOOKED.verify
    [line] = [record.message for record in caplog.records if record.name.startswith("sampling_rt")]
    assert "samples for sglang" in line and "EAGLE verification" in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rl_on_policy_target": "fsdp"}, "--rl-on-policy-target"),
        ({"dllm_algorithm": "LowConfidence"}, "--dllm-algorithm"),
        (EAGLE | {"speculative_num_draft_tokens": 257}, "is 257, but must be at most 256"),
        (REJECTION | {"speculative_num_draft_tokens": 66}, "is 66, but must be at most 65"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(options, message):
    with engine(**options), pytest.raises(sampling_rt.Error, match=message):
        start()


def test_sglang_refuses_its_watermark_with_this_back_end():
    with (
        engine(device="cuda", enable_watermark=True, sampling_backend="sampling_rt"),
        pytest.raises(ValueError, match="--enable-watermark does not support custom sampling"),
    ):
        check_watermark_server_args(get_server_args())


@pytest.mark.parametrize("name", ["DFLASH", "DSPARK", "UNO", "SGLANG_SIMULATE_ACC_LEN"])
def test_other_verification_is_left_to_sglang_with_a_warning(caplog, monkeypatch, name):
    options = EAGLE | {"speculative_algorithm": name}
    if name.startswith("SGLANG"):
        monkeypatch.setenv(name, "2")
        options = EAGLE
    with engine(**options):
        start()
        assert eagle_utils.eagle_sample is UNHOOKED.verify
    assert any(each.levelname == "WARNING" and name in each.message for each in caplog.records)


def test_a_verifier_that_cannot_be_hooked_is_an_error():
    with engine(**EAGLE):
        HookRegistry.register("sglang.srt.speculative.eagle_utils.eagle_sample", print)
        HookRegistry.apply_hooks()
        with pytest.raises(sampling_rt.Error, match="cannot hook"):
            start()


def test_a_missing_hook_names_the_version_that_works(monkeypatch):
    monkeypatch.delattr(stock, "register_sampler_backend")
    with pytest.raises(
        sampling_rt.Error, match=r"register_sampler_backend.*works with sglang 0\.5"
    ):
        register()
