"""Where `rlkit train` starts from: a recipe, the defaults, or a trained agent."""

import rlkit
from rlkit import Linear, hub
from rlkit.agent import PPO


def test_train_uses_the_recipe_says_so_and_lets_settings_beat_it(cli):
    outcome = cli("train ppo Pendulum-v1 --steps 8 --set gamma=0.5 --out run")
    assert outcome.status == 0
    assert "recipe for ppo on Pendulum-v1" in outcome.err
    agent, recipe = rlkit.load("run"), hub.recipe("ppo", "Pendulum-v1")
    assert (agent.options.gamma, agent.options.num_steps) == (0.5, recipe.arguments["num_steps"])
    assert agent.describe().modules == recipe.build().describe().modules


def test_a_recipes_schedule_ends_with_the_steps_given(cli):
    cli("train ppo CartPole-v1 --steps 16 --out run")
    assert rlkit.load("run").options.lr == Linear(1e-3, 0, steps=16)


def test_another_module_replaces_the_recipes_with_its_options(cli):
    cli("train ppo Pendulum-v1 --steps 8 --set distribution=diagonal_gaussian --out run")
    assert rlkit.load("run").distribution.config == {"initial_log_std": 0}


def test_no_recipe_gives_the_defaults(cli):
    assert "recipe" not in cli("train ppo CartPole-v1 --steps 8 --no-recipe --out run").err
    assert rlkit.load("run").options == PPO.Options()


def test_a_modules_option_beats_the_same_one_in_the_recipe(cli):
    settings = "--set policy.hidden=8 --set distribution.epsilon=0.1"
    cli(f"train dqn CartPole-v1 --steps 8 {settings} --out run")
    agent = rlkit.load("run")
    assert (agent.policy.inherited["hidden"], agent.distribution.epsilon()) == ((8,), 0.1)


def test_from_stretches_a_finished_schedule_and_keeps_the_envs_options(cli):
    cli("train ppo CartPole-v1 --steps 12 --set env_kwargs.max_episode_steps=3 --out first")
    outcome = cli("train ppo CartPole-v1 --steps 80 --from first --set num_envs=2 --out next")
    assert "Warning" not in outcome.err
    agent = rlkit.load("next")
    assert (agent.options.lr, agent.num_envs) == (Linear(1e-3, 0, steps=80), 2)
    assert agent.eval(2).lengths.tolist() == [3, 3]


def test_a_mistake_within_a_member_is_traced_to_its_setting(cli):
    members = 'augmentation.members=[{name="amplitude_scaling",lwo=0.8}]'
    outcome = cli("train ppo CartPole-v1 --set augmentation=compose --set", members)
    assert outcome.err.startswith("Error: --set augmentation.members=")


def test_a_clash_with_the_recipe_names_it(cli):
    outcome = cli("train ppo CartPole-v1 --set num_rounds=21")
    assert outcome.status == 2
    assert "the hub's recipe (see --no-recipe)" in outcome.err


def test_from_fine_tunes_a_pretrained_run_and_leaves_it_alone(cli):
    how = "--set pretraining=true --set reward=re3 --set encoder=mlp --set num_steps=4 --no-recipe"
    assert cli(f"train ppo CartPole-v1 --steps 64 {how} --out pre").status == 0
    assert cli("train ppo CartPole-v1 --steps 8 --from pre --set lr=0.5 --out tuned").status == 0
    before, after = rlkit.load("pre"), rlkit.load("tuned")
    assert (before.steps, before.pretraining) == (64, True)
    assert (after.steps, after.pretraining, after.reward) == (8, False, None)
    assert (after.options.num_steps, after.options.lr) == (4, 0.5)
    for name, weights in before.encoder.state_dict().items():
        assert after.encoder.state_dict()[name].equal(weights)
    outcome = cli("train dqn CartPole-v1 --from pre")
    assert (outcome.status, "holds a PPO" in outcome.err) == (2, True)
