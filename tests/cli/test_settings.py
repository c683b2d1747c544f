"""From --set and config files to an agent's keyword arguments."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.common.options import Positive, Scheduled, Widths
from rlkit.config.arguments import to_arguments
from rlkit.config.config_file import read_config
from rlkit.config.settings import merge, parse_flag
from rlkit.config.values import parse_value

OPTIONS = {"lr": Scheduled, "hidden": Widths, "max_grad_norm": Positive | None, "K": int}


@pytest.fixture
def arguments(tmp_path):
    def read(*assignments, file=""):
        (tmp_path / "run.toml").write_text(file)
        flags = [setting for text in assignments for setting in parse_flag(text)]
        from_file = read_config(tmp_path / "run.toml") if file else []
        return to_arguments(merge(from_file, flags), OPTIONS)

    return read


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 0.0003),
        ("1E5", 100000.0),
        ("100_000", 100000),
        ("-.5", -0.5),
        ("-inf", -math.inf),
        ("true", True),
        ("False", False),
        ("None", None),
        ("4x4", "4x4"),
        ("'12'", "12"),
        ('"a,b"', "a,b"),
        ("cuda:0", "cuda:0"),
        ("linear(1e-3, 0, 100000)", "linear(1e-3, 0, 100000)"),
        ("[[1, 2], (3,)]", [[1, 2], [3]]),
        ("()", []),
        ("1,024", [1, "024"]),
        ('{g=9.8, "wind": [1, 2]}', {"g": 9.8, "wind": [1, 2]}),
    ],
)
def test_a_value_is_what_it_spells(text, value):
    assert repr(parse_value(text)) == repr(value)


@given(st.text("[](){},=:'\" 0a._-e", max_size=12))
def test_any_text_is_a_value_or_a_clear_error(text):
    try:
        value = parse_value(text)
    except ConfigError as error:
        value = str(error)
    assert isinstance(value, str | int | float | list | dict)


@pytest.mark.parametrize("text", ["64,32", "[64,32]", "(64, 32)", " 64, 32, "])
def test_widths_can_be_written_in_any_brackets(arguments, text):
    assert arguments(f"hidden={text}") == {"hidden": [64, 32]}


def test_one_value_is_a_list_only_where_a_list_is_wanted(arguments):
    found = arguments("hidden=64", "lr=64", "wrappers=my:Wrap", "encoder.hidden=8")
    assert found == {"hidden": [64], "lr": 64, "wrappers": ["my:Wrap"], "encoder": {"hidden": [8]}}


def test_an_option_that_wants_text_gets_it_as_typed(arguments):
    assert arguments("tag=1e3") == arguments(file='tag = "1e3"') == {"tag": "1e3"}


def test_a_slot_and_its_options_come_in_any_order(arguments):
    flags = ["storage=hot_cold", "storage.temperature=0.5"]
    wanted = {"storage": {"name": "hot_cold", "temperature": 0.5}}
    assert arguments(*flags) == arguments(*reversed(flags)) == wanted
    assert arguments(file='[storage]\nname = "hot_cold"\ntemperature = 0.5') == wanted


def test_a_slot_alone_is_a_name_and_its_options_alone_are_for_the_default(arguments):
    found = arguments("encoder=mlp", "storage.capacity=10", "planner=none")
    assert found == {"encoder": "mlp", "storage": {"capacity": 10}, "planner": None}


def test_names_take_any_case_except_those_of_an_env(arguments):
    found = arguments("LR=1", "Max-Grad-Norm=2", "k=3", "Storage.Capacity=4", "Env_Kwargs.N=5")
    assert found == {
        "lr": 1,
        "max_grad_norm": 2,
        "K": 3,
        "storage": {"capacity": 4},
        "env_kwargs": {"N": 5},
    }


def test_quoted_values_in_a_file_read_as_flags_do_except_for_an_env(arguments):
    file = 'lr = "3e-4"\nmax_grad_norm = "none"\nsteps = "1e3"\nenv_kwargs.level = "1"'
    with pytest.warns(RlkitWarning, match="line 4: the env gets the text '1'"):
        found = arguments(file=file)
    assert found == {
        "lr": 0.0003,
        "max_grad_norm": None,
        "steps": 1000,
        "env_kwargs": {"level": "1"},
    }


def test_flags_beat_the_file_one_key_at_a_time(arguments):
    file = """
        lr = {schedule = "linear", start = 1, end = 0, steps = 10}
        storage = {name = "prioritized", alpha = 0.5, capacity = 10}
        env_kwargs = {g = 1, wind = 2}
    """
    assert arguments("lr=2", "storage.capacity=20", "env_kwargs.g=3", file=file) == {
        "lr": 2,
        "storage": {"name": "prioritized", "alpha": 0.5, "capacity": 20},
        "env_kwargs": {"g": 3, "wind": 2},
    }


def test_the_files_options_for_a_module_go_when_a_flag_replaces_it(arguments):
    file = 'storage = {name = "prioritized", alpha = 0.5}'
    assert arguments("storage=uniform", file=file) == {"storage": "uniform"}
    assert arguments("storage=Prioritized", file=file)["storage"]["alpha"] == 0.5


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["lr"], "--set lr: Write KEY=VALUE"),
        (["lr="], "KEY=VALUE"),
        (["storage..x=1"], "KEY=VALUE"),
        (["hidden=[64,64"], "lacks a closing"),
        (["hidden=64)"], "closes nothing"),
        (["hidden=64,,64"], "comma with no value"),
        (["hidden=" + "[" * 50 + "]" * 50], "nests over 8"),
        (["env_kwargs={g}"], "has no key"),
        (["env_kwargs={g=1, g=2}"], "has 'g' twice"),
        (["lr=1", "LR=2"], "also set by --set lr=1"),
        (["lr.start=1", "lr=2"], "also set by --set lr.start=1"),
        (["steps=100,000"], "steps must be a whole number"),
        (["seed.x=1"], "has no parts"),
        (["run_dir=x"], "Use --out"),
        (["storage=hotcold"], "--set storage=hotcold: .*Did you mean 'hot_cold'"),
    ],
)
def test_a_bad_flag_is_named(arguments, flags, message):
    with pytest.raises(ConfigError, match=message):
        arguments(*flags)


@pytest.mark.parametrize("typed", ["--lr 1e-3", "lr=1e-3", "--set gamma=0.9 lr=1e-3"])
def test_a_setting_without_its_flag_is_pointed_to_it(cli, typed):
    status, _, err = cli(f"train ppo CartPole-v1 {typed}")
    assert status == 2
    assert "lr" in err.splitlines()[0]
    assert "needs its own --set" in err
