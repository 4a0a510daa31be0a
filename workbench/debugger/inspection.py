"""Operations that only look: requests, stale steps, search, diffs and exports. They run nothing."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from msgspec import structs

from workbench.analysis.diff import Diff, diff
from workbench.analysis.query import Query
from workbench.debugger.agent import AgentOperations
from workbench.debugger.core import BranchRef, StepRef, require_choice
from workbench.debugger.target import NextRequest, TargetStatus
from workbench.errors import InputError
from workbench.session.paths import setup_in_force, spec_in_force
from workbench.session.spec import AgentSpec
from workbench.session.steps import Reply, Step
from workbench.session.store import folder_of
from workbench.session.sub_agent_branches import steps_off_path, sub_agent_branches
from workbench.session.tree import Branch
from workbench.session.wrappers import SUB_AGENT_STARTERS

if TYPE_CHECKING:
    from workbench.agent.environment import Environment
    from workbench.exporters import ExportFormat
    from workbench.session.request import Request
    from workbench.session.spans import Span
    from workbench.sources.agents import RequestSource


class InspectOperations(AgentOperations):
    def status(self, *, branch: BranchRef = None) -> TargetStatus:
        """What would happen next on a branch, and whether that costs money or runs a real tool."""
        return self.target(branch=branch).status(self.get_branch(branch))

    def current_spec(self, *, branch: BranchRef = None) -> AgentSpec:
        """The main agent as a branch would go on with it. A transcript supplies what the folder lacks."""
        return self._loop.preview(self.get_branch(branch)).current_spec()

    def stale_replies(self, *, branch: BranchRef = None, wait: bool = True) -> list[Reply]:
        """The replies for which today's files would send the model another request.

        Without `wait`, only the spans that have been found so far count: see `find_spans`.
        """
        if wait and self.session.steps:
            self._runtime.span_finder(self.session).catch_up()
        return self._loop.stale_replies(self.get_branch(branch))

    def sources(
        self, step: StepRef | None = None, *, branch: BranchRef = None, wait: bool = True
    ) -> list["RequestSource"]:
        """The files in the request that a reply answered or, by default, in the one that follows the branch."""
        from workbench.sources.agents import sources_of_request

        chosen = self.get_branch(branch)
        if wait:
            self._runtime.span_finder(self.session).catch_up()
        if step is None:
            return sources_of_request(self.session, chosen.history.steps)
        reply = self._get_step(chosen, step)
        return sources_of_request(self.session, self.session.path(reply.parent), reply.scope)

    def spans(self, step: StepRef, *, branch: BranchRef = None) -> list["Span"]:
        """The stretches of one step that came from files. A setup has those of the prompt and the tools."""
        from workbench.sources.agents import sources_of_step

        self._runtime.span_finder(self.session).catch_up()
        return sources_of_step(self.session, self._get_step(self.get_branch(branch), step))

    def search(self, query: str | Query, *, branch: BranchRef = None) -> list[Step]:
        """The steps that match a query, with those of the branch's sub-agents that are stored on other branches."""
        parsed = Query.parse(query) if isinstance(query, str) else query
        found = parsed.search(self.session, self.get_branch(branch).history)
        elsewhere = {step.id for steps in self.sub_agent_steps(branch=branch).values() for step in steps}
        for other in {self.session.branch_of(step_id) for step_id in elsewhere}:
            matches = {step.id: step for step in parsed.search(self.session, other.history) if step.id in elsewhere}
            elsewhere -= matches.keys()
            found += matches.values()
        return sorted(found, key=lambda step: step.id)

    def sub_agent_steps(self, *, branch: BranchRef = None) -> dict[int, list[Step]]:
        """The steps of an attached program's sub-agents that are on branches of their own, by their call's result."""
        if self.session.external is None or not sub_agent_branches(self.session):
            return {}
        invocations = self.get_branch(branch).history.invocations
        results = (each.result for each in invocations if each.result and each.call.name in SUB_AGENT_STARTERS)
        return {result.id: steps for result in results if (steps := steps_off_path(self.session, result))}

    # Diffs

    def branch_left(self, *, branch: BranchRef = None) -> Branch | None:
        """The branch that an edit or a rerun left in order to make this one."""
        fork = self.get_branch(branch).fork
        if fork and fork.left in self.session.steps:
            return self.session.branch_of(fork.left)
        return None

    def diff(self, left: BranchRef = None, right: BranchRef = None) -> Diff:
        """Compare two branches, of any sessions. By default, the current one with the one that it left."""
        newer = self._any_branch(right)
        older = self.branch_left(branch=newer) if left is None else self._any_branch(left)
        if older is None:
            raise InputError("The current branch left no other. Name a second session, or two --branches.")
        return diff(older.history, newer.history)

    def _any_branch(self, branch: BranchRef) -> Branch:
        """Like `get_branch`, but a `Branch` may be of any session."""
        return branch if isinstance(branch, Branch) else self.get_branch(branch)

    # Requests

    def request_of(self, reply: StepRef, *, branch: BranchRef = None) -> "Request":
        """The request that a past reply answered, as it was sent."""
        step = self._get_step(self.get_branch(branch), reply)
        if not isinstance(step, Reply):
            raise InputError(f"Step {step.number} is not a reply of the model.")
        from workbench.providers.endpoints import endpoint_of
        from workbench.providers.formats import as_sent

        request = self._requests.sent_for(step)
        return as_sent(request, endpoint_of(step, request.model))

    def next_request(self, *, branch: BranchRef = None, wait: bool = True) -> NextRequest:
        """The request as it would go now, with today's files. Without `wait`, its caveat says if it may lack edits."""
        finder = self._runtime.span_finder(self.session) if self.session.steps else None
        if finder and (wait or self.session.external is None):  # only another program's run needs the project read
            finder.catch_up()
        upcoming = self.target(branch=branch).next_request(self.get_branch(branch))
        if finder and finder.is_behind and not self.program:
            return structs.replace(upcoming, caveat="The project is still being read, so it may lack your edits.")
        return upcoming

    def recorded_next_request(self, *, branch: BranchRef = None) -> NextRequest:
        """The next request with the recorded model and tools, so that no code has to run.

        It has today's prompt and skills if the session's file lies in the folder in which it was recorded. A session
        may name any path, so no other folder is read for it.
        """
        chosen = self.get_branch(branch)
        setup = setup_in_force(chosen.history.steps)
        spec = setup.spec if setup else AgentSpec()
        caveat = ""
        if setup and setup.folder:
            folder = Path(setup.folder)
            if self.file and folder in self.file.resolve().parents:
                spec, caveat = self._with_current_text(spec, folder, chosen)
            else:
                caveat = f"It has the prompt and skills as recorded. For today's, add --agent {setup.folder}."
        return NextRequest(self._as_last_sent(self._requests.build(chosen.history.steps, spec), chosen), spec, caveat)

    def _as_last_sent(self, request: "Request", branch: Branch) -> "Request":
        """A request as it would go to where the branch last asked its model or, if it never did, by the environment."""
        from workbench.providers.endpoints import endpoint_for
        from workbench.providers.formats import as_sent

        for step in reversed(branch.history.steps):
            if not isinstance(step, Reply) or not step.endpoint:
                continue
            if spec_in_force(self.session.path(step.id), step.scope).model == request.model:
                return as_sent(request, step.endpoint)
        return as_sent(request, endpoint_for(request.model, os.environ))

    def _with_current_text(self, recorded: AgentSpec, folder: Path, branch: Branch) -> tuple[AgentSpec, str]:
        """A recorded agent with the folder's prompt and skills, and a sentence on any that had to be left out."""
        from workbench.loop.runner import Runner
        from workbench.loop.runtime import AgentRuntime

        runtime = AgentRuntime(folder)
        current = Runner(self.session, runtime, branch).current_spec()
        tools = [tool for tool in recorded.tools if tool.kind != "builtin"]
        tools += [tool for tool in current.tools if tool.kind == "builtin"]
        spec = structs.replace(
            recorded, prompt=current.prompt, skills=current.skills, splices=current.splices, tools=tuple(tools)
        )
        left_out = [request.message for request in runtime.trust_requests] + [str(each) for each in runtime.problems]
        return spec, f"Part of the agent is left out. {left_out[0]}" if left_out else ""

    # Exports

    def export(self, format: "ExportFormat" = "markdown", *, raw: bool = False, branch: BranchRef = None) -> str:
        """A report as "markdown", "html" or "otlp". Unless `raw`, secrets and personal details are masked."""
        return self.exporter(format, raw=raw, branch=branch)()

    def exporter(self, format: "ExportFormat", *, raw: bool = False, branch: BranchRef = None) -> Callable[[], str]:
        """`export` as a function of a snapshot, which a thread can call while the session grows."""
        from workbench import exporters
        from workbench.analysis.runs import has_separate_runs
        from workbench.importers.run_rows import copy_run

        require_choice("format", format, get_args(exporters.ExportFormat))
        chosen = self.get_branch(branch)
        # The other runs of a log are other people's conversations, and no part of the one that was asked for.
        is_one_of_a_log = branch is not None and has_separate_runs(self.session)
        snapshot = copy_run(chosen) if is_one_of_a_log else self.session.snapshot(chosen)
        return partial(exporters.export, snapshot, format, raw=raw, variables=self._secret_variables())

    def send_spans(self, endpoint: str, *, raw: bool = False, branch: BranchRef = None) -> int:
        """Send a branch to an OTLP/HTTP receiver. Returns how many spans it took."""
        from workbench import exporters

        snapshot = self.session.snapshot(self.get_branch(branch))
        return exporters.send_otlp(snapshot, endpoint, raw=raw, variables=self._secret_variables())

    def _secret_variables(self) -> list["Environment"]:
        """The variables of the agent folder, and of the folder in which the session lies."""
        from workbench.agent.folder import load_agent

        folders = {self.folder}
        if self.file:
            folders.add(folder_of(self.file))
        return [variables for folder in folders if folder.is_dir() for variables in load_agent(folder).variables]
