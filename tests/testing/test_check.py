"""`check`, `clauses` and `check_plugin`, as an author calls them."""

import pickle
import random
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlkit
from rlkit.agent import DQN
from rlkit.common.errors import ConfigError
from rlkit.testing import ContractError, RandomEnv, check, check_plugin, clauses
from rlkit.xploit.encoder import MlpEncoder
from tests.plugin.conftest import install  # noqa: F401
from tests.testing.broken import encoders, surroundings

QUICK = ["builds", "shapes", "rows", "inputs", "gradients"]
PLUGIN = """
    import rlkit

    @rlkit.hookimpl
    def rlkit_register(registry):
        registry.add("encoder", "centers", "tests.testing.broken.encoders:Centers")
        registry.add("encoder", "squeezes", "tests.testing.broken.encoders:Squeezes")
        registry.add("encoder", "mlp", "rlkit.xploit.encoder:MlpEncoder")
        registry.add("env", "walk", "tests.testing.broken.surroundings:Walk")
"""


class TwoFaults(encoders.Centers, encoders.HasASpareLayer):
    pass


def test_one_error_lists_each_broken_clause_with_what_was_expected_found_and_why():
    with pytest.raises(ContractError) as caught:
        check("encoder", TwoFaults, only=QUICK)
    error = caught.value
    assert isinstance(error, AssertionError)
    assert isinstance(error, rlkit.RlkitError)
    assert list(error.broken) == ["rows", "gradients"]
    for name, failure in error.broken.items():
        lines = f"Expected: {failure.expected}\n  Found: {failure.found}\n  Likely cause: "
        assert f"{name}:\n  {lines}{failure.cause}" in str(error)
    assert "TwoFaults breaks its contract (with PPO on Box(5,)" in str(error)
    assert "Passed: builds, shapes, inputs." in str(error)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_target_that_cannot_be_built_is_told_so_once():
    with pytest.raises(ContractError) as error:
        check("encoder", encoders.Doubles)
    assert list(error.value.broken) == ["builds"]


@pytest.mark.parametrize(
    "target",
    ["mlp", {"name": "mlp", "hidden": [3]}, MlpEncoder, MlpEncoder([3]), nn.Linear(5, 2)],
    ids=["name", "dict", "class", "instance", "torch"],
)
def test_a_target_is_a_name_a_dict_a_class_or_an_instance(target):
    assert check("encoder", target, only=[*QUICK, "resumes"]).passed == [*QUICK, "resumes"]


def test_a_targets_options_reach_it():
    with pytest.raises(ContractError, match="needs a layer in `hidden`"):
        check("encoder", {"name": "mlp", "hidden": []})


def test_an_instance_is_never_trained_itself():
    layer, module = nn.Linear(5, 2), MlpEncoder()
    before = layer.weight.clone()
    for target in (layer, module):
        check("encoder", target, only=["trains", "gradients"])
    assert layer.weight.equal(before)
    assert not module.built


def test_an_agent_stands_for_its_options_modules_and_spaces():
    agent = DQN("CartPole-v1", encoder=encoders.Detaches(), learning_starts=10_000)
    with pytest.raises(ContractError, match=r"(?s)on Box\(4,\).* 0 updates"):
        check("agent", agent, only="trains")
    assert agent.steps == 0


@pytest.mark.parametrize("length", [18, 60], ids=["after the last update", "after the run"])
def test_training_goes_on_until_an_update_has_seen_a_reward(length):
    assert check("encoder", "mlp", only="trains", env=partial(surroundings.Corridor, length)).passed


def test_an_env_that_never_pays_is_named_and_the_optimiser_is_not_blamed():
    assert check("env", surroundings.Corridor).passed == clauses("env")
    with pytest.raises(ContractError, match="paid no reward") as error:
        check("encoder", "mlp", only="trains", env=surroundings.Corridor)
    assert "optimiser" not in str(error.value)


def test_a_module_without_weights_does_not_pass_in_a_run_without_an_update():
    with pytest.raises(ContractError, match=r"(?s)0 updates.*Give steps="):
        check("augmentation", "gaussian_noise", only="trains", num_steps=64)


def test_an_env_may_be_an_instance():
    assert check("env", surroundings.Walk()).passed == clauses("env")


