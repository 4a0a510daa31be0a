"""A request or a reply that is held, and the versions of it that the user's edits have made."""

import asyncio
from dataclasses import dataclass
from typing import Literal

from workbench.proxy.placement import RoundTrip
from workbench.session.history import ToolInvocation
from workbench.session.paths import conversation
from workbench.session.steps import Reply, Result, Step, Stop
from workbench.session.tree import Branch, Session

InterceptKind = Literal["request", "reply"]


@dataclass(frozen=True)
class InterceptVersion:
    """A held request or reply as one branch has it."""

    branch: Branch
    edited_reply: Reply | None  # only for a held reply
    edited_results: dict[str, Result]  # by call id, and only for a held request


class Intercept:
    """A request held before it is forwarded, or a reply held before the program gets it.

    An edit makes a branch, so there is a version for each edit besides the original.
    """

    def __init__(
        self, kind: InterceptKind, trip: RoundTrip, session: Session, branch: Branch, stop: Stop | None
    ) -> None:
        self.kind = kind
        self.trip = trip
        self.original_branch = branch
        self.stop = stop  # the breakpoint that fired, if one did
        # The reply that is held, or the one whose calls the held request answers.
        own_steps = conversation(branch.history.steps, trip.scope)
        self.reply = next((step for step in reversed(own_steps) if isinstance(step, Reply)), None)
        self.released: asyncio.Future[InterceptVersion] = asyncio.get_running_loop().create_future()
        self._session = session
        self._older_branches = len(session.branches)

    def version_for(self, branch: Branch) -> InterceptVersion:
        """The version that `branch` has. For a branch that has none, the latest version."""
        # A sub-agent's branch begins with its caller's steps, but says nothing about what the caller should send.
        is_another_agents = bool(branch.steps) and branch.steps[-1].scope != self.trip.scope
        if branch is self.original_branch or (self._reply_on(branch) and not is_another_agents):
            return self._version_on(branch)
        return self.latest_version()

    def latest_version(self) -> InterceptVersion:
        """The newest edit, or else the original."""
        for branch in reversed(self._session.branches[self._older_branches :]):
            if self._reply_on(branch) and any(self._is_edit(step) for step in branch.steps):
                return self._version_on(branch)
        return self._version_on(self.original_branch)

    def covers(self, step: Step) -> bool:
        """Whether a step is part of what is held, or an edit of such a step."""
        if self.kind == "reply":
            return isinstance(step, Reply) and self._original_of(step) is self.reply
        return isinstance(step, Result) and self._original_of(step) in self._held_results()

    def _version_on(self, branch: Branch) -> InterceptVersion:
        if self.kind == "reply":
            reply = self._reply_on(branch)
            return InterceptVersion(branch, None if reply is self.reply else reply, {})
        results = {}
        for invocation in self._invocations_on(branch):
            result = invocation.result
            # An older edit is one that an earlier try of this request has already taken.
            if result and result.origin == "edited" and result.id > self.trip.tip and self.covers(result):
                results[invocation.call.id] = result
        return InterceptVersion(branch, None, results)

    def _reply_on(self, branch: Branch) -> Reply | None:
        """`self.reply` or, where that is what is held, an edit of it. None if the branch has neither."""
        if not self.reply:
            return None
        for step in reversed(branch.history.steps):
            if step.id < self.reply.id:
                break
            if isinstance(step, Reply) and (step is self.reply or self.covers(step)):
                return step
        return None

    def _is_edit(self, step: Step) -> bool:
        """Whether a step changes what is held. The copy of an edit in a rerun or a sample does not."""
        if step.origin != "edited" or not self.covers(step):
            return False
        source = self._session.steps.get(step.source)
        if isinstance(step, Result) and isinstance(source, Result):
            return (step.content, step.is_error) != (source.content, source.is_error)
        return isinstance(step, Reply) and isinstance(source, Reply) and step.content != source.content

    def _held_results(self) -> list[Step]:
        """The results that the held request has after its last reply, as the program wrote them."""
        call_ids: set[str] = set()
        for message in reversed(self.trip.request.messages):
            if message.from_model:
                break
            call_ids.update(message.result_ids)
        invocations = self._invocations_on(self.original_branch)
        return [self._original_of(each.result) for each in invocations if each.result and each.call.id in call_ids]

    def _invocations_on(self, branch: Branch) -> list[ToolInvocation]:
        return branch.history.by_step.get(self.reply.id, []) if self.reply else []

    def _original_of(self, step: Step) -> Step:
        while step.source:
            step = self._session.steps[step.source]
        return step
