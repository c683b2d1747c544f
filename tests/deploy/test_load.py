"""`rlkit.deploy.load` needs no torch, and says what is wrong with a file or an observation."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

import rlkit
from rlkit.common.errors import ConfigError, ExportError, SpaceError
from rlkit.deploy import load

PLAY = """
import os, sys
import gymnasium, rlkit.deploy

policy, env = rlkit.deploy.load(sys.argv[1]), gymnasium.make("CartPole-v1")
(obs, _), total, over = env.reset(seed=0), 0, False
while not over:
    obs, reward, terminated, truncated, _ = env.step(policy.act(obs, first=total == 0))
    total, over = total + reward, terminated or truncated
print(total, "torch" in sys.modules, "onnx" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.fixture
def edited(cartpole, tmp_path):
    """Saves the CartPole file after `edit(model, description)`."""

    def save(edit):
        model = onnx.load(cartpole.path)
        entry = next(entry for entry in model.metadata_props if entry.key == "rlkit")
        description = json.loads(entry.value)
        edit(model, description)
        entry.value = json.dumps(description)
        onnx.save(model, tmp_path / "edited.onnx")
        return tmp_path / "edited.onnx"

    return save


def test_a_process_without_torch_earns_the_agents_return(cartpole):
    env = cartpole.make_env()
    (obs, _), total, over = env.reset(seed=0), 0, False
    while not over:
        obs, reward, terminated, truncated, _ = env.step(cartpole.agent.act(obs))
        total, over = total + reward, terminated or truncated
    environ = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    command = [sys.executable, "-c", PLAY, cartpole.path]
    played = subprocess.run(command, env=environ, capture_output=True, text=True, check=False)
    assert (played.stdout, played.stderr) == (f"{total} False False 1\n", "")


@pytest.mark.parametrize("name", ["cartpole", "far_pendulum"])
def test_an_array_a_strided_view_and_a_list_get_the_same_action(name, request):
    shipped = request.getfixturevalue(name)
    for obs, _ in shipped.play(20):
        expected = shipped.policy.act(obs.tolist())
        for same in (obs, np.repeat(obs, 2)[::2]):
            action = shipped.policy.act(same)
            assert (type(action), action.dtype, action) == (
                type(expected),
                expected.dtype,
                expected,
            )


def test_without_torch_a_checkpoint_is_refused_in_words(cartpole, tmp_path):
    cartpole.agent.save(tmp_path)
    script = "import sys; sys.modules['torch'] = None; import rlkit.cli; rlkit.cli.main()"
    ran = subprocess.run([sys.executable, "-c", script, "eval", tmp_path], capture_output=True)
    assert (ran.returncode, b"rlkit.load needs torch" in ran.stderr) == (2, True)


def test_the_two_loaders_point_to_each_other(cartpole):
    with pytest.raises(rlkit.RlkitError, match=r"Open it with rlkit\.deploy\.load"):
        rlkit.load(cartpole.path)


def test_a_seed_is_refused_for_a_file_that_does_not_sample(cartpole):
    with pytest.raises(ConfigError, match=r"seed=0 would be ignored.*deterministic=False"):
        load(cartpole.path, seed=0)


def test_an_empty_batch_gives_no_actions(far_pendulum):
    assert far_pendulum.policy.act(np.empty((0, 3))).shape == (0, 1)


@pytest.mark.parametrize(
    ("obs", "options", "error", "message"),
    [
        (np.zeros(5), {}, SpaceError, r"obs has shape \(5,\), but must be \(4,\)"),
        ([0, np.nan, 0, 0], {}, SpaceError, "obs holds nan"),
        (np.float32([0, np.nan, 0, 0]), {}, SpaceError, "obs holds nan"),
        (np.float32([np.inf, -np.inf, 0, 0]), {}, SpaceError, "obs holds inf"),
        (np.zeros(4, complex), {}, SpaceError, "obs must be an array"),
        ("left", {}, SpaceError, "obs must be an array"),
        (np.zeros((2, 4)), {"first": [True] * 3}, SpaceError, "first must be one bool, or 2"),
        (np.zeros(4), {"first": "no"}, SpaceError, "first must be one bool"),
        (np.zeros(4), {"mask": [1, 0]}, ConfigError, "Export it again with mask=True"),
        (np.zeros(4), {"deterministic": False}, ConfigError, "only the best action"),
        (np.zeros(4), {"noise": [0.5]}, ConfigError, "only the best action"),
    ],
)
def test_a_bad_call_is_refused(cartpole, obs, options, error, message):
    with pytest.raises(error, match=message):
        cartpole.policy.act(obs, **options)


def test_a_missing_key_or_an_empty_mask_is_named(masked_dict):
    obs, _ = masked_dict.play(1)[0]
    with pytest.raises(SpaceError, match=r"obs\.a\.0 is missing"):
        masked_dict.policy.act({"b": obs["b"]})
    for player in (masked_dict.policy, masked_dict.agent):
        with pytest.raises(SpaceError, match=r"obs\.b\.x is not in the space, which has \['img'"):
            player.act({**obs, "b": {**obs["b"], "x": 1}})
        with pytest.raises(SpaceError, match=r"obs\.a\.2 is not in the space"):
            player.act({**obs, "a": (*obs["a"], 1)})
    with pytest.raises(SpaceError, match="allows no action"):
        masked_dict.policy.act(obs, mask=[0, 0, 0])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent.onnx", "Cannot read.*No such file"),
        ("checkpoint", "use rlkit.load"),
        ("policy.engine", "Cannot read.*No such file"),
    ],
)
def test_a_path_that_is_no_onnx_file_gets_advice(tmp_path, name, message):
    with pytest.raises(ExportError, match=message):
        load(tmp_path / name)


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_refused_quietly(cartpole, tmp_path, capfd, kept):
    data = cartpole.path.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(ExportError, match=r"cut\.onnx is damaged"):
        load(tmp_path / "cut.onnx")
    assert capfd.readouterr() == ("", "")


def test_one_flipped_bit_in_a_weight_is_noticed(cartpole, tmp_path):
    data = bytearray(cartpole.path.read_bytes())
    data[data.index(onnx.load(cartpole.path).graph.initializer[0].raw_data)] ^= 1
    (tmp_path / "flipped.onnx").write_bytes(data)
    with pytest.raises(ExportError, match="does not match its checksum"):
        load(tmp_path / "flipped.onnx")


def test_a_file_edited_on_purpose_loads_without_its_checksum(cartpole, edited):
    policy = load(edited(lambda model, _: setattr(model, "doc_string", "mine")), checksum=False)
    assert policy.act(np.ones(4)) == cartpole.agent.act(np.ones(4))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model, _: model.ClearField("metadata_props"), "rlkit did not export it"),
        (lambda _, data: data.update(format_version=4), "has format 4.*Upgrade rlkit-core"),
        (lambda _, data: data.pop("action_space"), "its description cannot be read"),
        (lambda _, data: data["inputs"].append({"name": "mask"}), "but describes"),
    ],
    ids=["foreign", "newer", "incomplete", "inconsistent"],
)
def test_a_file_whose_description_cannot_be_used_is_refused(edited, edit, message):
    with pytest.raises(ExportError, match=message):
        load(edited(edit), checksum=False)
