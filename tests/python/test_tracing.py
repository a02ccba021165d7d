"""Every tracer records the op, or raises."""

import json
from pathlib import Path

import pytest
import torch
from support import rows, run_python
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

from sampling_rt import flashinfer, sample, topk

FIRST, SECOND = (torch.tensor(rows(4, seed=seed)) for seed in (0, 1))


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class Step(torch.nn.Module):
    def forward(self, logits):
        return sample(logits, 0.8, 50, seed=1), topk(logits, 16)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_jit_trace_is_refused():
    with pytest.raises(RuntimeError, match="torch.jit.trace cannot record"):
        torch.jit.trace(Step(), FIRST)


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
@pytest.mark.parametrize("pre_dispatch", [False, True])
def test_make_fx_records_the_ops(mode, pre_dispatch):
    traced = make_fx(Step(), tracing_mode=mode, pre_dispatch=pre_dispatch)(FIRST)
    assert all(map(torch.equal, traced(SECOND), Step()(SECOND)))


@pytest.mark.parametrize("draw", [sample, flashinfer.sampling_from_logits])
def test_a_recorded_call_without_a_seed_draws_afresh(draw):
    traced = make_fx(lambda logits: draw(logits))(torch.zeros(4, 1000))
    assert not torch.equal(traced(FIRST * 0), traced(FIRST * 0))


def test_a_call_works_under_a_dispatch_mode():
    with FlopCounterMode(display=False):
        assert sample(FIRST, 0).tolist() == FIRST.argmax(1).tolist()
    with FakeTensorMode():
        assert sample(torch.empty(4, 1000), top_k=5).shape == (4,)


@pytest.mark.parametrize("imports", ["sampling_rt, torch", "torch, sampling_rt"])
def test_a_saved_export_loads_in_a_new_process(tmp_path, imports):
    program = torch.export.export(Step(), (FIRST,), strict=imports.startswith("torch"))
    torch.export.save(program, tmp_path / "step.pt2")
    torch.save(SECOND, tmp_path / "logits.pt")
    code = f"""
import {imports}, os
os.chdir({str(tmp_path)!r})
print([part.tolist() for part in torch.export.load("step.pt2").module()(torch.load("logits.pt"))])
"""
    assert run_python("-c", code).stdout.strip() == str([part.tolist() for part in Step()(SECOND)])


def test_an_export_that_a_release_saved_gives_that_releases_results():
    folder = Path(__file__).parents[1] / "release" / "0.1.0"
    program = torch.export.load(folder / "export.pt2")
    results = program.module()(*program.example_inputs[0])
    assert [part.tolist() for part in results] == json.loads((folder / "export.json").read_text())


def test_floats_that_change_take_two_compiles_and_are_still_checked(device):
    def step(logits, temperature, top_p):
        return sample(logits, temperature, top_p=top_p, seed=1, draws=20)

    counter = CompileCounterWithBackend("aot_eager" if device == "cpu" else "inductor")
    compiled, logits = torch.compile(step, fullgraph=True, backend=counter), FIRST.to(device)
    for i in range(12):
        values = (1.1 - i / 10 if i < 11 else 0.0, min(0.5 + i / 20, 1.0))
        assert torch.equal(compiled(logits, *values), step(logits, *values))
    assert counter.frame_count <= 2
    with pytest.raises(ValueError, match="top_p"):
        compiled(logits, 1.0, 0.0)


def test_a_float_that_is_off_may_be_dynamic_where_an_array_would_be_refused():
    def step(logits, off):
        return sample(logits, top_p=off, repetition_penalty=off, chain="top_k", seed=1)

    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(FIRST, 1.0), step(FIRST, 1.0))
