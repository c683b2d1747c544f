"""What a file, flags or Python say is what runs, or is refused before anything does."""

import threading
import warnings

import gymnasium as gym
import numpy as np
import pytest
from torch import nn

import rlkit
from rlkit.agent import PPO
from rlkit.benchmark import Benchmark
from rlkit.common.errors import ConfigError, RlkitWarning

CART = "CartPole-v1"


def arguments(benchmark):
    return {(t.method, t.task): t.arguments | {"steps": t.steps} for t in benchmark.trials}


def from_text(tmp_path, text):
    (tmp_path / "b.toml").write_text(text)
    return Benchmark.from_file(tmp_path / "b.toml")


def test_every_combination_runs_once_seed_by_seed():
    benchmark = Benchmark(
        ["ppo", "a2c"],
        [CART, "Acrobot-v1"],
        variants={"plain": {}, "wide": {"hidden": (128,)}},
        grid={"lr": np.array([1e-3, 1e-2]), "planner": [None, "latent"]},
        seeds=[7, 3],
    )
    assert len({trial.key for trial in benchmark.trials}) == len(benchmark.trials) == 2**6
    assert [trial.seed for trial in benchmark.trials] == [7] * 32 + [3] * 32
    last = arguments(benchmark)["a2c wide lr=0.01 latent", CART]
    assert (last["hidden"], last["lr"], last["planner"]) == ([128], 0.01, "latent")
    assert arguments(benchmark)["ppo plain lr=0.001 no planner", CART]["planner"] is None


def test_a_file_and_python_give_the_same_trials(tmp_path):
    text = """
    agents = ["dqn"]
    seeds = 2
    steps = 1e3
    [set]
    lr = "Linear(1e-3, 0, steps=1000)"
    [tasks."short v1.0"]
    env = "CartPole-v1"
    env_kwargs.max_episode_steps = 9
    [tasks.Acrobot-v1]
    [variants.plain]
    [variants.cold]
    storage = {name = "hot_cold", hot_capacity = 500}
    """
    python = Benchmark(
        ["dqn"],
        {"short v1.0": {"env": CART, "env_kwargs.max_episode_steps": 9}, "Acrobot-v1": {}},
        variants={"plain": {}, "cold": {"storage": "hot_cold", "storage.hot_capacity": 500}},
        set={"lr": "Linear(1e-3, 0, steps=1000)"},
        seeds=2,
        steps=1000,
    )
    assert from_text(tmp_path, text).trials == python.trials
    assert len(python.trials) == 8


def test_the_more_particular_setting_wins():
    found = arguments(
        Benchmark(
            {"ppo": {"gamma": 0.8, "lr": 0.2, "ent_coef": 0.2}, "a2c": {}},
            {CART: {"lr": 0.3, "ent_coef": 0.3}, "Acrobot-v1": {}},
            variants={"a": {"ent_coef": 0.4}, "b": {}},
            set={"gamma": 0.7},
        )
    )
    one = found["ppo a", CART]
    assert (one["gamma"], one["lr"], one["ent_coef"]) == (0.8, 0.3, 0.4)
    assert (found["ppo b", "Acrobot-v1"]["lr"], found["a2c b", CART]["gamma"]) == (0.2, 0.7)


def test_runs_start_from_the_recipe_with_its_schedules_stretched():
    recipe = rlkit.hub.recipe("dqn", CART)
    assert arguments(Benchmark("dqn", CART))["dqn", CART]["steps"] == recipe.steps
    short = arguments(Benchmark("dqn", CART, steps=4000))["dqn", CART]
    assert short["lr"] == recipe.lasting(4000).arguments["lr"]
    bare = arguments(Benchmark("dqn", CART, steps=4000, recipes=False))["dqn", CART]
    assert bare == {"steps": 4000, "eval_every": 200}


def test_each_task_or_variant_can_name_its_agent():
    tasks = {CART: {"agent": "dqn"}, "Pendulum-v1": {"agent": "sac"}}
    trials = Benchmark(tasks=tasks, grid={"storage": ["uniform"]}, seeds=1).trials
    assert [(t.method, t.agent) for t in trials] == [("uniform", "dqn"), ("uniform", "sac")]


