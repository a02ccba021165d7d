"""Exits, forks and interrupts, each in a process of its own."""

import os

import pytest
from support import run_python

COMPILING = """
import os, pathlib, signal, threading, time, sampling_rt
def start(work):
    threading.Thread(target=work, daemon=True).start()
def wait_for_a_compile():
    while not any(pathlib.Path(os.environ["SAMPLING_RT_CACHE_DIR"]).rglob("*.lock")):
        time.sleep(0.001)
def prewarm(k):
    return sampling_rt.prewarm(op="topk", dtype="f32", vocab=9999, k=k, arch="sm_90", jobs=1)
"""


@pytest.mark.parametrize(
    "logits",
    [
        "import numpy; logits = numpy.zeros((1, 1000), 'float32')",
        "import torch; logits = torch.zeros(1, 1000)",
        pytest.param("import torch; logits = torch.zeros(1, 1000).cuda()", marks=pytest.mark.gpu),
    ],
    ids=["numpy", "torch", "cuda"],
)
def test_python_exits_cleanly_while_daemon_threads_sample(logits):
    code = f"""{COMPILING}
{logits}
def serve():
    while True:
        sampling_rt.sample(logits, top_k=5)
sampling_rt.sample(logits, top_k=5)
for _ in range(4):
    start(serve)
time.sleep(0.2)
"""
    assert run_python("-c", code).stderr == ""


def test_python_exits_cleanly_while_a_daemon_thread_compiles(tmp_path):
    code = f"{COMPILING}\nstart(lambda: prewarm(list(range(1, 13))))\nwait_for_a_compile()"
    assert run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path).stderr == ""
    assert len(list(tmp_path.rglob("*.module"))) < 12


def test_a_child_that_is_forked_during_a_compile_gets_its_modules(tmp_path):
    code = f"""{COMPILING}
start(lambda: prewarm(1))
wait_for_a_compile()
if os.fork() == 0:
    signal.alarm(30)
    report = prewarm([1, 2])
    print(report["built"] + report["reused"])
else:
    os.wait()
"""
    assert run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path).stdout == "2\n"


def test_an_interrupted_prewarm_starts_no_further_compile(tmp_path):
    # NVRTC handles SIGINT itself early in a process's first compile, so that one comes first.
    code = f"""{COMPILING}
signal.signal(signal.SIGINT, signal.default_int_handler)
prewarm(13)
start(lambda: (wait_for_a_compile(), os.kill(os.getpid(), signal.SIGINT)))
try:
    prewarm(list(range(1, 13)))
except KeyboardInterrupt:
    print(sampling_rt.stats()["built"] - 1)
"""
    assert run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path).stdout == "1\n"


def test_a_configured_folder_may_start_with_a_tilde(tmp_path):
    code = """
import sampling_rt
sampling_rt.configure(cache_dir="~/x")
print(sampling_rt.describe_system()["cache"]["path"])
"""
    assert run_python("-c", code, HOME=tmp_path).stdout.strip() == str(tmp_path / "x")


def test_a_dry_run_on_the_cpu_gives_a_manifest_of_what_it_asked_for(tmp_path):
    code = """
import contextlib, numpy as np, sampling_rt
assert sampling_rt.manifest() == {"specs": []}
logits = np.zeros((2, 999), np.float32)
for top_k in (5, 50):
    sampling_rt.sample(logits, top_k=top_k)
sampling_rt.sample(logits, logit_bias={1: 2})
sampling_rt.topk(logits, 7)
with contextlib.suppress(ValueError):
    sampling_rt.filter(logits, top_p=7)
for module in sampling_rt.prewarm(sampling_rt.manifest(), arch="sm_90", check=True)["modules"]:
    spec = module["spec"]
    print(spec["op"], spec["k"], spec.get("logit_bias", False))
"""
    lines = run_python("-c", code, SAMPLING_RT_CACHE_DIR=tmp_path).stdout.splitlines()
    assert sorted(lines) == ["sample 0 True", "sample 64 False", "topk 7 False"]


def test_the_cpu_settings_come_from_configure_and_then_from_the_environment():
    code = """
import sampling_rt
sampling_rt.configure({})
cpu = sampling_rt.describe_system()["cpu"]
print(cpu["threads"], cpu["isa"])
"""
    environment = {"SAMPLING_RT_CPU_THREADS": "7", "SAMPLING_RT_CPU_ISA": "scalar"}
    assert run_python("-c", code.format(""), **environment).stdout == "7 scalar\n"
    given = code.format("cpu_threads=3, cpu_isa='scalar'")
    assert run_python("-c", given, SAMPLING_RT_CPU_THREADS="7").stdout == "3 scalar\n"


def test_the_cpu_back_end_by_default_takes_the_cores_that_it_may_run_on(monkeypatch):
    monkeypatch.delenv("SAMPLING_RT_CPU_THREADS", raising=False)
    code = """
import os, sampling_rt
os.sched_setaffinity(0, {})
print(sampling_rt.describe_system()["cpu"]["threads"])
"""
    cores = os.sched_getaffinity(0)
    for allowed in (cores, {min(cores)}):
        assert int(run_python("-c", code.format(allowed)).stdout) == len(allowed)
