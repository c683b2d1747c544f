from types import ModuleType

import pytest

from rlkit.common.errors import ConfigError
from rlkit.testing import private_uses


def found(tmp_path, code):
    (tmp_path / "plugin.py").write_text(code)
    return [use.partition("plugin.py:")[2] for use in private_uses(tmp_path)]


@pytest.mark.parametrize(
    "code",
    [
        "import rlkit\nrlkit.registry.names('env')\nrlkit.agent.PPO.slots\nrlkit.__version__",
        "import rlkit\nrlkit.load('a.b').train(1)",
        "from rlkit import deploy\ndeploy.load",
        "from rlkit.common.options import Count\nimport rlkit.xploit.encoder as e\ne.Encoder",
        "from rlkit.agent import *\nadd('rlkit.agent:PPO', 'rlkit:mlp', 'rlkit_s5.ssm:scan')",
        "from . import rlkit\nfrom torch._C import Graph",
        "class A:\n    def _quite_my_own(self): return self._quite_my_own, self.x._asdict()",
    ],
)
def test_public_names_and_a_plugins_own_pass(tmp_path, code):
    assert found(tmp_path, code) == []


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("from rlkit.agent.core.loop import Loop", "rlkit.agent.core.loop.Loop"),
        ("from rlkit.agent.core import saving", "rlkit.agent.core.saving"),
        ("from rlkit.common.options import declared_options", "declared_options"),
        ("import rlkit.agent.core.loop", "rlkit.agent.core.loop"),
        ("import rlkit as r; r.agent.core.loop.Loop", "rlkit.agent.core.loop.Loop"),
        ("import rlkit; rlkit.agent.core.loop.Loop(1).run()", "rlkit.agent.core.loop.Loop"),
        ("from rlkit.agent.core.loop import *", "rlkit.agent.core.loop"),
        ("importlib.import_module('rlkit.agent.core.loop')", "rlkit.agent.core.loop"),
        ("resolve_name('rlkit.agent.core.loop:Loop')", "rlkit.agent.core.loop.Loop"),
        (
            "registry.add('agent', 'own', 'rlkit.agent.core.loop:Loop')",
            "rlkit.agent.core.loop.Loop",
        ),
        ("vars(agent)['_envs']", "_envs"),
        ("agent.__dict__['_envs']", "_envs"),
        ("import rlkit_native", "rlkit_native"),
        ("def f(agent): return agent._envs.name", "_envs"),
        ("def f(agent): return getattr(agent, '_envs')", "_envs"),
        ("class A(PPO): _was_off_policy = True", "_was_off_policy"),
    ],
)
def test_a_private_name_is_reported_with_its_line(tmp_path, code, name):
    (use,) = found(tmp_path, f"\n{code}")
    assert use.startswith("2: ")
    assert name in use


def test_overriding_a_private_method_is_reported(tmp_path):
    assert len(found(tmp_path, "class A(PPO):\n    def _own_state(self): ...")) == 1


def test_a_folder_without_code_cannot_pass(tmp_path):
    with pytest.raises(ConfigError, match="no Python code"):
        private_uses(tmp_path)


def test_a_module_stands_for_its_own_code_and_not_its_neighbours(tmp_path):
    for name in ("alone.py", "neighbour.py", "bare/part.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("agent._envs")
    alone, bare = ModuleType("alone"), ModuleType("bare")
    alone.__file__ = str(tmp_path / "alone.py")
    bare.__file__, bare.__path__ = None, [str(tmp_path / "bare")]
    for module, file in ((alone, "alone.py"), (bare, "part.py")):
        (use,) = private_uses(module)
        assert f"{file}:1" in use
