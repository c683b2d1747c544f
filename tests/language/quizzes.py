"""Text tasks that are small enough to learn in a test."""

from rlkit.language.tasks import InvalidActionError, Outcome, Scene, Sizes, TextEnv

SIZES = Sizes(task=64, history=256, observation=96, choices=32, action=128)
COLORS = ("red", "blue")


class Recall(TextEnv):
    """Shows a colour and then, after `wait` turns, asks for it."""

    def __init__(self, wait=0, listed=True, max_steps=4, **options):
        super().__init__(max_steps=max_steps, sizes=SIZES, **options)
        self.wait, self.choices = wait, COLORS if listed else ()

    def begin(self, split, number):
        self.color, self.left = COLORS[number % 2], self.wait
        return Scene("Name it.", f"It is {self.color}.", self.choices)

    def respond(self, action):
        if self.left:
            self.left -= 1
            return Outcome("And now?", self.choices)
        if not action:
            raise InvalidActionError("Say a colour.")
        right = action == self.color
        return Outcome("Done.", reward=float(right), done=True, success=right)

    def solution(self):
        return self.color


class Mixed(TextEnv):
    """Asks for a free reply, which earns more the shorter it is, and then for a choice."""

    def __init__(self):
        super().__init__(max_steps=3, sizes=SIZES)

    def begin(self, split, number):
        self.wrote = False
        return Scene("Be brief.", f"Write {number % 3}.")

    def respond(self, action):
        if self.wrote:
            return Outcome("Done.", reward=float(action == "red"), done=True, success=True)
        self.wrote = True
        return Outcome("Choose.", ("red", "red and blue", "blue"), reward=1 / (1 + len(action)))
