"""Operations that run the agent: sending, stepping, approving and rerunning."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from msgspec import Struct

from workbench.analysis.diff import Diff, diff
from workbench.analysis.query import Query
from workbench.debugger.agent import AgentOperations
from workbench.debugger.core import BranchRef, StepRef, require_choice
from workbench.debugger.results import RunResult
from workbench.errors import InputError
from workbench.session import edits
from workbench.session.paths import active_scope, pending_calls, setup_in_force
from workbench.session.steps import Call, MessageFile
from workbench.session.tree import Branch

if TYPE_CHECKING:
    from workbench.lab.budget import Budget
    from workbench.lab.conversation import UserSource
    from workbench.lab.rerun import RerunSource
    from workbench.loop.runner import StepMode


class WatchRound(Struct, frozen=True):
    """What came of one save during a watch."""

    result: RunResult | None = None
    diff: Diff | None = None  # the branch that was rerun, against the rerun
    skipped: str = ""  # why there was no rerun


def _require_mode(mode: str) -> None:
    from workbench.loop.runner import StepMode

    require_choice("mode", mode, get_args(StepMode))


def require_user(user: str) -> None:
    from workbench.lab.conversation import UserSource

    require_choice("user", user, get_args(UserSource))


class RunOperations(AgentOperations):
    async def send(
        self, message: str, *, files: Sequence[str | Path] = (), branch: BranchRef = None, mode: "StepMode" = "end"
    ) -> RunResult:
        """Send a message, with any images, PDFs or text `files`, and run until the agent answers or is paused."""
        chosen = self.get_branch(branch)  # now, since the current branch can change while the tools load
        _require_mode(mode)
        self.require_idle()
        await self.prepare()
        self.add_message(message, files=files, branch=chosen)
        return await self.run(branch=chosen, mode=mode)

    def add_message(self, message: str, *, files: Sequence[str | Path] = (), branch: BranchRef = None) -> None:
        """Add a user message and run nothing. Calls that still wait are closed as interrupted."""
        chosen = self.get_branch(branch)
        self.require_idle()
        if not isinstance(message, str):
            raise InputError(f"A message is a string, not {type(message).__name__}.")
        if not self.target(branch=chosen).capabilities.takes_messages:
            raise InputError("An attached program writes its own messages.")
        attached = self._read_files(files, chosen) if files else ()
        self.make_writable()
        self._loop.conversation(chosen).send(message, attached)

    def _read_files(self, files: Sequence[str | Path], branch: Branch) -> tuple[MessageFile, ...]:
        from workbench.session.message_files import read_message_files

        if not isinstance(files, list | tuple) or not all(isinstance(file, str | Path) for file in files):
            raise InputError('`files` is a list of paths, as in files=["receipt.png"].')
        agent = self.agent
        paths = [Path(file) for file in files]
        return read_message_files(
            paths, branch.history.messages, lambda text: agent.without_credentials(agent.masked(text))
        )

    async def run(self, *, branch: BranchRef = None, mode: "StepMode" = "end", user: "UserSource" = "ask") -> RunResult:
        """Go on from where a branch stopped: to the end, for one "turn" or for one "action".

        Cancelling the task stops the run at once and records that, so it can be resumed. Where a rerun has paused
        because a recorded answer no longer fits, this sends it anyway, or with `user="model"` has a model answer.
        """
        chosen = self.get_branch(branch)
        _require_mode(mode)
        require_user(user)
        target = self.target(branch=chosen)
        if target is self.program:
            await target.advance(chosen, mode)
            return self.result(branch=chosen)
        with self._working():
            await self.prepare(asks_model=False, runs_tools=self.runs_tools(branch=chosen))
            return await self._advance(chosen, mode, user=user)

    def runs_tools(self, *, branch: BranchRef = None) -> bool:
        """Whether going on with a branch may run the folder's tools. A rerun of another program's run does not."""
        return not self._loop.runs_nothing_of_ours(self.get_branch(branch))

    async def step(self, *, branch: BranchRef = None) -> RunResult:
        """Perform one action: one model call, one write, or the reads of one reply."""
        return await self.run(branch=branch, mode="action")

    async def _advance(
        self, branch: Branch, mode: "StepMode", budget: "Budget | None" = None, user: "UserSource" = "ask"
    ) -> RunResult:
        self.make_writable()
        self.session.switch(branch)
        self._approve_named_calls(branch)
        if not self._pause_requested:
            await self._loop.advance(branch, mode, budget, user)
        return self.result(branch=branch)

    def pause(self) -> None:
        """Stop once the action in progress is over. An attached program is held at whatever it sends next."""
        if self.busy or not self.program:
            self._pause_requested = True
            self._loop.pause()
        else:
            self.program.pause()

    async def call_tool(self, name: str, arguments: Any = None, *, branch: BranchRef = None) -> RunResult:
        """Try one tool by hand, on a new branch. The call meets the same checks and needs the same consent."""
        with self._working():
            await self.prepare(asks_model=False)
            self._require_trust()
            self.make_writable()
            mask = self.agent.without_credentials
            given: Any = {} if arguments is None else arguments
            reply = edits.try_tool(self.session, self.get_branch(branch), mask(name), mask(given))
            result = self.result(branch=self.session.branch_of(reply.id))
            while result.calls[0].result is None and result.stop is None and not self._pause_requested:
                result = await self._advance(result.branch, "action")
            return result

    # Consent

    def waiting_call(self, *, branch: BranchRef = None) -> Call:
        """The call that a branch has stopped before."""
        return self._loop.runner(self.get_branch(branch)).waiting_call()

    def approve(self, *, branch: BranchRef = None, always: bool = False) -> None:
        """Let the waiting write run at the next `run`. With `always`, so may later calls of that tool."""
        chosen = self.get_branch(branch)
        call = self.waiting_call(branch=chosen)
        if always:
            self._runtime.consent.allow_always(call, chosen.history)
        else:
            self._runtime.consent.allow_once(call)

    def deny(self, reason: str = "", *, branch: BranchRef = None) -> None:
        """Refuse the waiting call. The model sees the reason at the next `run`."""
        self.require_idle()
        self.make_writable()
        runner = self._loop.runner(self.get_branch(branch))
        runner.deny(runner.waiting_call(), self.agent.without_credentials(reason))

    @property
    def approved_tools(self) -> list[str]:
        """What `approve=` or `--approve` named."""
        return sorted(self._runtime.consent.approved)

    @property
    def always_approved_tools(self) -> list[str]:
        """The tools that were approved with `always`."""
        return self._runtime.consent.always

    def revoke_always(self) -> None:
        self._runtime.consent.revoke_always()

    def _waiting_calls(self, branch: Branch) -> dict[str, Call]:
        steps = branch.history.steps
        return {call.id: call for call in pending_calls(steps, active_scope(steps))}

    def _approve_named_calls(self, branch: Branch) -> None:
        """A call's id among the approved names approves that one call, once."""
        consent = self._runtime.consent
        for call_id, call in self._waiting_calls(branch).items():
            if call_id in consent.approved:
                consent.approved.remove(call_id)
                consent.allow_once(call)

    # Breakpoints and warnings

    @property
    def breakpoints(self) -> list[Query]:
        return list(self._runtime.breakpoints)

    def add_breakpoint(self, query: str) -> None:
        if all(each.text != query for each in self.breakpoints):
            self._runtime.breakpoints.append(Query.parse(query))

    def remove_breakpoint(self, query: str) -> None:
        # In place, since an attached program shares the list.
        self._runtime.breakpoints[:] = [each for each in self.breakpoints if each.text != query]

    def unknown_names(self, *, branch: BranchRef = None) -> list[str]:
        """A sentence for each breakpoint and approval that names nothing. It needs the tools to be loaded."""
        from workbench.loop.consent import EVERY_TOOL

        specs = self.specs.values()
        found = [
            f"in a breakpoint, {word} names nothing that the agent has."
            for query in self.breakpoints
            for word in query.unknown_names(specs)
        ]
        known = {EVERY_TOOL, *self._waiting_calls(self.get_branch(branch))}
        known.update(name for spec in specs for name in spec.tools_by_name)
        for name in self.approved_tools:
            answers_a_trust_request = ":" in name
            if name not in known and not answers_a_trust_request:
                found.append(f"--approve {name} names no tool and no waiting call.")
        return found

    def other_agent_warning(self, *, branch: BranchRef = None) -> str:
        """What to say before a branch goes on with an agent that it was not recorded with. Empty if it is the same."""
        if not self.runs_tools(branch=branch):
            return ""
        if self.program:
            return f"This runs in the workbench's own loop, not in the program, and loads the agent in {self.folder}."
        chosen = self.get_branch(branch)
        setup = setup_in_force(chosen.history.steps)
        if setup is None or setup.folder == str(self.folder):
            return ""
        origin = f"was recorded with the agent in {setup.folder}" if setup.folder else "comes from another program"
        model = self._loop.runner(chosen).current_spec().model
        model_change = f", and with {model} in place of {setup.spec.model}" if model != setup.spec.model else ""
        return f"This session {origin}. It goes on with the agent folder {self.folder}{model_change}."

    def unread_sources(self) -> list[str]:
        """The files that the session's text came from and that lie outside the allowed folders, so stay as recorded."""
        self._runtime.span_finder(self.session).catch_up()
        files = self._runtime.source_files
        return [file for file, span in self.session.source_files.items() if not span.skill and not files.allows(file)]

    def unsent_files(self) -> list[str]:
        """The project's skills and instructions that Claude Code would send today, and that a rerun cannot add."""
        from workbench.sources.layout import unsent_files

        self._runtime.span_finder(self.session).catch_up()
        return unsent_files(self.session, self._runtime.source_files)

    def source_warnings(self) -> list[str]:
        """A sentence for each file or prompt whose current text a rerun of another program's run does not send."""
        from workbench.sources.layout import unsent_warning
        from workbench.sources.overview import outside_warning

        outside = (outside_warning(file, self.session, self._runtime.source_files) for file in self.unread_sources())
        warnings = [*filter(None, outside), *(unsent_warning(file, self.session) for file in self.unsent_files())]
        return [*warnings, self.missing_prompt] if self.missing_prompt else warnings

    @property
    def missing_prompt(self) -> str:
        """A warning if another program's log has no system prompt. Otherwise empty."""
        if self.session.has_recorded_requests or any(setup.spec.prompt for setup in self.session.setups):
            return ""
        return (
            "The transcript holds no system prompt, so the model is asked without one. "
            "If the program has one, record the run with `workbench attach`."
        )

    # Reruns

    async def rerun(
        self,
        *,
        branch: BranchRef = None,
        start: StepRef | None = None,
        tools: "RerunSource" = "recorded",
        replies: "RerunSource" = "live",
        user: "UserSource" = "ask",
    ) -> RunResult:
        """Run a branch again with today's files, on a new branch, from the first model call that they change.

        Calls get their recorded results unless `tools` is "live". With `replies="recorded"`, no model is asked.
        Where a recorded message no longer fits, the run pauses, unless `user` is "recorded" or "model".
        """
        require_user(user)
        chosen = self.get_branch(branch)
        with self._working():
            runs_tools = tools == "live" or not self.reruns_program(branch=chosen)
            await self.prepare(asks_model=replies == "live", runs_tools=runs_tools)
            if runs_tools:
                self._refuse_broken_files()
            forked = self._fork_to_rerun(chosen, start, tools, replies, "rerun")
            return await self._advance(forked, "end", user=user)

    def _fork_to_rerun(
        self, branch: Branch, start: StepRef | None, tools: "RerunSource", replies: "RerunSource", label: str
    ) -> Branch:
        from workbench.lab.rerun import fork_to_rerun, starting_step

        if start is None:
            first = starting_step(self.session, branch, self._loop.runner(branch).policy)
        else:
            first = self._get_step(branch, start)
        self.make_writable()
        return fork_to_rerun(self.session, branch, first, tools=tools, model=replies, label=label)

    async def watch(
        self,
        budget: "Budget",
        *,
        branch: BranchRef = None,
        start: StepRef | None = None,
        tools: "RerunSource" = "recorded",
        replies: "RerunSource" = "live",
        user: "UserSource" = "ask",
    ) -> AsyncIterator[WatchRound]:
        """Rerun now and after every save, until the budget is used up. Each round reruns the one before it."""
        latest = self.get_branch(branch)
        first = None if start is None else self._get_step(latest, start)
        async for _ in self.saves():
            finished = await self.watch_round(
                budget, branch=latest, start=first, tools=tools, replies=replies, user=user
            )
            yield finished
            if finished.result:
                latest = finished.result.branch
            if budget.used_up():
                return

    async def watch_round(
        self,
        budget: "Budget",
        *,
        branch: BranchRef = None,
        start: StepRef | None = None,
        tools: "RerunSource" = "recorded",
        replies: "RerunSource" = "live",
        user: "UserSource" = "ask",
    ) -> WatchRound:
        """One rerun of a watch. It pauses when the budget runs out, and is skipped while a file is broken."""
        before = self.get_branch(branch)
        with self._working():
            broken = []
            if tools == "live" or not self.reruns_program(branch=before):
                await self.load_tools()
                broken = self._runtime.fatal_problems
            obstacle = broken[0] if broken else budget.used_up()
            if obstacle:
                return WatchRound(skipped=obstacle)
            result = await self._advance(
                self._fork_to_rerun(before, start, tools, replies, "watch"), "end", budget, user
            )
        return WatchRound(result, diff(before.history, result.branch.history))
