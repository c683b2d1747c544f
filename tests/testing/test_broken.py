"""Each clause fails a target that is broken in its way, and says why."""

import importlib
import re

import pytest

import rlkit
from rlkit.testing import ContractError, check
from tests.testing.broken import FAULTS, backbones, encoders, experience, planners, surroundings
from tests.testing.broken import heads as heads  # for its faults

CARTPOLE = '["CartPole-v1"]\nagent = "ppo"\n'
RECIPES = [
    ("builds", "", "no recipes"),
    ("builds", CARTPOLE, "CartPole-v1's steps"),
    ("options", CARTPOLE + "steps = 9\nlearning_rate = 0.1", "Did you mean 'lr'"),
    ("options", CARTPOLE + "steps = 9\npolicy = 'q_network'", "PPO cannot use QNetwork"),
    ("trains", CARTPOLE + "steps = 9\nencoder = 'mnih_cnn'", "needs an image.*for CartPole-v1"),
    ("trains", '["Nowhere/*"]\nagent = "ppo"\nsteps = 9', "could not run.*env="),
]
SOUND = {
    "encoder": (encoders.Linear, {"skip": "export"}),
    "planner": (planners.Leaky, {"skip": "export"}),
    "augmentation": (experience.Jitter, {}),
    "reward": (experience.Distance, {}),
    "backbone": (backbones.Echo, {}),
    "env": (surroundings.Walk, {}),
    "exporter": (surroundings.Table, surroundings.TABLE),
}


def explanation(kind, target, clause, **how):
    with pytest.raises(ContractError) as error:
        check(kind, target, only=clause, **how)
    failure = error.value.broken[clause]
    return " ".join(f"{failure.found} {failure.cause}".split())


@pytest.mark.parametrize("fault", sorted(FAULTS, key=str), ids=str)
def test_a_fault_is_found_and_explained(fault):
    said = explanation(fault.kind, fault.target, fault.clause, **fault.how)
    assert re.search(fault.words, said), said


@pytest.mark.parametrize(("clause", "text", "words"), RECIPES, ids=[row[2] for row in RECIPES])
def test_a_recipes_fault_is_found_and_explained(clause, text, words, tmp_path):
    (path := tmp_path / "mine.toml").write_text(text)
    assert re.search(words, said := explanation("recipe", path, clause)), said


@pytest.mark.parametrize("kind", SOUND)
def test_without_their_faults_they_keep_the_contract(kind):
    target, how = SOUND[kind]
    assert len(check(kind, target, **how).passed) >= 5


def test_every_clause_has_a_fault_that_it_finds():
    """A clause that several kinds share is one function, and needs one fault."""
    functions = {
        (kind, clause.__name__): clause
        for kind in rlkit.registry.kinds
        for clause in importlib.import_module(f"rlkit.testing.contracts.{kind}").CLAUSES
    }
    shown = [(f.kind, f.clause) for f in FAULTS] + [("recipe", row[0]) for row in RECIPES]
    assert set(functions.values()) == {functions[key] for key in shown}
