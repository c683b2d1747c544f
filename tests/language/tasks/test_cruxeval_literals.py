import pytest

from rlkit.language.tasks.cruxeval.literals import MOST_DEPTH, arguments_in, output_in

FORMS = [
    "assert f('a', [1]) == {'b': (2, None)}",
    "f('a', [1]) == {'b': (2, None)}  # done",
    "assert {'b': (2, None)} == f('a', [1]), 'message'",
    "[ANSWER]\nassert f('a', [1]) == {'b': (2, None)}\n[/ANSWER]",
    "[ANSWER]f(0) == 0[/ANSWER] No: [ANSWER]f('a', [1]) == {'b': (2, None)}",
    "Run:\n```python\ndef f(x, y):\n    pass\nassert f('a',\n  [1]) == {'b': (2, None)}\n```\nOK",
    "We want assert f(??) == ??\nso `f('a', [1]) == {'b': (2, None)}` holds.",
    "Therefore f('a', [1]) == {'b': (2, None)}.",
]


@pytest.mark.parametrize("reply", FORMS)
def test_both_sides_of_an_assertion_are_found_however_it_is_wrapped(reply):
    assert output_in(reply) == {"b": (2, None)}
    assert arguments_in(reply) == (("a", [1]), {})


@pytest.mark.parametrize("wrap", ["{}", "```\n{}\n```", "[ANSWER]{}[/ANSWER]", "So:\n{}", "`{}`"])
@pytest.mark.parametrize("value", [-1.5, "", " x\n", b"y", [(1,), {2}], set(), None, "f(1) == 2"])
def test_a_bare_literal_is_read(value, wrap):
    assert output_in(wrap.format(repr(value))) == value
    assert arguments_in(wrap.format(repr(value))) == ((value,), {})


def test_marks_inside_a_string_are_part_of_it():
    assert output_in("'[ANSWER]1[/ANSWER]'") == "[ANSWER]1[/ANSWER]"


def test_arguments_may_be_several_named_or_none():
    assert arguments_in("1, (2, 3)") == ((1, (2, 3)), {})
    assert arguments_in("f(1, b=2)") == ((1,), {"b": 2})
    assert arguments_in("f()") == ((), {})


REFUSED = {
    "empty": "",
    "prose": "It returns the list",
    "comment": "# thinking",
    "arithmetic": "1 + 1",
    "call": "len('a')",
    "nested call": "f(f(1)) == f(1)",
    "placeholder": "f(...) == [...]",
    "unpacked": "f(*[1], **{'a': 1})",
    "closed early": "1) or f(2",
    "unhashable": "{[1]: 2}",
    "overflow": "9" * 400 + "+1j",
    "deep": "[" * (MOST_DEPTH + 1) + "1" + "]" * (MOST_DEPTH + 1),
    "too deep to parse": "-" * 4_000 + "1",
    "long": repr("a" * 5_000),
    "nul": "'\0'",
    "surrogate": "'\ud800'",
}


@pytest.mark.parametrize("read", [output_in, arguments_in])
@pytest.mark.parametrize("name", REFUSED)
def test_anything_but_bounded_literals_is_refused(read, name):
    with pytest.raises(ValueError, match="no literal"):
        read(REFUSED[name])
