"""Today's agent, ready to run: its files as last saved, its tools' processes, and its models."""

import asyncio
import hashlib
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self

import msgspec
from msgspec import structs

from workbench.agent.files import MCP_FILE, Problem
from workbench.agent.folder import Agent, load_agent
from workbench.agent.mcp_config import Server, is_trusted, trust
from workbench.agent.skill_files import todays_text
from workbench.loop.consent import EVERY_TOOL, Consent
from workbench.loop.policy import Policy
from workbench.models.gateway import Gateway
from workbench.session.blocks import safe_name
from workbench.session.blueprint import DEFAULT_MODEL, Blueprint, Tool
from workbench.session.query import Query
from workbench.session.steps import Stop
from workbench.session.values import storable
from workbench.toolbox.box import Toolbox
from workbench.toolbox.builtin import LOAD_SKILL_TOOL, READ_RESULT_TOOL, definition

MCP_CONSENT = "mcp_consent"


class Bench:
    """Creating one only reads files. The first `refresh` imports the tools."""

    def __init__(self, folder: Path, model: str = "") -> None:
        self.agent = load_agent(folder)
        self.consent = Consent()
        self.breakpoints: list[Query] = []
        self.declined_servers: set[str] = set()  # the agent goes on without them
        self.gateway = Gateway(self.agent.environment, self.agent.settings)
        self.toolboxes: dict[str, Toolbox] = {}  # these two go by agent name
        self.blueprints: dict[str, Blueprint] = {}
        self.ready = False
        self._model = model
        self._retired_gateways: list[Gateway] = []
        self._refreshing = asyncio.Lock()
        self._compose()

    @property
    def folder(self) -> Path:
        return self.agent.folder

    @property
    def model(self) -> str:
        return self.blueprints[""].model

    def use_model(self, model: str) -> None:
        """Have every agent use this model. With "", each uses the one in its settings."""
        if model != self._model:
            self._model = model
            self._compose()

    def approve(self, options: Iterable[str]) -> None:
        """Take what `--approve` gave: tools, "all" or mcp:NAME, singly or with commas between."""
        self.consent.approved = {name.strip() for names in options for name in names.split(",")}
        for agent in self.agent.walk():
            for name, server in agent.servers.items():
                if f"mcp:{name}" in self.consent.approved:
                    trust(agent.folder, server)

    def agent_named(self, name: str) -> Agent:
        return next((agent for agent in self.agent.walk() if _key(agent) == name), self.agent)

    @property
    def problems(self) -> list[Problem]:
        found = [problem for agent in self.agent.walk() for problem in agent.problems]
        return found + [problem for toolbox in self.toolboxes.values() for problem in toolbox.problems]

    @property
    def servers_awaiting_consent(self) -> list[tuple[Agent, str, Server]]:
        return [
            (self.agent_named(agent_name), name, server)
            for agent_name, toolbox in self.toolboxes.items()
            for name, server in toolbox.awaiting_consent.items()
            if name not in self.declined_servers
        ]

    def policy(self) -> Policy:
        blocker = None
        for agent, name, server in self.servers_awaiting_consent[:1]:
            message = f"{agent.place}{MCP_FILE} wants to start the server {name}: {server}"
            blocker = Stop(reason=MCP_CONSENT, message=message)
        settings = self.agent.settings
        return Policy(
            self.blueprints,
            settings.limits,
            tuple(self.breakpoints),
            self.consent,
            blocker,
            read_skill_file=self.skill_file,
            options_for=None if self._model or settings.model else settings.request_options,
        )

    def skill_file(self, agent: str, file: str) -> str:
        return todays_text(self.agent_named(agent), self.blueprints.get(agent) or Blueprint(), file)

    async def refresh(self, *, force: bool = False) -> list[str]:
        """Catch up with the files, and return those that changed. Cheap when none has, so every action asks."""
        async with self._refreshing:
            if self.ready and not force and self.agent.listing.is_current():
                return []
            changed = self.reread()
            await self._load_toolboxes()
            self._compose()
            self.ready = True
            return changed

    def reread(self) -> list[str]:
        """The part of `refresh` that starts nothing. The tools stay as they were until the next `refresh`."""
        before = self.agent
        self.ready = False
        self.agent = load_agent(self.folder, before)
        if not self.gateway.suits(self.agent.environment, self.agent.settings):
            self._retired_gateways.append(self.gateway)  # a reply may still be streaming through it
            self.gateway = Gateway(self.agent.environment, self.agent.settings)
        self._compose()
        return sorted({path for path, _ in before.listing.stamps.items() ^ self.agent.listing.stamps.items()})

    async def _load_toolboxes(self) -> None:
        agents = {_key(agent): agent for agent in self.agent.walk()}
        for name in self.toolboxes.keys() - agents.keys():
            await self.toolboxes.pop(name).close()
        for name, agent in agents.items():
            self.toolboxes.setdefault(name, Toolbox(agent))
        await asyncio.gather(*(self.toolboxes[name].load(agent, self._may_start) for name, agent in agents.items()))

    def _may_start(self, agent: Agent, server: Server) -> bool:
        return EVERY_TOOL in self.consent.approved or is_trusted(agent.folder, server)

    def _compose(self) -> None:
        blueprints: dict[str, Blueprint] = {}
        self._add_blueprint(self.agent, DEFAULT_MODEL, blueprints)
        # An unchanged blueprint stays the same object, which keeps comparing it free.
        unchanged = {name: old for name, old in self.blueprints.items() if old == blueprints.get(name)}
        self.blueprints = blueprints | unchanged

    def _add_blueprint(self, agent: Agent, callers_model: str, blueprints: dict[str, Blueprint]) -> Blueprint:
        settings = agent.settings
        model = self._model or settings.model or callers_model
        toolbox = self.toolboxes.get(_key(agent))
        tools = list(toolbox.tools) if toolbox else []
        tools += [_agent_tool(inner, self._add_blueprint(inner, model, blueprints)) for inner in agent.agents]
        tools += [Tool(definition=each, kind="server") for each in settings.server_tools]
        tools = [tool for tool in tools if any(fnmatchcase(tool.name, pattern) for pattern in settings.allow_tools)]
        tools += [LOAD_SKILL_TOOL] * any(skill.mode == "on-demand" for skill in agent.skills)
        tools += [READ_RESULT_TOOL] * settings.read_result
        by_name: dict[str, Tool] = {}
        for tool in tools:
            own = settings.tools.get(tool.name)
            by_name.setdefault(tool.name, structs.replace(tool, **own.given) if own else tool)
        blueprint = Blueprint(
            name=_key(agent),
            model=model,
            prompt=agent.prompt,
            skills=agent.skills,
            tools=tuple(by_name.values()),
            options=settings.request_options(model),
            betas=settings.betas,
        )
        blueprints[_key(agent)] = storable(blueprint)  # so that it is sent just as it is recorded
        return blueprints[_key(agent)]

    async def close(self) -> None:
        """A cancel meanwhile, such as a second signal, must not leave a server half ended."""
        closing = asyncio.gather(
            *(toolbox.close() for toolbox in self.toolboxes.values()),
            *(gateway.close() for gateway in (self.gateway, *self._retired_gateways)),
        )
        while not closing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.shield(closing)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _key(agent: Agent) -> str:
    """An agent goes by the names of the tools that lead to it."""
    return "/".join(safe_name(part) for part in agent.name.split("/")) if agent.name else ""


def _agent_tool(agent: Agent, blueprint: Blueprint) -> Tool:
    task = {"type": "string", "minLength": 1, "description": "The whole task. The agent sees nothing else."}
    return Tool(
        definition=definition(safe_name(agent.folder.name), agent.description, {"task": task}, ["task"]),
        kind="agent",
        path=agent.place + (agent.listing.settings or agent.listing.prompt or ""),
        line=1,
        version=hashlib.sha256(msgspec.json.encode(blueprint)).hexdigest()[:12],
    )
