"""The immutable steps that a session is made of. Their fields are the file format."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field, structs

from workbench.session.spec import LOAD_SKILL, AgentSpec
from workbench.util.json_fields import Json, as_dict, as_text

# A "simulated" message was written by a model that plays the user.
Origin = Literal["live", "recorded", "edited", "cached", "simulated"]
# How a call got its result. Only an "answered" result came from the tool, so no other is ever reused.
Outcome = Literal["answered", "rejected", "denied", "interrupted"]
Content = str | list[Json]
WireFormatName = Literal["messages", "chat", "responses"]

GuardName = Literal["model_calls", "repeats", "cycles", "seconds", "tokens", "cost"]
StopReason = Literal[
    GuardName,
    # The run waits for the user.
    "breakpoint",
    "approval",
    "may_have_run",  # a write was started, and no result came
    "unimplemented",  # the tool is known only from a transcript
    "unrecoverable",  # a tool asked for a person's help
    "mcp_consent",
    "trust",  # the folder asks for something that the user has not agreed to
    "recording_ended",
    "answer_mismatch",  # the next recorded message does not fit what the agent now asks
    "user_ended",  # the simulated user ended the conversation before the recording did
    "no_user",  # the simulated user could not go on
    "cancelled",
    # The model's reply was cut short.
    "max_tokens",
    "refusal",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
    # The request failed.
    "api_error",
    "prompt_too_long",
    "thinking_rejected",  # no thinking from before this stop is sent again
    "container_expired",  # the code execution container from before this stop is not named again
    # Under attach: the program was given the edited reply before this stop.
    "released",
    # A cause that only the API or another program knows. `Stop.detail` has its name.
    "other",
]
_STOP_REASONS: dict[str, StopReason] = {reason: reason for reason in get_args(StopReason)}

LATEST_TIME = 2**33  # the year 2242; later times overflow clocks and trace formats
THINKING_TYPES = ("thinking", "redacted_thinking")  # not a set: a damaged block's type may be unhashable
_FILE_TYPES = ("image", "document")
# The values of `Reply.stop_reason` that leave a reply whole. After a continuing one, the model is asked to go on.
FINAL_STOPS = frozenset({"end_turn", "stop_sequence", "tool_use"})
CONTINUING_STOPS = frozenset({"pause_turn", "compaction"})
MISSING_CALL = "missing_tool_call"  # in place of "tool_use", for a reply that says so and holds no call

canonical = msgspec.json.Encoder(order="sorted").encode  # JSON with sorted keys, so that equal values give equal bytes


def _int_if_whole(number: str) -> int | float:
    if number.endswith(".0"):
        return int(number.removesuffix(".0"))
    return float(number)


_decode_whole_floats_as_ints = msgspec.json.Decoder(float_hook=_int_if_whole).decode


def call_key(name: str, arguments: Any) -> bytes:
    """The `Call.key` of a call with these arguments."""
    key = canonical([name, arguments])
    return canonical(_decode_whole_floats_as_ints(key)) if b".0" in key else key


def text_blocks(text: str) -> list[Json]:
    """Return content that consists of one text block."""
    return [{"type": "text", "text": text}]


def text_of(content: Content) -> str:
    """Return content as readable text, with a placeholder such as "[image]" for each block that is not text."""
    if isinstance(content, str):
        return content
    if len(content) == 1 and content[0].get("type") == "text":  # as most messages are
        return str(content[0].get("text", ""))
    parts = []
    for block in content:
        kind = block.get("type")
        parts.append(str(block.get("text", "")) if kind == "text" else f"[{kind}]")
    return "\n".join(parts)


class Endpoint(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a request went, and in which form. With the steps before it, that gives the request as it was sent."""

    format: WireFormatName = "messages"
    server: str = ""  # a hash of the base URL
    quirks: tuple[str, ...] = ()  # how the request was adjusted to what this server takes


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower, gc=False):
    """One event in a session. `Session.add` fills in `id`, `parent`, `number` and, unless it is given, `at`."""

    numbered: ClassVar[bool] = False  # messages, replies and results have a number of their own

    id: int = 0
    parent: int = 0  # 0 is the root
    number: int = 0  # shown in the history: how many numbered steps the path holds up to here
    at: Annotated[float, Meta(ge=0, le=LATEST_TIME)] = 0  # Unix time
    origin: Origin = "live"
    source: int = 0  # the step that this one edits or reuses
    # A sub-agent's steps lie on the caller's path, between its call and the result. Their scope is the
    # caller's plus "/" and the call's index, so forks, budgets and resuming need no special case.
    scope: Annotated[str, Meta(max_length=200)] = ""

    @property
    def depth(self) -> int:
        """How many sub-agents deep the step is: 0 for the main agent."""
        return self.scope.count("/")


