"""A config file gives a run, or a short message that names its line."""

import codecs
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import rlkit
from rlkit.common.options import declared_options
from rlkit.config.building import Blueprint, gather
from rlkit.config.settings import traced_to
from tests.agent.helpers import same

CLEAN = """\
seed = 3
lr = 0.001
hidden = [8]
learning_starts = 10
normalize_obs = true

[storage]
name = "prioritized"
capacity = 1000000
"""
TYPED = {
    "from Windows": codecs.BOM_UTF8.decode() + CLEAN.replace("\n", "\r\n"),
    "an exponent": CLEAN.replace("1000000", "1e6").replace("0.001", "1E-3"),
    "underscores": CLEAN.replace("1000000", "1_000_000"),
    "in capitals": CLEAN.upper().replace("TRUE", "true"),
    "hyphens": CLEAN.replace("_", "-").replace("prioritized", "Prioritized"),
    "all quoted": re.sub(r'= ([^"\n]+)', r'= "\1"', CLEAN),
}
VALUES = ["0", "-1", "2", "0.5", "1e15", "1e30", "1e400", "nan", "-inf", "true", "2024-01-02"]
VALUES += ["[]", "[0]", "[[1]]", "[1e15]", '["x"]', "[{}]", "[{name = 1}]", "{a = 1}", "9" * 99]
VALUES += ['""', '"x"', '"none"', '"\\u0000"', '"linear(1, 0, 0)"', '"{a=}"', f'"{"x" * 9_000}"']
MODULES = {
    "encoder": ["mlp", "combined"],
    "planner": ["latent", "recurrent"],
    "policy": ["dueling_q_network", "categorical_q_network", "quantile_q_network"],
    "storage": ["uniform", "prioritized", "hot_cold"],
    "distribution": ["epsilon_greedy"],
    "augmentation": ["gaussian_noise", "compose"],
    "reward": ["re3", "ngu", "mixture", "disagreement"],
    "logger": ["early_stopping", "several"],
}


def build(folder, text):
    (folder / "run.toml").write_bytes(text.encode())
    plan = Blueprint.of(
        "dqn", "CartPole-v1", gather([folder / "run.toml"], [], {}), use_recipe=False
    )
    plan.arguments.pop("steps", None)
    with traced_to(plan.settings):
        return plan.cls("CartPole-v1", **plan.arguments)


@pytest.mark.parametrize("text", TYPED.values(), ids=TYPED)
def test_a_file_as_people_type_it_gives_the_same_run(tmp_path, text):
    with build(tmp_path, CLEAN) as clean, build(tmp_path, text) as typed:
        clean.train(20)
        typed.train(20)
        assert typed.storage.capacity == 10**6
        assert typed.updates
        assert same(typed, clean)


def places():
    """Each line that can end in a value, after the lines that it needs."""
    own = declared_options(rlkit.registry.get("agent", "dqn").Options)[0]
    common = ["steps", "seed", "device", "tag", "num_envs", "wrappers", "env_kwargs", "eval_env"]
    yield from (f"{name} = " for name in (*own, *common, *MODULES))
    for slot, names in MODULES.items():
        for name in names:
            for option in declared_options(rlkit.registry.get(slot, name).__init__)[0]:
                yield f'{slot}.name = "{name}"\n{slot}.{option} = '


def fault_in(folder, text):
    try:
        build(folder, text).close()
    except rlkit.RlkitError as error:
        if len(str(error)) > 2_000 or not re.search(r"run\.toml, line \d", str(error)):
            return f"{error!s:.300}"
    return None


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@example("hidden = ", "1e30")
@example("num_actors = ", "1e15")
@example("lr = ", '"linear(1, 0, 0)"')
@example("device = ", "9" * 99)
@example("tag = ", VALUES[-1])
@example("wrappers = ", "[0]")
@example("eval_env = ", "[]")
@example("logger = ", "[0]")
@example('storage.name = "hot_cold"\nstorage.directory = ', VALUES[-1])
@example('reward.name = "disagreement"\nreward.num_models = ', "1e15")
@example('encoder.name = "combined"\nencoder.encoders = ', '"none"')
@example('policy.name = "categorical_q_network"\npolicy.high = ', "9" * 99)
@given(st.sampled_from(list(places())), st.sampled_from(VALUES))
def test_any_value_of_any_option_gives_an_agent_or_names_its_line(tmp_path, place, value):
    assert fault_in(tmp_path, place + value) is None