def test_backbones_are_an_axis_and_prompted_agents_get_no_budget():
    remote = {"name": "openai", "model": "big", "base_url": "http://127.0.0.1:9/v1"}
    found = arguments(Benchmark(["react", "grpo"], "text/arc", backbones=["a/b", remote], steps=64))
    assert found["react a/b", "text/arc"] == {
        "backbone": {"name": "local", "model": "a/b"},
        "steps": 0,
    }
    assert sorted(cell["steps"] for cell in found.values()) == [0, 0, 64, 64]
    assert sum(cell["backbone"] == remote for cell in found.values()) == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seed = 3", "line 3: A benchmark has no key 'seed'. Did you mean 'seeds'"),
        ("lr = 0.1", r"line 3: .* go under \[set\]"),
        ("seeds = [1, 1]", "each seed once"),
        ("seeds = 0", "seeds must be"),
        ("seeds = 1e9", "over the limit"),
        ("episodes = 0", "episodes must be"),
        ("metric = 'reward'", "'return' or 'success_rate'"),
        ("set.seed = 3", "line 3: a benchmark sets seed"),
        ("grid.lr = []", "no values for lr"),
        ("grid.lr = [0.1, 1e-1]", "lr=0.1 twice"),
        ("grid.lr = [0.1]\nset.lr = 0.2", "line 4: every run has another lr"),
        ("grid.lr = [0.1]\nvariants.a.lr = 0.2", "line 3: lr is also set by .*line 4"),
        ("variants.a.agent = 'a2c'", "line 3: this sets the agent of methods .* after ppo"),
        ("variants = ['a']", "table of settings"),
        (f"seeds = 101\ngrid.lr = {list(range(1, 101))}", "10,100 runs"),
    ],
)
def test_a_mistake_in_a_file_names_its_line(tmp_path, line, message):
    with pytest.raises(ConfigError, match=message):
        from_text(tmp_path, f"agents = ['ppo']\ntasks = ['{CART}']\n{line}")


def test_all_that_cannot_be_built_is_named_and_nothing_is_written(tmp_path):
    benchmark = Benchmark(["dqn", "sac"], [CART, "Pendulum-v1"])
    with pytest.raises(ConfigError) as refusal:
        benchmark.run(tmp_path / "out")
    lead, *lines = str(refusal.value).splitlines()
    assert lead == "Nothing was run."
    assert [line.partition(":")[0] for line in lines] == ["dqn on Pendulum-v1", f"sac on {CART}"]
    assert not (tmp_path / "out").exists()


class MyPPO(PPO):
    pass


def test_an_agent_gets_its_recipe_also_as_a_class():
    named, given = (Benchmark([agent], CART).trials[0] for agent in ("ppo", PPO))
    assert given.recipe is not None
    assert (given.arguments, given.steps) == (named.arguments, named.steps)


def test_kinds_of_replay_are_compared_at_the_recipes_capacity():
    task, kinds = "MountainCar-v0", ["uniform", "prioritized", "hot_cold"]
    capacity = rlkit.hub.recipe("dqn", task).arguments["storage"]["capacity"]
    hot = round(capacity * 1_000_000 / (1_000_000 + 10_000_000))  # as by default
    found = arguments(Benchmark("dqn", task, grid={"storage": kinds}))
    assert [cell["storage"] for cell in found.values()] == [
        {"name": "uniform", "capacity": capacity},
        {"name": "prioritized", "capacity": capacity},
        {"name": "hot_cold", "hot_capacity": hot, "cold_capacity": capacity - hot},
    ]
    own = Benchmark("dqn", task, set={"storage": "prioritized", "storage.capacity": 500})
    assert own.trials[0].arguments["storage"]["capacity"] == 500
    for given, added in [
        ({"hot_capacity": 5e3}, {"cold_capacity": capacity - 5_000}),
        ({"cold_capacity": 500}, {"hot_capacity": capacity - 500}),
        ({"hot_capacity": capacity}, {}),
        ({"hot_capacity": 5, "cold_capacity": 5}, {}),
    ]:
        storage = {"name": "hot_cold", **given}
        (trial, *_) = Benchmark("dqn", task, set={"storage": storage}).trials
        assert trial.arguments["storage"] == storage | added


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"agents": ["ppo", MyPPO]}, "ppo starts from a tuned recipe, and MyPPO from its agent's"),
        ({"agents": ["ppo", "a2c"]}, "methods train for 100,000 to 500,000 steps"),
        (
            {"agents": "ppo", "grid": {"env_kwargs.sutton_barto_reward": [False, True]}},
            "scored on envs with other options",
        ),
    ],
)
def test_an_unfair_comparison_gets_a_warning_before_it_runs(design, message):
    with pytest.warns(RlkitWarning, match=message):
        Benchmark(tasks=CART, **design).check()


def test_a_fair_comparison_gets_no_warning():
    variants = {"a": {}, "b": {"env": lambda: gym.make(CART), "eval_env": CART, "wrappers": []}}
    with warnings.catch_warnings():
        warnings.simplefilter("error", RlkitWarning)
        Benchmark(["ppo", MyPPO], CART, variants=variants, recipes=False).check()


def test_a_task_without_success_is_refused_before_it_is_trained_on():
    with pytest.raises(
        ConfigError, match=f"run.\nppo on {CART}: The env reports no success[^\n]*$"
    ):
        Benchmark("ppo", [CART, "MiniGrid-Empty-5x5-v0"], metric="success_rate").check()


def test_an_object_that_no_run_could_use_is_refused_before_anything_is_written(tmp_path):
    locked = nn.Linear(4, 4)
    locked.lock = threading.Lock()
    for encoder, message in (nn.Linear, "missing a required argument"), (locked, "cannot be sent"):
        with pytest.raises(ConfigError, match=message):
            Benchmark("ppo", CART, set={"encoder": encoder}).run(tmp_path / "out")
    assert not (tmp_path / "out").exists()
