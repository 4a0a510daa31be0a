"""Keeping the most interesting branch in view while a program runs. This never affects what is sent."""

from typing import NamedTuple

from workbench.proxy.placement import RoundTrip
from workbench.proxy.recorder import Recorder
from workbench.session.tree import Branch


class _ConversationRank(NamedTuple):
    """The conversation that ranks highest is the main one. Earlier fields count first."""

    is_top_level: bool = False
    has_tools: bool = False
    step_count: int = 0
    request_bytes: int = 0


class BranchFollower:
    """Follows the main conversation, which is the longest one with tools, unless the user is looking elsewhere."""

    def __init__(self, recorder: Recorder) -> None:
        self.suspended = False  # while something is held, its branch stays in view
        self._recorder = recorder
        self._session = recorder.session
        self._last_shown = self._session.branch
        self._main: RoundTrip | None = None
        self._main_rank = _ConversationRank()

    def show(self, branch: Branch) -> None:
        self._last_shown = branch
        with self._recorder.saving():
            self._session.switch(branch)

    def on_progress(self, trip: RoundTrip) -> None:
        """Follow a round trip that has gained steps, if it belongs to the main conversation or now outranks it."""
        if trip.scope or trip.is_side_call:
            fork = self._recorder.branch_of(trip).fork
            if not (fork and fork.left):  # after an edit inside a sub-agent, that branch stays in view
                self.return_to_main()
            return
        rank = _ConversationRank(
            is_top_level=not trip.sender.sub_agent,
            has_tools=trip.request.has_tools,
            step_count=self._session.steps[trip.tip].number,
            request_bytes=len(trip.request.body),
        )
        continues_main = self._main and self._recorder.branch_of(trip) is self._recorder.branch_of(self._main)
        if continues_main or rank >= self._main_rank:
            self._main = trip
            self._main_rank = max(rank, self._main_rank)
            self.return_to_main()

    def return_to_main(self) -> None:
        user_moved = self._session.branch is not self._last_shown
        if self._main and not self.suspended and not user_moved:
            self.show(self._recorder.branch_of(self._main))
