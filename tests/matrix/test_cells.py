"""Each agent with each module has an effect, resumes and exports, or is refused with the reason.

`make test-slow` runs a sample, whose exports tests/deploy covers. `make test-matrix` runs all.
"""

import os

import pytest
import torch
from torch import nn

import rlkit
from rlkit.common.errors import ConfigError
from rlkit.rollout import AsyncCollector
from tests.agent.helpers import same
from tests.deploy.matrix import numeric
from tests.deploy.test_matrix import ship_and_play
from tests.matrix import cells, table
from tests.matrix.cells import STEPS, Cell, Refusal

EVERYTHING = os.environ.get("RLKIT_MATRIX") == "all"


def build(cell, spaces):
    return cells.small(cell.agent, *spaces).set(**{cell.slot: cell.spec()})


def control(cell, spaces):
    """The same agent with the slot empty, or else with another module, if it takes one."""
    names = set(numeric(cell.slot)) - {cell.module, *cells.SHOWN_BY}
    for other in (None, *(Cell(cell.agent, cell.slot, name).spec() for name in sorted(names))):
        try:
            return cells.small(cell.agent, *spaces).set(**{cell.slot: other})
        except ConfigError:
            continue
    return None


def check_refusal(cell, refusal):
    agent = cells.plain(cell.agent, refusal.obs, refusal.action)
    weights, modules = agent.state_dict(), agent.describe().modules
    with pytest.raises(ConfigError) as error:
        agent.set(**{cell.slot: cell.spec()})
    assert rlkit.registry.get(cell.slot, cell.module).__name__ in str(error.value)
    assert same(agent, weights)
    assert agent.describe().modules == modules


def check_effect(cell, spaces, agent, before):
    """All of the module's weights learn. If it has none, the policy learns otherwise without it."""
    after, module = agent.state_dict(), getattr(agent, cell.slot)
    learned = {name for name in before if not torch.equal(before[name], after[name])}
    assert any(name.startswith("policy.") for name in learned)
    if isinstance(module, nn.Module) and (weights := dict(module.named_parameters(cell.slot))):
        idle = {name for name in weights if cell.agent == "grpo" and ".critic." in name}
        assert weights.keys() - learned == idle
    elif cell.slot == "scheduler":  # its runs differ from each other anyway
        assert isinstance(agent._envs.collector(), AsyncCollector)
        assert agent.scheduler.metrics()["eta_bw"] > 0
    elif other := control(cell, spaces):
        other.train(STEPS)
        assert not same(agent.policy.state_dict(), other.policy.state_dict())


def check_resuming(cell, spaces, agent, folder):
    with rlkit.load(agent.save(folder), cells.env_for(*spaces)) as loaded:
        assert same(agent, loaded)
        agent.train(STEPS)
        loaded.train(STEPS)
        assert loaded.steps == agent.steps
        assert cell.slot == "scheduler" or same(agent, loaded)


@pytest.mark.slow
@pytest.mark.parametrize("cell", cells.cells() if EVERYTHING else cells.sample(), ids=str)
def test_a_module_works_or_is_refused(cell, tmp_path):
    spaces = cells.fit(cell)
    if isinstance(spaces, Refusal):
        check_refusal(cell, spaces)
        return
    with build(cell, spaces) as agent:
        before = agent.state_dict()
        agent.train(STEPS)
        check_effect(cell, spaces, agent, before)
        agent.train(6)  # so that the save falls within a rollout
        check_resuming(cell, spaces, agent, tmp_path / "saved")
        if EVERYTHING:
            ship_and_play(agent, vars(cell), tmp_path)


def test_the_docs_table_is_current():
    assert table.PATH.read_text() == table.text(), "Run: python -m tests.matrix.table"
