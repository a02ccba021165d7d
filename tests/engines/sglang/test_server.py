"""SmolLM2 behind `python -m sglang.launch_server`, with our back end and with the stock one."""

import pytest
import torch
from server import serve
from sglang.srt.sampling.custom_logit_processor import DisallowedTokensLogitsProcessor

import sampling_rt

STORY = "Once upon a time, there was a"
COUNTING = "one two three four one two three four one two"
OURS = {"sampling_backend": "sampling_rt"}
DETERMINISTIC = OURS | {"enable_deterministic_inference": True}
NGRAM = {"speculative_algorithm": "NGRAM", "speculative_num_draft_tokens": 4}


def request(text=STORY, length=8, options=None, **parameters):
    parameters = {"max_new_tokens": length} | parameters
    return {"text": text, "sampling_params": parameters} | (options or {})


def greedy(text=STORY, options=None, **parameters):
    options = {"return_logprob": True, "top_logprobs_num": 3} | (options or {})
    return request(text, options=options, **{"temperature": 0} | parameters)


BAN = {"custom_logit_processor": DisallowedTokensLogitsProcessor.to_str()}
GREEDY = {
    "plain": greedy(),
    "repetitive": greedy(COUNTING, length=16),
    "top_k": greedy(temperature=0.5, top_k=1),
    "bias": greedy(logit_bias={"1838": -100, "2767": 6}),
    "regex": greedy(regex=" (cat|dog) named [A-Z][a-z]+"),
    "given ids": greedy(options={"token_ids_logprob": list(range(200))}),
    "frequency": greedy(COUNTING, length=16, frequency_penalty=2.0, presence_penalty=2.0),
    "repetition": greedy(COUNTING, length=16, repetition_penalty=2.0),
    "min tokens": greedy(logit_bias={"2": 100}, min_new_tokens=4),
    "processor": greedy(options=BAN, custom_params={"token_ids": [1838, 1805]}),
    "many logprobs": greedy(length=2, options={"top_logprobs_num": 1100}),
    "mask": greedy(options={"return_sampling_mask": True}),
}
# Under speculation SGLang refuses masks, its penalties lag, and it computes the logprobs itself.
SPECULATED = ["plain", "repetitive", "bias", "regex", "given ids", "processor"]
SAMPLED = [
    {"temperature": 1.0},
    {"temperature": 0.8, "top_p": 0.9},
    {"temperature": 1.2, "top_k": 20, "top_p": 0.7},
    {"temperature": 1.1, "min_p": 0.05, "logit_bias": {"28": 2}},
]
SEEDED = [request(length=12, sampling_seed=i, **each) for i, each in enumerate(SAMPLED)]
BEAMS = request(length=4, beam_width=3)


def tokens_of(answers):
    return [answer["output_ids"] for answer in answers]


@pytest.fixture(scope="module")
def stock(model, tmp_path_factory):
    """The answers of a server that has the plug-in installed, and has not chosen it."""
    with serve(model, tmp_path_factory.mktemp("stock")) as server:
        answers = dict(zip(GREEDY, server.generate(*GREEDY.values()), strict=True))
        answers["beams"] = server.post("/generate", **BEAMS)
        assert "samples for sglang" not in server.log
    return answers


def assert_same_logprobs(ours, theirs):
    """Lists of (logprob, id, text). Ids whose logprobs are that close may change places."""
    assert [entry[0] for entry in ours] == pytest.approx([entry[0] for entry in theirs], abs=1e-4)
    expected = {token: logprob for logprob, token, _ in theirs}
    for logprob, token, _ in ours:
        assert logprob == pytest.approx(expected.get(token, theirs[-1][0]), abs=1e-4)


def assert_greedy_requests_are_stock(server, stock, names):
    """Once as a greedy batch, and once beside a sampled request."""
    for neighbours in ([], [request(length=16, ignore_eos=True)]):
        answers = server.generate(*[GREEDY[name] for name in names], *neighbours)
        for name, answer in zip(names, answers, strict=False):
            assert answer["output_ids"] == stock[name]["output_ids"], name
            ours, theirs = answer["meta_info"], stock[name]["meta_info"]
            for entries in zip(
                *[each["output_token_logprobs"] for each in (ours, theirs)], strict=True
            ):
                assert_same_logprobs(entries[:1], entries[1:])
            for key in ("output_top_logprobs", "output_token_ids_logprobs"):
                for lists in zip(ours.get(key, []), theirs.get(key, []), strict=True):
                    assert_same_logprobs(*[entries or [] for entries in lists])
            for key in ("output_token_sampling_mask", "output_token_sampling_logprobs"):
                assert ours.get(key) == theirs.get(key)


def sample_many(server, length, text=STORY):
    """The steps of 32 sampled requests with seeds of their own."""
    server.take_steps()
    requests = [
        request(text, length, sampling_seed=i, ignore_eos=True, **each)
        for i, each in enumerate(SAMPLED * 8)
    ]
    server.generate(*requests)
    return server.take_steps()


def joined(steps, key):
    steps = [step for step in steps if key in step]
    return {name: torch.cat([step[name] for step in steps]) for name in steps[0]}


