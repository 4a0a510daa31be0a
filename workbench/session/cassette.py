"""What the branches that a fork left can answer, so that a fork holds everything else constant."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from workbench.session.history import History, ToolInvocation
from workbench.session.steps import Call, Fork, Notice, Reply, Result, User
from workbench.session.tree import Session


class Cassette:
    def __init__(self, session: Session, history: History) -> None:
        self.session = session
        self.history = history
        self.mode = history.forks[-1] if history.forks else Fork()

    @cached_property
    def left(self) -> list[History]:
        """The branches left since the user last typed a message, and those that they left: the latest first."""
        found: dict[int, History] = {}
        forks = list(self.history.forks)
        while forks:
            tip = forks.pop().left
            if tip in self.session.steps and tip not in found:
                found[tip] = self.session.branch_of(tip).history
                forks += found[tip].forks
        return [history for history in found.values() if history is not self.history]

    def answer(self, call: Call, agent: str) -> Result | None:
        """The nth such call here gets the nth answer there, so each is used once and in order.

        Failing that, branches share the calls before their fork, and this very one may have been run on another.
        """
        for history in self.left:
            asker = agent if history.setups else None  # a pinned test does not say whose calls it records
            answers, used = history.answers_to(call, asker), len(self.history.answers_to(call, asker))
            if used < len(answers):
                return answers[used]
        return self.session.writes.answers.get(call.place)

    def retraces(self, call: Call) -> bool:
        """Whether a new call may be an old one in other words: in a rerun, or where an old branch used its tool."""
        theirs = (each for history in self.left for each in history.invocations if each.call.name == call.name)
        answers = (each.result for each in theirs if each.result and each.result.outcome == "answered")
        return any(fork.resend for fork in self.history.forks) or any(a.id not in self.history.by_step for a in answers)

    def reply(self, scope: str) -> Reply | None:
        place = len(self.history.messages), scope
        used = len(self.history.replies.get(place, ()))
        return next((found[used] for history in self.left if used < len(found := history.replies.get(place, []))), None)

    def message(self) -> User | None:
        """The old branch's next user message, where this is a rerun."""
        if not self.mode.resend:
            return None
        sent = len(self.history.messages)
        return next((history.messages[sent] for history in self.left if sent < len(history.messages)), None)

    def notices(self) -> list[Notice]:
        """What another program told the model at this point of the old branch, such as a note beside a result."""
        point = self.history.point
        return self._unsent(next((history.notices[point] for history in self._alike() if point in history.notices), ()))

    def notices_before(self, message: User) -> list[Notice]:
        found: list[Notice] = []
        step = self.session.steps.get(message.parent)
        while step and not step.numbered:
            found += [step] if isinstance(step, Notice) else []
            step = self.session.steps.get(step.parent)
        return self._unsent(reversed(found))

    def goes_on(self) -> bool:
        """Whether the old branch asked the model again here. Another program may, with no call or message before."""
        turn, replies = self.history.point
        return any(len(history.replies.get((turn, ""), ())) > replies for history in self._alike())

    def _unsent(self, notices: Iterable[Notice]) -> list[Notice]:
        """A summary speaks of the old branch, so it fits only that branch's replies. Stale flags are made afresh."""
        sent = [notice.content for notice in self.history.notices.get(self.history.point, ())]
        fitting = (n for n in notices if not n.stale and (self.mode.model == "recorded" or not n.restarts))
        return [notice for notice in fitting if notice.content not in sent]

    def _alike(self) -> Iterator[History]:
        """The branches left that have come as far, and whose reply at this point did the same."""
        turn, count = self.history.point

        def last_deed(history: History) -> object:
            replies = history.replies.get((turn, ""), [])[count - 1 : count] if count else []
            return [[call.key for call in reply.calls] or reply.text for reply in replies]

        return (history for history in self.left if last_deed(history) == last_deed(self.history))

    @cached_property
    def divergence(self) -> ToolInvocation | None:
        """The main agent's first call that is not the one that the recording has in its place."""
        if not self.left:
            return None
        recorded: list[ToolInvocation] = []
        for history in self.left:
            recorded += _main_calls(history)[len(recorded) :]
        for n, invocation in enumerate(_main_calls(self.history)):
            if n >= len(recorded) or invocation.call.key != recorded[n].call.key:
                return invocation
        return None


def _main_calls(history: History) -> list[ToolInvocation]:
    return [invocation for invocation in history.invocations if not invocation.call.scope]
