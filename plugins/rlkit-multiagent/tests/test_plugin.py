import subprocess
import sys

import pytest
import rlkit_multiagent
from games import SPREAD, Masked, Mixed, Shifts

import rlkit.testing

#: The agents' export covers that of the modules, which are their defaults.
HOW = {
    ("agent", "ippo"): {"env": Shifts, "export": {"agent": "late"}},
    ("agent", "mappo"): {"env": Mixed, "export": {"agent": "speaker"}, "encoder": "mlp"},
    ("encoder", "team"): {"env": Mixed, "skip": "export"},
    ("policy", "local_critics"): {"env": Mixed, "skip": "export"},
    ("policy", "central_critics"): {"env": Mixed, "skip": "export"},
    ("distribution", "team"): {"env": Masked, "skip": "export"},
    ("env", "pettingzoo"): {"agent": "mappo", "env_kwargs": {"env_id": SPREAD, "max_cycles": 7}},
    ("recipe", "ippo"): {"env": SPREAD},
    ("recipe", "mappo"): {"env": SPREAD},
}


@pytest.mark.parametrize(("kind", "name"), HOW)
def test_each_part_keeps_the_contract_of_its_kind(kind, name):
    assert rlkit.testing.check(kind, f"rlkit-multiagent:{name}", **HOW[kind, name]).passed


def test_those_are_all_that_it_registers():
    entries = (e for kind in rlkit.registry.kinds for e in rlkit.registry.entries(kind))
    assert {(e.kind, e.name) for e in entries if e.plugin == "rlkit-multiagent"} == set(HOW)


def test_it_uses_only_public_names():
    assert rlkit.testing.private_uses(rlkit_multiagent) == []


def test_registering_imports_neither_torch_nor_pettingzoo():
    script = (
        "import sys, rlkit; assert 'mappo' in rlkit.registry.names('agent');"
        "assert not {'torch', 'pettingzoo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
