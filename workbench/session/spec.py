"""An agent as plain data: all that a request needs besides the conversation."""

from functools import cached_property
from typing import Literal

from msgspec import Struct, field

from workbench.session.known_tools import READS, WRITES
from workbench.session.spans import Splice
from workbench.util.json_fields import Json

SkillMode = Literal["always", "on-demand", "off"]
# "server" runs at the API. "external" is known from a transcript and has no implementation here.
ToolKind = Literal["python", "mcp", "agent", "builtin", "server", "external"]

DEFAULT_MODEL = "claude-sonnet-5-6"
DEFAULT_MAX_TOKENS = 16_000
RESPONSES_PREFIX = "openai-responses:"
OPENAI_PREFIXES = ("openai:", RESPONSES_PREFIX)
LOAD_SKILL = "load_skill"
READ_RESULT = "read_result"
MAX_RESULT_CHARS = 100_000
NOTE_MARK = "[Note]"  # begins whatever the workbench itself says to a model
CATALOGUE_HEADING = f"# Available skills\n\nWhen a task matches one of these, call `{LOAD_SKILL}` with its name first."


def model_name(model: str) -> str:
    """A model's name as its server knows it, without the prefix that chooses the API."""
    return model.partition(":")[2] if model.startswith(OPENAI_PREFIXES) else model


class Skill(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A SKILL.md file, and how the agent is given it."""

    name: str
    description: str
    mode: SkillMode
    path: str  # relative to the agent folder
    header: str = ""  # the frontmatter, so that header + body is the file's text without outer blank space
    body: str
    blank_lines: int = 0  # before the header or the body

    @property
    def source(self) -> str:
        """`text` on the lines that it has in the file."""
        return "\n" * self.blank_lines + self.text

    @property
    def text(self) -> str:
        """The whole file."""
        return self.header + self.body


class Tool(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A tool's definition for the model, where it is implemented, and its settings."""

    definition: Json  # as the API takes it
    kind: ToolKind = "python"
    path: str = ""
    line: int = 0
    version: str = ""  # a hash of its files: a recorded read is reused only while this holds
    read_only: bool = False
    untrusted: bool = False  # its results are fenced as data from outside
    timeout: float = 60
    retries: int = 2
    max_result_chars: int = MAX_RESULT_CHARS
    ttl: float = 0  # seconds until the model is told that a result is stale; 0 for never
    cache_ttl: float = 0  # seconds for which an equal call reuses a result; 0 for no cache
    requires: tuple[str, ...] = ()  # tools that must have succeeded before it
    dry_run: str = ""  # the function that checks a call and previews it
    sandbox: bool = False  # it runs confined, on a private copy of the agent folder
    lacks_sandbox: bool = False  # it should run confined, and this machine has no sandbox
    server_instructions: str = ""  # what its MCP server wants a model to know, as a section of the system prompt

    @property
    def name(self) -> str:
        return str(self.definition.get("name", ""))

    @property
    def description(self) -> str:
        return str(self.definition.get("description", ""))

    @property
    def schema(self) -> Json:
        """The JSON schema of its arguments."""
        schema: Json = self.definition.get("input_schema", {})
        return schema

    @property
    def writes(self) -> bool:
        """Whether a call may change things. A sub-agent's writes are its own calls, so it is not one itself."""
        if self.kind == "external" and self.name in READS:
            return False
        return not self.read_only and self.kind != "agent"

    @property
    def assumed_to_write(self) -> bool:
        """Whether it counts as a write only because it is another program's tool, of which nothing is known."""
        return self.kind == "external" and self.writes and self.name not in WRITES

    @property
    def needs_consent(self) -> bool:
        """Whether a call may change the real world."""
        return self.writes and not self.sandbox


class AgentSpec(Struct, frozen=True, kw_only=True, omit_defaults=True, dict=True):
    """One version of an agent: its model, prompt, skills, tools and request options."""

    name: str = ""  # of a sub-agent, such as "billing" or "billing/ledger"
    model: str = DEFAULT_MODEL
    prompt: str | list[Json] = ""  # a list only where another program sent blocks
    prompt_blank_lines: int = 0  # before the prompt, in its file
    skills: tuple[Skill, ...] = ()
    tools: tuple[Tool, ...] = ()
    splices: tuple[Splice, ...] = ()  # the text that is sent in place of spans whose files have changed
    skill_files: dict[str, str] = {}  # only in format 1, in place of splices
    options: Json = {}  # the other fields of a request body: max_tokens, thinking, cache_control...
    betas: tuple[str, ...] = ()
    # Whether it is another program's agent, seen in a transcript or under attach, and not read from a folder.
    external: bool = field(default=False, name="foreign")
    as_sent: bool = False  # its requests are built on the ones that the other program sent, where those are recorded

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools}

    @cached_property
    def skills_by_name(self) -> dict[str, Skill]:
        return {skill.name: skill for skill in self.skills}

    def skill_of(self, file: str) -> Skill | None:
        """Return the skill that a "skill/file" belongs to."""
        return next((skill for skill in self.skills if file.startswith(f"{skill.name}/")), None)

    @property
    def server_instructions(self) -> list[str]:
        """Those of its tools' MCP servers, each once."""
        return list(dict.fromkeys(tool.server_instructions for tool in self.tools if tool.server_instructions))

    @cached_property
    def system(self) -> str | list[Json]:
        """The system prompt as sent: the prompt, the servers' instructions, the always-on skills and the catalogue."""
        sections = [*self.server_instructions, *(skill.body for skill in self.skills if skill.mode == "always")]
        on_demand = [skill for skill in self.skills if skill.mode == "on-demand"]
        if on_demand:
            lines = [f"- {skill.name}: {' '.join(skill.description.split())}" for skill in on_demand]
            sections.append("\n".join([CATALOGUE_HEADING, "", *lines]))
        if isinstance(self.prompt, list):
            return self.prompt + [{"type": "text", "text": text} for text in sections if text.strip()]
        return "\n\n".join(text for text in [self.prompt, *sections] if text.strip())


def default_options(model: str) -> Json:
    """Only the Messages API needs a limit. Elsewhere one can overrun a small context window, or a quota."""
    return {} if model.startswith(OPENAI_PREFIXES) else {"max_tokens": DEFAULT_MAX_TOKENS}
