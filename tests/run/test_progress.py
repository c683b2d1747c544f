import os
import pty
import re
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from rich.cells import cell_len

from rlkit.agent import PPO
from rlkit.run.progress import View, _History, sparkline
from rlkit.run.resources import Moment
from rlkit.run.stats import Stats


def halfway(title="PPO CartPole-v1"):
    """500 steps a second, with 10% of the time in the env, 20% acting and 60% learning."""
    stats, moments = Stats(), [Moment(0, 0.0, 0.0, 0.0, 0.0)]
    view = View(title, 10_000, stats, lambda: moments[-1])
    view.running = True
    stats.add_episode(123.5, 9, None)
    for k in range(1, 6):
        moments.append(Moment(1000 * k, 2.0 * k, 0.6 * k, 0.4 * k, 1.2 * k))
        row = {"steps": 1000 * k, "episode_return": k * k, "memory_mb": 1234.0}
        view.add(row | {"policy_loss": -0.25, "value_loss": 4321.0, "eval_return": -k}, moments[-1])
    return view


def test_the_view_shows_each_figure():
    assert halfway().draw(80, plain=True).plain.splitlines() == [
        "PPO CartPole-v1",
        "steps    5,000/10,000   50%  ############------------  0:00:10 left",
        "return  123.5    _.-=#  1 episodes",
        "eval    -5       #*-._  at step 5,000",
        "losses  policy -0.25  value 4,321",
        "speed   500 steps/s  1,234 MB",
        "time    env 10%  acting 20%  learning 60%  other 10%",
    ]


@pytest.mark.parametrize("plain", [True, False])
def test_no_line_is_too_wide_and_no_number_is_cut(plain):
    view = halfway("PPO 迷宮-v0 " * 9)

    def numbers(text):
        return set(re.findall(r"[\d,.:]*\d%?", text.partition("\n")[2].replace(".", " ")))

    for width in range(8, 100):
        text = view.draw(width, plain).plain
        assert max(map(cell_len, text.splitlines())) <= width
        assert numbers(text) <= numbers(view.draw(200, plain).plain)
        assert text.isascii() or not plain


def test_a_long_history_stays_small_and_even():
    history = _History()
    for value in [float("nan"), *range(1, 10_001)]:
        history.add(value)
    assert history.points == [*range(64, 10_000, 64), 10_000]
    assert sparkline(history.points, 8, plain=False) == "▁▂▃▄▅▆▇█"
    assert sparkline([2, 2], 8, plain=True) == "__"


def test_a_pipe_gets_no_control_codes_even_with_colour_forced(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    agent = PPO("CartPole-v1")
    agent.train(8)
    assert capsys.readouterr() == ("", "")
    agent.train(8, progress=True, callbacks=lambda agent: print("mine"))
    out, err = capsys.readouterr()
    assert (out, err.count("16/16"), "\x1b" in err, err[-1]) == ("mine\n", 1, False, "\n")


def test_a_narrow_ascii_terminal_gets_the_view_and_piped_output_does_not():
    script = (
        "from tests.run.test_progress import halfway; from rlkit.run.progress import showing\n"
        "with showing(halfway('Ψ'), None): print('result')"
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 36))
    env = {k: x for k, x in os.environ.items() if k not in ("COLUMNS", "LINES")}
    env |= {"LC_ALL": "C", "TERM": "xterm"}
    how = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": theirs, "env": env}
    with subprocess.Popen([sys.executable, "-c", script], **how) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):
                shown += piece
        assert process.stdout.read() == b"result\n"
    lines = re.split(r"[\r\n]+", re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", shown.decode("ascii")))
    assert "speed   500 steps/s  1,234 MB" in lines
    assert max(map(len, lines)) <= 36
