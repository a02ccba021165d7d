"""What the worker does with an engine that it cannot serve. Loading the model is left out."""

import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from steps import runner

import sampling_rt
from sampling_rt._engine import Engine
from sampling_rt.vllm import Worker, _hooks


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setattr(Worker.__base__, "load_model", lambda self: None)
    monkeypatch.setattr(_hooks, "logger", mock.Mock())
    monkeypatch.setattr(_hooks.prompt_logprob, "compute_topk_scores", _hooks.compute_topk_scores)
    stock, worker = runner(False, 2, "match"), Worker.__new__(Worker)
    speculation = SimpleNamespace(rejection_sample_method="standard", num_speculative_tokens=2)
    worker.use_v2_model_runner = True
    worker.model_runner = SimpleNamespace(
        sampler=stock.sampler,
        rejection_sampler=stock.verifier,
        speculator=SimpleNamespace(draft_logits=None),
        model_config=SimpleNamespace(head_dtype=torch.float16),
        vllm_config=SimpleNamespace(speculative_config=speculation, watermark_config=None),
    )
    return worker


def logged(level):
    return [call.args[0] % call.args[1:] for call in getattr(_hooks.logger, level).call_args_list]


def test_start_up_logs_one_line(worker):
    worker.load_model()
    assert logged("warning") == []
    (line,) = logged("info")
    assert line.endswith("loaded sample f16, sample f32, verify f16, verify f32, score f16")


@pytest.mark.parametrize(
    ("owner", "field", "value", "name"),
    [
        ("vllm_config", "watermark_config", object(), "watermarking"),
        ("speculative_config", "rejection_sample_method", "fly", "rejection_sample_method=fly"),
        ("speculative_config", "rejection_sample_method", "synthetic", "=synthetic"),
        ("speculative_config", "num_speculative_tokens", 65, "num_speculative_tokens"),
        ("runner", "sampler", SimpleNamespace(), "the model's own sampler"),
        ("runner", "rejection_sampler", SimpleNamespace(), "the model's own verifier"),
    ],
)
def test_a_feature_that_replaces_the_draw_is_handed_back_by_name(worker, owner, field, value, name):
    own = worker.model_runner
    owners = {"runner": own, "vllm_config": own.vllm_config} | vars(own.vllm_config)
    setattr(owners[owner], field, value)
    before = own.sampler, own.rejection_sampler
    worker.load_model()
    assert (own.sampler, own.rejection_sampler) == before
    (warning,) = logged("warning")
    assert name in warning and logged("info") == []


def test_a_runner_that_does_not_sample_is_left_alone(worker):
    worker.model_runner.sampler = None
    worker.load_model()
    assert worker.model_runner.sampler is None


def test_the_old_model_runner_is_refused(worker):
    worker.use_v2_model_runner = False
    with pytest.raises(sampling_rt.Error, match="default model runner"):
        worker.load_model()


def test_a_missing_hook_names_the_version_that_works(worker):
    del worker.model_runner.sampler.logits_processors
    with pytest.raises(sampling_rt.Error, match=r"logits_processors.*works with vllm 0\.33"):
        worker.load_model()


def test_an_untested_version_gets_a_warning(worker, monkeypatch):
    monkeypatch.setattr(Engine, "version", "0.34.0")
    worker.load_model()
    assert logged("warning") == ["sampling_rt is tested with vllm 0.33, and this is 0.34.0"]


def test_the_package_imports_no_engine_until_the_worker_is_asked_for():
    code = "import sys, sampling_rt.vllm; assert not {'vllm', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=os.environ, check=True)
