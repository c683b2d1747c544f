"""Whether trained policies earn their returns from exported files, where torch is not installed.

Each policy is trained, exported at each precision and built into an engine, all by the command
line. The files are played by another Python's `rlkit`, on episodes that export did not see. A run
that is already in the folder is not trained again. The exit status is 1 if an FP32 file's return
is below the agent's, by Welch's 95% interval.

    python hub/benchmarks/deployment.py PYTHON_WITHOUT_TORCH [CASE ...] [--out FOLDER]
"""

import argparse
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments import difference

EPISODES = ("--episodes", "50", "--seed", "1000")
PIXELS = (
    "wrappers=[{name=minigrid.wrappers:RGBImgPartialObsWrapper, tile_size=6},"
    "minigrid.wrappers:ImgObsWrapper]"
)


@dataclass(frozen=True)
class Case:
    env: str
    steps: int
    options: tuple[str, ...]
    wrappers: str | None = None  # code, which a file cannot name

    def env_flags(self) -> list[str]:
        return ["--env", self.env, "--set", self.wrappers] if self.wrappers else []


NORMALISED = ("normalize_obs=true", "normalize_reward=true", "lr=3e-4", "num_steps=256")
CASES = {
    "hopper": Case("Hopper-v5", 500_000, NORMALISED),
    "pixels": Case(
        "MiniGrid-Empty-Random-5x5-v0", 40_000, ("hidden=[]", "lr=2.5e-4", "num_epochs=4"), PIXELS
    ),
    "dict-planner": Case(
        "MiniGrid-DoorKey-5x5-v0", 60_000, ("planner=latent", "lr=linear(1e-3,0,60000)")
    ),
}


def rlkit(python: str, folder: Path, *words: str) -> str:
    """Runs in `folder`, so that Python does not find the checkout's own package."""
    command = [python, "-m", "rlkit", *words]
    return subprocess.run(command, cwd=folder, check=True, text=True, stdout=subprocess.PIPE).stdout


def measure(name: str, bare: str, folder: Path) -> bool:
    case, met = CASES[name], True

    def ask(python: str, *words: str) -> dict[str, Any]:
        return json.loads(rlkit(python, folder, *words, "--json"))

    if not (folder / name).exists():
        sets = [word for x in (*case.options, case.wrappers) if x for word in ("--set", x)]
        words = ["train", "ppo", case.env, "--steps", str(case.steps), "--out", name]
        words += ["--no-recipe", *sets]
        rlkit(sys.executable, folder, *words)
    agent = ask(sys.executable, "eval", name, *EPISODES, *case.env_flags())
    print(f"| {name} | agent | | | | {agent['mean_return']:.4g} | | |", flush=True)
    for precision in ("fp32", "fp16", "int8"):
        onnx, engine = f"{name}-{precision}.onnx", f"{name}-{precision}.engine"
        sets = ["--set", f"precision={precision}", "--set", "episodes=0"]
        written = ask(sys.executable, "export", name, onnx, *sets)
        played = ask(bare, "eval", onnx, *EPISODES, *case.env_flags())
        built, check = ask(bare, "build", onnx, engine), written["verification"]
        change = difference(played["returns"], agent["returns"])
        cells = [
            f"{written['bytes'] / 1000:,.0f}",
            "" if check["max_error"] is None else f"{check['max_error']:.1e}",
            "" if check["equal_share"] is None else f"{check['equal_share']:.1%}",
            f"{played['mean_return']:.4g}",
            "{:+.2g} ({:+.2g} to {:+.2g})".format(*change),
            f"{built['bytes'] / 1000:,.0f}",
        ]
        print(f"| {name} | {precision} |", " | ".join(cells), "|", flush=True)
        met &= precision != "fp32" or change[2] >= 0
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("python", type=Path, help="with rlkit, the envs and TensorRT, but no torch")
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("runs/deployment"))
    args = parser.parse_args()
    bare = str(args.python.absolute())
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    if not subprocess.run([bare, "-c", "import torch"], capture_output=True).returncode:
        parser.error(f"{bare} has torch")
    args.out.mkdir(parents=True, exist_ok=True)
    print("| Policy | From | kB | Largest error | Equal | Return | Change | Engine, kB |")
    print("|---|---|---|---|---|---|---|---|")
    met = [measure(name, bare, args.out) for name in args.cases or CASES]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
