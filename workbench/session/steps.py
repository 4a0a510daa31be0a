"""The immutable steps that a session is made of. Their fields are the file format."""

from typing import Annotated, Any, ClassVar, Literal, get_args

import msgspec
from msgspec import Meta, Struct, field, structs

from workbench.session.spec import LOAD_SKILL, AgentSpec
from workbench.util.json_fields import Json

Origin = Literal["live", "recorded", "edited", "cached"]
# How a call came by its result. Only "answered" says anything about the tool, so only that is reused.
Outcome = Literal["answered", "rejected", "denied", "interrupted"]
Content = str | list[Json]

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
    # Under attach: the program was given the edited reply before this stop.
    "released",
    # A cause that only the API or another program knows. `Stop.detail` has its name.
    "other",
]
_STOP_REASONS: dict[str, StopReason] = {reason: reason for reason in get_args(StopReason)}

LATEST_TIME = 2**33  # the year 2242; clocks and span formats give out soon after
THINKING_TYPES = ("thinking", "redacted_thinking")  # no set, since a damaged block's type may have no hash
FINAL_STOPS = frozenset({"end_turn", "stop_sequence", "tool_use"})
CONTINUING_STOPS = frozenset({"pause_turn", "compaction"})

canonical = msgspec.json.Encoder(order="sorted").encode
_decode_numbers_alike = msgspec.json.Decoder(float_hook=lambda n: int(n[:-2]) if n.endswith(".0") else float(n)).decode


def text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}]


def text_of(content: Content) -> str:
    """Content as a person reads it, with a placeholder for each block that is not text."""
    if isinstance(content, str):
        return content
    return "\n".join(str(b.get("text", "")) if b.get("type") == "text" else f"[{b.get('type')}]" for b in content)


class Step(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower, gc=False):
    """`Session.add` fills in `id`, `parent`, `number` and, unless given, `at`."""

    numbered: ClassVar[bool] = False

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
        return self.scope.count("/")


class User(Step, frozen=True, kw_only=True):
    numbered = True

    content: list[Json]

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def headline(self) -> str:
        return " ".join(self.text[:500].split())


class Notice(Step, frozen=True, kw_only=True):
    """Text for the model that no person typed: a stale-result flag, a hook's output, a summary."""

    content: list[Json]
    restarts: bool = False  # a compaction summary: nothing before it is sent
    stale: tuple[int, ...] = ()  # the results that it flags as past their ttl

    @property
    def text(self) -> str:
        return text_of(self.content)


class Reply(Step, frozen=True, kw_only=True):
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
    tell: str = ""  # sent after its results, to tell the model that a person changed its call
    wire: Json | None = None  # what the proxy needs to give back an attached program's exact exchange

    @property
    def text(self) -> str:
        return "".join([str(block.get("text", "")) for block in self.content if block.get("type") == "text"])

    @property
    def complete(self) -> bool:
        return self.stop_reason in FINAL_STOPS or self.stop_reason in CONTINUING_STOPS

    @property
    def calls(self) -> list["Call"]:
        """The calls to answer. A reply that was cut off has none: its arguments may only look whole."""
        if not self.complete:
            return []
        blocks = (block for block in self.content if block.get("type") == "tool_use")
        return [Call(self, n, str(b.get("id")), str(b.get("name")), b.get("input", {})) for n, b in enumerate(blocks)]


class Result(Step, frozen=True, kw_only=True):
    numbered = True

    index: int = 0  # which call of the last reply in its scope; ids repeat in real transcripts
    content: Content
    is_error: bool = False
    outcome: Outcome = "answered"
    output: str = ""  # what the tool printed
    traceback: str = ""
    seconds: float = 0
    retries: tuple[str, ...] = ()
    version: str = ""  # `Tool.version` when it ran
    untrusted: bool = False
    skill_files: dict[str, str] = {}  # by "skill/file": the text of those that a tool of the user's read into it
    literal_labels: tuple[
        str, ...
    ] = ()  # text like "[masked: x]" that the tool itself returned, and that hides nothing

    @property
    def text(self) -> str:
        return text_of(self.content)


class Setup(Step, frozen=True, kw_only=True):
    """The agent in force from here on, in this scope."""

    spec: AgentSpec = field(name="blueprint")
    folder: str = ""  # only ever compared and shown, never opened


class Start(Step, frozen=True, kw_only=True):
    """A write is about to run. Until its result follows, it may have run."""

    index: int = 0
    consent: str  # who allowed it, for the audit log


class Stop(Step, frozen=True, kw_only=True):
    """The run halted here. Going on from a stop acknowledges it."""

    reason: StopReason
    detail: str = ""  # the name of an "other" reason
    message: str
    failed: bool = False
    index: int | None = None  # the call that it stopped before
    partial: str = ""  # what a cut stream or an ended tool had produced
    wire: Json | None = None  # as on a reply, for an exchange that failed or was edited

    @classmethod
    def from_code(cls, code: str, **fields: Any) -> "Stop":
        """Make a stop for a cause that was named elsewhere, and that may be none of ours."""
        if code in _STOP_REASONS:
            return cls(reason=_STOP_REASONS[code], **fields)
        return structs.replace(cls(reason="other", **fields), detail=code)

    @property
    def code(self) -> str:
        """The name of the cause, to show and to count by."""
        return self.detail or self.reason


class Fork(Step, frozen=True, kw_only=True):
    """The first step of every branch but the trunk."""

    left: int = 0  # the tip of the branch that it left, whose answers it reuses
    label: str = ""
    tools: Literal["recorded", "live"] = "recorded"
    model: Literal["recorded", "live"] = "live"
    resend: bool = False  # send the later user messages of the old branch in turn
    sample: bool = False  # one of an experiment's many, which lists of branches fold together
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
        """Equal for two calls of the same tool with the same arguments. To JSON, 5 and 5.0 are the same."""
        key = canonical([self.name, self.input])
        return canonical(_decode_numbers_alike(key)) if b".0" in key else key

    @property
    def skill_file(self) -> str | None:
        """The file of a skill that it loads, as "skill/file"."""
        asks = self.name == LOAD_SKILL and isinstance(self.input, dict) and self.input.get("file")
        return f"{self.input.get('name')}/{self.input['file']}" if asks else None

    @property
    def place(self) -> tuple[int, int]:
        """Names this very call within its session."""
        return self.reply.id, self.index

    @property
    def scope(self) -> str:
        return self.reply.scope

    @property
    def inner_scope(self) -> str:
        """The scope of the sub-agent that answers it."""
        return f"{self.scope}/{self.index}"
