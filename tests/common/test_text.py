import hashlib
import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from minigrid.core.constants import COLOR_NAMES, OBJECT_TO_IDX
from minigrid.core.mission import MissionSpace
from minigrid.envs.babyai.core.verifier import LOC_NAMES
from minigrid.wrappers import DictObservationSpaceWrapper

from rlkit.common.actions import ActionCodec
from rlkit.common.codec import Codec, space_from_json, space_to_json
from rlkit.common.errors import SpaceError
from rlkit.common.text import Sentence, split_words, word_id


def test_a_text_is_its_words_hashes_in_order_and_then_zeros():
    def hashed(word):
        return 1 + int(hashlib.sha256(word.encode()).hexdigest()[:8], 16) % 32767

    (ids,), batched = Codec(Sentence(6)).accept("go  left,go")
    assert (ids.dtype, batched) == (np.int16, False)
    assert ids.tolist() == [[*map(hashed, ["go", "left", ",", "go"]), 0, 0]]


@pytest.mark.parametrize("container", [list, tuple, np.array, lambda x: np.array(x, object)])
def test_a_batch_of_texts_may_come_in_any_sequence(container):
    codec, texts = Codec(spaces.Text(9)), ["a b", "", "b"]
    (ids,), batched = codec.accept(container(texts))
    assert batched
    assert ids.tolist() == [codec.accept(text)[0][0][0].tolist() for text in texts]


def test_word_numbers_pass_as_they_are_and_never_share_the_cache():
    codec = Codec(Sentence(3))
    ids = codec.leaves[0].array("a b")
    assert codec.accept(ids)[0][0].tolist() == [ids.tolist()]
    ids[:] = 0
    assert codec.leaves[0].array("a b")[0] == word_id("a")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("a b c!", r"obs\.say has 4 words and punctuation marks, but its space holds 3"),
        (None, r"obs\.say must be an array of Text"),
        (["a", 1], r"obs\.say must be an array of Text"),
        ([1, -1, 0], r"obs\.say holds -1"),
    ],
)
def test_what_is_not_a_text_that_fits_is_refused_by_key(value, message):
    with pytest.raises(SpaceError, match=message):
        Codec(spaces.Dict(say=Sentence(3))).accept({"say": value})


def test_a_text_action_is_refused_by_key():
    with pytest.raises(SpaceError, match=r"action\.say is text"):
        ActionCodec(spaces.Dict(move=spaces.Discrete(2), say=spaces.Text(5)))


@pytest.mark.parametrize("space", [Sentence(7), spaces.Text(900, min_length=0, charset="ab é")])
def test_a_text_space_comes_back_equal_from_json(space):
    assert space_from_json(json.loads(json.dumps(space_to_json(space)))) == space
    space.seed(0)
    assert space.sample() in space


def test_a_saved_mission_space_is_read_without_minigrid_or_torch():
    saved = space_to_json(gym.make("MiniGrid-Fetch-5x5-N2-v0").observation_space)
    program = (
        "import sys; from rlkit.common.codec import Codec, space_from_json\n"
        f"print(Codec(space_from_json({saved})).leaves[2].array('get a key')[:4].tolist())\n"
        "assert not {'minigrid', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert json.loads(done.stdout) == [*map(word_id, ["get", "a", "key"]), 0]


def test_a_mission_space_has_room_for_its_longest_mission():
    space = MissionSpace(lambda way: f"go {way}", [["up", "on and " * 20]])
    assert Codec(space).leaves[0].shape == (41,)


def test_babyais_longest_sentence_fits():
    thing = "the red ball in front of you"
    both = " and ".join([f"put {thing} next to {thing}"] * 2)
    codec = Codec(gym.make("BabyAI-BossLevel-v0").observation_space["mission"])
    for joint in (", then ", " after you "):
        assert codec.accept(both + joint + both)[0][0].all()


def test_no_two_words_of_minigrid_and_babyai_share_a_number():
    words = {*DictObservationSpaceWrapper.get_minigrid_words(), *COLOR_NAMES, *OBJECT_TO_IDX}
    words |= {*LOC_NAMES, "next", "after", "in", "on", "your"}
    for name in gym.registry:
        if name.startswith(("MiniGrid-", "BabyAI-")) and "WFC" not in name:
            env = gym.make(name)
            mission = env.reset(seed=0)[0]["mission"]
            Codec(env.observation_space["mission"]).accept(mission)
            assert set(split_words(mission)) <= words
    assert len(set(map(word_id, words))) == len(words)
