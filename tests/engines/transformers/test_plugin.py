"""Streamers, stopping criteria, refusals and start-up."""

import functools
import json
import logging
import subprocess
import sys
import threading

import pytest
import torch
import transformers
from calls import EVERYTHING, IDS, assert_same_result, ours, stock

import sampling_rt
from tests.engines.prewarmed import prewarmed


class Recorder:
    def __init__(self):
        self.events = []

    def put(self, tokens):
        self.events.append(tokens.tolist())

    def end(self):
        self.events.append("end")


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    caplog.set_level(logging.INFO, "transformers.sampling_rt")
    return caplog


def test_a_streamer_gets_what_it_would_from_the_stock_sampler(tiny):
    mine, expected = Recorder(), Recorder()
    ours(tiny, IDS, streamer=mine)
    stock(tiny, IDS, streamer=expected)
    assert mine.events == expected.events
    assert len(mine.events) == 7


def test_text_streams_from_another_thread_through_a_wrapper(model, tokenizer):
    inputs = tokenizer("My dog", return_tensors="pt")
    options = {"do_sample": True, "top_p": 0.9, "max_new_tokens": 5}
    streamer = transformers.TextIteratorStreamer(tokenizer, timeout=120)

    def seeded(model, input_ids, **keywords):
        return sampling_rt.transformers.generate(model, input_ids, seed=1, **keywords)

    run = functools.partial(stock, model, inputs, custom_generate=seeded, streamer=streamer)
    thread = threading.Thread(target=run, kwargs=options)
    thread.start()
    text = "".join(streamer)
    thread.join()
    assert text == tokenizer.decode(ours(model, inputs, seed=1, **options)[0])


def test_stopping_criteria_end_rows_and_see_the_scores(tiny):
    def run(generate):
        def row_by_row(input_ids, scores):
            seen.append(scores)
            return torch.tensor([4, 6]) <= input_ids.shape[1]

        seen = []
        options = {"eos_token_id": 3, "repetition_penalty": 2.0, **EVERYTHING}
        return generate(tiny, IDS, stopping_criteria=[row_by_row], **options), seen

    (result, seen), (expected, expected_seen) = run(ours), run(stock)
    assert_same_result(result, expected)
    assert result.sequences[0, 4:].tolist() == [0, 0]
    torch.testing.assert_close(seen, expected_seen, rtol=0, atol=1e-4)


def test_stop_strings_work_as_criteria_and_are_refused_as_a_keyword(model, tokenizer, inputs):
    """transformers keeps the tokenizer from every custom_generate, and then misses it itself."""
    keywords = {"stop_strings": ["Paris", ","], "tokenizer": tokenizer}
    criteria = [transformers.StopStringCriteria(tokenizer, keywords["stop_strings"])]
    expected = stock(model, inputs, **keywords)
    assert torch.equal(ours(model, inputs, stopping_criteria=criteria), expected)
    assert expected[1, -1] == tokenizer.pad_token_id
    with pytest.raises(ValueError, match="stop strings"):
        ours(model, inputs, **keywords)


def test_a_step_that_the_loop_runs_ahead_leaves_no_trace(tiny, monkeypatch):
    """On a GPU, a compiled model's loop learns one step late that it should have stopped."""

    class Event:
        def __init__(self, **options):
            self.record = self.synchronize = lambda: None

    options = {"eos_token_id": 3, "sequence_bias": [[[3], 99.0]], "min_new_tokens": 2, **EVERYTHING}
    expected = stock(tiny, IDS, **options)
    check = transformers.generation.utils.DeferredStopCheck
    monkeypatch.setattr(check, "is_supported", lambda *_, **__: True)
    monkeypatch.setattr(torch, "Event", Event)
    forwards = []
    tiny.register_forward_hook(lambda *_: forwards.append(1))
    assert_same_result(ours(tiny, IDS, **options), expected)
    assert len(forwards) == len(expected.scores) + 1


def test_synced_gpus_reaches_the_loop(tiny, monkeypatch):
    reductions = []
    monkeypatch.setattr(torch.distributed, "all_reduce", lambda *_, **__: reductions.append(1))
    ours(tiny, IDS, synced_gpus=True)
    assert len(reductions) == 6


def test_the_users_processor_may_change_between_steps(tiny):
    warper = transformers.TemperatureLogitsWarper(1.0)

    def cool(input_ids, scores):
        warper.temperature /= 2
        return scores

    options = {"do_sample": True, "top_k": 0, "logits_processor": [cool, warper], **EVERYTHING}
    result = ours(tiny, IDS, **options)
    expected = [logits * 2 ** (step + 1) for step, logits in enumerate(result.logits)]
    torch.testing.assert_close(result.scores, expected)


RARER = {"no_repeat_ngram_size": 2, "typical_p": 0.9, "epsilon_cutoff": 0.01, "eta_cutoff": 0.01}


