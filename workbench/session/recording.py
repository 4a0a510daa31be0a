"""What the branches that a fork left can answer, so that a fork holds everything else constant."""

from functools import cached_property

from workbench.session.steps import Call, Fork, Reply, Result, User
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

    def answer(self, call: Call) -> Result | None:
        """The nth such call here gets the nth answer there, so each is used once and in order.

        Failing that, branches share the calls before their fork, and this very one may have been run on another.
        """
        used = len(self.trail.answers_to(call)) if self.left else 0
        found = (answers[used] for trail in self.left if used < len(answers := trail.answers_to(call)))
        return next(found, self.session.writes.answers.get(call.place))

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
