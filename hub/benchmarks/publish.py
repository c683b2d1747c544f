"""Trains what the hub publishes, and writes it to hub/published.

Each run is an `rlkit train` command with the hub's recipe, on one thread. A pair's model is always
the last policy of seed 1. Finished runs are kept in --runs and not trained again. The final
scores that scores.py has left in hub/results are published too.

    python hub/benchmarks/publish.py [--runs DIR] [--out DIR]
"""

import argparse
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from scores import EPISODES, SEEDS

import rlkit
import rlkit.cli
from rlkit.evaluation import Curve, Results, Run, read_results, write_results
from rlkit.hub.packed import is_packed, read_model
from rlkit.hub.results import CURVES, FINAL
from rlkit.run.checkpoint import read_header
from rlkit.run.settings import settings_of

ROOT = Path(__file__).resolve().parents[2]
SCORES, VERSION = "hub/results/scores.jsonl", "rlkit/common/version.py"
POINTS = 20  # evaluations in a curve, after that of the untrained policy
#: The dear pairs have only the run of their model.
PAIRS = {
    ("ppo", "CartPole-v1"): SEEDS,
    ("ppo", "MountainCarContinuous-v0"): SEEDS,
    ("ppo", "MiniGrid-DoorKey-5x5-v0"): SEEDS,
    ("a2c", "CartPole-v1"): SEEDS,
    ("dqn", "CartPole-v1"): SEEDS,
    ("ppo", "Pendulum-v1"): SEEDS[:1],
    ("a2c", "Acrobot-v1"): SEEDS[:1],
    ("sac", "Pendulum-v1"): SEEDS[:1],
}
SCORE = (
    f"A score is the last policy's mean return over {EPISODES} episodes, with its likeliest "
    "actions except on MiniGrid."
)


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=ROOT, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def commit_in_use() -> str:
    if Path(rlkit.__file__).resolve().parent != ROOT / "rlkit":
        sys.exit(f"rlkit is imported from {rlkit.__file__}. Install this checkout as editable.")
    if git("status", "--porcelain", "rlkit", "rlkit_native"):
        sys.exit("rlkit has changes that no commit holds, so a run has no version. Commit them.")
    return git("rev-parse", "--short=12", "HEAD")


def folder_of(runs: Path, agent: str, env: str, seed: int | str) -> Path:
    return runs / f"{agent}-{env}-{seed}"


def scoring(env: str, seed: int) -> dict[str, Any]:
    """As in scores.py."""
    greedy = not env.startswith("MiniGrid")
    return {"episodes": EPISODES, "eval_seed": 10_000 + 100 * seed, "deterministic": greedy}


def trained(agent: str, env: str, seed: int, runs: Path) -> Run:
    """The run's record, which is written last. One that was cut short starts again."""
    folder = folder_of(runs, agent, env, seed)
    record = runs / f"{folder.name}.jsonl"
    if record.exists():
        return read_results(record).runs[0]
    commit, steps = commit_in_use(), rlkit.hub.recipe(agent, env).steps
    command = f"rlkit train {agent} {env} --seed {seed} --set eval_every={steps // POINTS}"
    shutil.rmtree(folder, ignore_errors=True)
    started = time.process_time()
    rlkit.cli.app([*shlex.split(command)[1:], "--out", str(folder)], standalone_mode=False)
    seconds = time.process_time() - started
    how = scoring(env, seed)
    with rlkit.load(folder) as learner:
        played = learner.eval(EPISODES, deterministic=how["deterministic"], seed=how["eval_seed"])
    rows = [row for row in rlkit.run.read_metrics(folder) if "eval_return" in row]
    curve = Curve((row["steps"] for row in rows), (round(row["eval_return"], 3) for row in rows))
    details = {"command": command, "version": rlkit.__version__, "commit": commit, "steps": steps}
    details |= how | {"cpu_seconds": round(seconds)}
    run = Run(agent, env, seed, round(played.mean_return, 3), curve=curve, details=details)
    write_results(Results([run]), record)
    return run


def with_curves(runs: Path) -> Results:
    done = []
    for (agent, env), seeds in PAIRS.items():
        for seed in seeds:
            run = trained(agent, env, seed, runs)
            header = read_header(folder_of(runs, agent, env, seed) / "checkpoint")
            done.append(replace(run, config=settings_of(header)))
    curve = "A curve's point is the mean return of 10 episodes with the likeliest actions."
    return Results(done, "The cheap recipes, with curves", [SCORE, curve])


def final_scores() -> Results:
    """The recipes' rows of scores.py, each with the first commit that holds it."""
    if git("rev-parse", "--is-shallow-repository") == "true":
        sys.exit("This clone lacks the history of the scores. Run git fetch --unshallow.")
    origins: dict[str, dict[str, str]] = {}
    for commit in git("log", "--reverse", "--format=%h", "--abbrev=12", "--", SCORES).split():
        [version] = re.findall('__version__ = "(.*)"', git("show", f"{commit}:{VERSION}"))
        for line in git("show", f"{commit}:{SCORES}").splitlines():
            origins.setdefault(line, {"version": version, "commit": commit})
    runs = []
    for line in (ROOT / SCORES).read_text().splitlines():
        if (row := json.loads(line))["library"] != "rlkit":
            continue
        if line not in origins:
            sys.exit(f"{SCORES} has a row that no commit holds: {line}. Commit it.")
        agent, env, seed = row["agent"], row["env"], row["seed"]
        script = f"python hub/benchmarks/scores.py {agent}/{env} --seeds {seed}"
        details = {"command": f"{script} --results runs/scores.jsonl", **origins[line]}
        details |= {"steps": row["steps"], **scoring(env, seed), "cpu_seconds": row["seconds"]}
        runs.append(Run(agent, env, seed, row["return"], details=details))
    runs.sort(key=lambda run: (run.method, run.task, run.seed))
    commits = "A run's commit is the one that recorded its score, and so came after the run."
    return Results(runs, "Every recipe that was trained to the end", [SCORE, commits])


def publish_model(run: Run, runs: Path, out: Path) -> None:
    """Leaves a model from the same command and commit as it is, as packing renames its files."""
    name, how = f"{run.method}/{run.task}", run.details
    folder, origin = out / "models" / name, {key: how[key] for key in ("command", "commit")}
    if is_packed(folder) and origin.items() <= read_model(folder, name).run.details.items():
        return
    with tempfile.TemporaryDirectory() as scratch:
        model = rlkit.hub.pack(
            folder_of(runs, run.method, run.task, run.seed),
            Path(scratch, "model"),
            episodes=how["episodes"],
            seed=how["eval_seed"],
            deterministic=how["deterministic"],
            address=f"hub:{name}",
            **origin,
        )
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(model.folder, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=Path, default=ROOT / "runs" / "publish")
    parser.add_argument("--out", type=Path, default=ROOT / "hub" / "published")
    args = parser.parse_args()
    torch.set_num_threads(1)
    sets = {FINAL: final_scores(), CURVES: with_curves(args.runs)}
    (args.out / "results").mkdir(parents=True, exist_ok=True)
    for name, results in sets.items():
        write_results(results, args.out / "results" / f"{name}.jsonl")
    for run in sets[CURVES]:
        if run.seed == SEEDS[0]:
            publish_model(run, args.runs, args.out)
            print(f"{run}: {run.score:g}")


if __name__ == "__main__":
    main()
