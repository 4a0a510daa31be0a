"""Today's agent, ready to run: its files as last saved, its tools' processes, and its models."""

import asyncio
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import structs

from workbench.agent.environment import uses_anthropic_login
from workbench.agent.files import Problem
from workbench.agent.folder import Agent, load_agent
from workbench.agent.interpreter import Interpreter, find_interpreters
from workbench.agent.mcp_config import ServerConfig
from workbench.agent.skill_files import current_text
from workbench.agent.trust import (
    SANDBOX_OFF,
    TrustRequest,
    is_trusted,
    remember,
    server_request,
    trust,
    unconfined_import_mark,
    unconfined_import_request,
)
from workbench.analysis.query import Query
from workbench.loop.consent import EVERY_TOOL, Consent
from workbench.providers.client import ModelClient, missing_credentials
from workbench.session.api_rules.blocks import safe_name
from workbench.session.cassette import Cassette
from workbench.session.history import History
from workbench.session.spec import DEFAULT_MODEL, RESPONSES_PREFIX, AgentSpec, Tool
from workbench.session.steps import Stop
from workbench.session.tree import Session
from workbench.session.values import storable
from workbench.sources.files import SourceFiles
from workbench.toolbox.builtin import definition
from workbench.toolbox.builtin_provider import BuiltinTools
from workbench.toolbox.run_state import RunState
from workbench.toolbox.versions import file_hash, is_inside_folder

if TYPE_CHECKING:  # a new session starts without them
    from workbench.loop.policy import Policy
    from workbench.sources.finder import SpanFinder
    from workbench.toolbox.box import Toolbox


