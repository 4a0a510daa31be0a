"""All that the screen shows: a session, today's agent, the selection, and the work in progress."""

import asyncio
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from workbench.agent.files import Problem
from workbench.analysis.query import Query
from workbench.errors import InputError, WorkbenchError
from workbench.loop.actions import Action
from workbench.loop.opening import make_writable, other_agent_warning
from workbench.loop.runner import Runner, StepMode
from workbench.loop.runtime import AgentRuntime
from workbench.providers.backend import OFFLINE
from workbench.providers.client import missing_credentials
from workbench.session.file import HeadRecord
from workbench.session.history import History, ToolInvocation
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Step, Stop
from workbench.session.tree import Session
from workbench.tui.progress import Progress
from workbench.tui.timeline import Item, Timeline

if TYPE_CHECKING:
    from workbench.lab.budget import Budget
    from workbench.tui.debuggee import Debuggee

T = TypeVar("T")


@dataclass
class Playback:
    shown: int  # how many of the branch's steps
    speed: float = 1
    playing: bool = True


class ViewState:
    def __init__(
        self, runtime: AgentRuntime, session: Session, model: str = "", debuggee: "Debuggee | None" = None
    ) -> None:
        self.runtime = runtime
        self.debuggee = debuggee  # the program whose session this is, under `attach`
        self.on_change: Callable[[], None] = lambda: None
        self.on_notice: Callable[[str, bool], None] = lambda message, is_problem: None
        self.on_reload: Callable[[], None] = lambda: None
        self.progress = Progress(self.changed, lambda: self.on_change(), self._reloaded)
        self.tools_loaded = False  # looking at a session starts nothing, so they wait until it goes on
        self.missing_credentials = ""  # why the offline stand-in answers
        self.picked: int | None = None  # in the timeline; None while the selection follows the newest step
        self.replay: Playback | None = None
        self.search: Query | None = None
        self.lint: list[Problem] = []
        self._running: asyncio.Task[Any] | None = None
        self._files_watched = False  # not before the first frame
        self._problems_told: set[Problem] = set(runtime.problems)
        self.use_model(model)
        self._put_up(session)

    # The session

    def open(self, session: Session) -> None:
        self.require_idle()
        self.session.flush()
        self.session.close()
        self._put_up(session)

    def _put_up(self, session: Session) -> None:
        self.session = session
        self._runner = Runner(session, self.runtime, session.branch, self.progress)
        self.requests = RequestBuilder(session)
        self._stale: dict[History, tuple[object, dict[int, Reply]]] = {}  # with all that they depend on
        self.other_agent_accepted = False
        self.watch: Budget | None = None  # set while every save starts a rerun
        self.last_findings: Callable[[], Awaitable[None]] | None = None  # shows them again
        if session.read_only:
            with suppress(WorkbenchError):  # it stays read-only, and says why
                session.take_over()
        session.listeners.append(self._recorded)
        self.follow()

    @property
    def runner(self) -> Runner:
        if not self.busy:
            self._runner.branch = self.session.branch
        return self._runner

    def prepare_for_edit(self) -> None:
        """Find out before it is typed whether it can be saved, and meanwhile load the model that will hear of it."""
        if self.session.read_only:  # which a transcript is not, so it gets no file yet
            self.make_writable()
        if not self.debuggee:
            self.runtime.model_client.prepare(self.runtime.model)

    def make_writable(self) -> None:
        if not self.debuggee:  # whose replay is kept only if the user asks
            make_writable(self.session, self.runtime.folder)
        self.changed()

    def _recorded(self, record: Step | HeadRecord) -> None:
        if isinstance(record, HeadRecord):
            self.picked, self.replay = None, None
        elif isinstance(record, Reply) or (isinstance(record, Stop) and not self.busy):
            self.progress.clear()
        self.changed()

    def changed(self) -> None:
        """Forget all that was worked out from the session and the agent."""
        for name in ("timeline", "next_action", "matches"):
            vars(self).pop(name, None)
        self.on_change()

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.session, self.replay.shown if self.replay else None, self._stale_replies())

    def _stale_replies(self) -> dict[int, Reply]:
        """Finding them reads the whole branch, so it is done again only if the answer can have changed."""
        if not self._files_watched or self.session.external:
            return {}
        from workbench.lab.rerun import stale_replies  # kept out of the launch

        history, policy = self.session.branch.history, self.outlook.policy
        outdated = any(s.spec != policy.specs.get(s.spec.name) for s in history.setups.values())
        basis = policy.specs, outdated and len(history.steps)
        if basis != self._stale.setdefault(history, (None, {}))[0] and (self.runtime.ready or not self.tools_loaded):
            self._stale[history] = basis, {reply.id: reply for reply in stale_replies(self.session, history, policy)}
        return self._stale[history][1]

    # The selection

    def follow(self) -> None:
        """Show the whole branch, and keep the newest step selected."""
        self.picked = self.replay = self.search = None
        self.changed()

    @property
    def index(self) -> int:
        return self.timeline.newest if self.picked is None else min(self.picked, self.timeline.last)

    @property
    def selected(self) -> Item:
        return self.timeline[self.index]

    @property
    def picked_step(self) -> Step | None:
        """The numbered step that the user has moved the selection to. A waiting call stands for its reply."""
        item = None if self.picked is None else self.selected
        step = item.call.reply if isinstance(item, ToolInvocation) else item
        return step if step and step.numbered else None

    @property
    def rerun_start(self) -> Step | None:
        """Where a rerun would start. With none, that is the first model call."""
        return self.picked_step or next(iter(self.timeline.stale.values()), None)

    def select(self, index: int) -> None:
        self.picked = None if index == self.timeline.newest else index
        self.on_change()

    def move(self, count: int) -> None:
        """Select the row so many rows on. In a search, only the matches are rows."""
        timeline, matches = self.timeline, self.matches
        if matches:
            self.select(matches[min(max(bisect_left(matches, self.index) + count, 0), len(matches) - 1)])
        elif abs(count) > timeline.last:
            self.select(timeline.last if count > 0 else timeline.neighbour(-1, 1))
        else:
            self.select(timeline.neighbour(self.index, count))

    def show_step(self, step: Step) -> None:
        self.follow()
        if (index := self.timeline.index_of(step)) is not None:
            self.select(index)

    @cached_property
    def matches(self) -> list[int] | None:
        """Where the steps that the search finds lie in the timeline."""
        if not self.search:
            return None
        found = {step.id for step in self.search.search(self.session, self.timeline.history)}
        return [index for index, step in enumerate(self.timeline.steps) if step.id in found]

    # What comes next

    @property
    def steered(self) -> "Debuggee | None":
        """The attached program, unless the branch in view is a fork of ours."""
        return self.debuggee if self.debuggee and self.debuggee.owns(self.session.branch) else None

    @property
    def outlook(self) -> Runner:
        """The runner to ask what would happen. Until today's tools are loaded, the recorded ones stand in."""
        if self.tools_loaded:
            return self.runner
        policy, setups = self.runtime.policy(), self.session.branch.history.setups
        recorded = {setup.spec.name: setup.spec.tools for setup in setups.values()}
        specs = {
            name: structs.replace(current, tools=recorded.get(name, current.tools))
            for name, current in policy.specs.items()
        }
        return Runner(self.session, self.runtime, self.session.branch, policy=replace(policy, specs=specs))

    @cached_property
    def next_action(self) -> Action:
        return self.outlook.peek()

    @property
    def busy(self) -> bool:
        return self._running is not None

    def require_idle(self) -> None:
        if self.busy:
            raise InputError("The agent is running. Escape pauses it, and ctrl+c cancels.")

    def run(self, mode: StepMode) -> Awaitable[Stop | None]:
        """Begins at once. What it returns gives the stop that ended the run, unless the user did."""
        runner = self.runner
        running = self.work(lambda: runner.run(mode))
        self.tools_loaded = True
        self.follow()
        return running

    def work(self, begin: Callable[[], Coroutine[Any, Any, T]]) -> Awaitable[T | None]:
        """Be busy with a run or an experiment. What it returns gives None after a cancel."""
        self.require_idle()
        self.progress.pausing = False
        self._running = asyncio.create_task(begin())
        self._running.add_done_callback(self._ran)
        return _outcome(self._running)

    def _ran(self, _: object) -> None:
        self._running = None
        self.progress.clear()
        self.changed()

    def pause(self) -> None:
        self.runner.pause()
        self.progress.pausing = True
        self.changed()

    async def cancel(self) -> None:
        if running := self._running:
            running.cancel()
            await asyncio.wait([running])

    # The agent

    @property
    def agent_warning(self) -> str | None:
        """What the user has to accept before this session goes on with today's agent."""
        if self.other_agent_accepted:
            return None
        if self.debuggee:
            return f"This runs in our own loop, not in the program, and loads the agent in {self.runtime.folder}."
        return other_agent_warning(self.session, self.session.branch, self.runtime)

    def use_model(self, model: str) -> None:
        """With "", the one in the settings. The offline stand-in takes the place of one that has no credentials."""
        self.wanted_model = model
        self.runtime.use_model(model)
        self.missing_credentials = missing_credentials(self.runtime.model, self.runtime.agent.environment) or ""
        if self.missing_credentials:
            self.runtime.use_model(OFFLINE)
        self.changed()

    @contextmanager
    def trying_model(self, model: str) -> Iterator[None]:
        """With "", the one in use."""
        if model:
            self.runtime.use_model(model)
        try:
            yield
        finally:
            self.use_model(self.wanted_model)

    async def reload(self, *, force: bool = False) -> None:
        self._reloaded(await self.runtime.refresh(force=force) if self.tools_loaded else self.runtime.reread())

    async def load_tools(self) -> None:
        self.tools_loaded = True
        await self.reload()

    def _reloaded(self, files: list[str]) -> None:
        self._files_watched = True
        self.use_model(self.wanted_model)
        self.on_reload()
        problems = set(self.runtime.problems)
        broken = sorted(problem for problem in problems if problem not in self._problems_told or problem.path in files)
        self._problems_told = problems
        if broken:
            kept = "\nThe last good version, if there was one, stays in force." if files else ""
            self.on_notice("\n".join(map(str, broken[:3])) + kept, True)
        if good := [path for path in files if all(path != problem.path for problem in broken)]:
            self.on_notice(f"Reloaded {', '.join(good[:3])}{f' and {len(good) - 3} more' * (len(good) > 3)}", False)

    async def close(self) -> None:
        await self.cancel()
        if self.debuggee:
            await self.debuggee.close()
        await self.runtime.close()
        self.session.close()


async def _outcome(running: asyncio.Task[T]) -> T | None:
    await asyncio.wait([running])
    return None if running.cancelled() else running.result()
