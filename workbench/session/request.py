"""Builds the request that follows a path. Sending, inspecting, exporting and comparing all use it."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from workbench.errors import InputError
from workbench.session.api_rules.blocks import tool_definitions, user_blocks
from workbench.session.api_rules.images import with_sendable_images
from workbench.session.api_rules.messages import MessageList
from workbench.session.api_rules.options import with_accepted_effort
from workbench.session.api_rules.thinking import banned_thinking
from workbench.session.api_rules.turns import SERVER_CALL_TYPES, abandoned_server_calls, rounds, sendable
from workbench.session.cache_marks import with_cache_mark
from workbench.session.format_one import FormatOneSkills, is_format_one
from workbench.session.paths import Steps, conversation, setup_in_force, spec_in_force
from workbench.session.program_history import ProgramHistory, program_history
from workbench.session.program_request import ProgramRequests
from workbench.session.recorded_requests import RecordedRequests
from workbench.session.results import ResultFormatter
from workbench.session.spans import spliced_json
from workbench.session.spec import AgentSpec, default_options
from workbench.session.spend import IMAGE_TOKENS, estimate_pdf_tokens, estimate_tokens
from workbench.session.steps import Fork, Reply, Step, Stop, WireFormatName
from workbench.session.tree import Session
from workbench.session.wire import betas_of, request_body, wire_of
from workbench.util.json_fields import Json, as_dicts

MAX_TOKENS_CEILING = 64_000  # `max_tokens` is never raised past this after a cut-off reply
# A checkpoint is kept this many rounds before the end: one, since the last round can still grow, and fifty, so
# that looking at a recent request does not encode the whole history again.
_CHECKPOINT_DISTANCES = (1, 50)
_PARTIAL_NOTE = "The transcript has this request's history and tools, but not its options."
_IMAGE_DATA = re.compile(rb'"media_type":"image/\w+","data":"[^"]*|"data:image/\w+;base64,[^"]*')
_PDF_DATA = re.compile(rb'application/pdf(?:","data":"|;base64,)[^"]*')


@dataclass(frozen=True)
class Request:
    """An encoded request. It is built for the Messages API, and `providers.formats.as_sent` gives what goes out."""

    model: str
    body: bytes
    betas: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()  # how it differs from the steps, in sentences
    prefix: str = ""  # becomes `Reply.prefix` of the reply to it
    dropped: tuple[str, ...] = ()  # becomes `Reply.dropped`
    format: WireFormatName = "messages"
    # By position in `messages`: the replies that hold something which only their own server takes back.
    replies: dict[int, Reply] = field(default_factory=dict, compare=False, repr=False)
    # Of a program that speaks one of OpenAI's formats. `as_sent` writes its request from this, and ignores `body`.
    program: ProgramHistory | None = field(default=None, compare=False, repr=False)
    headers: tuple[tuple[str, str], ...] = ()  # those of such a program's that affect the reply

    @property
    def messages_field(self) -> str:
        """The name of the body's list of messages."""
        return "input" if self.format == "responses" else "messages"

    @cached_property
    def data(self) -> Json:
        """The body, decoded."""
        return msgspec.json.decode(self.body, type=Json)

    @cached_property
    def tokens(self) -> int:
        """An estimate of the input tokens."""
        image_sizes = [found.end() - found.start() for found in _IMAGE_DATA.finditer(self.body)]
        pdf_sizes = [found.end() - found.start() for found in _PDF_DATA.finditer(self.body)]
        text_tokens = estimate_tokens(len(self.body) - sum(image_sizes) - sum(pdf_sizes))
        return text_tokens + IMAGE_TOKENS * len(image_sizes) + sum(map(estimate_pdf_tokens, pdf_sizes))


@dataclass(frozen=True)
class _EncodingCheckpoint:
    """The first rounds of a history, already encoded."""

    messages: MessageList
    banned: set[str]  # the thinking that was banned when they were encoded

    def fits(self, steps: Steps, banned: set[str]) -> bool:
        """Whether encoding `steps` from scratch would begin with exactly these messages."""
        done = len(self.messages.steps)
        return (
            done < len(steps)
            and isinstance(steps[done], Reply)  # a new round begins there
            and steps[:done] == self.messages.steps
            # A ban that came later changes nothing if that thinking was left out anyway.
            and self.banned <= banned <= self.banned.union(self.messages.dropped_thinking)
        )


