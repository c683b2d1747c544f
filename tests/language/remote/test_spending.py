import json

import pytest

from rlkit.common.errors import ConfigError, RlkitWarning
from rlkit.config.arguments import to_arguments
from rlkit.config.config_file import read_config
from rlkit.config.settings import merge, parse_flag
from rlkit.language import SpendingCapError
from rlkit.language.remote.messages import Request
from rlkit.language.remote.spending import Prices
from rlkit.plugin.specs import make_module, module_from_json, module_to_json
from tests.language.remote.double import COST, PRICES, WRITTEN, ask, drop

WORST = Prices.from_table(PRICES).worst(Request(ask("a"), WRITTEN, 0.0, (), None))


def spend(backbone, n):
    return backbone.complete([ask("a")] * n, max_tokens=WRITTEN)


def resumed(backbone):
    module, state = json.loads(json.dumps([module_to_json(backbone), backbone.state_dict()]))
    loaded = module_from_json(module)
    loaded.load_state_dict(state)
    return loaded


def test_the_cap_holds_under_concurrency_and_stops_only_when_the_worst_case_cannot_fit(
    make, double
):
    backbone = make(prices=PRICES, max_cost=WORST + 9.5 * COST, max_concurrent=32)
    with pytest.raises(SpendingCapError, match="RLKIT_MAX_COST"):
        spend(backbone, 32)
    assert len(double.calls) == backbone.usage.requests == 10
    assert backbone.spent == pytest.approx(10 * COST)


def test_requests_that_may_have_been_billed_count_towards_the_cap_after_a_resume(make, double):
    double.otherwise = drop
    backbone = make(prices=PRICES, max_cost=3.5 * WORST)
    with pytest.raises(SpendingCapError):
        spend(backbone, 8)
    with pytest.raises(SpendingCapError):
        spend(resumed(backbone), 1)
    assert len(double.calls) == 3


def test_a_cap_that_is_raised_is_saved(make):
    backbone = make(prices=PRICES, max_cost=WORST + COST / 2)
    spend(backbone, 1)
    backbone = resumed(backbone)
    with pytest.raises(SpendingCapError):
        spend(backbone, 1)
    backbone.max_cost = 1
    backbone = resumed(backbone)
    spend(backbone, 1)
    assert (backbone.max_cost, backbone.usage.cost) == (1, pytest.approx(2 * COST))


def test_the_environment_replaces_a_saved_cap_and_says_so(make, monkeypatch):
    backbone = make(prices=PRICES, max_cost=0)
    monkeypatch.setenv("RLKIT_MAX_COST", "2.5")
    with pytest.warns(RlkitWarning, match=r"from 0 to 2\.5"):
        backbone = resumed(backbone)
    assert (spend(backbone, 1), backbone.config["max_cost"]) == (["a"], 2.5)


@pytest.mark.parametrize("value", ["$5", "-1", "nan", "1,5"])
def test_a_cap_in_the_environment_must_be_a_number(make, monkeypatch, value):
    monkeypatch.setenv("RLKIT_MAX_COST", value)
    with pytest.raises(ConfigError, match="RLKIT_MAX_COST must be a finite number"):
        make(prices=PRICES)


def test_a_cap_without_prices_is_refused_however_it_is_given(make, monkeypatch):
    with pytest.raises(ConfigError, match="without prices"):
        make(max_cost=1)
    with pytest.raises(ConfigError, match="without prices"):
        make().max_cost = 1
    monkeypatch.setenv("RLKIT_MAX_COST", "1")
    with pytest.raises(ConfigError, match="without prices"):
        make()


@pytest.mark.parametrize(
    ("prices", "complaint"),
    [
        (0.15, "must be a table"),
        ({"input": 1}, "lacks output"),
        ({**PRICES, "cached": 1}, "Did you mean 'cached_input'"),
        ({"input": -1, "output": 1}, "prices.input must be"),
        ({"input": 1, "output": "$2"}, "prices.output must be"),
    ],
)
def test_a_bad_price_table_is_refused(prices, complaint):
    with pytest.raises(ConfigError, match=complaint):
        Prices.from_table(prices)


def test_prices_come_from_a_config_file_and_flags_together(double, tmp_path):
    path = tmp_path / "run.toml"
    path.write_text(
        f'[backbone]\nname = "openai"\nmodel = "model"\nbase_url = "{double.url}"\n'
        f"prices = {{ input = 99, output = {PRICES['output']} }}"
    )
    flags = [f"backbone.prices.input={PRICES['input']}", "backbone.omit=stop"]
    settings = merge(read_config(path), [s for flag in flags for s in parse_flag(flag)])
    backbone = make_module("backbone", to_arguments(settings, {})["backbone"])
    spend(backbone, 1)
    assert backbone.usage.cost == pytest.approx(COST)
