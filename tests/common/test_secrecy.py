import pytest

from rlkit.common.secrecy import is_secret, without_secrets


@pytest.mark.parametrize(
    ("sentence", "secret"),
    [
        ("--set backbone.api_key={}: there is no such option.", "sk-hunter2"),
        ("--set env_kwargs.api_key={}: it failed.", "HUNTER2"),
        ("--set env_kwargs.password={} --seed 1", "hun:ter,2"),
        ("--set backbone.api_key_env={}: that is no name.", "sk-hunter2"),
        ("line 3 (hf_token = {})", '"hunter 2"'),
        ("It was made with kwargs ({{'api_key': {}, 'size': 3}})", "'hunter2'"),
        ("serve --token {} --port 1", "hunter2"),
        ("https://{}@example.com/v1", "me:hunter@2"),
        ("https://example.com/v1?key={}: it failed.", "hunter2"),
    ],
)
def test_a_secret_is_told_and_hidden_and_the_sentence_around_it_stays(sentence, secret):
    assert is_secret("", sentence.format(secret))
    assert without_secrets(sentence.format(secret)) == sentence.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "--set backbone.api_key_env=MY_KEY: it is not set.",
        'api_key_env = "MY_KEY"',
        "--set distribution.max_tokens=8 --set pad_token=x --set key=image",
        "Set RLKIT_SEND_KEYS=MY_API_KEY=https://example.com in the environment.",
        "hf://me/model@v1",
        "The tokenizer has no such token: give another.",
    ],
)
def test_what_is_no_secret_stays(text):
    assert not is_secret("", text)
    assert without_secrets(text) == text
