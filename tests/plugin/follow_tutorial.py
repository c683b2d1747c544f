"""Follows docs/tutorial.md in an empty folder: python follow_tutorial.py FOLDER.

It writes each block that has a title to that file, and runs the shell blocks, all in one shell with
this interpreter's `pip` and `rlkit`. That installs rlkit-my-s5, so use a scratch environment.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    lines = ["set -euo pipefail"]
    for info, text in BLOCK.findall(page):
        if title := re.fullmatch(r'\w+ title="(.+)"', info):
            lines.append(f"printf %s {shlex.quote(text)} > {shlex.quote(title[1])}")
        elif info == "sh":
            lines += ["set -x", text, "{ set +x; } 2>/dev/null"]
        else:
            sys.exit(f"A block marked {info!r} is neither sh nor titled with its file:\n{text}")
    if len(lines) == 1:
        sys.exit("The page has no blocks to follow.")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="new or empty")
    folder = parser.parse_args().folder
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        parser.error(f"{folder} is not an empty folder")
    scripts = Path(sysconfig.get_path("scripts"))
    for tool in ("python", "pip", "rlkit"):
        if not (scripts / tool).exists():
            parser.error(f"{scripts} has no {tool}. Run this with the environment's own python")
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    script = script_of(PAGE.read_text("utf-8"))
    sys.exit(subprocess.run(["bash", "-c", script], cwd=folder, env=environment).returncode)


if __name__ == "__main__":
    main()
