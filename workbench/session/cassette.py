"""The recorded steps that a fork can reuse, so that old and new branches differ only in the edit."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from workbench.session.history import History, ToolInvocation
from workbench.session.spec import Tool
from workbench.session.steps import Call, Fork, Notice, Reply, Result, User
from workbench.session.sub_agent_branches import forks_from, sub_agent_branches
from workbench.session.tree import Session


class Cassette:
    """Looks up recorded results, replies and messages for one branch, in the branches that it was forked from."""

    def __init__(self, session: Session, history: History) -> None:
        self.session = session
        self.history = history
        self.mode = history.forks[-1] if history.forks else Fork()  # says what is replayed and what is live

    @cached_property
    def left(self) -> list[History]:
        """The recordings: the branches forked from since the user last typed a message, and theirs, latest first."""
        found: dict[int, History] = {}
        forks = list(self.history.forks)
        while forks:
            tip = forks.pop().left
            if tip in self.session.steps and tip not in found:
                found[tip] = self.session.branch_of(tip).history
                forks += found[tip].forks
        return [history for history in found.values() if history is not self.history]

    def answer(self, call: Call, agent: str) -> Result | None:
        """Return the recorded result for a call by `agent`, if there is one.

        The nth call with these arguments gets the nth recorded answer, so each is used once and in order. Failing
        that, the call may be a write from before the fork that has already run on another branch.
        """
        tool = self.history.spec(call.scope).tools_by_name.get(call.name)
        for recording in self.left:
            caller = agent if recording.setups else None  # a pinned test does not say whose calls it records
            answers = recording.answers_to(call, caller, tool)
            used = len(self.history.answers_to(call, caller, tool))
            if used < len(answers):
                return answers[used]
        return self._answer_on_own_branch(call, agent, tool) or self.session.writes.answers.get(call.place)

    def _answer_on_own_branch(self, call: Call, agent: str, tool: Tool | None) -> Result | None:
        """Look among the sub-agents that were recorded on branches of their own."""
        if not call.scope or not self.left:
            return None
        used = sum(1 for result in self.history.answers_to(call, agent, tool) if result.scope == call.scope)
        for branch in sub_agent_branches(self.session):
            if any(forks_from(branch, recording.steps) for recording in self.left):
                answers = [each for each in branch.history.answers_to(call, agent, tool) if each.scope == call.scope]
                if used < len(answers):
                    return answers[used]
        return None

    def could_repeat_recorded(self, call: Call) -> bool:
        """Whether a new call may repeat a recorded one with other arguments.

        That is so in any rerun, and wherever a recording has an answer from the same tool that this branch lacks.
        """
        if any(fork.resend for fork in self.history.forks):
            return True
        for recording in self.left:
            for invocation in recording.invocations:
                answer = invocation.answer
                if invocation.call.name == call.name and answer and answer.id not in self.history.by_step:
                    return True
        return False

    def reply(self, scope: str) -> Reply | None:
        """Return the next recorded reply of the agent in `scope`, in the current turn."""
        key = (len(self.history.messages), scope)
        used = len(self.history.replies.get(key, ()))
        for recording in self.left:
            replies = recording.replies.get(key, [])
            if used < len(replies):
                return replies[used]
        return None

    def message(self) -> User | None:
        """Return the next recorded user message, if this branch is a rerun."""
        if not self.mode.resend:
            return None
        sent = len(self.history.messages)
        for recording in self.left:
            if sent < len(recording.messages):
                return recording.messages[sent]
        return None

    def notices(self) -> list[Notice]:
        """Return the notices that were recorded at this point and are still to be sent, such as a hook's output."""
        point = self.history.point
        for recording in self._recordings_in_step():
            if point in recording.notices:
                return self._still_to_send(recording.notices[point])
        return []

    def notices_before(self, message: User) -> list[Notice]:
        """Return the notices that came just before a recorded message and are still to be sent."""
        found: list[Notice] = []
        step = self.session.steps.get(message.parent)
        while step and not step.numbered:
            if isinstance(step, Notice):
                found.append(step)
            step = self.session.steps.get(step.parent)
        return self._still_to_send(reversed(found))

    def has_next_reply(self) -> bool:
        """Whether a recording has another reply in this turn. An external program may ask again after an answer."""
        turn, reply_count = self.history.point
        return any(len(each.replies.get((turn, ""), ())) > reply_count for each in self._recordings_in_step())

    def is_in_step(self) -> bool:
        """Whether a recording made the same calls at this point, so that the notices after them are sent again."""
        return any(self._recordings_in_step())

    def _still_to_send(self, notices: Iterable[Notice]) -> list[Notice]:
        already_sent = [notice.content for notice in self.history.notices.get(self.history.point, ())]
        to_send = []
        for notice in notices:
            if notice.stale:  # the loop flags stale results itself
                continue
            if notice.restarts and self.mode.model != "recorded":  # a summary describes only the recorded replies
                continue
            if notice.content not in already_sent:
                to_send.append(notice)
        return to_send

    def _recordings_in_step(self) -> Iterator[History]:
        """Yield the recordings whose reply at this point did the same as this branch's last reply."""
        point = self.history.point
        for recording in self.left:
            if _did_the_same(recording, self.history, point):
                yield recording

    @cached_property
    def divergence(self) -> ToolInvocation | None:
        """The main agent's first call that differs from the recorded call in the same position."""
        if not self.left:
            return None
        recorded: list[ToolInvocation] = []
        for recording in self.left:  # where the latest one ends, an earlier and longer one takes over
            recorded += _main_calls(recording)[len(recorded) :]
        for position, invocation in enumerate(_main_calls(self.history)):
            if position >= len(recorded) or not recorded[position].is_same_call(invocation.call, invocation.tool):
                return invocation
        return None


def _did_the_same(recording: History, history: History, point: tuple[int, int]) -> bool:
    """Whether the main agent's replies at a `History.point` made the same calls or, with none, said the same."""
    old, new = _reply_at(recording, point), _reply_at(history, point)
    if old is None or new is None:
        return old is new
    old_calls, new_calls = recording.by_step.get(old.id, []), history.by_step.get(new.id, [])
    if len(old_calls) != len(new_calls):
        return False
    if not old_calls:
        return old.text == new.text
    return all(was.is_same_call(now.call, now.tool) for was, now in zip(old_calls, new_calls, strict=True))


def _reply_at(history: History, point: tuple[int, int]) -> Reply | None:
    turn, reply_count = point
    replies = history.replies.get((turn, ""), [])
    return replies[reply_count - 1] if 0 < reply_count <= len(replies) else None


def _main_calls(history: History) -> list[ToolInvocation]:
    return [invocation for invocation in history.invocations if not invocation.call.scope]