class RequestBuilder:
    """Builds a session's requests. It caches encoded messages, so a growing conversation is encoded only once."""

    def __init__(self, session: Session, *, keep_thinking: bool = True) -> None:
        """Without `keep_thinking`, the thinking in another program's recorded requests is left out."""
        self.session = session
        self._keep_thinking = keep_thinking
        self._recorded = RecordedRequests(session)
        self._programs = ProgramRequests(session, self._recorded)
        self._plain_start: list[Step] = []  # of the last request
        self._cache_key: object = None
        self._preamble: Json = {}  # the encoded system prompt and tools
        self._no_messages: MessageList  # the starting point when no checkpoint fits
        self._checkpoints: dict[int, _EncodingCheckpoint] = {}  # by distance from the end, in rounds

    def sent_for(self, reply: Reply) -> Request:
        """Return the request that a past reply answered: as recorded for an attached program, and otherwise rebuilt."""
        path = self.session.path(reply.parent)
        try:
            if wire := wire_of(reply):
                body = request_body(self.session.steps, reply.id)
                model = spec_in_force(path, reply.scope).model
                repairs = (_PARTIAL_NOTE,) if wire.partial else ()
                return Request(model, body, betas_of(wire.headers), repairs, format=wire.format)
        except InputError as error:
            return replace(
                self.build(path, scope=reply.scope), repairs=(f"{error} This request was rebuilt from the steps.",)
            )
        return self.build(path, scope=reply.scope)

    def build(self, path: Steps, spec: AgentSpec | None = None, scope: str = "") -> Request:
        """Build the request that follows `path` for the agent in `scope`. `spec` overrides the setup in force."""
        spec = spec or spec_in_force(path, scope)
        program = None
        if spec.as_sent:
            self._recorded.index_new_steps()
            theirs = self._programs.build(path, spec, scope, keep_thinking=self._keep_thinking)
            if theirs:
                # Stored reruns were sent in this encoding, and are rebuilt here byte for byte.
                encoded = json.dumps(theirs.body, separators=(",", ":")).encode()
                return Request(spec.model, encoded, theirs.betas, tuple(theirs.repairs), theirs.prefix)
            program = program_history(
                self.session, self._recorded, path, spec, scope, keep_thinking=self._keep_thinking
            )
        steps = conversation(path, scope)
        forks = [step for step in path if type(step) is Fork]
        shorten_up_to = max((fork.shorten for fork in forks), default=0)
        cache_prompt = any(fork.cache_prompt for fork in forks)
        plain, rest = self._split_off_plain_start(sendable(steps))
        rest, repairs = with_sendable_images(rest, shorten_up_to)
        self._validate_cache(path, spec, scope, abandoned_server_calls(rest), shorten_up_to, cache_prompt)
        banned = banned_thinking(steps)
        messages = self._encode(plain + rest, banned)

        options = default_options(spec.model) | with_accepted_effort(spec.options, spec.model, repairs)
        if "max_tokens" in options:
            options["max_tokens"] = _raised_max_tokens(options["max_tokens"], steps)
        if container := _last_container(steps):
            options["container"] = container
        body = {"model": spec.model} | options | self._preamble | {"messages": messages.encoded, "stream": True}
        return Request(
            model=spec.model,
            body=msgspec.json.encode(body),
            betas=spec.betas,
            repairs=(*messages.repairs, *repairs),
            replies=messages.replies,
            program=program,
            prefix=messages.prefix,
            dropped=tuple(prefix for prefix in messages.dropped_thinking if prefix and prefix not in banned),
        )

    def _split_off_plain_start(self, steps: list[Step]) -> tuple[list[Step], list[Step]]:
        """Split steps at the first that has an image or a server call. A growing history is not searched again."""
        length = len(self._plain_start)
        if steps[:length] != self._plain_start:
            length = 0
        while length < len(steps) and _is_plain(steps[length]):
            length += 1
        self._plain_start = steps[:length]
        return self._plain_start, steps[length:]

    def _validate_cache(
        self,
        path: Steps,
        spec: AgentSpec,
        scope: str,
        abandoned: frozenset[str],
        shorten_up_to: int,
        cache_prompt: bool,
    ) -> None:
        """Empty the cache if anything has changed that affects how earlier messages are encoded."""
        setup = setup_in_force(path, scope)
        is_old = setup is not None and is_format_one(setup) and setup.spec == spec
        earlier_specs = self._earlier_specs(path, spec.name) if is_old else []
        key = (cache_prompt, spec, len(earlier_specs), shorten_up_to, abandoned)
        if key == self._cache_key:
            return
        repairs: list[str] = []
        prompt = spliced_json(spec.system, spec.splices, set()) if spec.external else spec.system
        tools = spliced_json(tool_definitions(spec, repairs), spec.splices if spec.external else (), set())
        system = prompt if isinstance(prompt, str) else user_blocks(prompt)
        parts: Json = {"system": system, "tools": tools}
        if cache_prompt and "cache_control" in spec.options:
            parts = with_cache_mark(parts)
        self._preamble = {name: msgspec.Raw(msgspec.json.encode(part)) for name, part in parts.items() if part}
        formatter = ResultFormatter(spec, FormatOneSkills(earlier_specs, spec) if is_old else None, shorten_up_to)
        self._no_messages = MessageList(msgspec.json.encode(self._preamble), formatter, abandoned)
        self._no_messages.repairs += repairs
        self._checkpoints = {}
        self._cache_key = key

    def _earlier_specs(self, path: Steps, agent_name: str) -> list[AgentSpec]:
        """Return the versions of an agent whose skills may appear in the results on `path`.

        Those of every branch count, since results are reused across branches. Those saved after the path's last step
        do not, so that a past request always comes out the same.
        """
        last_id = path[-1].id if path else 0
        specs = [setup.spec for setup in self.session.setups if setup.spec.name == agent_name and setup.id <= last_id]
        return list({id(spec): spec for spec in specs}.values())

    def _encode(self, steps: Steps, banned: set[str]) -> MessageList:
        """Encode `steps`, continuing from the longest checkpoint that fits."""
        usable = [checkpoint.messages for checkpoint in self._checkpoints.values() if checkpoint.fits(steps, banned)]
        messages = max(usable, key=lambda encoded: len(encoded.steps), default=self._no_messages).copy()
        new_rounds = list(rounds(steps[len(messages.steps) :]))
        for position, steps_of_round in enumerate(new_rounds):
            distance = len(new_rounds) - position
            if distance in _CHECKPOINT_DISTANCES:
                self._checkpoints[distance] = _EncodingCheckpoint(messages.copy(), banned)
            messages.add_round(steps_of_round, banned)
        return messages


def _is_plain(step: Step) -> bool:
    blocks = as_dicts(getattr(step, "content", ""))
    return not any(block.get("type") in ("image", *SERVER_CALL_TYPES) for block in blocks)


def _last_container(steps: Steps) -> str:
    """Return the code execution container that the last reply used, unless it seems to be gone.

    If a request has failed without it too, it may not have been the cause, so it is named again.
    """
    has_failed_since = False
    for step in reversed(steps):
        if isinstance(step, Reply):
            return step.container
        if isinstance(step, Stop) and step.reason == "api_error":
            has_failed_since = True
        if isinstance(step, Stop) and step.reason == "container_expired" and not has_failed_since:
            break
    return ""


def _raised_max_tokens(max_tokens: int, steps: Steps) -> int:
    """Double the limit once for each of the latest consecutive replies that it cut off."""
    raised = max_tokens
    for step in reversed(steps):
        if isinstance(step, Reply) and step.stop_reason == "max_tokens":
            raised *= 2
        elif step.numbered:
            break
    return max(max_tokens, min(raised, MAX_TOKENS_CEILING))
