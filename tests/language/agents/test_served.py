"""Agents and commands on a real server."""

import json
import socket

import pytest
import torch

import rlkit
from rlkit.agent import EchoRL
from rlkit.language import AnthropicBackbone, OpenAIBackbone, SpendingCapError
from tests.cli.conftest import cli  # noqa: F401
from tests.language.quizzes import Recall

GRID = "text/BabyAI-GoToLocalS5N2-v0"
SMALL = {"num_envs": 1, "num_steps": 2, "num_epochs": 2, "scheduler": None}
SMALL |= {"policy": {"proposals": 2}, "distribution": {"max_tokens": 2}}
PRICES = {"input": 1e6, "output": 1e6}  # 1 a token


def test_a_run_stops_at_its_cap_and_goes_on_once_that_is_raised(server, tmp_path):
    how = {"base_url": server.openai_url, "prices": PRICES, "max_cost": 600}
    backbone = OpenAIBackbone(server.model, **how)
    agent = EchoRL(Recall, backbone=backbone, run_dir=tmp_path, **SMALL)
    with agent, pytest.raises(SpendingCapError):
        agent.train(100)
    assert 0 < backbone.usage.cost <= 600
    with rlkit.load(tmp_path, Recall) as loaded:
        assert (loaded.steps, loaded.backbone.usage) == (agent.steps, backbone.usage)
        assert loaded.updates
        loaded.backbone.max_cost = 10_000
        metrics = loaded.train(2)
    assert metrics["cost"] == pytest.approx(metrics["tokens_served"])


def test_what_was_learned_with_one_server_serves_with_another(server):
    backbone = OpenAIBackbone(server.model, base_url=server.openai_url)
    with EchoRL(Recall, backbone=backbone, **SMALL) as agent:
        agent.train(2)
        learned = agent.state_dict()
        agent.set(backbone=AnthropicBackbone(server.model, base_url=server.url))
        torch.testing.assert_close(agent.state_dict(), learned)
        assert len(agent.storage) == 2
        agent.train(2)
        assert (backbone.usage.requests, agent.backbone.usage.requests) == (4, 4)


def test_one_command_evaluates_react_through_a_server(server, cli):  # noqa: F811
    flags = (
        f"--set backbone=openai --set backbone.model={server.model} --set env_kwargs.max_steps=2"
    )
    flags += f" --set backbone.base_url={server.openai_url} --set distribution.max_tokens=4"
    status, out, err = cli(f"eval react {GRID} --episodes 1 --json {flags}")
    assert status == 0, err
    report = json.loads(out)
    assert 0 < report["tokens_computed"] < report["tokens_served"]
    assert report["lengths"] == [2]


@pytest.mark.parametrize(
    "flag",
    [
        "backbone.api_key=sk-hunter2",
        "backbone.api_key_env=sk-hunter2",
        "backbone.base_url=http://me:hunter2@127.0.0.1:1/v1",
        "backbone.base_url=http://127.0.0.1:1/v1?key=hunter2",
    ],
)
def test_an_error_never_shows_a_key(flag, cli):  # noqa: F811
    url = "" if "base_url" in flag else "--set backbone.base_url=http://127.0.0.1:1/v1"
    status, _, err = cli(
        f"eval react {GRID} --set backbone=openai --set backbone.model=m {url}", "--set", flag
    )
    assert status == 2
    assert "hunter2" not in err


def test_a_run_whose_server_is_down_resumes_on_another_port(server, cli):  # noqa: F811
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        remote = f"backbone.base_url=http://127.0.0.1:{closed.getsockname()[1]}/v1"
        settings = [remote, "backbone=openai", f"backbone.model={server.model}", "num_envs=1"]
        settings += ["backbone.retries=0", "policy.proposals=1", "distribution.max_tokens=2"]
        flags = " ".join(f"--set {setting}" for setting in settings)
        down = cli(f"train a2c {GRID} --steps 2 --out run {flags}")
    assert (down.status, "rlkit resume run" in down.err) == (2, True)
    resumed = cli(f"resume run --set backbone.base_url={server.openai_url}")
    assert "to step 2" in resumed.out, resumed.err
    assert rlkit.load("run").backbone.config["base_url"] == server.openai_url
