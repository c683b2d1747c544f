import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from rlkit.common.errors import ConfigError, EnvError
from rlkit.common.replies import action_in
from rlkit.language import make_text_env
from tests.language.quizzes import SIZES, Recall


@pytest.mark.parametrize(
    "reply", ["red", " Red. ", "`red`", "Thought: not blue\nAction: red", "<think>blue</think>red"]
)
def test_an_action_is_found_in_the_forms_that_models_write(reply):
    env = Recall()
    env.reset(options={"task": 0})
    assert env.step(reply)[1:3] == (1, True)


def test_a_thought_alone_is_no_action():
    env = Recall(listed=False)
    env.reset(options={"task": 0})
    assert env.step("Thought: it may be")[4]["invalid_action"]
    assert env.step("Thought: it is red. Action: red")[1] == 1


def test_choices_are_a_list_and_each_can_be_played_as_it_is():
    env = Recall(wait=1)
    env.choices = ("Answer: yes",)
    env.reset()
    assert not env.step("Answer: yes")[4]["invalid_action"]
    env.choices = "red"
    with pytest.raises(EnvError, match="Give a list"):
        env.reset()


def test_shared_memory_is_refused_with_gymnasiums_advice():
    with pytest.raises(ValueError, match="shared_memory=False"):
        gym.vector.AsyncVectorEnv([Recall])


def test_the_last_label_counts():
    assert action_in("Action: left\nOr rather:\n**Answer:** 1 2\n3 4") == "1 2\n3 4"


def test_a_reply_that_is_not_understood_gets_feedback_and_costs_a_step():
    env = Recall(max_steps=2)
    env.reset(options={"task": 0})
    obs, reward, terminated, truncated, info = env.step("green")
    assert (reward, terminated, truncated, info["invalid_action"]) == (0, False, False, True)
    assert (obs["invalid"], obs["choices"]) == (1, "red\nblue")
    assert "not one of the admissible actions" in obs["observation"]
    assert env.step("green")[2:4] == (False, True)
    with pytest.raises(EnvError, match="Call reset first"):
        env.step("red")


def test_without_a_history_feedback_repeats_the_scene():
    env = Recall(history=0)
    env.reset(options={"task": 0})
    env.step("green")
    assert env.step("green")[0]["observation"].count("It is red.") == 1


def test_a_history_that_overflows_keeps_its_latest_turns_whole():
    env = Recall(wait=40, listed=False, max_steps=50)
    env.reset(seed=0)
    for turn in range(40):
        obs = env.step(f"reply \x1e {turn}")[0]
        assert obs in env.observation_space
        past = obs["history"].split("\x1e")
        assert past[1::2] == [f"reply   {n}" for n in range(turn + 1 - len(past) // 2, turn + 1)]
    assert len(obs["history"]) > SIZES.history // 3


def test_consecutive_seeds_play_each_task_of_a_fixed_set_once():
    class Seven(Recall):
        def count(self, split):
            return 7

    env = Seven()
    assert sorted(env.reset(seed=100 + n)[1]["task"] for n in range(7)) == list(range(7))
    with pytest.raises(ConfigError, match="no task 7"):
        env.reset(options={"task": 7})


def test_a_split_that_is_given_serves_evaluation_too():
    assert Recall().metadata["evaluation_options"] == {"split": "test"}
    assert Recall(split="train").metadata["evaluation_options"] == {"split": "train"}
    with pytest.raises(ConfigError, match="Did you mean 'test'"):
        Recall(split="tset")


def test_it_passes_gymnasiums_checks_and_runs_in_its_vector_env():
    check_env(Recall(wait=1), skip_render_check=True)
    envs = gym.vector.SyncVectorEnv([Recall] * 2)
    envs.reset(seed=0)
    assert envs.step(("red", "red"))[1].tolist() == [1, 0]


def test_a_wrong_task_or_option_names_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'alfworld'"):
        make_text_env("alfword")
    with pytest.raises(ConfigError, match="Did you mean 'max_steps'"):
        make_text_env("BabyAI-GoToLocalS5N2-v0", max_step=3)
