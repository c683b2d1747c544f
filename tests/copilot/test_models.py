"""SmolLM2-135M-Instruct, in this process and behind llama.cpp."""

import json

import pytest

from rlkit.common.errors import BackboneError
from rlkit.copilot import ask, prompting
from rlkit.language import LocalBackbone
from tests.language.server import free_port, llama_server
from tests.language.support import MODEL

QUESTION = "What does hindsight replay do?"
CONTEXT = 256


@pytest.fixture(autouse=True)
def short_answers(monkeypatch):
    monkeypatch.setattr(prompting, "MAX_TOKENS", 4)


@pytest.fixture(scope="module")
def server():
    with llama_server(context=CONTEXT) as server:
        yield server


def assert_fewer_of_the_best(sources):
    found = ask(QUESTION).sources
    assert 0 < len(sources) < len(found)
    for given, whole in zip(sources, found, strict=False):
        assert (given["heading"], whole.text.startswith(given["text"])) == (whole.heading, True)


def test_a_local_model_reads_exactly_the_sources(monkeypatch):
    model, read = LocalBackbone(MODEL, max_context=CONTEXT), []
    generate = model.generate
    monkeypatch.setattr(
        model, "generate", lambda ids, **how: read.extend(ids) or generate(ids, **how)
    )
    answer = ask(QUESTION, model)
    (prompt,) = map(model.text, read)
    assert answer.text
    assert "The answer stops at its limit of tokens." in answer.notes
    assert_fewer_of_the_best(answer.to_json()["sources"])
    for number, source in enumerate(answer.sources, 1):
        assert f"[{number}] {source}\n{source.text}\n" in prompt
    assert f"[{len(answer.sources) + 1}]" not in prompt


def test_a_context_that_holds_no_passage_is_an_error():
    with pytest.raises(BackboneError, match="longer context"):
        ask(QUESTION, {"name": "local", "model": MODEL, "max_context": 64})


@pytest.mark.parametrize(("name", "path"), [("openai", "/v1"), ("anthropic", "")])
def test_a_server_is_given_only_what_its_context_holds(cli, server, name, path):
    flags = f"--set backbone={name} --set backbone.model={server.model}"
    status, out, _ = cli(f"ask --json {flags} --set backbone.base_url={server.url}{path}", QUESTION)
    answer = json.loads(out)
    assert status == 0
    assert answer["text"]
    assert_fewer_of_the_best(answer["sources"])
    given = "".join(source["text"] for source in answer["sources"])
    assert len(LocalBackbone(MODEL).tokens(given)) < CONTEXT


def test_a_server_that_is_down_is_a_message(cli):
    flags = "--set backbone=openai --set backbone.model=m --set backbone.retries=0"
    url = f"http://127.0.0.1:{free_port()}/v1"
    status, out, err = cli(f"ask {flags} --set backbone.base_url={url}", QUESTION)
    assert (status, out) == (2, "")
    assert url in err
