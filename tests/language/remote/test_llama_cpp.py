"""Both protocols against a real server."""

import asyncio

import pytest
import torch

from rlkit.common.dialogue import Message, shortened
from rlkit.common.errors import BackboneError, RlkitWarning
from tests.language.remote.double import PRICES, ask
from tests.language.server import llama_server
from tests.language.support import MODEL

transformers = pytest.importorskip("transformers")

KEY, CONTEXT = "the-key-of-the-test-server", 256
CAPITAL = [Message("system", "Be brief."), Message("user", "What is the capital of France?")]


@pytest.fixture(scope="module")
def server():
    with llama_server(context=CONTEXT, api_key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture
def real(server, make, monkeypatch):
    monkeypatch.setenv("LLAMA_KEY", KEY)
    monkeypatch.setenv("RLKIT_SEND_KEYS", f"LLAMA_KEY={server.url}")
    return lambda **options: make(server.url, **{"api_key_env": "LLAMA_KEY", **options})


def tokens(tokenizer, chat):
    messages = [message._asdict() for message in chat]
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.fixture(scope="module")
def greedy(tokenizer):
    """The first six tokens that transformers writes in reply to CAPITAL."""
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    ids = torch.tensor([tokens(tokenizer, CAPITAL)])
    written = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=6)
    return tokenizer.decode(written[0, -6:])


def test_the_greedy_reply_and_its_counts_agree_with_transformers(real, tokenizer, greedy):
    backbone = real()
    assert backbone.complete([CAPITAL], max_tokens=6) == [greedy]
    usage = backbone.usage
    assert (usage.requests, usage.output_tokens) == (1, 6)
    assert usage.context_tokens == len(tokens(tokenizer, CAPITAL))


def test_cached_tokens_are_counted_and_cost_their_own_price(real, tokenizer):
    real().complete([CAPITAL], max_tokens=1)
    backbone = real(prices={**PRICES, "cached_input": 0.5})
    backbone.complete([CAPITAL], max_tokens=2)
    cached = len(tokens(tokenizer, CAPITAL)) - 1  # the last is read again, for its logits
    assert backbone.usage.reused_tokens == cached
    cost = cached * 0.5 + PRICES["input"] + 2 * PRICES["output"]
    assert backbone.usage.cost == pytest.approx(cost / 1e6)


def test_a_reply_ends_before_its_stop_text_and_writing_ends_there(real, greedy):
    backbone, word = real(), greedy.split()[2]
    reply = backbone.complete([CAPITAL], max_tokens=20, stop=[word])
    assert reply == [greedy[: greedy.index(word)]]
    assert backbone.usage.output_tokens <= 6


def test_stops_that_a_server_would_refuse_still_end_the_reply(real, greedy):
    reply = real().complete([CAPITAL], max_tokens=6, stop=["#", "$", "%", "&", " "])
    assert reply == [greedy.split()[0]]


@pytest.mark.parametrize("protocol", ["openai"])
def test_a_seed_decides_the_sample(real):
    backbone, chat = real(max_concurrent=1), ask("Invent a name.")
    backbone.complete([chat], max_tokens=1)  # so that all find the same cache
    seeds = [1, 2**63 + 2, 1]
    first, other, again = backbone.complete([chat] * 3, max_tokens=8, temperature=1.5, seeds=seeds)
    assert first == again != other


def test_it_works_inside_a_running_event_loop(real, greedy):
    async def cell():
        return real().complete([CAPITAL], max_tokens=6)

    assert asyncio.run(cell()) == [greedy]


def test_a_chat_that_is_too_long_is_cut_until_it_fits_and_counted_once(real, tokenizer):
    turn = [Message("user", "Go on. " * 60), Message("assistant", "")]
    chat = fitting = [CAPITAL[0], *turn * 4, CAPITAL[1]]
    while len(tokens(tokenizer, fitting)) >= CONTEXT:
        fitting = shortened(fitting)
    fitting = [Message(role, text or "...") for role, text in fitting]
    backbone = real()
    backbone.complete([chat], max_tokens=1)
    assert len(fitting) < len(shortened(chat))
    assert backbone.usage.context_tokens == len(tokens(tokenizer, fitting))
    assert (backbone.usage.truncations, backbone.usage.requests) == (1, 1)


def test_a_wrong_or_missing_key_is_named_and_not_tried_again(real, monkeypatch, waits):
    monkeypatch.setenv("LLAMA_KEY", "another-key")
    with pytest.raises(BackboneError, match=r"refused the key in LLAMA_KEY \(HTTP 401\)"):
        real().complete([CAPITAL], max_tokens=1)
    with pytest.raises(BackboneError, match=r"wants a key.*api_key_env"):
        real(api_key_env=None).complete([CAPITAL], max_tokens=1)
    assert not waits


def test_a_wrong_path_is_named(real, make, server):
    backbone = make(f"{server.url}/v1", api_key_env="LLAMA_KEY")
    with pytest.raises(BackboneError, match=r"no such path \(HTTP 404\).*base_url"):
        backbone.complete([CAPITAL], max_tokens=1)


@pytest.mark.parametrize("protocol", ["openai"])
def test_output_that_is_not_utf8_does_not_end_the_run(real, tokenizer, waits):
    lone_byte = tokenizer.convert_tokens_to_ids("¡")  # 0xA1 starts no character
    backbone = real(prices=PRICES, extra_body={"logit_bias": [[lone_byte, 100]]})
    with pytest.warns(RlkitWarning, match="not valid UTF-8"):
        assert backbone.complete([CAPITAL], max_tokens=3) == ["\ufffd" * 3]
    assert backbone.usage.requests == 1
    assert backbone.spent > 0
    assert not waits


@pytest.mark.slow
def test_a_server_that_goes_down_is_named_and_can_come_back(make, waits):
    with llama_server(context=CONTEXT) as server:
        backbone = make(server.url, retries=4)
        before = backbone.complete([ask("Hello")], max_tokens=1)
    with pytest.raises(BackboneError, match=f"{server.url}.* cannot be reached, after 5 tries"):
        backbone.complete([ask("Hello")], max_tokens=1)
    assert (len(waits), backbone.usage.requests) == (4, 1)
    with pytest.raises(BackboneError, match="after 3 tries"):  # one that never reached it
        make(server.url).complete([ask("Hello")], max_tokens=1)
    with llama_server(context=CONTEXT, port=int(server.url.rpartition(":")[2])):
        assert backbone.complete([ask("Hello")], max_tokens=1) == before
