"""Through `vllm serve`, in the model's own bf16, with processed logprobs and sampling masks."""

import json
import math
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from engines import MODEL, WORKER

FLAGS = [
    *("--worker-cls", WORKER, "--host", "127.0.0.1", "--enforce-eager"),
    *("--logprobs-mode", "processed_logprobs", "--return-sampling-mask"),
    *("--max-model-len", "128", "--max-num-seqs", "4", "--kv-cache-memory-bytes", str(2**27)),
    *("--compilation-config", '{"custom_ops": ["none"]}', "--no-enable-prefix-caching"),
]
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    plugin = folder / "cpu_ops-0.dist-info"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Metadata-Version: 2.1\nName: cpu_ops\nVersion: 0\n")
    (plugin / "entry_points.txt").write_text("[vllm.general_plugins]\ncpu_ops = cpu_ops:install\n")
    path = os.pathsep.join([str(folder), *sys.path])
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", MODEL, *FLAGS]
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--port", str(port)],
            env=os.environ | {"PYTHONPATH": path},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def post(route, **body):
        data = json.dumps({"model": MODEL} | body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"http://127.0.0.1:{port}{route}", data, headers)
        with DIRECT.open(request, timeout=300) as response:
            return json.load(response)["choices"][0]

    try:
        deadline = time.monotonic() + 900
        while "Application startup complete" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        yield post, log
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_the_log_has_one_line_that_names_the_modules(server):
    (line,) = [line for line in server[1].read_text().splitlines() if "samples for vllm" in line]
    assert "loaded sample bf16, sample f32, score bf16, filter f32" in line


def test_a_chat_gets_its_answer_with_the_logprobs_of_the_kept_tokens(server):
    post, _ = server
    question = [{"role": "user", "content": "What is the capital of France?"}]
    request = {"messages": question, "max_tokens": 8, "logprobs": True, "top_logprobs": 5}
    choice = post("/v1/chat/completions", **request, temperature=0.2, top_k=3, seed=1)
    assert "Paris" in choice["message"]["content"]
    for entry in choice["logprobs"]["content"]:
        chances = [math.exp(each["logprob"]) for each in entry["top_logprobs"]]
        assert len(chances) == 5 and chances[-1] == 0
        assert sum(chances) == pytest.approx(1, abs=1e-4)


def test_requests_that_arrive_together_each_keep_to_their_own_parameters(server):
    def complete(allowed):
        request = {"prompt": "Once upon a", "max_tokens": 6, "top_k": 50, "return_token_ids": True}
        return server[0]("/v1/completions", **request, allowed_token_ids=allowed)["token_ids"]

    lists = [[100, 101], [200], [300, 301, 302]]
    with ThreadPoolExecutor() as pool:
        for allowed, tokens in zip(lists, pool.map(complete, lists), strict=True):
            assert len(tokens) == 6 and set(tokens) <= set(allowed)


def test_a_seed_repeats_its_text(server):
    request = {"prompt": "Once upon a", "max_tokens": 8, "temperature": 1.5, "top_k": 50}
    first, again, other = (server[0]("/v1/completions", **request, seed=seed) for seed in (1, 1, 2))
    assert first["text"] == again["text"] != other["text"]
