"""What only the screen knows: the selection, a replay or a search, and the work in progress.

The session and the agent are the debugger's. What is read from it for painting is cached until `changed` is called.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from workbench.agent.files import Problem
from workbench.analysis.query import Query
from workbench.debugger import Debugger
from workbench.debugger.target import Capabilities, Target, TargetStatus
from workbench.errors import InputError, WorkbenchError
from workbench.session.history import ToolInvocation
from workbench.session.steps import Reply, Step
from workbench.session.tree import Branch, Session
from workbench.tui.progress import Progress
from workbench.tui.timeline import Item, Timeline

if TYPE_CHECKING:
    from workbench.analysis.diff import DiffEntry
    from workbench.debugger.findings import Budget
    from workbench.sources.overview import SourceUse
    from workbench.tui.runs_view import RunsView

T = TypeVar("T")


class Playback(Struct):
    """Where a replay stands."""

    shown: int  # how many of the branch's steps
    speed: float = 1
    playing: bool = True


class RecentRun(Struct):
    """A transcript that the first screen offers."""

    path: Path
    title: str
    modified: float


class ViewState:
    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self.on_change: Callable[[], None] = lambda: None  # repaints
        self.on_notice: Callable[[str, bool], None] = lambda message, is_problem: None
        self.on_reload: Callable[[], None] = lambda: None
        self.progress = Progress()
        self.picked: int | None = None  # an index in the timeline; None while the selection follows the newest step
        self.replay: Playback | None = None
        self.search: Query | None = None
        self.lint: list[Problem] = []
        self.unknown_names: list[str] = []  # a warning for each breakpoint or approval that names nothing
        self.program_output = ""
        self.recent_runs: list[RecentRun] = []  # of Claude Code in this folder, found after the first frame
        self.picked_run: int | None = None  # the one of those that enter opens
        self.questions: list[str] = []  # to pick from, also found after the first frame
        self.runs: RunsView | None = None  # the table of runs, which stays while one of them is open
        self.marks_stale_replies = False  # finding them is slow, so it waits until after the first frame
        self._stale: list[Reply] = []
        self._stale_by_id: dict[int, Reply] = {}
        self._task: asyncio.Task[Any] | None = None
        self._reset_for_session()

    # The session

    @property
    def session(self) -> Session:
        return self.debugger.session

    @property
    def branch(self) -> Branch:
        """The branch in view."""
        return self.debugger.branch

    def open(self, session: Session) -> None:
        """Show another session in place of this one."""
        self.require_idle()
        self.debugger.open_session(session)
        self._reset_for_session()

    def _reset_for_session(self) -> None:
        debugger = self.debugger
        self.other_agent_accepted = False
        self.picked_run = None
        self.watch: Budget | None = None  # set while every save starts a rerun
        self.last_findings: Callable[[], Awaitable[None]] | None = None  # shows them again
        self._tested_messages: set[tuple[str, ...]] = set()  # the conversations that have been given a test here
        self.failed_test: Branch | None = None  # the run of a test that failed, opened from its verdict
        if self.session.read_only:
            with suppress(WorkbenchError):  # it stays read-only, and the banner says why
                debugger.make_writable()
        self.is_new_session = not (debugger.program or self.session.steps or self.session.read_only)
        self.preloads_tools = self.is_new_session and debugger.has_run_here
        self.follow()

    def changed(self) -> None:
        """Drop what was cached from the session and the agent, and repaint."""
        for name in (
            "timeline",
            "status",
            "model",
            "matches",
            "sub_agent_steps",
            "is_programs_run",
            "source_uses",
            "recorded_decision",
        ):
            vars(self).pop(name, None)
        self.on_change()

    @cached_property
    def timeline(self) -> Timeline:
        limit = self.replay.shown if self.replay else None
        return Timeline(self.session, limit, self._stale_replies_by_id())

    def _stale_replies_by_id(self) -> dict[int, Reply]:
        stale = self.debugger.stale_replies(branch=self.branch, wait=False) if self.marks_stale_replies else []
        if stale is not self._stale:  # there may be thousands, and the debugger gives one list until they change
            self._stale = stale
            self._stale_by_id = {reply.id: reply for reply in stale}
        return self._stale_by_id

    def check_names(self) -> None:
        """Look for breakpoints and approvals that name nothing. That can be told only once the tools are loaded."""
        if self.debugger.tools_loaded:
            self.unknown_names = self.debugger.unknown_names(branch=self.branch)
        self.changed()

    # The selection

    def follow(self) -> None:
        """Show the whole branch, and keep the newest step selected."""
        self.picked = None
        self.replay = None
        self.search = None
        self.changed()

    @property
    def index(self) -> int:
        """Where the selection is in the timeline."""
        if self.picked is None:
            return self.timeline.newest
        return min(self.picked, self.timeline.last)

    @property
    def selected(self) -> Item:
        return self.timeline[self.index]

    @property
    def picked_step(self) -> Step | None:
        """The numbered step that the user has moved the selection to."""
        return None if self.picked is None else self.selected_step

    @property
    def selected_step(self) -> Step | None:
        """The numbered step under the selection. A waiting call stands for its reply."""
        item = self.selected
        step = item.call.reply if isinstance(item, ToolInvocation) else item
        return step if step and step.numbered else None

    @property
    def rerun_start(self) -> Step | None:
        """Where a rerun would start: at the first stale reply. None means the first model call."""
        return next(iter(self.timeline.stale.values()), None)

    @property
    def has_finished_rerun(self) -> bool:
        """Whether the branch in view is a rerun that has ended, or has got as far as another program's run can."""
        fork = self.branch.fork
        if self.busy or self.replay or not fork or not fork.resend or fork.sample:
            return False
        return not self.status.can_advance or bool(self.is_programs_run and self.recorded_decision)

    def note_test_of(self, branch: Branch) -> None:
        self._tested_messages.add(_messages_of(branch))
        self.on_change()

    @property
    def has_test(self) -> bool:
        """Whether the conversation in view has been kept as a test, from this branch or from another."""
        return bool(self._tested_messages) and _messages_of(self.branch) in self._tested_messages

    def select(self, index: int) -> None:
        self.picked = None if index == self.timeline.newest else index
        self.on_change()

    def move(self, count: int) -> None:
        """Move the selection down by so many rows, or up if negative. In a search, only the matches are rows."""
        timeline, matches = self.timeline, self.matches
        if matches:
            row = bisect_left(matches, self.index) + count
            self.select(matches[min(max(row, 0), len(matches) - 1)])
        elif count > timeline.last:
            self.select(timeline.last)
        elif -count > timeline.last:
            self.select(timeline.first_listed)
        else:
            self.select(timeline.neighbour(self.index, count))

    def show_step(self, step: Step) -> None:
        """Select a step of the branch in view."""
        self.follow()
        index = self.timeline.index_of(step)
        if index is not None:
            self.select(index)

    @cached_property
    def matches(self) -> list[int] | None:
        """The timeline's indexes of the steps that the search finds. None where there is no search."""
        if not self.search:
            return None
        found = {step.id for step in self.debugger.search(self.search, branch=self.branch)}
        for result_id, steps in self.sub_agent_steps.items():  # these are shown with their call's result
            if any(step.id in found for step in steps):
                found.add(result_id)
        return [index for index, step in enumerate(self.timeline.steps) if step.id in found]

    @cached_property
    def sub_agent_steps(self) -> dict[int, list[Step]]:
        """The steps of sub-agents that are stored on branches of their own, by the id of their call's result."""
        return self.debugger.sub_agent_steps(branch=self.branch)

    # The target of the branch in view

    @property
    def target(self) -> Target:
        return self.debugger.target(branch=self.branch)

    @property
    def capabilities(self) -> Capabilities:
        return self.target.capabilities

    @cached_property
    def status(self) -> TargetStatus:
        return self.debugger.status(branch=self.branch)

    @cached_property
    def model(self) -> str:
        """The model that this branch would go on with. Another program's run may keep its own."""
        if self.session.external:
            return self.debugger.current_spec(branch=self.branch).model
        return self.debugger.model

    @property
    def fatal_problems(self) -> list[Problem]:
        """The files that this branch needs, and that cannot be read or imported."""
        if not self.capabilities.uses_agent_folder:
            return []
        return [problem for problem in self.debugger.problems if problem.fatal]

    @property
    def agent_warning(self) -> str:
        """What the user has to accept before this session goes on with today's agent. Empty if nothing."""
        if self.other_agent_accepted:
            return ""
        return self.debugger.other_agent_warning(branch=self.branch)

    # Sources

    @cached_property
    def is_programs_run(self) -> bool:
        """Whether the branch in view is another program's, whose files then take the place of the folder's agent."""
        if self.session.external is None:
            return self.debugger.program is not None
        return self.debugger.reruns_program(branch=self.branch)

    @cached_property
    def source_uses(self) -> list["SourceUse"]:
        """That program's files. Like the stale marks, they wait until after the first frame."""
        if self.marks_stale_replies and self.is_programs_run:
            return self.debugger.source_uses(branch=self.branch)
        return []

    @cached_property
    def recorded_decision(self) -> "tuple[ToolInvocation, DiffEntry] | None":
        """The call with no recorded result at which a rerun has stopped, and what the model did there before."""
        timeline = self.timeline
        waiting = timeline[timeline.newest]
        if not timeline.stop or timeline.stop.index is None or not isinstance(waiting, ToolInvocation):
            return None
        is_rerun = any(fork.resend for fork in timeline.history.forks)
        before = self.debugger.recorded_decision(waiting, branch=self.branch) if is_rerun else None
        return (waiting, before) if before else None

    # The task that is running

    @property
    def busy(self) -> bool:
        return self._task is not None

    def require_idle(self) -> None:
        if self.busy:
            raise InputError("The agent is running. Escape pauses it, and ctrl+c cancels.")

    def start_task(self, begin: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T | None]:
        """Start a run or an experiment now. Awaiting what this returns gives its result, or None after a cancel."""
        self.require_idle()
        self.progress.pausing = False
        self._task = asyncio.create_task(begin())
        self._task.add_done_callback(self._on_task_done)
        return _result_unless_cancelled(self._task)

    def _on_task_done(self, _: object) -> None:
        self._task = None
        self.progress.clear()
        self.changed()

    def pause(self) -> None:
        """Pause our own run after its present action or, if none is running, hold what the program sends next."""
        self.debugger.pause()
        self.progress.pausing = self.busy
        self.changed()

    async def cancel(self) -> None:
        """Cancel the task, if there is one, and wait until it has ended."""
        task = self._task
        if task:
            task.cancel()
            await asyncio.wait([task])

    async def close(self) -> None:
        await self.cancel()
        await self.debugger.close()


async def _result_unless_cancelled(task: asyncio.Task[T]) -> T | None:
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


def _messages_of(branch: Branch) -> tuple[str, ...]:
    return tuple(message.text for message in branch.history.messages)
