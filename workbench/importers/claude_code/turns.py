"""The tree of turns that a Claude Code transcript is parsed into before it becomes steps."""

from dataclasses import dataclass, field
from typing import Literal

from workbench.importers.claude_code.requests import RequestLog
from workbench.session.spec import AgentSpec
from workbench.util.json_fields import Json, as_time

TranscriptTurnKind = Literal["root", "prompt", "reply", "notice", "summary", "failure"]


@dataclass(eq=False, slots=True)
class TranscriptTurn:
    """One whole message. A reply also holds the results of its calls. Several children mean that the user rewound."""

    kind: TranscriptTurnKind
    content: list[Json] = field(default_factory=list)
    at: float = 0
    parent: "TranscriptTurn | None" = None
    children: list["TranscriptTurn"] = field(default_factory=list)
    metadata: Json = field(default_factory=dict)  # a reply's model, usage, stop reason and cost; a failure's reason
    typed_by_user: bool = False  # as a prompt or as a slash command
    # Replies only:
    spec: AgentSpec | None = None  # the request's system prompt and tools, if the file records them
    request_id: str = ""  # of its `api-request` row
    results: list[tuple[Json, float]] = field(default_factory=list)  # `tool_result` blocks, each with its time
    # Summaries only:
    preserved: list["TranscriptTurn"] = field(default_factory=list)  # the turns that compaction kept word for word

    @property
    def ended_at(self) -> float:
        """The time of its last result, or its own if that is later."""
        return max([self.at, *(at for _, at in self.results)])


@dataclass(eq=False)
class AgentThread:
    """All the turns of the main agent or of one sub-agent (a "sidechain", to Claude Code), in file order."""

    requests: RequestLog  # of the file that it is in
    agent_id: str = ""
    call_id: str = ""  # the call that started this sub-agent, if its rows name it
    turns: list[TranscriptTurn] = field(default_factory=lambda: [TranscriptTurn("root")])
    tool_names: dict[str, None] = field(default_factory=dict)  # an ordered set
    # The reply that later rows may add blocks to, and its message id and request id.
    open_reply: TranscriptTurn | None = None
    open_reply_ids: tuple[object, object] = (None, None)
    pending_compaction: Json = field(default_factory=dict)  # a compaction's metadata, until its summary arrives

    @property
    def task(self) -> list[Json]:
        """The content of its first message."""
        return self.turns[1].content if len(self.turns) > 1 else []

    def add_turn(
        self, parent: TranscriptTurn, kind: TranscriptTurnKind, content: list[Json], row: Json
    ) -> TranscriptTurn:
        """Add a turn after `parent`, with the time of the `row` that it comes from."""
        turn = TranscriptTurn(kind, content, as_time(row.get("timestamp")), parent)
        parent.children.append(turn)
        self.turns.append(turn)
        if kind in ("prompt", "summary"):
            self.open_reply = None
        return turn
