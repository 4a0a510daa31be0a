"""An agent, read from its folder. Reading runs none of its code."""

import os
from collections import ChainMap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from msgspec import structs

from workbench.agent.environment import Environment, parse_env, without_credentials
from workbench.agent.files import MAX_AGENT_DEPTH, BrokenFile, FolderScan, Problem, Stamp, read_text
from workbench.agent.mcp_config import ServerConfig, parse_servers
from workbench.agent.settings import Settings
from workbench.agent.skills import first_paragraph, parse_skill
from workbench.agent.toml import parse_toml
from workbench.errors import InputError
from workbench.session.spec import Skill
from workbench.util.redaction import Masker

T = TypeVar("T")


class _Version(NamedTuple):
    stamp: Stamp
    text: str
    value: Any


@dataclass(frozen=True)
class Agent:
    name: str  # "" for the main agent; "billing/ledger" for a sub-agent's sub-agent
    folder: Path
    place: str  # its folder as seen from the main agent's, such as "agents/billing/"
    scan: FolderScan
    settings: Settings
    environment: Environment = field(repr=False)
    env_files: tuple[Environment, ...] = field(repr=False)  # its own and its callers', overridden values too
    prompt: str
    skills: tuple[Skill, ...]
    sources: dict[str, str]  # the text of each Python file under tools/
    servers: dict[str, ServerConfig]
    agents: tuple["Agent", ...]
    problems: tuple[Problem, ...]  # in its own files, by their path from the main agent's folder
    parsed: dict[str, _Version] = field(repr=False)  # each file's last good version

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
        """One of its files as it was read. Empty for one that is broken."""
        version = self.parsed.get(path)
        return version.text if version and version.stamp == self.scan.stamps[path] else ""

    def walk(self) -> Iterator["Agent"]:
        yield self
        for agent in self.agents:
            yield from agent.walk()


def load_agent(folder: Path, previous: Agent | None = None) -> Agent:
    """Read a folder. A broken file becomes a problem, and its version in `previous` stays in force."""
    if not folder.is_dir():
        raise InputError(f"There is no agent folder {folder}.")
    return _load(FolderScan(folder.resolve()), "", "", (), previous)


class _Reader:
    def __init__(self, scan: FolderScan, previous: Agent | None) -> None:
        self.scan = scan
        self.earlier = previous.parsed if previous else {}
        self.parsed: dict[str, _Version] = {}
        self.problems: list[Problem] = []

    def read(self, path: str | None, parse: Callable[[str, str], T], default: T, *, fatal: bool = True) -> T:
        if path is None:
            return default
        stamp = self.scan.stamps[path]
        entry = self.earlier.get(path)
        if entry is None or entry.stamp != stamp:
            try:
                text = read_text(self.scan.folder, path)
                entry = _Version(stamp, text, parse(text, path))
            except BrokenFile as error:
                self.problems.append(structs.replace(error.problem, fatal=fatal))
        if entry is None:
            return default
        self.parsed[path] = entry
        value: T = entry.value
        return value


def _load(scan: FolderScan, name: str, place: str, outer: tuple[Environment, ...], previous: Agent | None) -> Agent:
    reader = _Reader(scan, previous)
    settings = reader.read(scan.settings, lambda text, path: parse_toml(text, path, Settings), Settings())
    no_variables: dict[str, str] = {}
    env_files = (*outer, reader.read(scan.env, parse_env, no_variables))
    environment = dict(ChainMap(_not_blank(os.environ), *map(dict, reversed(env_files)), dict(os.environ)))
    prompt = reader.read(scan.prompt, lambda text, _: text.strip(), "")
    skills = _skills(reader, settings)
    sources = {path: reader.read(path, lambda text, _: text, "") for path in scan.tools}
    no_servers: dict[str, ServerConfig] = {}
    servers = reader.read(scan.mcp, parse_servers, no_servers)
    reader.problems += [Problem(path, 1, f"sub-agents nest at most {MAX_AGENT_DEPTH} deep") for path in scan.too_deep]

    earlier = {agent.place: agent for agent in previous.agents} if previous else {}
    agents = []
    for path, inner in scan.agents.items():
        inner_name, inner_place = f"{name}/{inner.folder.name}".removeprefix("/"), f"{place}{path}/"
        agents.append(_load(inner, inner_name, inner_place, env_files, earlier.get(inner_place)))
    return Agent(
        name=name,
        folder=scan.folder,
        place=place,
        scan=scan,
        settings=settings,
        environment=environment,
        env_files=env_files,
        prompt=prompt,
        skills=skills,
        sources=sources,
        servers=servers,
        agents=tuple(agents),
        problems=tuple(structs.replace(problem, path=place + problem.path) for problem in reader.problems),
        parsed=reader.parsed,
    )


def _not_blank(environment: Environment) -> dict[str, str]:
    return {name: value for name, value in environment.items() if value}


def _skills(reader: _Reader, settings: Settings) -> tuple[Skill, ...]:
    skills: dict[str, Skill] = {}
    for path in reader.scan.skills:
        skill: Skill | None = reader.read(path, lambda text, path: parse_skill(path, text), None, fatal=False)
        if skill is None:
            continue
        if first := skills.get(skill.name):
            if first.text != skill.text:  # one skill is often linked into several of the folders
                reader.problems.append(Problem(path, 1, f"not loaded: {first.path} is also named {skill.name}"))
        elif (mode := settings.skills.get(skill.name, skill.mode)) != skill.mode:
            skills[skill.name] = structs.replace(skill, mode=mode)
        else:
            skills[skill.name] = skill
    return tuple(skills.values())