class MessageFile(Struct, frozen=True):
    """An image or a document that goes with a user's message."""

    name: str  # empty if it is not known
    block: Json

    @property
    def data(self) -> str:
        """Its text, or its bytes in base64. Empty if the block only refers to them."""
        return as_text(as_dict(self.block.get("source")).get("data"))

    @property
    def is_text(self) -> bool:
        return as_dict(self.block.get("source")).get("type") == "text"

    @property
    def label(self) -> str:
        """Its name, kind and size, as in "receipt.png (image, 12 kB)"."""
        source = as_dict(self.block.get("source"))
        kind = str(self.block["type"])
        size = len(self.data) * 3 // 4
        if self.is_text:
            kind, size = "text", len(self.data.encode())
        elif source.get("media_type") == "application/pdf":
            kind = "PDF"
        about = f"{kind}, {math.ceil(size / 1000):,} kB" if size else kind
        return f"{self.name} ({about})" if self.name else about


class User(Step, frozen=True, kw_only=True):
    """A message from the user or, in a sub-agent's scope, from its caller."""

    numbered = True

    content: list[Json]
    file_names: tuple[str, ...] = ()  # of its images and documents in order, since an image block has no name

    @classmethod
    def of(cls, text: str, files: Sequence[MessageFile] = (), origin: Origin = "live") -> "User":
        """Make a message of a text and the files that go with it."""
        content = text_blocks(text) + [file.block for file in files]
        return cls(content=content, file_names=tuple(file.name for file in files), origin=origin)

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def words(self) -> str:
        """Its text, without a placeholder for each file."""
        return text_of([block for block in self.content if block.get("type") not in _FILE_TYPES])

    @property
    def files(self) -> list[MessageFile]:
        names = iter(self.file_names)
        blocks = [block for block in self.content if block.get("type") in _FILE_TYPES]
        return [MessageFile(next(names, as_text(block.get("title"))), block) for block in blocks]

    @property
    def headline(self) -> str:
        """The start of the message on one line, for titles."""
        return " ".join((self.words or self.text)[:500].split())


class Notice(Step, frozen=True, kw_only=True):
    """Text for the model that no person typed: a stale-result flag, a hook's output, a summary."""

    content: list[Json]
    restarts: bool = False  # a compaction summary: nothing before it is sent
    stale: tuple[int, ...] = ()  # the results that it flags as past their ttl
    revises: int = 0  # the id of an earlier step that is sent with this content from here on, or with none left out

    @property
    def text(self) -> str:
        return text_of(self.content)


class Reply(Step, frozen=True, kw_only=True):
    """One response of the model."""

    numbered = True

    content: list[Json]
    stop_reason: str
    stop_details: Json | None = None
    model: str = ""
    usage: Json = {}  # empty on an edit or a reuse, so that spend is counted once
    cost: float | None = None  # dollars; None where no price is known
    seconds: float = 0
    retries: tuple[str, ...] = ()  # why each earlier attempt failed
    container: str = ""  # the code execution container that later requests must name
    prefix: str = ""  # a hash of the request that it answered, to which its thinking is bound
    dropped: tuple[str, ...] = ()  # prefixes of the replies whose thinking that request was the first to leave out
    tell: str = ""  # a note sent after its results, which tells the model that a person changed its call
    endpoint: Endpoint | None = None  # None if no server was asked, or it is not known which
    native: list[Json] = []  # in OpenAI's formats: the server's own message or items, which go back to it alone
    estimated_tokens: int = 0  # of the request and the reply, if the server gave no usage
    wire: Json | None = None  # an attached program's exact HTTP request and response: a stored `Wire`

    @property
    def text(self) -> str:
        """Its text blocks joined, without thinking or calls."""
        text = ""
        for block in self.content:
            if block.get("type") == "text":
                text += str(block.get("text", ""))
        return text

    @property
    def complete(self) -> bool:
        """Whether the model finished it, as opposed to being cut off or refusing."""
        return self.stop_reason in FINAL_STOPS or self.stop_reason in CONTINUING_STOPS

    @property
    def calls(self) -> list["Call"]:
        """Its tool calls. A reply that was cut off has none, since their arguments may be incomplete."""
        calls: list[Call] = []
        for block in self.content:
            if block.get("type") == "tool_use" and self.complete:
                calls.append(
                    Call(self, len(calls), str(block.get("id")), str(block.get("name")), block.get("input", {}))
                )
        return calls


class SandboxFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A file that a call created, changed or deleted in the sandbox."""

    path: str  # relative to the sandbox's copy of the agent folder
    change: Literal["created", "changed", "deleted"]
    size: int = 0
    diff: str = ""  # unified, without its two header lines. Empty for a binary or a huge file
    data: str | None = None  # its new bytes in base64. None if it was deleted, or is too large to keep
    masked: bool = False  # a secret in it was replaced with a label


class Result(Step, frozen=True, kw_only=True):
    """The answer to one tool call."""

    numbered = True

    index: int = 0  # which call of the last reply in its scope. Not an id: those repeat in real transcripts
    content: Content
    is_error: bool = False
    outcome: Outcome = "answered"
    output: str = ""  # what the tool printed
    traceback: str = ""
    seconds: float = 0
    retries: tuple[str, ...] = ()
    version: str = ""  # `Tool.version` when it ran
    untrusted: bool = False
    skill_files: dict[str, str] = {}  # only in format 1, in place of spans: each file's text by "skill/file"
    # Text like "[masked: x]" that the tool itself returned, and that hides nothing.
    literal_labels: tuple[str, ...] = ()
    state_notes: tuple[str, ...] = ()  # each names a write because of which this may not be the run's true answer
    files: tuple[SandboxFile, ...] = ()
    ran_files: dict[str, str] = {}  # by path: a hash of each script or module that it ran and `version` does not cover

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def lacked_package(self) -> bool:
        """Whether the tool failed because a package is not installed in its Python."""
        return self.is_error and self.text.startswith('{"error": "missing_package"')


class Setup(Step, frozen=True, kw_only=True):
    """Records the agent that is in force from here on, in this scope."""

    spec: AgentSpec = field(name="blueprint")
    folder: str = ""  # the agent's folder. It is compared and shown, but never opened
    spliced: bool = False  # newer text reaches its requests through splices alone, which is not so in format 1
    # On the first setup of an imported run: its record's own plain fields, such as a task's id or a reward.
    meta: dict[str, str | int | float | bool] = {}


class Start(Step, frozen=True, kw_only=True):
    """Records that a write is about to run. Until its result follows, the write counts as "may have run"."""

    index: int = 0
    consent: str  # who allowed it, for the audit log


class Stop(Step, frozen=True, kw_only=True):
    """Records that the run halted here. Continuing from a stop acknowledges it."""

    reason: StopReason
    detail: str = ""  # the name of an "other" reason
    message: str
    failed: bool = False
    index: int | None = None  # the call that it stopped before
    partial: str = ""  # what a cut stream or an ended tool had produced
    wire: Json | None = None  # as on a reply, for a request that failed or whose response was edited

    @classmethod
    def from_code(cls, code: str, **fields: Any) -> "Stop":
        """Make a stop from the name of a cause. A name that is not a `StopReason` becomes "other", with that detail."""
        if code in _STOP_REASONS:
            return cls(reason=_STOP_REASONS[code], **fields)
        return structs.replace(cls(reason="other", **fields), detail=code)

    @property
    def code(self) -> str:
        """The name of the cause, to show and to count by."""
        return self.detail or self.reason


class Fork(Step, frozen=True, kw_only=True):
    """The first step of every branch but the trunk."""

    left: int = 0  # the tip of the branch that it forked from, whose results it reuses
    label: str = ""
    tools: Literal["recorded", "live"] = "recorded"  # whether calls reuse recorded results
    model: Literal["recorded", "live"] = "live"  # whether recorded replies stand in for the model
    resend: bool = False  # send the later user messages of the old branch in turn
    sample: bool = False  # one of an experiment's many samples, which lists of branches show as a group
    cache_prompt: bool = False  # mark the prompt and tools for the cache, since other runs share them
    shorten: int = 0  # results up to this step number are sent cut short


class Call(Struct, frozen=True, gc=False):
    """One `tool_use` block of a reply."""

    reply: Reply
    index: int
    id: str
    name: str
    input: Any

    @property
    def key(self) -> bytes:
        """A value that is equal for calls of the same tool with the same arguments. As in JSON, 5 equals 5.0."""
        return call_key(self.name, self.input)

    @property
    def skill_file(self) -> str | None:
        """For a `load_skill` call that asks for one of a skill's other files, that file as "skill/file"."""
        if self.name == LOAD_SKILL and isinstance(self.input, dict) and self.input.get("file"):
            return f"{self.input.get('name')}/{self.input['file']}"
        return None

    @property
    def place(self) -> tuple[int, int]:
        """The reply's id and the call's index, which identify this call within its session."""
        return self.reply.id, self.index

    @property
    def scope(self) -> str:
        return self.reply.scope

    @property
    def inner_scope(self) -> str:
        """The scope of the sub-agent that answers this call, if one does."""
        return f"{self.scope}/{self.index}"
