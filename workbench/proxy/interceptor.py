"""Deciding which requests and replies are held, and releasing them."""

from collections.abc import Callable

from workbench.analysis.query import Query
from workbench.proxy.follower import BranchFollower
from workbench.proxy.intercept import Intercept, InterceptKind, InterceptVersion
from workbench.proxy.placement import RoundTrip
from workbench.proxy.recorder import Recorder
from workbench.session.cassette import Cassette
from workbench.session.steps import Stop
from workbench.session.tree import Branch

HOLD_NOTHING: frozenset[InterceptKind] = frozenset()
HOLD_REQUESTS: frozenset[InterceptKind] = frozenset({"request"})
HOLD_EVERYTHING: frozenset[InterceptKind] = frozenset({"request", "reply"})


class Interceptor:
    """Holds traffic while the user is stepping, and where a breakpoint fires."""

    def __init__(self, recorder: Recorder, follower: BranchFollower, on_change: Callable[[], None]) -> None:
        self.held: list[Intercept] = []  # the oldest first
        self.kinds_to_hold = HOLD_NOTHING  # whether or not a breakpoint fires
        self.breakpoints: list[Query] = []
        self._recorder = recorder
        self._session = recorder.session
        self._follower = follower
        self._on_change = on_change

    def may_hold_reply(self, trip: RoundTrip) -> bool:
        """Whether the reply must be buffered, because it may be held once it is complete."""
        if trip.is_side_call:
            return False
        return "reply" in self.kinds_to_hold or (bool(self.breakpoints) and trip.request.has_tools)

    def intercept(self, kind: InterceptKind, trip: RoundTrip) -> Intercept | None:
        """Hold a round trip's request or reply if it should be. The caller then awaits `wait_for_release`."""
        if trip.is_side_call:
            return None
        branch = self._recorder.branch_of(trip)
        is_retry = kind == "request" and not trip.is_new
        stop = None if is_retry else self._check_breakpoints(kind, branch, trip.scope)
        if not stop and kind not in self.kinds_to_hold:
            return None
        if stop:
            self.kinds_to_hold = HOLD_EVERYTHING
            with self._recorder.saving():
                stop = self._recorder.add(trip, stop)
        intercept = Intercept(kind, trip, self._session, branch, stop)
        self.held.append(intercept)
        if len(self.held) == 1:
            self._show_oldest()
        self._on_change()
        return intercept

    def _check_breakpoints(self, kind: InterceptKind, branch: Branch, scope: str) -> Stop | None:
        """A reply is held before its calls run, and a request after they have."""
        cassette = Cassette(self._session, branch.history)
        for invocation in branch.history.batches.get(scope, []):
            call = invocation.call
            for query in self.breakpoints:
                if kind == "reply" and query.stops_before(invocation, cassette):
                    message = f"Breakpoint {query.text}: before {call.name}."
                    return Stop(reason="breakpoint", message=message, index=call.index)
                if kind == "request" and invocation.result and query.stops_after(invocation, cassette):
                    return Stop(reason="breakpoint", message=f"Breakpoint {query.text}: after {call.name}.")
        return None

    async def wait_for_release(self, intercept: Intercept) -> InterceptVersion:
        """Returns the version that was released."""
        try:
            return await intercept.released
        finally:
            if intercept in self.held:  # its flow was cancelled, so nothing is sent
                self._remove(intercept, intercept.version_for(self._session.branch).branch)

    def release(self, intercept: Intercept, branch: Branch) -> None:
        """Let a held request or reply continue, in its version for `branch`."""
        version = intercept.version_for(branch)
        if not intercept.released.cancelled():
            intercept.released.set_result(version)
        self._remove(intercept, version.branch)

    def _remove(self, intercept: Intercept, branch_to_show: Branch) -> None:
        self.held.remove(intercept)
        self._follower.show(branch_to_show)
        self._show_oldest()
        self._on_change()

    def _show_oldest(self) -> None:
        self._follower.suspended = bool(self.held)
        if self.held:
            self._follower.show(self.held[0].latest_version().branch)
