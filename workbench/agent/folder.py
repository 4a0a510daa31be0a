"""An agent, read from its folder. Reading runs none of its code."""

import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import structs

from workbench.agent.credentials import CredentialCheck
from workbench.agent.env_file import Assignments, expand, parse_env
from workbench.agent.environment import Environment, with_process_environment, without_credentials
from workbench.agent.files import MAX_AGENT_DEPTH, BrokenFile, FolderScan, Problem, Stamp, read_text
from workbench.agent.frontmatter import blank_lines_before
from workbench.agent.links import LinkCheck
from workbench.agent.mcp_config import ServerConfig, ServerFile, parse_servers
from workbench.agent.misnamed import misnamed_files
from workbench.agent.settings import Settings
from workbench.agent.skills import first_paragraph, parse_skill
from workbench.agent.toml import parse_toml
from workbench.agent.trust import TrustGate, TrustRequest
from workbench.errors import InputError
from workbench.session.spec import Skill
from workbench.util.redaction import Masker

T = TypeVar("T")


class _ParsedFile(NamedTuple):
    stamp: Stamp
    text: str
    value: Any


@dataclass(frozen=True)
class Agent:
    """One agent's files, as they were when it was loaded.

    Whatever one of its `trust_requests` asks about is left out, as if the folder did not have it.
    """

    name: str  # "" for the main agent; "billing/ledger" for a sub-agent's sub-agent
    folder: Path
    path_prefix: str  # the prefix that makes its paths relative to the opened folder: "", or such as "agents/billing/"
    scan: FolderScan
    settings: Settings
    environment: Environment = field(repr=False)  # the variables in effect: the process's, over those of .env
    env_files: tuple[Environment, ...] = field(repr=False)  # all that its own and its callers' .env files set
    prompt: str
    prompt_blank_lines: int  # before it, in its file
    skills: tuple[Skill, ...]
    tool_files: dict[str, str]  # the text of each Python file under tools/
    servers: dict[str, ServerConfig]
    agents: tuple["Agent", ...]
    problems: tuple[Problem, ...]  # in its own files, by their path from the main agent's folder
    trust_requests: tuple[TrustRequest, ...]  # its variables and links that the user has not agreed to
    withheld: frozenset[str]  # the files that were not read, because they are behind such a link
    parsed: dict[str, _ParsedFile] = field(repr=False)  # each file's last good version

    @property
    def description(self) -> str:
        return self.settings.description or first_paragraph(self.prompt)

    @property
    def variables(self) -> list[Environment]:
        """Every set of variables that may hold a secret which its tools could come across."""
        servers = ({k: v for k, v in server.env.items() if "${" not in v} for server in self.servers.values())
        return [*servers, *(file for agent in self.walk() for file in agent.env_files), self.environment]

    @cached_property
    def masker(self) -> Masker:
        return Masker(*self.variables)

    def masked(self, text: str) -> str:
        return self.masker.text(text) if self.settings.mask_secrets else text

    def without_credentials(self, value: T) -> T:
        """A copy of text or JSON that a person typed, with the models' own keys masked."""
        return cast(T, without_credentials(value, *self.variables))

    def text(self, path: str) -> str:
        """One of its files as it was read. Empty for one that is broken or withheld."""
        version = self.parsed.get(path)
        return version.text if version and version.stamp == self.scan.stamps[path] else ""

    def walk(self) -> Iterator["Agent"]:
        """This agent, and every sub-agent below it."""
        yield self
        for agent in self.agents:
            yield from agent.walk()


def load_agent(folder: Path, previous: Agent | None = None) -> Agent:
    """Read a folder. A broken file becomes a problem, and its last good version in `previous` is kept."""
    if not folder.is_dir():
        raise InputError(f"There is no agent folder {folder}.")
    opened = folder.resolve()
    scan = previous.scan.again() if previous and previous.scan.folder == opened else FolderScan(opened)
    return _load(scan, _Context(opened, readable=(opened,), variables={}), previous)


class _Context(NamedTuple):
    """Where an agent sits in the opened folder, and what it inherits from the agents that call it."""

    opened_folder: Path
    readable: tuple[Path, ...]  # the directories that its links may lead to without a question
    variables: Environment  # those of its callers' .env files that are allowed to take effect
    env_files: tuple[Environment, ...] = ()
    name: str = ""
    path_prefix: str = ""
    sandbox: bool = False  # its caller's setting


class _Reader:
    """Reads one agent's files, and parses again only those that changed since its previous load."""

    def __init__(self, scan: FolderScan, links: LinkCheck, previous: Agent | None) -> None:
        self.scan = scan
        self.parsed: dict[str, _ParsedFile] = {}
        self.problems: list[Problem] = []
        self.withheld: set[str] = set()
        self._links = links
        self._previous = previous.parsed if previous else {}

    def read(self, path: str | None, parse: Callable[[str, str], T], default: T, *, fatal: bool = True) -> T:
        """`parse(text, path)` of a file. `default` if it is missing, is withheld, or has never been valid."""
        if path is None:
            return default
        if not self._links.allows(path):
            self.withheld.add(path)
            return default
        stamp = self.scan.stamps[path]
        entry = self._previous.get(path)
        if entry is None or entry.stamp != stamp:
            try:
                text = read_text(self.scan.folder, path)
                entry = _ParsedFile(stamp, text, parse(text, path))
            except BrokenFile as error:
                self.problems.append(structs.replace(error.problem, fatal=fatal))
        if entry is None:
            return default
        self.parsed[path] = entry
        value: T = entry.value
        return value


