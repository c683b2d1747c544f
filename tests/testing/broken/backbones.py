import random

from rlkit.xploit.backbone import Backbone
from tests.testing.broken import breaks


class Echo(Backbone):
    def complete(self, chats, *, max_tokens, temperature=0.0, stop=(), seeds=None):
        replies = [chat[-1].content[:max_tokens] for chat in chats]
        for text in stop:
            replies = [reply.partition(text)[0] for reply in replies]
        for reply in replies:
            self.usage.record(context=10, reused=0, output=len(reply))
        return replies


@breaks("backbone", "shapes", "For 3 chats.*only one chat")
class AnswersTheFirst(Echo):
    def complete(self, chats, **how):
        return super().complete(chats[:1], **how)


@breaks("backbone", "rows", r"reply\.0 is.*order")
class Sorts(Echo):
    def complete(self, chats, **how):
        return sorted(super().complete(chats, **how))


@breaks("backbone", "inputs", r"After complete, chats\.0\.1.* is unexpected")
class AppendsToTheChat(Echo):
    def complete(self, chats, **how):
        for chat in chats:
            chat.append(chat[-1])
        return super().complete(chats, **how)


@breaks("backbone", "stops", "`stop` is ignored")
class NeverStops(Echo):
    def complete(self, chats, *, stop=(), **how):
        return super().complete(chats, **how)


@breaks("backbone", "usage", "requests=0.*usage.record")
class CountsNothing(Echo):
    def complete(self, chats, **how):
        return ["Yes"] * len(chats)


@breaks("backbone", "determinism", "global generator of random.*`seeds`")
class SeedsTheProcess(Echo):
    def complete(self, chats, *, seeds=None, **how):
        random.seed(seeds[0])
        return super().complete(chats, **how)


@breaks("backbone", "state", "usage.requests is 0, not 3")
class ForgetsItsUsage(Echo):
    def load_state_dict(self, state):
        pass


@breaks("backbone", "plays", "TypeError.*argument 'temperature'.*A fault in")
class TakesNoOptions(Echo):
    def complete(self, chats, *, max_tokens):
        return super().complete(chats, max_tokens=max_tokens)