@pytest.mark.parametrize(
    ("how", "setting"),
    [
        ({"agent": "sac"}, "SAC on Box(5,) → Box(2,)"),
        ({"agent": DQN, "env": "CartPole-v1"}, "DQN on Box(4,)"),
        ({"env": "FrozenLake-v1", "env_kwargs": {"map_name": "8x8"}}, "Discrete(64)"),
        ({"env": lambda: gym.make("Pendulum-v1")}, "PPO on Box(3,)"),
        ({"observation_space": spaces.Box(0, 1, (7,))}, "Box(7,)"),
        ({"action_space": spaces.MultiBinary(4)}, "MultiBinary(4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_how_chooses_the_agent_and_the_env(how, setting):
    assert setting in check("encoder", "mlp", only="resumes", **how).setting


def test_a_small_option_gives_way_to_the_modules_own():
    assert check("policy", {"name": "actor_critic", "hidden": [5]}, only="trains").passed


def test_what_nothing_fits_fails_with_the_refusal():
    with pytest.raises(ContractError, match=r"(?s)needs an image.*give env="):
        check("encoder", "mnih_cnn", env="CartPole-v1", only="shapes")
    with pytest.raises(ContractError, match="no option 'lrr'"):
        check("encoder", "mlp", lrr=0.1)
    with pytest.raises(ContractError, match="no backbone was given"):
        check("encoder", "words")


def test_the_report_tells_what_was_skipped_from_what_does_not_apply():
    report = check("encoder", encoders.Centers, only=["shapes", "rows", "kernel"], skip="rows")
    assert (report.passed, report.skipped) == (["shapes"], ["rows"])
    assert list(report.inapplicable) == ["kernel"]


def test_resuming_is_held_to_the_last_bit_unless_a_tolerance_is_given():
    class Rounds(encoders.Linear):
        calls = 0

        def forward(self, obs):
            self.calls += 1
            return self.layer(obs) * (1 + 1e-7 * self.calls)

    with pytest.raises(ContractError):
        check("encoder", Rounds, only="resumes")
    assert check("encoder", Rounds, only="resumes", tolerance=1e-3).passed
    with pytest.raises(ContractError):
        check("encoder", encoders.WarmsUp, only="resumes", tolerance=1e-3)


def test_a_clause_that_lacks_a_package_fails(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ContractError, match=r"(?s)could not run.*\[onnx\] extra.*skip='export'"):
        check("encoder", "mlp", only="export")


def test_an_exporter_whose_files_cannot_be_opened_does_not_pass():
    with pytest.raises(ContractError, match=r"(?s)could not run.*load="):
        check("exporter", surroundings.Table, only="agrees")


@pytest.mark.parametrize(
    ("kind", "target", "how", "words"),
    [
        ("encodr", "mlp", {}, "Did you mean 'encoder'"),
        ("encoder", "mpl", {}, "no encoder 'mpl'"),
        ("encoder", {"hidden": [3]}, {}, "needs a name"),
        ("encoder", "mlp", {"skip": "exports"}, "Did you mean 'export'"),
        ("encoder", "mlp", {"only": ["causal"]}, "no clause 'causal'"),
        ("encoder", "mlp", {"only": []}, "nothing would be checked"),
        ("encoder", "mlp", {"steps": 0}, "steps must be"),
        ("encoder", "mlp", {"encoder": "identity"}, "another cannot be given"),
        ("encoder", "mlp", {"env": surroundings.Walk()}, "needs new envs"),
        ("encoder", "mlp", {"env": "CartPole-v1", "action_space": spaces.Discrete(2)}, "not both"),
        ("agent", "ppo", {"agent": "dqn"}, "another cannot be given"),
        ("recipe", "ppo", {"agent": "dqn"}, "names its own agent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_the_call_is_no_broken_clause(kind, target, how, words):
    with pytest.raises(ConfigError, match=words):
        check(kind, target, **how)


def test_it_leaves_no_files_and_puts_the_global_generators_back(tmp_path, monkeypatch):
    def draws():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    before = draws()
    with pytest.raises(ContractError):
        check("encoder", encoders.DrawsFromNumPy, only=["determinism", "resumes"])
    assert draws() == before
    assert not list(tmp_path.iterdir())


def test_importing_loads_no_torch_and_checking_no_pytest():
    script = (
        "import sys, rlkit.testing as t; assert 'torch' not in sys.modules;"
        "import rlkit; [t.clauses(kind) for kind in rlkit.registry.kinds];"
        "t.check('encoder', 'mlp', only='shapes'); assert 'pytest' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_random_env_refuses_a_masked_action():
    env = RandomEnv(spaces.Discrete(2), spaces.Discrete(20), masked=True)
    mask = env.reset(seed=0)[1]["action_mask"]
    with pytest.raises(ValueError, match="not allowed"):
        env.step(int(mask.argmin()))


def test_a_plugin_is_checked_whole(install):  # noqa: F811
    install("my-plugin", PLUGIN)
    how = {name: {"only": QUICK} for name in ("centers", "encoder:squeezes", "mlp")}
    with pytest.raises(ContractError) as error:
        check_plugin("My_Plugin", how)
    assert [report.target for report in error.value.reports] == [
        "my-plugin:centers",
        "my-plugin:squeezes",
    ]
    assert list(error.value.reports[0].broken) == ["rows"]

    how |= {"centers": {"only": "shapes"}, "encoder:squeezes": {"only": "inputs"}}
    assert [r.kind for r in check_plugin("my-plugin", how)] == [*["encoder"] * 3, "env"]
    with pytest.raises(ContractError, match="needs a layer"):
        check_plugin("my-plugin", how | {"mlp": {"options": {"hidden": []}}})
    with pytest.raises(ConfigError, match="Did you mean 'walk'"):
        check_plugin("my-plugin", {"walks": {}})


def test_a_plugin_that_is_absent_left_out_or_failed_does_not_pass(install):  # noqa: F811
    install("my-plugin", PLUGIN)
    install("bad-plugin", "raise ValueError('no')")
    install.only("bad-plugin")
    with pytest.warns(rlkit.RlkitWarning), pytest.raises(ConfigError, match="bad-plugin failed"):
        check_plugin("bad-plugin")
    with pytest.raises(ConfigError, match=r"RLKIT_PLUGINS leaves out .*my-plugin"):
        check_plugin("my-plugin")
    with pytest.raises(ConfigError, match="Did you mean 'my-plugin'"):
        check_plugin("my-plugn")


@pytest.mark.parametrize("kind", rlkit.registry.kinds)
def test_the_manual_lists_each_clause(kind):
    page = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    row = re.search(rf"^\| `{kind}` \|(.*)\|$", page.partition("## The clauses")[2], re.MULTILINE)
    assert re.findall(r"`(\w+)`", row[1]) == clauses(kind)
