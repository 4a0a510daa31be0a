"""What every operation stands on: the session and its file, the agent's runtime, and the targets."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

from workbench.agent.files import agent_folder_of
from workbench.analysis.query import Query
from workbench.debugger.observer import DebuggerObserver
from workbench.debugger.results import CallResult, RunResult
from workbench.debugger.target import Target
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.session.file import HeadRecord
from workbench.session.history import ToolInvocation
from workbench.session.spec import OPENAI_PREFIXES
from workbench.session.steps import Step
from workbench.session.store import new_session_path, rescue
from workbench.session.tree import Branch, Session

if TYPE_CHECKING:  # only looking at a session needs none of these, and so starts sooner
    from workbench.debugger.own_loop import LoopTarget
    from workbench.debugger.program import ProgramTarget
    from workbench.loop.runtime import AgentRuntime
    from workbench.proxy.options import AttachOptions
    from workbench.session.request import RequestBuilder

AnyPath = str | PathLike[str]
BranchRef = Branch | int | None  # a branch, its number, or None for the current one
StepRef = Step | int  # a step, or its number in the history
CallRef = CallResult | ToolInvocation | str | int  # a call, its id, or the number of its step


class DebuggerCore:
    def __init__(
        self,
        path: AnyPath | Session = ".",
        *,
        agent: AnyPath | None = None,
        model: str = "",
        save: AnyPath | None = None,
        approve: Iterable[str] = (),
        breakpoints: Iterable[str] = (),
        offline_fallback: bool = False,
        observer: DebuggerObserver | None = None,
    ) -> None:
        """Open an agent folder with a new session, or a session or transcript with the folder `agent`.

        Opening runs nothing. `model`, `save`, `approve` and `breakpoints` are as on the command line. With
        `offline_fallback`, the offline stand-in takes the place of a model that has no credentials.
        """
        self.observer = observer or DebuggerObserver()
        self.program: ProgramTarget | None = None
        self.busy = False  # with a run or an experiment
        self._pause_requested = False  # during the present run, which may still be loading its tools
        self._closed = False
        self._chosen_model = model
        self._offline_fallback = offline_fallback
        self._missing_credentials = ""
        self._has_loaded_cleanly = False
        self._tools_wanted = False
        self._source: Path | None = None  # the file that was opened, which for a transcript is not the session's

        if isinstance(path, Session):
            session = path
        elif opened := agent_folder_of(Path(path)):
            session, agent = Session(), opened
        else:
            self._source = Path(path)
            session = read_session(self._source)
        given = Path(agent or ".")
        self.folder = (agent_folder_of(given) or given).resolve()
        self._use_session(session)

        queries = [Query.parse(text) for text in _as_list(breakpoints)]
        approved = _as_list(approve)
        if queries or approved:
            self._runtime.breakpoints = queries
            self._runtime.approve(approved)
        if save:
            self._go_on_in(Path(save))

    @classmethod
    def attach(cls, options: "AttachOptions", observer: DebuggerObserver | None = None) -> Self:
        """Debug another program's loop. The proxy listens once the debugger is entered with `async with`."""
        from workbench.debugger.program import ProgramTarget

        debugger = cls(options.folder, offline_fallback=True, observer=observer)
        debugger.program = ProgramTarget(options, lambda: debugger.observer)
        debugger._use_session(debugger.program.session)
        return debugger

    async def __aenter__(self) -> Self:
        if self.program:
            await self.program.listen()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """End the program and the tools' processes, and release the session's file. Closing twice does no harm."""
        self._closed = True
        try:
            if self.program:
                await self.program.close()
        finally:
            if "_runtime" in vars(self):
                await self._runtime.close()
            self.session.close()

    # The session

    def open_session(self, session: Session) -> None:
        """Go on with another session. The agent, its tools and what has been approved stay."""
        self.require_idle()
        self.session.flush()
        self.session.close()
        self._source = None
        self._use_session(session)

    def _use_session(self, session: Session) -> None:
        self.session = session
        vars(self).pop("_requests", None)
        self._loop_target: LoopTarget | None = None
        session.listeners.append(self._on_record)

    @cached_property
    def _requests(self) -> "RequestBuilder":
        from workbench.session.request import RequestBuilder

        return RequestBuilder(self.session)

    def _on_record(self, record: Step | HeadRecord) -> None:
        if isinstance(record, HeadRecord):
            self.observer.on_switch()
        else:
            self.observer.on_step(record)

    @property
    def file(self) -> Path | None:
        """The session's file or, until it has one, the transcript that it was read from."""
        return self.session.file or self._source

    def make_writable(self) -> None:
        """Become the one writer of the session's file. A new session or a transcript gets a file of its own."""
        if self.program:  # it has its file already, and its replay is kept only if the user asks
            return
        if not self.session.file:
            self.session.save_to(new_session_path(self.folder))
        elif self.session.read_only:
            self.session.take_over()

    def _go_on_in(self, path: Path) -> None:
        if self.session.file and path.resolve() == self.session.file.resolve():
            self.make_writable()
        else:
            self.session.save_to(path)

    def save(self, path: AnyPath | None = None) -> None:
        """Make sure that every step is on disk. With `path`, the session goes on in that new file."""
        if path:
            self._go_on_in(Path(path))
        self.session.flush(sync=True)

    def rescue(self) -> Path | None:
        """After a `StorageError`, save the session wherever it can be saved. Returns the file, if it is a new one."""
        return rescue(self.session)

    def read_new_steps(self) -> None:
        """Take in what another workbench has appended to a session that is read-only here."""
        self.session.refresh()

    async def follow_file(self) -> None:
        """Keep reading new steps for as long as the session is read-only here."""
        from workbench.agent.watch import file_events

        session = self.session
        if not session.read_only or not session.file:
            return
        try:
            async for _ in file_events(session.file):
                if not session.read_only:
                    return
                session.refresh()
        except OSError as error:
            raise InputError(f"Cannot follow {session.file}: {error.strerror or error}.") from error

    # Branches and steps

    @property
    def branch(self) -> Branch:
        """The current branch."""
        return self.session.branch

    def get_branch(self, branch: BranchRef = None) -> Branch:
        """Look a branch up by its number, which counts from 1. A branch of another session is refused."""
        if branch is None:
            return self.session.branch
        if isinstance(branch, Branch):
            if branch.histories is not self.session.branch.histories:
                raise InputError("That branch belongs to another session. Use the debugger that made it.")
            return branch
        if not isinstance(branch, int):
            raise InputError(f"A branch is a Branch or its number, not a {type(branch).__name__}.")
        branches = self.session.branches
        if not 1 <= branch <= len(branches):
            raise InputError(f"There is no branch {branch}: this session has {len(branches)}.")
        return branches[branch - 1]

    def branch_number(self, branch: Branch) -> int:
        return self.session.branches.index(branch) + 1

    def switch(self, branch: Branch | int) -> None:
        """Make a branch the current one, which is where the session opens next time."""
        self.session.switch(self.get_branch(branch))

    def result(self, *, branch: BranchRef = None) -> RunResult:
        """How a branch stands: its status, its answer, its calls and what it cost."""
        return RunResult.of(self.get_branch(branch), self.file)

    def _get_step(self, branch: Branch, step: StepRef) -> Step:
        return branch.numbered(step) if isinstance(step, int) else step

    def _get_call(self, branch: Branch, call: CallRef) -> ToolInvocation:
        from workbench.session import edits

        if isinstance(call, CallResult):
            return edits.find_call(branch, call.id)
        if isinstance(call, str):
            return edits.find_call(branch, call)
        if isinstance(call, int):
            return edits.call_at(branch, branch.numbered(call))
        return call

    # The runtime and the targets

    @cached_property
    def _runtime(self) -> "AgentRuntime":
        """Read the agent folder on first use. That runs none of its code."""
        from workbench.loop.runtime import AgentRuntime

        runtime = AgentRuntime(self.folder, self._chosen_model)
        if self.program:
            runtime.breakpoints = self.program.breakpoints
        self._apply_model(runtime)
        return runtime

    def _apply_model(self, runtime: "AgentRuntime") -> None:
        """Put the chosen model in force, or the stand-in where that has no credentials and a fallback is wanted."""
        from workbench.providers.backend import OFFLINE
        from workbench.providers.client import missing_credentials

        runtime.use_model(self._chosen_model)
        self._missing_credentials = missing_credentials(runtime.model, runtime.agent.environment) or ""
        program = None if self._chosen_model else self.session.external
        if self._missing_credentials and program and program.model.startswith(OPENAI_PREFIXES):
            # Its reruns ask its own model, and need no key for the folder's.
            self._missing_credentials = missing_credentials(program.model, runtime.agent.environment) or ""
        if self._missing_credentials and self._offline_fallback:
            runtime.use_model(OFFLINE)

    def _on_reload(self, changed: list[str]) -> None:
        from workbench.agent.trust import note_run

        self._apply_model(self._runtime)
        if self._tools_wanted:
            note_run(self._runtime.agent)
            if not self._runtime.fatal_problems:
                self._has_loaded_cleanly = True
        self.observer.on_reload(changed)

    @property
    def _loop(self) -> "LoopTarget":
        if self._loop_target is None:
            from workbench.debugger.own_loop import LoopTarget

            self._loop_target = LoopTarget(
                self.session, self._runtime, lambda: self._requests, lambda: self.observer, self._on_reload
            )
        return self._loop_target

    def target(self, *, branch: BranchRef = None) -> Target:
        """What runs a branch: the attached program if the branch is its own, and otherwise our loop."""
        if self.program and self.program.owns(self.get_branch(branch)):
            return self.program
        return self._loop

    def require_idle(self) -> None:
        """Raise an `InputError` unless the session can be run or edited now."""
        if self._closed:
            raise InputError("This debugger is closed. To go on, open its `file` with a new Debugger.")
        if self.busy:
            raise InputError("The agent is running. Pause or cancel it first.")

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Be busy with one run or experiment, so that no second one starts meanwhile."""
        self.require_idle()
        self.busy = True
        self._pause_requested = False
        try:
            yield
        finally:
            self.busy = False


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse an argument that is none of its fixed words. A script may have no type checker to catch that."""
    if value not in choices:
        raise InputError(f"There is no {name} {value!r}. There are: {', '.join(choices)}.")


def _as_list(values: Iterable[str]) -> list[str]:
    """One string stands for itself, and not for its letters."""
    return [values] if isinstance(values, str) else list(values)
