"""The public API may grow, and nothing in it may go or change."""

import pytest

from tests.compatibility.api import SNAPSHOT, breaches, describe


def test_all_that_was_promised_is_there():
    promised = SNAPSHOT.read_text("utf-8").splitlines()
    names = {line.partition("(")[0] for line in promised}
    assert {"rlkit.load", "registered agent ppo", "command rlkit train --steps VALUE"} <= names
    assert list(breaches(promised, describe())) == []


@pytest.mark.parametrize(
    ("old", "new", "is_kept"),
    [
        ("f(a, b=1)", "f(a, b=1, c=2, *, d=3)", True),
        ("f(a, *, b=1, c=2)", "f(a=0, c=2, b=1, **more)", True),
        ("f", "f(a)", True),
        ("f(a)", "g(a)", False),
        ("f(a)", "f", False),
        ("f(a, b=1)", "f(a)", False),
        ("f(a, b=1)", "f(a, b)", False),
        ("f(a, b=1)", "f(a, b=2)", False),
        ("f(a, b)", "f(b, a)", False),
        ("f(a, b=1)", "f(a, c=1, b=1)", False),
        ("f(a, b=1)", "f(a, *, b=1)", False),
        ("f(a)", "f(a, /)", False),
        ("f(a)", "f(a, *, b)", False),
        ("f(**options)", "f()", False),
        ("f(*parts)", "f(a=1, *parts)", False),
    ],
)
def test_only_a_change_that_breaks_a_call_is_a_breach(old, new, is_kept):
    assert (not list(breaches([old], [new, "h"]))) is is_kept
