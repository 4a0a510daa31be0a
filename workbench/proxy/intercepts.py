"""Holding a request before it goes up and a reply before the program sees it, and finding the edits made meanwhile."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from workbench.analysis.query import Query
from workbench.proxy.recorder import Recorder, RoundTrip
from workbench.proxy.view import View
from workbench.session.cassette import Cassette
from workbench.session.file import HeadRecord
from workbench.session.steps import Reply, Result, Step, Stop
from workbench.session.tree import Branch, Session

Kind = Literal["request", "reply"]
EVERYTHING: frozenset[Kind] = frozenset({"request", "reply"})


@dataclass(eq=False)
class Intercept:
    """An edit is a branch. What goes on is the version that was last in view, so switching back undoes an edit."""

    kind: Kind
    turn: RoundTrip
    session: Session
    reply: Reply | None  # the one that is held, or the one whose calls the held request answers
    stop: Stop | None  # the breakpoint, if it was one
    viewed: list[Branch]
    released: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def branch(self) -> Branch:
        return next((branch for branch in reversed(self.viewed) if self._version_on(branch)), self.viewed[0])

    @property
    def edited_reply(self) -> Reply | None:
        version = self._version_on(self.branch)
        return version if version is not self.reply else None

    @property
    def edited_results(self) -> dict[str, Result]:
        """By call id."""
        invocations = (
            self.branch.history.by_step.get(self.reply.id, []) if self.reply and self.kind == "request" else []
        )
        results = ((each.call.id, each.result) for each in invocations if each.result)
        return {call_id: result for call_id, result in results if result.id > self.turn.tip and self._carries(result)}

    def covers(self, step: Step) -> bool:
        """Whether a step is what is held, or an edit of it."""
        if self.kind == "reply":
            return isinstance(step, Reply) and self._unedited(step) is self.reply
        return isinstance(step, Result) and self._unedited(step) in self._own_results

    def _carries(self, result: Result) -> bool:
        return result.origin == "edited" and self.covers(result)

    @property
    def _own_results(self) -> list[Step]:
        invocations = self.viewed[0].history.by_step.get(self.reply.id, []) if self.reply else []
        last_said = next((n for n, each in enumerate(reversed(self.turn.parsed.messages)) if each.from_model), None)
        carried = {call_id for each in self.turn.parsed.messages[::-1][:last_said] for call_id in each.results}
        return [self._unedited(each.result) for each in invocations if each.result and each.call.id in carried]

    def _unedited(self, step: Step) -> Step:
        while step.source:
            step = self.session.steps[step.source]
        return step

    def _version_on(self, branch: Branch) -> Reply | None:
        for step in reversed(branch.history.steps):
            if not self.reply or step.id < self.reply.id:
                break
            if isinstance(step, Reply) and (step is self.reply or self.covers(step)):
                return step
        return None


class Intercepts:
    def __init__(self, recorder: Recorder, view: View, on_change: Callable[[], None]) -> None:
        self.waiting: list[Intercept] = []  # the oldest first
        self.stops_at: frozenset[Kind] = frozenset()
        self.breakpoints: list[Query] = []
        self._recorder = recorder
        self._session = recorder.session
        self._view = view
        self._on_change = on_change
        self._session.listeners.append(self._note_view)

    def _note_view(self, record: Step | HeadRecord) -> None:
        if isinstance(record, HeadRecord):
            for hold in self.waiting:
                hold.viewed.append(self._session.branch)

    def may_hold_reply(self, turn: RoundTrip) -> bool:
        return "reply" in self.stops_at or (bool(self.breakpoints) and turn.parsed.has_tools)

    def hold(self, kind: Kind, turn: RoundTrip) -> Intercept | None:
        """Hold the turn if the user is stepping or a breakpoint fires. The caller then awaits `release_of`."""
        branch = self._recorder.branch(turn)
        stop = self._breakpoint(kind, branch) if kind == "reply" or turn.is_new else None
        if not stop and kind not in self.stops_at:
            return None
        if stop:
            self.stops_at = EVERYTHING
            with self._recorder.saving():
                stop = self._recorder.add(turn, stop)
        reply = next((step for step in reversed(branch.history.steps) if isinstance(step, Reply)), None)
        hold = Intercept(kind, turn, self._session, reply, stop, [branch])
        self.waiting.append(hold)
        if len(self.waiting) == 1:
            self._show_first()
        self._on_change()
        return hold

    def _breakpoint(self, kind: Kind, branch: Branch) -> Stop | None:
        cassette = Cassette(self._session, branch.history)
        for invocation in branch.history.batches.get("", []):
            call = invocation.call
            for query in self.breakpoints:
                if kind == "reply" and query.stops_before(invocation, cassette):
                    message = f"Breakpoint {query.text}: before {call.name}."
                    return Stop(reason="breakpoint", message=message, index=call.index)
                if kind == "request" and invocation.result and query.stops_after(invocation, cassette):
                    return Stop(reason="breakpoint", message=f"Breakpoint {query.text}: after {call.name}.")
        return None

    async def release_of(self, hold: Intercept) -> None:
        try:
            await hold.released.wait()
        finally:
            self.release(hold)

    def release(self, hold: Intercept) -> None:
        if hold in self.waiting:
            self.waiting.remove(hold)
            hold.released.set()
            self._view.show(hold.branch)
            self._show_first()
            self._on_change()

    def _show_first(self) -> None:
        self._view.pinned = bool(self.waiting)
        if self.waiting:
            self._view.show(self.waiting[0].branch)
