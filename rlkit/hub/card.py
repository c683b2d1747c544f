"""The model card: README.md, with the front matter that Hugging Face reads."""

import json
import re
from collections.abc import Mapping
from typing import Any

from rlkit.common.nodes import nodes
from rlkit.hub.packed import RECORD, Model
from rlkit.plugin import registry
from rlkit.plugin.catalog import PROGRAM
from rlkit.plugin.packages import CORE

_CURVE_ROWS = 11


def model_card(model: Model, header: Mapping[str, Any], versions: Mapping[str, str]) -> str:
    run = model.run
    sections = [
        _front_matter(model),
        f"# {_code(run.method)} on {_code(run.task)}",
        _summary(model),
        "## Use",
        _use(model, header),
        "## Training",
        _training(model),
        "## Settings",
        _table(("Key", "Value"), {_code(key): _code(value) for key, value in run.config.items()}),
        "## Versions",
        "The score was measured with these.",
        _table(("Package", "Version"), versions),
    ]
    return "\n\n".join(sections) + "\n"


def plugins_of(header: Mapping[str, Any]) -> list[str]:
    """The packages that its agent, modules and envs come from."""
    found = set()
    for _, node in nodes(header):
        if isinstance(node, Mapping) and {"name", "plugin"} <= node.keys():
            found.add(node["plugin"])
        elif isinstance(node, Mapping) and {"id", "from"} <= node.keys():
            found.add(node["from"][0])
    return sorted(found - {CORE})


def _front_matter(model: Model) -> str:
    """JSON's strings are YAML's too, so no name can end its value."""
    run = model.run
    agent, env = (json.dumps(name, ensure_ascii=False) for name in (run.method, run.task))
    return f"""\
---
library_name: rlkit
pipeline_tag: reinforcement-learning
tags: [reinforcement-learning, deep-reinforcement-learning, rlkit, {agent}, {env}]
model-index:
- name: {agent}
  results:
  - task: {{type: reinforcement-learning, name: reinforcement-learning}}
    dataset: {{type: {env}, name: {env}}}
    metrics:
    - {{type: mean_reward, name: mean_reward, value: "{_score(model, "+/-")}"}}
---"""


def _score(model: Model, sign: str) -> str:
    return f"{model.run.score:.3f} {sign} {model.run.details['spread']:.3f}"


def _summary(model: Model) -> str:
    how = model.run.details
    actions = "its likeliest actions" if how["deterministic"] else "sampled actions"
    success = f" It succeeds in {how['success_rate']:.0%}." if "success_rate" in how else ""
    return (
        f"A policy trained with rlkit. Its return is **{_score(model, '±')}** (mean and standard "
        f"deviation) over {how['episodes']:,} episodes from the evaluation seed "
        f"{how['eval_seed']}, with {actions}.{success} The checkpoint is JSON and safetensors, "
        "with no pickle and no replay."
    )


def _use(model: Model, header: Mapping[str, Any]) -> str:
    needs, plugins = _made_by_code(header), plugins_of(header)
    arguments = ", ".join([json.dumps(model.address), *(f"{name}=..." for name in needs)])
    installed = {plugin.name: plugin.version for plugin in registry.plugins}
    packages = [f"`{p}` {installed.get(p, '')}".strip() for p in plugins if p != PROGRAM]
    extra = "[huggingface]" if model.address.startswith("hf:") else ""
    lines = [
        f"It needs `rlkit-core{extra}`, the env's packages, and "
        + (f"these plugins: {', '.join(packages)}." if packages else "no plugin.")
    ]
    if PROGRAM in plugins:
        lines.append("Some of its parts were registered by a script, which has to run first.")
    if needs:
        lines.append(f"The checkpoint cannot make its {' or '.join(needs)}: pass what it had.")
    how = model.run.details
    sampled = "" if how["deterministic"] else ", deterministic=False"
    code = (
        f"```python\nimport rlkit\n\nagent = rlkit.hub.load_model({arguments})\n"
        f"print(agent.eval({how['episodes']}, seed={how['eval_seed']}{sampled}))\n```"
    )
    parts = [" ".join(lines), code]
    if not needs and PROGRAM not in plugins:
        parts.append(f"```sh\n{model.evaluation}\n```")
    return "\n\n".join([*parts, "The path of this folder serves in place of the address."])


def _made_by_code(header: Mapping[str, Any]) -> list[str]:
    """The arguments that `rlkit.load` has to be given."""
    roles = {"train": "env", "eval": "eval_env"}
    named = {"agent": header["agent"], **header["modules"]}
    envs = [name for role, name in roles.items() if header["env"].get(role, True) is None]
    return envs + [slot for slot, data in named.items() if data["name"] is None]


def _training(model: Model) -> str:
    run, how = model.run, model.run.details
    commit = f", at commit {_code(how['commit'])}" if "commit" in how else ""
    parts = [f"{how['steps']:,} steps with seed {run.seed}, on rlkit {how['version']}{commit}."]
    if "command" in how:
        parts.append("    " + how["command"].replace("\n", "\n    "))
    if run.curve:
        points = list(zip(run.curve.steps, run.curve.returns, strict=True))
        shown = points[:: -max(1, -(-(len(points) - 1) // (_CURVE_ROWS - 1)))][::-1]
        parts.append(f"The curve is {how['curve']}. `{RECORD}` has more of it.")
        parts.append(_table(("Steps", "Return"), {f"{x:,.0f}": f"{y:.4g}" for x, y in shown}))
    return "\n\n".join(parts)


def _table(headings: tuple[str, str], rows: Mapping[str, str]) -> str:
    lines = [headings, ("---", "---"), *rows.items()]
    return "\n".join("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in lines)


def _code(value: Any) -> str:
    """As a code span, in which Markdown and HTML stay text."""
    text = " ".join((value if isinstance(value, str) and value else json.dumps(value)).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
