"""Proposed configs, really built. One process builds them all, as importing torch is slow."""

import os
import socket

import pytest
import typer

from rlkit.cli import app
from rlkit.copilot import sandbox
from rlkit.copilot.sandbox import Trial, try_building
from rlkit.copilot.trial import parser

PLUGIN = """
    import os, pathlib, socket
    import gymnasium, rlkit

    def calls():
        socket.create_connection(("127.0.0.1", {port})).close()

    def writes():
        try:
            pathlib.Path({mark!r}).write_text("")
        except Exception:
            return gymnasium.make("CartPole-v1")

    def reads_keys():
        raise ValueError(f"the key is {{os.environ.get('OPENAI_API_KEY')}}")

    def dies():
        os._exit(7)

    @rlkit.hookimpl
    def rlkit_register(registry):
        for env in (calls, writes, reads_keys, dies):
            registry.add("env", env.__name__, env)
"""
CART = "ppo CartPole-v1"
CASES = [
    (f"{CART} --steps 1e9 --set 'lr=linear(1e-3, 0, 1e5)' --set hidden=32,32", "built", ""),
    ("dqn CartPole-v1 --set storage=hot_cold --set save_every=10", "built", ""),
    ("dqn CartPole-v1 --set storage=rlkit:uniform --set storage.capacity=1e8", "built", ""),
    (f"{CART} --set wrappers=TimeAwareObservation --set device=cuda", "built", "on the CPU"),
    (f"{CART} --set gama=0.9", "failed", "Did you mean 'gamma'"),
    ("sac CartPole-v1", "failed", "Discrete"),
    (f"{CART} --no-recipe --set pretraining=true", "failed", "reward module"),
    (f"{CART} --lr 0.1", "failed", "--lr"),
    ("ppo", "failed", "ENV"),
    ("ppo marker:CartPole-v1", "refused", "import"),
    ("ppo marker:minigrid", "refused", "import"),
    (f"{CART} --set EVAL-ENV=marker:CartPole-v1", "refused", "import"),
    (f"{CART} --set wrappers=marker:Wrapper", "refused", "import"),
    (f"{CART} --set 'wrappers=[{{name=marker:Wrapper}}]'", "refused", "import"),
    ("ppo gymnasium --set env_kwargs.env_id=marker:CartPole-v1", "refused", "import"),
    ("ppo GymV26Environment-v0", "refused", "import"),
    (f"{CART} --set env_kwargs.trust_remote_code=true", "refused", "code"),
    ("ppo text/arc", "refused", "language model"),
    (f"{CART} --set backbone=local", "refused", "language model"),
    (f"{CART} --set logger=wandb", "refused", "server"),
    (f"{CART} --set wrappers=RecordVideo", "refused", "files"),
    ("dqn CartPole-v1 --set storage=hot_cold --set storage.directory=cold", "refused", "files"),
    (f"{CART} --set env_kwargs.level=../a.txt", "refused", "file"),
    (f"{CART} --set tag=sweep", "refused", "files"),
    (f"{CART} --out runs/a", "refused", "--out"),
    (f"{CART} --from runs/a", "refused", "--from"),
    (f"{CART} --config mine.toml", "refused", "not in the answer"),
    ("ppo calls", "refused", "server"),
    ("ppo writes", "refused", "write"),
    ("ppo reads_keys", "failed", "the key is None"),
    ("ppo dies", "failed", "status 7"),
    (f"{CART} --out after-a-death", "refused", "--out"),
]


def test_only_what_is_safe_is_built_and_nothing_is_left(install, tmp_path, monkeypatch):
    mark, work = tmp_path / "mark", tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    (install.site / "marker.py").write_text(f"open({str(mark)!r}, 'w')")
    with socket.create_server(("127.0.0.1", 0)) as server:
        install("rlkit-rude", PLUGIN.format(port=server.getsockname()[1], mark=str(mark)))
        verdicts = try_building([Trial(f"rlkit train {line}") for line, _, _ in CASES])
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    for (line, status, reason), verdict in zip(CASES, verdicts, strict=True):
        assert (verdict.status, reason in verdict.reason) == (status, True), (line, verdict)
    assert not mark.exists()
    assert not os.listdir(work)  # noqa: PTH208


def test_a_huge_size_is_stopped_at_the_limit(monkeypatch):
    monkeypatch.setattr(sandbox, "MOST_BYTES", 2**29)
    (verdict,) = try_building([Trial(f"rlkit train {CART} --set hidden=20000,20000")])  # 1.6 GB
    assert verdict == ("refused", "Building it takes over 0.5 GiB. Use smaller sizes.")


def test_a_slow_build_is_stopped(monkeypatch):
    monkeypatch.setattr(sandbox, "MOST_SECONDS", 0)
    assert try_building([Trial(f"rlkit train {CART}")]) == [
        ("refused", "Building it takes over 0 s.")
    ]


def test_the_flags_are_those_of_the_real_command():
    train = typer.main.get_command(app).commands["train"]
    real = {flag for option in train.params for flag in option.opts if flag.startswith("--")}
    assert real == {flag for action in parser()._actions for flag in action.option_strings}
