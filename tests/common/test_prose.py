import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlkit.common.codec import Codec, space_from_json, space_to_json
from rlkit.common.dialogue import Message, Situation, dialogue_space, shortened, situations
from rlkit.common.errors import SpaceError
from rlkit.common.prose import Prose, clipped

TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=20)


@given(st.lists(TEXT, min_size=1, max_size=3))
def test_any_text_comes_back_whole(texts):
    codec = Codec(Prose(80))
    leaves = codec.stack(texts)
    assert codec.rows(leaves) == texts
    assert codec.row(leaves, 0) == texts[0]


def test_the_limit_is_in_bytes():
    assert "ééé" in Prose(6)
    assert "ééé" not in Prose(5)
    assert clipped("ééé", 5) == "éé"
    with pytest.raises(SpaceError, match=r"6 bytes, but its space is Prose\(5\)"):
        Codec(Prose(5)).stack(["ééé"])


def test_a_dialogue_survives_its_space_and_its_arrays():
    space = dialogue_space(task=20, history=40, observation=20, choices=20)
    assert space_from_json(space_to_json(space)) == space
    seen = [
        Situation("Go.", (("a", "b"), ("", "d\ne")), "Now", ("x y", "z"), invalid=True),
        Situation("Go.", (("", ""),), ""),
        Situation("", (), ""),
    ]
    assert all(now.to_obs() in space for now in seen)
    codec = Codec(space)
    assert situations(codec.unflatten(codec.stack([now.to_obs() for now in seen]))) == seen


def test_a_long_chat_loses_its_oldest_turns_and_then_the_middle_of_its_longest_text():
    turns = tuple((f"see {n}", f"do {n}") for n in range(8))
    chat = Situation("start" + "." * 200 + "end", turns, "now").chat()
    assert shortened(chat) == [chat[0], *chat[1 + 2 * 4 :]]
    sizes = []
    while shorter := shortened(chat):
        chat = shorter
        sizes.append(sum(len(message.content) for message in chat))
        if len(chat) > 2:
            assert len(chat[0].content) == 208
    assert (np.diff(sizes) < 0).all()
    assert chat[0].content.startswith("start")
    assert chat[0].content.endswith("end")
    assert chat[1] == Message("user", "now")
