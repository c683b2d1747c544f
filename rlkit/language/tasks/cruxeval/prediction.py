"""CRUXEval-O and CRUXEval-I: fill in one side of a function's assertion."""

from rlkit.language.tasks.base import InvalidActionError, Outcome, Scene
from rlkit.language.tasks.cruxeval.env import CruxEval, verdict
from rlkit.language.tasks.cruxeval.literals import arguments_in, literal, output_in
from rlkit.language.tasks.cruxeval.rows import Row
from rlkit.language.tasks.cruxeval.sandbox import Job, assertion, evaluate, hold


class OutputPrediction(CruxEval):
    """Say what a call returns. No code is run."""

    def begin(self, split: str, number: int) -> Scene:
        self.row = row = self.rows(split)[number]
        return Scene(
            "Work out what the Python function returns. Reply with the literal that replaces ??.",
            f"{row.code}\nassert {row.call} == ??",
        )

    def respond(self, action: str) -> Outcome:
        try:
            value = output_in(action)
        except ValueError:
            raise InvalidActionError(
                "Reply with one Python literal, such as 3, 'text' in its quotes, or [1, 2]."
            ) from None
        return verdict(value == literal(self.row.output))

    def solution(self) -> str:
        return self.row.output


class InputPrediction(CruxEval):
    """Give any arguments for which the function returns the output.

    The rows whose official input is not made of literals are only in the split "nonliteral".
    """

    splits = ("train", "all", "nonliteral", "test")

    def rows(self, split: str) -> tuple[Row, ...]:
        wanted = split != "nonliteral"
        return tuple(row for row in super().rows(split) if row.has_literal_input == wanted)

    def begin(self, split: str, number: int) -> Scene:
        self.row = row = self.rows(split)[number]
        return Scene(
            "Find arguments that make the assertion hold. Reply with the call f(...), using only "
            "Python literals.",
            f"{row.code}\nassert f(??) == {row.output}",
        )

    def respond(self, action: str) -> Outcome:
        try:
            arguments = arguments_in(action)
        except ValueError:
            raise InvalidActionError(
                "Reply with a call whose arguments are Python literals, such as f('text', [1, 2])."
            ) from None
        sound, right = hold([assertion(self.row), assertion(self.row, arguments=arguments)])
        if not sound:
            raise self.row.failure()
        return verdict(right)

    def solution(self) -> str:
        """An official input that is an expression is given by its value, if that is a literal."""
        row = self.row
        if row.has_literal_input:
            return row.call
        values = f"[list(value) if type(value) is range else value for value in [{row.input}]]"
        [listed] = evaluate([Job(row.code, values, {})])
        try:
            return f"f({', '.join(map(repr, literal(listed or '')))})"
        except ValueError:
            return row.call