@pytest.mark.parametrize("more", [{}, RARER], ids=["usual", "rarer"])
def test_the_fused_settings_run_none_of_the_stock_sampler(tiny, monkeypatch, more):
    def fail(*_, **__):
        raise AssertionError("the stock sampler ran")

    for kind in transformers.LogitsProcessor.__subclasses__():
        monkeypatch.setattr(kind, "__call__", fail)
    monkeypatch.setattr(torch, "multinomial", fail)
    options = {"temperature": 0.7, "top_p": 0.9, "min_p": 0.01, "repetition_penalty": 1.1}
    options |= {"min_new_tokens": 5, "eos_token_id": 3, "renormalize_logits": True, **more}
    padded = IDS | {"attention_mask": torch.tensor([[0, 1, 1], [1, 1, 1]])}
    assert len(ours(tiny, padded, do_sample=True, **options, **EVERYTHING).scores) == 5


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"num_beams": 2}, "beam_search"),
        ({"num_beams": 2, "do_sample": True}, "beam_sample"),
        ({"prompt_lookup_num_tokens": 2}, "assisted_generation"),
        ({"penalty_alpha": 0.5, "top_k": 4}, "contrastive_search"),
        ({"dola_layers": "low"}, "dola_generation"),
    ],
)
def test_a_mode_that_replaces_the_draw_is_refused_by_name(tiny, options, name):
    with pytest.raises(ValueError, match=f"sampling_rt cannot do {name}"):
        ours(tiny, IDS, **options)


def test_an_assistant_and_a_models_own_loop_are_refused(tiny):
    with pytest.raises(ValueError, match="sampling_rt cannot do assisted_generation"):
        ours(tiny, IDS, assistant_model=tiny)
    tiny.__class__ = type("Speaker", (type(tiny),), {"_sample": lambda self: None})
    with pytest.raises(ValueError, match="Speaker has a decoding loop of its own"):
        ours(tiny, IDS)


def test_a_direct_call_is_refused(tiny):
    with pytest.raises(sampling_rt.Error, match="as custom_generate"):
        sampling_rt.transformers.generate(tiny, IDS["input_ids"], [], [], tiny.generation_config)


def test_a_loop_that_no_longer_takes_the_argmax_fails(tiny, monkeypatch):
    monkeypatch.setattr(torch, "argmax", lambda scores, dim: torch.max(scores, dim).indices)
    with pytest.raises(sampling_rt.Error, match="works with transformers 5.27"):
        ours(tiny, IDS, do_sample=True)


@pytest.mark.parametrize("value", [torch.nan, -torch.inf])
def test_a_bad_row_is_an_error_when_sampling_and_a_warning_when_greedy(tiny, log, value):
    def spoil(input_ids, scores):
        return scores.index_fill(0, torch.tensor(1), value) if input_ids.shape[1] == 4 else scores

    with pytest.raises(sampling_rt.Error, match=r"rows \[1\]"):
        ours(tiny, IDS, do_sample=True, logits_processor=[spoil])
    ours(tiny, IDS, logits_processor=[spoil])
    assert "rows [1]" in log.messages[-1]


def test_the_first_call_logs_one_line_and_asks_for_every_module(tiny, log, tmp_path):
    def asked():
        return [spec for spec in sampling_rt.manifest()["specs"] if spec["vocab"] == 123]

    tiny.resize_token_embeddings(123, mean_resizing=False)
    ours(tiny, IDS)
    at_start = asked()
    tiny.save_pretrained(tmp_path)
    listed = prewarmed("transformers", f"--model={tmp_path}")
    assert len(at_start) == 4
    assert sorted(map(json.dumps, at_start)) == sorted(map(json.dumps, listed))

    for options in [
        {"repetition_penalty": 1.2},
        {"min_new_tokens": 2, "eos_token_id": 3},
        {"do_sample": True, "top_k": 100, "min_p": 0.1, "renormalize_logits": True},
        {"do_sample": True, "top_k": 0, "top_p": 0.5},
        {"do_sample": True, "repetition_penalty": 1.2, **RARER},
        {"do_sample": True, "typical_p": 1 - 1e-9, "epsilon_cutoff": 1e-60},
        *({"do_sample": True, name: value} for name, value in RARER.items()),
    ]:
        ours(tiny.bfloat16(), IDS, **options, **EVERYTHING)
    assert asked() == at_start
    lines = [record for record in log.records if record.name == "transformers.sampling_rt"]
    assert [line.levelname for line in lines] == ["INFO"]
    assert "a vocabulary of 123, on cpu" in lines[0].message


def test_a_fixed_cache_needs_the_extended_modules_only_for_their_settings(tiny, monkeypatch):
    """With those not loaded at start-up, the manifest shows which modules a request uses."""

    def extended():
        specs = [spec for spec in sampling_rt.manifest()["specs"] if spec["vocab"] == 124]
        return sorted("typical_p" in spec for spec in specs)

    monkeypatch.setattr(sampling_rt.transformers._modules, "_is_cache_fixed", lambda device: True)
    tiny.resize_token_embeddings(124, mean_resizing=False)
    ours(tiny, IDS, do_sample=True, top_p=0.9, repetition_penalty=1.2, **EVERYTHING)
    assert extended() == [False, False]
    ours(tiny, IDS, do_sample=True, typical_p=0.9)
    assert extended() == [False, False, True, True]


def test_the_engine_is_imported_when_the_plug_in_is_named_and_a_missing_hook_is_an_error():
    code = """
import sys, sampling_rt
assert not {"torch", "transformers"} & sys.modules.keys()
assert not hasattr(sampling_rt, "transformer")
import transformers
hook = transformers.GenerationMixin._sample
del transformers.GenerationMixin._sample
try:
    sampling_rt.transformers
except sampling_rt.Error as error:
    print(error)
transformers.GenerationMixin._sample = hook
print(sampling_rt.transformers.generate.__name__)
"""
    done = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    error, name = done.stdout.splitlines()
    assert "_sample" in error and error.endswith("it works with transformers 5.27")
    assert name == "generate"
