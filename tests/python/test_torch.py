import contextlib
import threading

import pytest
import torch
from support import recorded_logits, rows
from torch.fx.experimental.proxy_tensor import make_fx
from transformers import (
    MinPLogitsWarper,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

import sampling_rt
from sampling_rt import filter, sample, topk, verify


def logits_on(device, batch=16):
    return torch.tensor(rows(batch), device=device)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compile_for(device, function, **options):
    """Inductor's CPU code takes a C++ compiler most of a minute, so the CPU stops short of it."""
    backend = "aot_eager" if device == "cpu" else "inductor"
    return torch.compile(function, fullgraph=True, backend=backend, **options)


def test_a_compiled_step_gives_the_eager_results(device):
    def step(logits, top_p, position, status):
        logits = (logits * 2)[:, :1000]
        tokens = sample(logits, 0.8, 50, top_p, seed=2**64 - 1, position=position, status=status)
        values = logits.new_empty((logits.shape[0], 16))
        return tokens + 1, topk(logits, 16, lengths=500, sort="value", values=values), values

    compiled = compile_for(device, step)
    for batch, position in [(16, 0), (16, 1), (5, 2), (7, 3)]:
        logits = torch.tensor(rows(batch, 1024), device=device, requires_grad=True)
        top_p = torch.full((batch,), 0.9, device=device)
        top_p[1] = 7
        status = torch.full((batch,), -1, dtype=torch.int32, device=device)
        results = compiled(logits, top_p, position, status)
        assert status.tolist() == [0, sampling_rt.ROW_BAD_PARAMETER] + [0] * (batch - 2)
        assert all(map(torch.equal, results, step(logits, top_p, position, None)))


def test_a_compiled_request_filter_and_verifier_give_the_eager_results(device):
    def step(logits, history):
        request = {"output_tokens": history, "presence_penalty": 2.0, "logit_bias": {3: 5.0}}
        result = sample(logits, top_k=3, seed=1, logprobs=2, **request)
        drafts = result.tokens.reshape(4, 4)[:, :3]
        verified = verify(logits.reshape(4, 4, -1), drafts, "match", top_k=3, seed=1)
        return (*result, filter(logits, top_k=3), *verified)

    logits = logits_on(device)
    history = logits.topk(2).indices
    assert all(map(torch.equal, compile_for(device, step)(logits, history), step(logits, history)))


def test_compiled_calls_without_a_seed_draw_afresh(device):
    options = {"mode": "reduce-overhead"} if device == "cuda" else {}  # With CUDA graphs.
    compiled = compile_for(device, lambda x: (sample(x), sample(x)), **options)
    logits = logits_on(device)
    drawn = [tuple(tokens.tolist()) for _ in range(4) for tokens in compiled(logits)]
    assert len(set(drawn)) == 8


def test_a_compiled_call_still_names_a_wrong_value():
    compiled = compile_for("cpu", lambda x: sample(x, top_p=0.0))
    with pytest.raises(ValueError, match="top_p"):
        compiled(logits_on("cpu"))


@pytest.mark.gpu
def test_a_replayed_graph_gives_the_eager_tokens():
    logits = logits_on("cuda")[:, :998]  # A spec of its own, which is first loaded in the capture.
    position = torch.zeros((), dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens = sample(logits, top_p=0.9, seed=1, position=position)
        position += 1
    for step in range(4):
        graph.replay()
        assert tokens.tolist() == sample(logits.cpu(), top_p=0.9, seed=1, position=step).tolist()


@pytest.mark.gpu
def test_a_replayed_graph_without_a_seed_draws_afresh():
    logits, graph = logits_on("cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        tokens = sample(logits)
    drawn = set()
    for _ in range(4):
        graph.replay()
        drawn.add(tuple(tokens.tolist()))
    assert len(drawn) == 4


@pytest.mark.gpu
def test_a_call_queues_on_the_current_stream_and_does_not_wait():
    logits, stream = logits_on("cuda"), torch.cuda.Stream()
    late = torch.zeros_like(logits)
    sample(logits, temperature=0)
    with torch.cuda.stream(stream):
        torch.cuda.synchronize()
        sample(late.copy_(late + 0), temperature=0)  # Loads and allocates all that follows.
        torch.cuda._sleep(1_000_000_000)
        tokens = sample(late.copy_(logits), temperature=0)
        assert not stream.query()
    stream.synchronize()
    assert tokens.tolist() == logits.argmax(1).tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("by_stream", [False, True], ids=["current", "stream"])
def test_a_call_under_a_green_context_waits_for_its_logits(by_stream):
    logits = logits_on("cuda")
    late = torch.zeros_like(logits)
    sample(logits, temperature=0)
    for multiprocessors in (16, 32):
        green = torch.cuda.GreenContext.create(multiprocessors, 0)
        with contextlib.ExitStack() as stack:
            if by_stream:
                stack.enter_context(torch.cuda.stream(green.Stream()))
            else:
                green.set_context()
                stack.callback(green.pop_context)
            for shift in range(1, 6):
                rolled = logits.roll(shift, 1)
                torch.cuda._sleep(50_000_000)
                tokens = sample(late.copy_(rolled), temperature=0)
                assert tokens.tolist() == rolled.argmax(1).tolist()
        torch.cuda.synchronize()


@pytest.mark.gpu
def test_a_thread_that_has_no_context_can_sample():
    logits, out = logits_on("cuda"), torch.zeros(16, dtype=torch.int64, device="cuda")
    thread = threading.Thread(target=lambda: sample(logits, temperature=0, out=out))
    thread.start()
    thread.join()
    assert out.tolist() == logits.argmax(1).tolist()


@pytest.mark.gpu
def test_a_cupy_graph_needs_its_randomness_in_device_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        logits, out, position = (
            cupy.asarray(rows(16)),
            cupy.zeros(16, "int64"),
            cupy.zeros(1, "int64"),
        )
        stream.begin_capture()
        with pytest.raises(ValueError, match="seed or a position in device memory"):
            sample(logits, out=out)
        sample(logits, seed=1, position=position, out=out)
        graph = stream.end_capture()
        for step in range(3):
            position.fill(step)
            graph.launch()
            assert out.tolist() == sample(rows(16), seed=1, position=step).tolist()


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "min_p"),
    [(1.0, 20, 1.0, 0.0), (0.8, 50, 0.9, 0.0), (0.7, 0, 0.8, 0.0), (1.5, 40, 0.95, 0.05)],
)
def test_the_hf_chain_keeps_what_transformers_warpers_keep(
    device, temperature, top_k, top_p, min_p
):
    logits = recorded_logits().double()

    def kept_by_warpers(p):
        scores = TemperatureLogitsWarper(temperature)(None, logits)
        scores = TopKLogitsWarper(top_k)(None, scores) if top_k else scores
        scores = TopPLogitsWarper(p)(None, scores) if top_p < 1 else scores
        return MinPLogitsWarper(min_p)(None, scores).isfinite()

    narrow, wide = kept_by_warpers(top_p - 1e-6), kept_by_warpers(top_p + 1e-6)
    if top_p < 1:  # Their top-p parts equal values.
        wide = logits >= logits.where(wide, torch.inf).amin(1, keepdim=True)
    draws = 300_000
    rarest = (logits / temperature).where(wide, -torch.inf).softmax(1)[wide].min()
    assert rarest * draws > 15, "too few draws to see every kept token"
    drawn = sample(
        recorded_logits().to(device),
        temperature,
        top_k,
        top_p,
        min_p,
        seed=1,
        ties="all",
        draws=draws,
    )
    kept = torch.zeros_like(wide).scatter(1, drawn.cpu(), True)
    assert kept[narrow].all() and wide[kept].all()


def test_a_generator_gives_the_seed_and_advances(device):
    logits = torch.zeros(64, 1000, device=device)
    for place in {"cpu", device}:
        generator = torch.Generator(place).manual_seed(3)
        first, second = (sample(logits, generator=generator) for _ in range(2))
        assert (first != second).sum() > 50
        assert torch.equal(sample(logits, generator=generator.manual_seed(3)), first)


def test_a_generator_is_refused_where_it_would_be_ignored():
    generator = torch.Generator()
    with pytest.raises(ValueError, match="generator is set, but must be None when there is a seed"):
        sample(torch.zeros(4), seed=1, generator=generator)
    with pytest.raises(TypeError, match="unless the logits are a torch tensor"):
        sample(rows(1), generator=generator)
    with pytest.raises(TypeError, match="generator is of type int"):
        sample(torch.zeros(4), generator=5)
    with pytest.raises(TypeError, match="in a traced call"):
        make_fx(lambda logits: sample(logits, generator=generator))(torch.zeros(4))


@pytest.mark.gpu
def test_a_generator_on_the_gpu_advances_on_each_replay():
    logits = torch.zeros(64, 1000, device="cuda")
    generator = torch.Generator("cuda").manual_seed(3)
    sample(logits, generator=generator)
    graph = torch.cuda.CUDAGraph()
    graph.register_generator_state(generator)
    with torch.cuda.graph(graph):
        tokens = sample(logits, generator=generator)
        with pytest.raises(ValueError, match="on the host in a graph capture"):
            sample(logits, generator=torch.Generator())
    graph.replay()
    first = tokens.clone()
    graph.replay()
    assert (tokens != first).sum() > 50


def test_the_top_k_tie_rule_keeps_as_many_as_transformers(device):
    logits = recorded_logits().bfloat16().float()
    top_k = TopKLogitsWarper(50)(None, logits)
    assert top_k.isfinite().sum(-1).max() > 50
    for top_p, expected in ((1, top_k), (0.99, TopPLogitsWarper(0.99)(None, top_k.double()))):
        kept = filter(logits.to(device), top_k=50, top_p=top_p, ties="top_k", output="logits")
        assert kept.isfinite().sum(-1).tolist() == expected.isfinite().sum(-1).tolist()
