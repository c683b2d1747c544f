import subprocess
import sys

import minari
import pytest
import rlkit_offline
from rlkit_offline import MinariLogger, cli

import rlkit
import rlkit.cli
import rlkit.testing


def test_it_uses_only_public_names():
    assert rlkit.testing.private_uses(rlkit_offline) == []


def test_registering_imports_neither_torch_nor_minari():
    code = (
        "import sys, rlkit; assert 'iql' in rlkit.registry.names('agent');"
        "assert not {'torch', 'minari'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_all_that_it_registers_keeps_its_contract(pendulum):
    data = {"env": "Pendulum-v1", "dataset": pendulum, "steps": 6}
    short = {"env_kwargs": {"max_episode_steps": 5}, **data}
    how = {f"recipe:{name}": data for name in ("bc", "iql", "td3_bc")}
    how |= {"agent:bc": short, "actor_only": {"agent": "bc", **short}}
    how |= {f"agent:{name}": {"offline_steps": 8, **short} for name in ("iql", "td3_bc")}
    how["actor_qv"] = {"agent": "iql", **short}
    how["minari"] = {"options": {"dataset": "once-v0"}, "only": ["config", "lazy", "resumes"]}
    assert len(rlkit.testing.check_plugin("rlkit-offline", how)) == len(how)


def test_the_logger_keeps_the_rest_of_its_contract_with_a_folder_for_each_run(monkeypatch):
    class Apart(MinariLogger):
        def on_train_start(self, agent):
            monkeypatch.setenv("MINARI_DATASETS_PATH", str(self.folder(agent, "minari")))
            super().on_train_start(agent)

    rlkit.testing.check("logger", Apart("each-v0"), only=["trains", "passive", "determinism"])


def run(main, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    return stop.value.code


def test_the_commands_record_train_and_go_online(tmp_path, capsys):
    out, logger = tmp_path / "run", ["--set", "logger=minari", "--set", "logger.dataset=own-v0"]
    assert run(cli.main, "record", "random", "noise-v0", "--env=Pendulum-v1", "--episodes=1") == 0
    train = ["train", "iql", "minari/noise-v0", "--steps=4", "--set=hidden=8", "--out", out]
    assert run(rlkit.cli.main, *train, *logger, "--set=env_kwargs.max_episode_steps=5") == 0
    assert run(cli.main, "online", out / "checkpoint") == 0
    assert run(rlkit.cli.main, "resume", out, "--steps=10") == 0
    assert len(rlkit.load(out).storage) == 210
    assert len(minari.load_dataset("own-v0")) == 2
    assert run(cli.main, "record", out, "later-v0", "--episodes=2", "--sample") == 0
    assert "later-v0: 2 episodes, 10 steps" in capsys.readouterr().out
    assert run(cli.main, "record", out, "later-v0") == 2
    assert "exists already" in capsys.readouterr().err
