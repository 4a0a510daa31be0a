"""Operations on the agent: loading it, its model, what it is trusted with, and its files."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.debugger.core import BranchRef, DebuggerCore
from workbench.errors import InputError, WorkbenchError
from workbench.session.spec import AgentSpec, SkillMode
from workbench.session.steps import Setup

if TYPE_CHECKING:
    from asyncio import Future

    from workbench.agent.files import Problem
    from workbench.agent.folder import Agent
    from workbench.agent.trust import TrustRequest


class AgentOperations(DebuggerCore):
    @property
    def agent(self) -> "Agent":
        """The agent's files, as last read."""
        return self._runtime.agent

    @property
    def specs(self) -> dict[str, AgentSpec]:
        """Today's agent and its sub-agents by name, where "" is the main agent. They have tools once those load."""
        return self._runtime.specs

    @property
    def problems(self) -> list["Problem"]:
        """The agent's files that cannot be read or imported."""
        return self._runtime.problems

    # Loading

    @property
    def tools_loaded(self) -> bool:
        """Whether the tools have been imported, and match the files as last read."""
        return self._runtime.ready

    @property
    def tools_wanted(self) -> bool:
        """Whether the tools have been asked for. From then on, each reload imports them again."""
        return self._tools_wanted

    @property
    def has_run_here(self) -> bool:
        """Whether the user has run this folder's tool files before. Only then may they be imported unasked."""
        from workbench.agent.trust import has_run_here

        return has_run_here(self.agent)

    async def load_tools(self) -> None:
        """Import the tools and start the MCP servers that are allowed. This runs the folder's code."""
        self._tools_wanted = True
        if not self._runtime.ready or not self._runtime.is_current() or self._runtime.has_new_python():
            await self.reload()

    async def reload(self) -> None:
        """Catch up with the files. The tools are imported again only if they have been asked for."""
        if self._tools_wanted:
            changed = await self._runtime.refresh(force=self._runtime.has_new_python())
        else:
            changed = self._runtime.reread()
        self._on_reload(changed)

    async def saves(self) -> AsyncIterator[None]:
        """Yield once at the start, and then after each change to one of the agent's files or the session's sources."""
        from workbench.agent.watch import saves

        await self.find_spans()
        async for _ in saves(self.folder, self._source_paths):
            yield

    async def find_spans(self) -> None:
        """Find which files the session's text came from, ahead of need. In a large project that takes seconds."""
        if self.session.steps or self.session.read_only:  # one that is followed may get its first step later
            await self._runtime.span_finder(self.session).catch_up_gently()

    def _source_paths(self) -> list[Path]:
        sources = [self.folder / file for file in self.session.source_files]
        if self.session.external:  # a new skill, rule or sub-agent of Claude Code's changes one of these
            sources += [self.folder / ".claude" / name for name in ("skills", "commands", "rules", "agents")]
            sources += self.folder.glob(".claude/skills/*/SKILL.md")
        return sources + self._runtime.code_files(self.session.branch.history)

    def reruns_program(self, *, branch: BranchRef = None) -> bool:
        """Whether a branch is all another program's, so that a rerun with recorded results runs nothing of ours."""
        setups = [step for step in self.get_branch(branch).history.steps if isinstance(step, Setup)]
        return self.session.external is not None and all(setup.spec.external for setup in setups)

    async def prepare(self, *, asks_model: bool = True, runs_tools: bool = True) -> None:
        """Get ready to run: load the tools and the model's SDK side by side, or raise what stands in the way.

        A broken file is refused only until the agent has loaded once. From then on its last good version stands in.
        """
        import asyncio

        from workbench.toolbox.checks import preload_validator

        await self.find_spans()
        if not self._tools_wanted:
            await self.reload()
        if not runs_tools:
            if asks_model:
                self._require_credentials()
                self.preload_model()
            return
        if not self._has_loaded_cleanly and not self._runtime.toolboxes:
            self._refuse_broken_files()
        if asks_model:
            self._require_credentials()
            self.preload_model()
        if self._has_loaded_cleanly:
            await self.load_tools()
        else:
            await asyncio.gather(self.load_tools(), asyncio.to_thread(preload_validator))
            self._refuse_broken_files()

    def _refuse_broken_files(self) -> None:
        fatal = self._runtime.fatal_problems
        if fatal:
            raise InputError("\n".join(fatal))

    # The model

    @property
    def model(self) -> str:
        """The model that the main agent asks."""
        return self._runtime.model

    @property
    def missing_credentials(self) -> str:
        """What has to be set before the chosen model can be asked. Empty if nothing does."""
        self._runtime  # noqa: B018 (reading the agent works it out)
        return self._missing_credentials

    def use_model(self, model: str) -> None:
        """Have every agent ask this model. With "", each asks the one in its settings."""
        self.check_credentials(model)
        self._chosen_model = model
        self._apply_model(self._runtime)

    def check_credentials(self, model: str) -> None:
        """Raise an `InputError` if this model cannot be asked for want of credentials."""
        from workbench.providers.client import missing_credentials

        missing = missing_credentials(model, self.agent.environment) if model else None
        if missing:
            raise InputError(missing)

    def _require_credentials(self) -> None:
        if self.missing_credentials and not self._offline_fallback:
            self._require_trust()  # the credentials may be among what is left out until the user agrees
            advice = "To try tools without a model, add --model offline."
            raise WorkbenchError(f"There are no credentials. {self.missing_credentials} {advice}")

    def preload_model(self) -> "Future[Any]":
        """Begin importing the model's SDK in the background, which takes most of a second. It need not be awaited."""
        return self._runtime.model_client.prepare(self.model)

    # Trust

    @property
    def trust_requests(self) -> list["TrustRequest"]:
        """What the folder asks for that the user has neither agreed to nor declined."""
        return self._runtime.trust_requests

    def _require_trust(self, *, links_only: bool = False) -> None:
        """Refuse to work with an agent of which a value or a file is left out until the user agrees to it."""
        for request in self.trust_requests:
            if links_only and not request.token.startswith("link:"):
                continue
            if request.stop_reason == "trust":  # an MCP server matters only once tools run
                raise InputError(f"{request.message} Allow it first, with --approve {request.token}.")

    async def answer_trust_request(self, request: "TrustRequest", *, agree: bool) -> None:
        """A yes is remembered for this folder. After a no, the agent goes on without it until the debugger closes."""
        self._runtime.answer_trust_request(request, agree=agree)
        await self.reload()

    # Its files

    async def lint(self) -> list["Problem"]:
        """Check the tools, skills and settings. It imports the tools, and asks no model."""
        import asyncio

        self._require_trust()
        if not self.agent.scan.has_agent and not self.problems:
            raise InputError(f"There is no agent in {self.folder}: no prompts/system.md, skills or tools.")
        await self.load_tools()
        return await asyncio.to_thread(self._lint)

    def _lint(self) -> list["Problem"]:
        from workbench.lab.lint import lint

        return lint(self._runtime)

    async def set_skill_mode(self, skill: str, mode: SkillMode, *, agent: str = "") -> None:
        """Write a skill's mode into workbench.toml. `agent` names the sub-agent that has the skill."""
        await self._save_setting(agent, ("skills", skill), mode)

    async def mark_read_only(self, tool: str, *, agent: str = "") -> None:
        """Declare in workbench.toml that a tool changes nothing, so that it runs unasked from now on."""
        await self._save_setting(agent, ("tools", tool, "read_only"), True)

    async def _save_setting(self, agent: str, keys: tuple[str, ...], value: str | bool) -> None:
        from workbench.agent.settings import save_setting

        owners = [each for each in self.agent.walk() if each.name == agent]
        owner = owners[0] if owners else self._runtime.agent_named(agent)
        save_setting(owner.folder, keys, value)
        await self.reload()

    def example_questions(self, limit: int = 5) -> list[str]:
        """Messages to try on this agent, from its own tests. It runs nothing."""
        from workbench.lab.evals.catalog import questions_in_tests

        return questions_in_tests(self.agent, limit)

    def read_agent_file(self, name: str) -> str:
        """The text of a file in the agent folder. It is empty if there is no such file yet."""
        from workbench.agent.files import read_text

        return read_text(self.folder, name) if (self.folder / name).exists() else ""

    def write_agent_file(self, name: str, text: str) -> None:
        """Write a file in the agent folder. The next run or `reload` takes it up."""
        path = self.folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {name}: {error.strerror}.") from error

    def copy_example(self) -> tuple[list[str], list[str]]:
        """Copy the example agent into the folder. Returns the files written, and those kept because they exist."""
        from workbench.agent.example import copy_example

        return copy_example(self.folder)