def _load(scan: FolderScan, context: _Context, previous: Agent | None) -> Agent:
    gate = TrustGate(context.opened_folder, context.path_prefix)
    links = LinkCheck(gate, scan, context.readable)
    reader = _Reader(scan, links, previous)
    no_assignments: Assignments = ()

    settings = _read_settings(reader, context)
    env_file = expand(reader.read(scan.env, parse_env, no_assignments))
    prompt = reader.read(scan.prompt, lambda text, _: text.rstrip(), "")
    skills = _read_skills(reader, settings)
    servers, server_problems = reader.read(scan.mcp, parse_servers, ServerFile({}))
    reader.problems += server_problems
    # A file that is started as a server gives its tools that way, and is not imported as well.
    started = {word.removeprefix("./") for server in servers.values() for word in (server.command, *server.args)}
    tool_paths = [path for path in scan.tools if path not in started and links.allows(path)]
    tool_files = {path: reader.read(path, lambda text, _: text, "") for path in tool_paths}
    reader.problems += [Problem(path, 1, f"sub-agents nest at most {MAX_AGENT_DEPTH} deep") for path in scan.too_deep]
    reader.problems += misnamed_files(scan, (file.text for file in reader.parsed.values()))

    env_file_is_outside = scan.env is not None and links.leads_out(scan.env)
    credentials = CredentialCheck(gate, env_file, context.variables, servers, env_file_is_outside=env_file_is_outside)
    variables = {**context.variables, **credentials.allowed_variables()}
    settings = structs.replace(settings, pass_env=credentials.allowed_pass_env(settings.pass_env))
    env_files = (*context.env_files, {name: value.expanded for name, value in env_file.items()})

    inherited = context._replace(variables=variables, env_files=env_files, sandbox=settings.sandbox)
    agents = _load_sub_agents(scan, inherited, links, previous)
    return Agent(
        name=context.name,
        folder=scan.folder,
        path_prefix=context.path_prefix,
        scan=scan,
        settings=settings,
        environment=with_process_environment(variables),
        env_files=env_files,
        prompt=prompt.lstrip(),
        prompt_blank_lines=blank_lines_before(prompt),
        skills=skills,
        tool_files=tool_files,
        servers=servers,
        agents=agents,
        problems=tuple(
            structs.replace(problem, path=context.path_prefix + problem.path) for problem in reader.problems
        ),
        trust_requests=tuple(gate.requests.values()),
        withheld=frozenset(reader.withheld),
        parsed=reader.parsed,
    )


def _load_sub_agents(scan: FolderScan, caller: _Context, links: LinkCheck, previous: Agent | None) -> tuple[Agent, ...]:
    previous_by_prefix = {agent.path_prefix: agent for agent in previous.agents} if previous else {}
    agents = []
    for path, inner in scan.agents.items():
        if not links.allows(path):
            continue
        context = caller._replace(
            name=f"{caller.name}/{inner.folder.name}".removeprefix("/"),
            path_prefix=f"{caller.path_prefix}{path}/",
            readable=links.readable_from(path),
        )
        agents.append(_load(inner, context, previous_by_prefix.get(context.path_prefix)))
    return tuple(agents)


def _read_settings(reader: _Reader, context: _Context) -> Settings:
    """The settings. By default an agent has its caller's `sandbox`, and a folder of skills every built-in tool."""
    path = reader.scan.settings
    settings = reader.read(path, lambda text, path: parse_toml(text, path, Settings), Settings())

    def is_given(key: str) -> bool:
        return path in reader.parsed and key in tomllib.loads(reader.parsed[path].text)

    if context.sandbox and not is_given("sandbox"):
        settings = structs.replace(settings, sandbox=True)
    if reader.scan.needs_builtin_tools and not is_given("builtin_tools"):
        settings = structs.replace(settings, builtin_tools=("bash", "read", "write", "edit"))
    return settings


def _read_skills(reader: _Reader, settings: Settings) -> tuple[Skill, ...]:
    """The skills, in the modes that the settings give them. Of two with one name, the first is kept."""
    skills: dict[str, Skill] = {}

    def parse(text: str, path: str) -> Skill | None:
        return parse_skill(path, text, reader.scan.folder.name)

    for path in reader.scan.skills:
        skill = reader.read(path, parse, None, fatal=path == reader.scan.own_skill)
        if skill is None:
            continue
        if first := skills.get(skill.name):
            if first.text != skill.text:  # one skill is often linked into several of the folders
                reader.problems.append(Problem(path, 1, f"not loaded: {first.path} is also named {skill.name}"))
            continue
        mode = settings.skills.get(skill.name, skill.mode)
        skills[skill.name] = skill if mode == skill.mode else structs.replace(skill, mode=mode)
    return tuple(skills.values())
