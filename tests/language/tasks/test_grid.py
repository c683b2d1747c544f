import numpy as np
import pytest
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX

from rlkit.language import make_text_env
from rlkit.language.tasks.grid import describe


def test_things_are_told_from_where_the_agent_stands():
    view = np.zeros((7, 7, 3), np.uint8)
    for x, y, kind, color, state in [
        (3, 6, "key", "blue", 0),
        (2, 4, "ball", "red", 0),
        (3, 3, "door", "green", 0),
        (5, 6, "wall", "grey", 0),
        (6, 6, "wall", "grey", 0),
        (4, 5, "wall", "grey", 0),
    ]:
        view[x, y] = OBJECT_TO_IDX[kind], COLOR_TO_IDX[color], state
    assert describe(view).splitlines() == [
        "You see:",
        "a wall 2 steps right",
        "a blue key in your hand",
        "a red ball 1 step left and 2 steps forward",
        "an open green door 3 steps forward",
    ]


@pytest.mark.parametrize("level", ["GoToLocalS5N2", "PutNextLocalS5N3", "UnlockLocal"])
def test_the_bot_wins_through_the_text(level):
    env = make_text_env(f"BabyAI-{level}-v0")()
    for seed in range(20):
        env.reset(seed=seed)
        over = False
        while not over:
            _, reward, terminated, truncated, info = env.step(env.solution())
            over = terminated or truncated
        assert info["is_success"]
        assert reward > 0


def test_the_splits_share_no_level_seed():
    env = make_text_env("MiniGrid-DoorKey-5x5-v0")()
    seeds = set()
    for split in env.splits:
        for task in range(5):
            env.reset(options={"split": split, "task": task})
            seeds.add(env._level.np_random_seed)
    assert len(seeds) == 10


def test_an_episode_is_cut_at_max_steps():
    env = make_text_env("MiniGrid-DoorKey-5x5-v0", max_steps=3, actions=["turn left"])()
    assert env.reset(seed=0)[0]["choices"] == "turn left"
    assert [env.step("turn left")[3] for _ in range(3)] == [False, False, True]