class AgentRuntime:
    """An agent folder with everything that running it needs, kept up to date by `refresh`.

    Creating one only reads files. The first `refresh` imports the tools.
    """

    def __init__(self, folder: Path, model: str = "") -> None:
        self.agent = load_agent(folder)
        self.source_files = SourceFiles(self.agent.folder)
        self.consent = Consent()
        self.breakpoints: list[Query] = []
        self._declined: set[Path] = set()  # the marks of the trust requests that the user has declined
        self.model_client = ModelClient(self.agent.environment, self.agent.settings)
        self.toolboxes: dict[str, Toolbox] = {}  # by `AgentSpec.name`, like `specs`
        self.specs: dict[str, AgentSpec] = {}
        self.pythons: dict[str, Interpreter] = {}  # by `Agent.name`: those to use instead of the folder's own choice
        self.ready = False  # whether the tools are loaded from the files as they were last read
        self._model = model
        self._loaded_pythons: dict[str, Interpreter] = {}
        self._session_state: tuple[Session, RunState] | None = None
        self._retiring: dict[asyncio.Task[None], ModelClient] = {}  # replaced clients, by the task that closes each
        self._refreshing = asyncio.Lock()
        self._used_login = uses_anthropic_login(self.agent.environment)
        self._update_open_question()
        self._build_specs()

    @property
    def folder(self) -> Path:
        return self.agent.folder

    @property
    def model(self) -> str:
        return self.specs[""].model

    def use_model(self, model: str) -> None:
        """Have every agent use this model. With "", each uses the one in its settings."""
        if model != self._model:
            self._model = model
            self._build_specs()

    def approve(self, options: Iterable[str]) -> None:
        """Apply the values of `--approve`: tool names, "all" and trust tokens, singly or separated by commas.

        A token agrees to what the folder asks for at this moment, and is remembered. "all" is not a token.
        """
        given = set(options)  # also kept whole, since the name of a link may hold a comma
        self.consent.approved = {name.strip() for names in given for name in names.split(",")}
        tokens = given | self.consent.approved
        # Following a link can bring up further requests, from the files behind it.
        while agreed := [request for request in self._folder_requests() if request.token in tokens]:
            for request in agreed:
                remember(request.mark)
            self.reread()
        for agent in self.agent.walk():
            if SANDBOX_OFF in self.consent.approved:
                remember(unconfined_import_mark(agent))
            for name, server in agent.servers.items():
                if f"mcp:{name}" in self.consent.approved:
                    trust(agent.folder, server)

    def agent_named(self, name: str) -> Agent:
        """The agent with this `AgentSpec.name`, or the main one if the folder no longer has it."""
        return next((agent for agent in self.agent.walk() if _spec_name(agent) == name), self.agent)

    def toolbox_of(self, spec: AgentSpec) -> "Toolbox":
        """The toolbox of the agent with this spec, or the main one's if the folder no longer has that agent."""
        return self.toolboxes.get(spec.name) or self.toolboxes[""]

    def state_of(self, session: Session) -> RunState:
        """The tool processes of the session that the user is running. Those of the session before it are ended."""
        if self._session_state and self._session_state[0] is session:
            return self._session_state[1]
        if self._session_state:
            self._session_state[1].close()
        self._session_state = session, RunState()
        return self._session_state[1]

    @property
    def problems(self) -> list[Problem]:
        found = [problem for agent in self.agent.walk() for problem in agent.problems]
        return found + [problem for toolbox in self.toolboxes.values() for problem in toolbox.problems]

    @property
    def fatal_problems(self) -> list[str]:
        """The problems that would make the agent run as something other than what its files say."""
        return [str(problem) for problem in self.problems if problem.fatal]

    @property
    def trust_requests(self) -> list[TrustRequest]:
        """What the folder asks for that the user has neither agreed to nor declined."""
        requests = []
        for agent_name, toolbox in self.toolboxes.items():
            if toolbox.awaits_import_consent:
                requests.append(unconfined_import_request(self.agent_named(agent_name), toolbox.sandbox_obstacle))
            for name, server in toolbox.awaiting_consent.items():
                requests.append(server_request(self.agent_named(agent_name), name, server))
        return self._folder_requests() + [request for request in requests if request.mark not in self._declined]

    def _folder_requests(self) -> list[TrustRequest]:
        """The open requests about variables and links, which are known without loading any tool."""
        requests = (request for agent in self.agent.walk() for request in agent.trust_requests)
        return [request for request in requests if request.mark not in self._declined]

    def _update_open_question(self) -> None:
        requests = self._folder_requests()
        self.model_client.open_question = ""
        if requests:
            self.model_client.open_question = f"{requests[0].message} Allow it with --approve {requests[0].token}."

    def answer_trust_request(self, request: TrustRequest, *, agree: bool) -> None:
        """Remember a yes for this folder, or a no until the workbench quits. Tools follow at the next `refresh`."""
        if agree:
            remember(request.mark)
        else:
            self._declined.add(request.mark)
        self.reread()

    def policy(self) -> "Policy":
        """What `next_action` needs to know about today's agent."""
        from workbench.loop.policy import Policy

        blocker = None
        if requests := self.trust_requests:
            blocker = Stop(reason=requests[0].stop_reason, message=requests[0].message)
        settings = self.agent.settings
        return Policy(
            self.specs,
            settings.limits,
            tuple(self.breakpoints),
            self.consent,
            blocker,
            chosen_model=self._model,
            settings=settings,
            external_model_settings=None if self._model or settings.model else settings,
            can_ask_openai=not missing_credentials(RESPONSES_PREFIX, self.agent.environment),
        )

    def with_sources(self, policy: "Policy", session: Session, history: History) -> "Policy":
        """Read the files that a run's text came from, or that it is about to load, so that `next_action` reads none."""
        if not policy.sources.is_recorded:
            policy = self._with_file_hashes(policy, session, history)
        if policy.finds_spans and session.steps:
            self.span_finder(session).catch_up()
        if not session.source_files and not session.external:
            return policy
        from workbench.sources.today import read_sources

        sources = read_sources(policy.sources, self.source_files, self.agent, policy.specs, session, history)
        return replace(policy, sources=sources)

    def span_finder(self, session: Session) -> "SpanFinder":
        """Return what finds the session's spans, and goes on finding those of each new step."""
        from workbench.sources.finder import SpanFinder

        finder = SpanFinder.of(session, self.source_files)
        finder.agent = lambda: self.agent
        return finder

    def _with_file_hashes(self, policy: "Policy", session: Session, history: History) -> "Policy":
        hashes: dict[tuple[str, str], str] = {}
        for each in (history, *Cassette(session, history).left):
            for agent, path in each.files_run - hashes.keys():
                hashes[agent, path] = file_hash(self.agent_named(agent).folder / path) if is_inside_folder(path) else ""
        return replace(policy, file_hashes=hashes) if hashes else policy

    def code_files(self, history: History) -> list[Path]:
        """The scripts that a branch has run and the modules that the tools have imported, whose saves matter too."""
        files = {(agent, path) for agent, path in history.files_run if is_inside_folder(path)}
        files |= {(agent, path) for agent, toolbox in self.toolboxes.items() for path in toolbox.modules}
        return [self.agent_named(agent).folder / path for agent, path in files]

    def skill_file(self, agent: str, file: str) -> str:
        return current_text(self.agent_named(agent), self.specs.get(agent) or AgentSpec(), file)

    async def refresh(self, *, force: bool = False) -> list[str]:
        """Reload what has changed on disk, and return the changed paths. Cheap enough to call before every action."""
        async with self._refreshing:
            if self.ready and not force and self.is_current():
                return []
            changed = self.reread() + self._changed_modules()
            await self._load_toolboxes()
            self._build_specs()
            self.ready = True
            return changed

    def has_new_python(self) -> bool:
        """Whether a .venv was made or deleted since the tools were loaded, which saves no file of the agent."""
        return self._chosen_pythons() != self._loaded_pythons

    def _chosen_pythons(self) -> dict[str, Interpreter]:
        return find_interpreters(self.agent) | self.pythons

    def _changed_modules(self) -> list[str]:
        return [
            self.agent_named(name).path_prefix + path
            for name, toolbox in self.toolboxes.items()
            for path in toolbox.changed_modules()
        ]

    def is_current(self) -> bool:
        """Whether no file of the agent, and no module that its tools have imported, was saved since it was read."""
        if self._changed_modules():
            return False
        # A login made meanwhile is a new credential, which an address in .env must not get without a question.
        return self.agent.scan.is_current() and self._used_login == uses_anthropic_login(self.agent.environment)

    def reread(self) -> list[str]:
        """The part of `refresh` that starts nothing. The tools stay as they were until the next `refresh`."""
        before = self.agent
        self.ready = False
        self.agent = load_agent(self.folder, before)
        self._used_login = uses_anthropic_login(self.agent.environment)
        if not self.model_client.suits(self.agent.environment, self.agent.settings):
            self._replace_model_client()
        self._update_open_question()
        self._build_specs()
        return sorted({path for path, _ in before.scan.stamps.items() ^ self.agent.scan.stamps.items()})

    def _replace_model_client(self) -> None:
        if closing := self.model_client.retire():  # not closed at once: a reply may still be streaming through it
            self._retiring[closing] = self.model_client
            closing.add_done_callback(self._retiring.pop)
        self.model_client = ModelClient(self.agent.environment, self.agent.settings)

    async def _load_toolboxes(self) -> None:
        from workbench.toolbox.box import Toolbox

        agents = {_spec_name(agent): agent for agent in self.agent.walk()}
        for name in self.toolboxes.keys() - agents.keys():
            await self.toolboxes.pop(name).close()
        pythons = self._loaded_pythons = self._chosen_pythons()
        loads = []
        for name, agent in agents.items():
            toolbox = self.toolboxes.setdefault(name, Toolbox(agent, pythons[agent.name]))
            agreed = unconfined_import_mark(agent).exists()
            loads.append(toolbox.load(agent, pythons[agent.name], self._may_start, may_import_unconfined=agreed))
        await asyncio.gather(*loads)

    def _may_start(self, agent: Agent, server: ServerConfig) -> bool:
        return EVERY_TOOL in self.consent.approved or is_trusted(agent.folder, server)

    def _build_specs(self) -> None:
        specs: dict[str, AgentSpec] = {}
        self._add_spec(self.agent, DEFAULT_MODEL, specs)
        # An unchanged spec stays the same object, so later comparisons with it are instant.
        unchanged = {name: old for name, old in self.specs.items() if old == specs.get(name)}
        self.specs = specs | unchanged

    def _add_spec(self, agent: Agent, callers_model: str, specs: dict[str, AgentSpec]) -> AgentSpec:
        """Add the specs of an agent and of its sub-agents to `specs`, and return its own."""
        settings = agent.settings
        model = self._model or settings.model or callers_model
        toolbox = self.toolboxes.get(_spec_name(agent))
        tools = list(toolbox.tools) if toolbox else []
        tools += [_agent_tool(inner, self._add_spec(inner, model, specs)) for inner in agent.agents]
        tools += [Tool(definition=each, kind="server") for each in settings.server_tools]
        tools = [tool for tool in tools if any(fnmatchcase(tool.name, pattern) for pattern in settings.allow_tools)]
        tools += BuiltinTools(agent).list_tools()
        by_name: dict[str, Tool] = {}
        for tool in tools:
            overrides = settings.tools.get(tool.name)
            configured = structs.replace(tool, **overrides.given) if overrides else tool
            by_name.setdefault(tool.name, toolbox.with_sandbox(configured) if toolbox else configured)
        spec = AgentSpec(
            name=_spec_name(agent),
            model=model,
            prompt=agent.prompt,
            prompt_blank_lines=agent.prompt_blank_lines,
            skills=agent.skills,
            tools=tuple(by_name.values()),
            options=settings.request_options(model),
            betas=settings.betas,
        )
        specs[_spec_name(agent)] = storable(spec)  # so that it is sent just as it is recorded
        return specs[_spec_name(agent)]

    async def close(self) -> None:
        """End the tools' processes and close every connection.

        It finishes even if it is cancelled, as by a second signal, so that no server is left running.
        """
        clients = [self.model_client, *self._retiring.values()]
        for task in self._retiring:
            task.cancel()
        closing = asyncio.gather(
            *(toolbox.close() for toolbox in self.toolboxes.values()),
            *(client.close() for client in clients),
        )
        while not closing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _spec_name(agent: Agent) -> str:
    """An agent's name in sessions: the names of the tools that lead to it, or "" for the main agent."""
    return "/".join(safe_name(part) for part in agent.name.split("/")) if agent.name else ""


def _agent_tool(agent: Agent, spec: AgentSpec) -> Tool:
    """The tool through which a sub-agent is called."""
    task = {"type": "string", "minLength": 1, "description": "The whole task. The agent sees nothing else."}
    return Tool(
        definition=definition(safe_name(agent.folder.name), agent.description, {"task": task}, ["task"]),
        kind="agent",
        path=agent.path_prefix + (agent.scan.settings or agent.scan.prompt or ""),
        line=1,
        version=hashlib.sha256(msgspec.json.encode(spec)).hexdigest()[:12],
    )
