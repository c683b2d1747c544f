"""What is sent and read where the hosted services differ. The double stands in for each."""

import subprocess
import sys

import pytest

from rlkit.common.dialogue import Message
from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.language.remote.providers import PROVIDERS
from tests.language.remote.double import PRICES, answer, ask

openai = pytest.mark.parametrize("protocol", ["openai"])
anthropic = pytest.mark.parametrize("protocol", ["anthropic"])


@openai
@pytest.mark.parametrize(
    ("key_env", "expected"),
    [
        ("OPENAI_API_KEY", {"max_completion_tokens": 5, "seed": 3}),
        ("MISTRAL_API_KEY", {"max_tokens": 5, "random_seed": 3}),
        ("GEMINI_API_KEY", {"max_tokens": 5}),
        ("DEEPSEEK_API_KEY", {"max_tokens": 5}),
    ],
)
def test_each_provider_gets_the_fields_that_it_takes(make, double, monkeypatch, key_env, expected):
    provider = next(provider for provider in PROVIDERS.values() if provider.key_env == key_env)
    monkeypatch.setitem(PROVIDERS, double.url, provider)
    monkeypatch.setenv(key_env, "key")
    make().complete([ask("a")], max_tokens=5, seeds=[3])
    messages = [{"role": "user", "content": "a"}]
    assert double.calls[0].body == dict(model="model", messages=messages, temperature=0, **expected)


@anthropic
def test_anthropic_gets_the_system_apart_and_nothing_blank(make, double):
    chat = [Message("system", "s"), Message("user", "u"), Message("assistant", " "), *ask("a\nb")]
    with pytest.warns(RlkitWarning, match="takes no seed"):
        reply = make().complete([chat], max_tokens=5, temperature=1, stop=["\n", "x"], seeds=[3])
    body = double.calls[0].body
    assert (reply, body["system"], body["stop_sequences"]) == (["a"], "s", ["x"])
    assert [message["content"] for message in body["messages"]] == ["u", "...", "a\nb"]
    assert not {"seed", "cache_control"} & set(body)


@anthropic
def test_anthropic_is_asked_to_cache_once_that_has_a_price(make, double):
    usage = {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100}
    blocks = [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "a"}]
    double.script = [answer(200, {"content": blocks, "usage": {**usage, "output_tokens": 1000}})]
    backbone = make(prices={"input": 1, "cached_input": 2, "cache_write": 3, "output": 4})
    assert backbone.complete([ask("a")], max_tokens=5) == ["a"]
    assert double.calls[0].body["cache_control"] == {"type": "ephemeral"}
    assert backbone.usage.context_tokens == sum(usage.values())
    assert backbone.usage.cost == pytest.approx((1 + 2 * 10 + 3 * 100 + 4 * 1000) / 1e6)


@openai
def test_deepseeks_cache_hits_and_geminis_thinking_are_counted(make, double):
    usage = {"prompt_tokens": 10, "completion_tokens": 0, "total_tokens": 15}
    usage |= {"prompt_cache_hit_tokens": 8, "prompt_tokens_details": None}
    double.script = [answer(200, {"choices": [{"message": {"content": None}}], "usage": usage})]
    backbone = make(prices=PRICES)
    assert backbone.complete([ask("a")], max_tokens=5) == [""]
    assert (backbone.usage.reused_tokens, backbone.usage.output_tokens) == (8, 15 - 10)
    assert backbone.usage.cost == pytest.approx((10 * PRICES["input"] + 5 * PRICES["output"]) / 1e6)


def test_a_reasoning_model_gets_room_to_think_and_none_of_what_it_refuses(make, double):
    backbone = make(reasoning_tokens=9, omit=["temperature", "stop", "seed"], extra_body={"x": 1})
    assert backbone.complete([ask("a.b")], max_tokens=5, stop=["."], seeds=[3]) == ["a"]
    body = double.calls[0].body
    assert (set(body), body["max_tokens"]) == ({"model", "messages", "max_tokens", "x"}, 5 + 9)


@openai
@pytest.mark.parametrize(
    ("options", "arguments", "complaint"),
    [
        ({"extra_body": {"n": 9}}, {}, "the backbone decides"),
        ({"extra_body": "top_p"}, {}, "not a table"),
        ({"omit": ["max_tokens"]}, {}, "omit must be"),
        ({"url": "localhost:8080"}, {}, "not an http or https URL"),
        ({"url": "http://127.0.0.1:99999"}, {}, "not an http or https URL"),
        ({"url": "http://127.0.0.999"}, {}, "not an http or https URL"),
        ({"url": "http://[::::1]"}, {}, "not an http or https URL"),
        ({}, {"max_tokens": 0}, "max_tokens must be"),
        ({}, {"stop": "END"}, "stop must be a sequence"),
        ({}, {"stop": [""]}, "empty text"),
        ({}, {"seeds": [1, 2]}, "2 seeds for 1 chats"),
        ({}, {"chats": [[]]}, "does not end with the user"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(make, double, options, arguments, complaint):
    with pytest.raises(ConfigError, match=complaint):
        make(**options).complete(**{"chats": [ask("a")], "max_tokens": 5, **arguments})
    assert not double.calls


def test_making_one_by_name_loads_no_client_and_calls_no_server(double):
    script = f"""
import sys
from rlkit.plugin.specs import make_module
for name in ("openai", "anthropic"):
    make_module("backbone", dict(name=name, model="model", base_url={double.url!r}))
assert not {{"openai", "anthropic"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not double.calls