def assert_seeded_requests_ignore_their_neighbours(server):
    alone = [server.generate(each)[0]["output_ids"] for each in SEEDED]
    neighbours = [GREEDY["regex"], greedy(options={"top_logprobs_num": 40}), request(min_p=0.2)]
    assert tokens_of(server.generate(*neighbours, *SEEDED[::-1]))[:2:-1] == alone
    assert len(set(map(tuple, alone))) == len(SEEDED)
    return alone


class ServerTests:
    def test_start_up_logs_one_line(self, server):
        assert server.log.count("samples for sglang: 49152 tokens on cpu") == 1

    def test_greedy_requests_get_the_stock_tokens_and_logprobs(self, stock, server):
        assert_greedy_requests_are_stock(server, stock, list(GREEDY))

    def test_sampled_requests_pass_the_audit_on_the_engines_logits(self, server):
        report = sampling_rt.audit(**joined(sample_many(server, 24), "logits"), chain="joint")
        assert report["passed"] and report["conclusive"], report

    def test_a_mask_holds_the_tokens_that_were_drawn_among(self, server):
        options = {"return_sampling_mask": True, "sampling_logprobs_mode": "support"}
        server.take_steps()
        [answer] = server.generate(request(options=options, temperature=0.9, top_k=30, top_p=0.8))
        rows = joined(server.take_steps(), "logits")["logits"]
        masks, logprobs = (
            answer["meta_info"][f"output_token_sampling_{name}"] for name in ("mask", "logprobs")
        )
        for row, token, mask, values in zip(
            rows, answer["output_ids"], masks, logprobs, strict=True
        ):
            probs, ids = (row.double() / 0.9).softmax(0).topk(30)
            kept = probs[probs.cumsum(0) - probs < 0.8]
            assert token in mask and mask == ids[: len(kept)].tolist()
            assert values == pytest.approx((kept / kept.sum()).log().tolist(), abs=1e-4)


def test_each_kind_of_greedy_request_changes_the_stock_text(stock):
    for name in ("bias", "regex", "processor"):
        assert stock[name]["output_ids"] != stock["plain"]["output_ids"]
    for name in ("frequency", "repetition"):
        assert stock[name]["output_ids"] != stock["repetitive"]["output_ids"]
    assert len(stock["given ids"]["meta_info"]["output_token_ids_logprobs"][0]) == 200
    assert len(stock["min tokens"]["output_ids"]) == 5


class TestPlain(ServerTests):
    @pytest.fixture(scope="class")
    def server(self, model, tmp_path_factory):
        with serve(model, tmp_path_factory.mktemp("plain"), **OURS) as server:
            yield server

    def test_the_openai_route_decodes_top_logprobs_past_a_grammars_tokens(self, server):
        body = {"model": "default", "prompt": STORY, "max_tokens": 2, "logprobs": 5, "regex": "Q7"}
        [choice] = server.post("/v1/completions", **body)["choices"]
        assert choice["text"] == "Q7"
        assert [len(top) for top in choice["logprobs"]["top_logprobs"]] == [5, 5]

    def test_beam_search_is_sglangs_with_a_warning(self, stock, server):
        assert server.post("/generate", **BEAMS)["output_ids"] == stock["beams"]["output_ids"]
        assert server.log.count("leaves the requests that use beam search to SGLang") == 1


@pytest.fixture(scope="module")
def deterministic(model, tmp_path_factory):
    with serve(model, tmp_path_factory.mktemp("deterministic"), **DETERMINISTIC) as server:
        yield server


class TestDeterministic(ServerTests):
    @pytest.fixture
    def server(self, deterministic):
        return deterministic

    def test_a_seeded_request_is_the_same_alone_and_in_a_mixed_batch(self, server):
        assert_seeded_requests_ignore_their_neighbours(server)


class TestNgram:
    @pytest.fixture(scope="class")
    def server(self, model, tmp_path_factory):
        with serve(model, tmp_path_factory.mktemp("ngram"), **DETERMINISTIC, **NGRAM) as server:
            yield server

    def test_greedy_requests_get_the_stock_tokens_and_logprobs(self, stock, server):
        assert_greedy_requests_are_stock(server, stock, SPECULATED)
        assert (joined(server.take_steps(), "target_logits")["tokens"][:, 2] >= 0).any()

    def test_sampled_requests_pass_an_audit_that_a_greedy_verifier_fails(self, server):
        step = joined(sample_many(server, 20), "target_logits")
        report = sampling_rt.audit_verified(**step, chain="joint")
        assert report["passed"] and report["conclusive"], report
        assert (step.pop("tokens")[:, 1] >= 0).sum() > 10
        greedily = sampling_rt.verify(**step | {"temperature": 0}, rule="match").tokens
        assert not sampling_rt.audit_verified(**step, tokens=greedily, chain="joint")["passed"]

    def test_a_seeded_request_is_the_same_in_any_batch_and_without_speculation(
        self, server, deterministic
    ):
        texts = assert_seeded_requests_ignore_their_neighbours(server)
        assert texts == tokens_of(deterministic.generate(*SEEDED))
