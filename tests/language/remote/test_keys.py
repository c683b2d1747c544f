import json
import logging
import pickle
import traceback

import pytest

from rlkit.common.errors import BackboneError, ConfigError
from rlkit.language import OpenAIBackbone
from rlkit.language.remote.providers import PROVIDERS, Provider
from rlkit.plugin.specs import module_from_json, module_to_json
from tests.language.remote.double import ask, error, serving

KEY = "sk-Zq81mWx7Lp0aTTv4bNc9"


@pytest.fixture
def granted(double, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    monkeypatch.setenv("RLKIT_SEND_KEYS", f"OTHER=http://127.0.0.1:1, MY_KEY={double.url}/v1")


def call(backbone):
    return backbone.complete([ask("a")], max_tokens=5)


@pytest.mark.parametrize("quoted", [KEY, f"'Bearer {KEY}'", KEY[:12], f"sk-****{KEY[-4:]}"])
def test_the_key_goes_to_the_server_and_nowhere_else(make, double, granted, caplog, quoted):
    for name in ("", "openai", "anthropic"):
        caplog.set_level(logging.DEBUG, name)
    double.otherwise = error(401, f"Incorrect key \x1b[2J {quoted} given")
    backbone = make(api_key_env="MY_KEY")
    with pytest.raises(BackboneError, match=r"Incorrect key .*\[key\] given") as caught:
        call(backbone)
    assert double.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert caught.value.__context__ is None
    saved = json.dumps([module_to_json(backbone), backbone.state_dict()])
    trace = traceback.TracebackException.from_exception(caught.value, capture_locals=True)
    shown = [caplog.text, repr(backbone), saved, str(pickle.dumps(backbone)), str(caught.value)]
    assert not any(part in text for text in shown for part in (KEY[:12], KEY[-4:] + " ", "\x1b"))
    assert not any(KEY in str(f.locals) for f in trace.stack if "/rlkit/language/" in f.filename)


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": KEY},
        {"api_key_env": KEY},
        {"base_url": f"http://me:{KEY}@127.0.0.1/v1"},
        {"base_url": f"http://127.0.0.1/v1?key={KEY}"},
        {"base_url": KEY},
        {"extra_body": {"auth": {"api_key": KEY}}},
    ],
    ids=["api_key", "api_key_env", "password", "query", "no url", "extra_body"],
)
def test_a_literal_key_is_refused_and_not_repeated(options):
    with pytest.raises(ConfigError, match=r"api_key_env|not an http") as caught:
        OpenAIBackbone("model", **{"base_url": "http://127.0.0.1/v1", **options})
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_checkpoint_cannot_send_a_variable_without_leave(make, double, granted, monkeypatch):
    monkeypatch.setenv("OTHER", "secret")
    with serving() as stranger:
        for url, name in ((stranger.url, "MY_KEY"), (double.url, "OTHER"), (double.url, "PATH")):
            loaded = module_from_json(module_to_json(make(url, api_key_env=name)))
            with pytest.raises(BackboneError, match=f"RLKIT_SEND_KEYS={name}={url} "):
                call(loaded)
        assert not stranger.calls
    assert not double.calls


def test_a_providers_key_goes_to_that_provider_only(make, double, monkeypatch):
    monkeypatch.setitem(PROVIDERS, double.url, Provider("ITS_KEY"))
    with pytest.raises(BackboneError, match="ITS_KEY is not set"):
        call(make())
    monkeypatch.setenv("ITS_KEY", KEY)
    call(make())
    assert double.calls[0].headers["authorization"] == f"Bearer {KEY}"
    with serving() as stranger:
        with pytest.raises(BackboneError, match="RLKIT_SEND_KEYS"):
            call(make(stranger.url, api_key_env="ITS_KEY"))
        assert not stranger.calls


def test_nothing_that_the_clients_find_in_the_environment_is_sent(make, double, monkeypatch):
    names = ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]
    for name in [*names, "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]:
        monkeypatch.setenv(name, KEY)
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, f"X-Gateway: {KEY}\nAuthorization: {KEY}")
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        call(make())
        assert not proxy.calls
    assert KEY not in str(double.calls[0].headers)
    assert "authorization" not in double.calls[0].headers


def test_a_redirect_is_not_followed(make, double, granted):
    with serving() as stranger:
        double.otherwise = error(307, headers={"location": stranger.url})
        with pytest.raises(BackboneError, match=f"redirects.*{stranger.url}"):
            call(make(api_key_env="MY_KEY"))
        assert not stranger.calls


@pytest.mark.parametrize("name", ["MY_KEY", "RLKIT_SEND_KEYS"])
def test_a_malformed_variable_is_named_and_not_repeated(make, granted, monkeypatch, name):
    monkeypatch.setenv(name, f"{KEY}\n{KEY}")
    with pytest.raises((BackboneError, ConfigError), match=f"{name} has") as caught:
        call(make(api_key_env="MY_KEY"))
    assert KEY not in str(caught.value)
