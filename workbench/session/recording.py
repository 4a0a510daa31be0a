"""What the branches that a fork left can answer, so that a fork holds everything else constant."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from workbench.session.steps import Call, Fork, Notice, Reply, Result, User
from workbench.session.trail import Exchange, Trail
from workbench.session.tree import Session


class Recording:
    def __init__(self, session: Session, trail: Trail) -> None:
        self.session = session
        self.trail = trail
        self.mode = trail.forks[-1] if trail.forks else Fork()

    @cached_property
    def left(self) -> list[Trail]:
        """The branches left since the user last typed a message, and those that they left: the latest first."""
        found: dict[int, Trail] = {}
        forks = list(self.trail.forks)
        while forks:
            tip = forks.pop().left
            if tip in self.session.steps and tip not in found:
                found[tip] = self.session.branch_of(tip).trail
                forks += found[tip].forks
        return [trail for trail in found.values() if trail is not self.trail]

    def answer(self, call: Call, agent: str) -> Result | None:
        """The nth such call here gets the nth answer there, so each is used once and in order.

        Failing that, branches share the calls before their fork, and this very one may have been run on another.
        """
        for trail in self.left:
            asker = agent if trail.setups else None  # a pinned test does not say whose calls it records
            answers, used = trail.answers_to(call, asker), len(self.trail.answers_to(call, asker))
            if used < len(answers):
                return answers[used]
        return self.session.writes.answers.get(call.place)

    def retraces(self, call: Call) -> bool:
        """Whether a new call may be an old one in other words: in a rerun, or where an old branch used its tool."""
        theirs = (each for trail in self.left for each in trail.exchanges if each.call.name == call.name)
        answers = (each.result for each in theirs if each.result and each.result.outcome == "answered")
        return any(fork.resend for fork in self.trail.forks) or any(a.id not in self.trail.by_step for a in answers)

    def reply(self, scope: str) -> Reply | None:
        place = len(self.trail.messages), scope
        used = len(self.trail.replies.get(place, ()))
        return next((found[used] for trail in self.left if used < len(found := trail.replies.get(place, []))), None)

    def message(self) -> User | None:
        """The old branch's next user message, where this is a rerun."""
        if not self.mode.resend:
            return None
        sent = len(self.trail.messages)
        return next((trail.messages[sent] for trail in self.left if sent < len(trail.messages)), None)

    def notices(self) -> list[Notice]:
        """What another program told the model at this point of the old branch, such as a note beside a result."""
        point = self.trail.point
        return self._unsent(next((trail.notices[point] for trail in self._alike() if point in trail.notices), ()))

    def notices_before(self, message: User) -> list[Notice]:
        found: list[Notice] = []
        step = self.session.steps.get(message.parent)
        while step and not step.numbered:
            found += [step] if isinstance(step, Notice) else []
            step = self.session.steps.get(step.parent)
        return self._unsent(reversed(found))

    def goes_on(self) -> bool:
        """Whether the old branch asked the model again here. Another program may, with no call or message before."""
        turn, replies = self.trail.point
        return any(len(trail.replies.get((turn, ""), ())) > replies for trail in self._alike())

    def _unsent(self, notices: Iterable[Notice]) -> list[Notice]:
        """A summary speaks of the old branch, so it fits only that branch's replies. Stale flags are made afresh."""
        sent = [notice.content for notice in self.trail.notices.get(self.trail.point, ())]
        fitting = (n for n in notices if not n.stale and (self.mode.model == "recorded" or not n.restarts))
        return [notice for notice in fitting if notice.content not in sent]

    def _alike(self) -> Iterator[Trail]:
        """The branches left that have come as far, and whose reply at this point did the same."""
        turn, count = self.trail.point

        def last_deed(trail: Trail) -> object:
            replies = trail.replies.get((turn, ""), [])[count - 1 : count] if count else []
            return [[call.key for call in reply.calls] or reply.text for reply in replies]

        return (trail for trail in self.left if last_deed(trail) == last_deed(self.trail))

    @cached_property
    def divergence(self) -> Exchange | None:
        """The main agent's first call that is not the one that the recording has in its place."""
        if not self.left:
            return None
        recorded: list[Exchange] = []
        for trail in self.left:
            recorded += _main_calls(trail)[len(recorded) :]
        for n, exchange in enumerate(_main_calls(self.trail)):
            if n >= len(recorded) or exchange.call.key != recorded[n].call.key:
                return exchange
        return None


def _main_calls(trail: Trail) -> list[Exchange]:
    return [exchange for exchange in trail.exchanges if not exchange.call.scope]
