"""The one way from a path to a request, for sending, inspecting, exporting and comparing."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from workbench.errors import InputError
from workbench.session.blocks import tool_definitions, user_blocks
from workbench.session.loads import SkillUpdates
from workbench.session.messages import MessageList, abandoned_server_calls, rounds, sendable
from workbench.session.paths import Steps, conversation, spec_in_force
from workbench.session.spec import AgentSpec
from workbench.session.spend import IMAGE_TOKENS, estimate_tokens
from workbench.session.steps import Fork, Reply, Stop
from workbench.session.tree import Session
from workbench.session.wire import betas_of, request_body, wire_of
from workbench.util.json_fields import Json

DEFAULT_MAX_TOKENS = 16_000
ROOMIEST_MAX_TOKENS = 64_000
# A history is kept without its last round, which can still grow, and without its last fifty, for looking back.
_KEPT_WITHOUT_ROUNDS = (1, 50)
_IMAGE_DATA = re.compile(rb'"media_type":"image/\w+","data":"[^"]*')


@dataclass(frozen=True)
class Request:
    model: str
    body: bytes
    betas: tuple[str, ...] = ()
    repairs: tuple[str, ...] = ()  # how it differs from the steps, in sentences
    prefix: str = ""  # these two go on the reply
    dropped: tuple[str, ...] = ()

    @cached_property
    def data(self) -> Json:
        return msgspec.json.decode(self.body, type=Json)

    @property
    def tokens(self) -> int:
        images = [found.end() - found.start() for found in _IMAGE_DATA.finditer(self.body)]
        return estimate_tokens(len(self.body) - sum(images)) + IMAGE_TOKENS * len(images)


class RequestBuilder:
    """Remembers the history that it last encoded, so a growing conversation is encoded once."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._key: object = None
        self._empty: MessageList
        self._kept: dict[int, tuple[MessageList, set[str]]] = {}  # by rounds left out, each with what was banned
        self._preamble: Json = {}

    def sent_for(self, reply: Reply) -> Request:
        """The request that a past reply answered. An attached program built its own, and that was recorded."""
        path = self.session.path(reply.parent)
        try:
            if wire := wire_of(reply):
                body = request_body(self.session.steps, reply.id)
                return Request(spec_in_force(path).model, body, betas_of(wire.headers))
        except InputError as error:
            return replace(self.build(path), repairs=(f"{error} This one is built from the steps.",))
        return self.build(path, scope=reply.scope)

    def build(self, path: Steps, spec: AgentSpec | None = None, scope: str = "") -> Request:
        """The request that follows `path`, with `blueprint` in place of the setup in force."""
        spec = spec or spec_in_force(path, scope)
        steps = conversation(path, scope)
        heard = sendable(steps)
        self._prepare(path, spec, abandoned_server_calls(heard))
        banned, last_reply = _banned_thinking(steps)
        messages = self._encode(heard, banned)

        options = {"max_tokens": DEFAULT_MAX_TOKENS} | spec.options
        options["max_tokens"] = _with_more_room(options["max_tokens"], steps)
        if last_reply and last_reply.container:
            options["container"] = last_reply.container
        body = {"model": spec.model} | options | self._preamble | {"messages": messages.encoded, "stream": True}
        return Request(
            model=spec.model,
            body=msgspec.json.encode(body),
            betas=spec.betas,
            repairs=tuple(messages.repairs),
            prefix=messages.prefix,
            dropped=tuple(prefix for prefix in messages.unsigned if prefix and prefix not in banned),
        )

    def _prepare(self, path: Steps, spec: AgentSpec, abandoned: frozenset[str]) -> None:
        """Start afresh if anything that reaches into earlier messages has changed."""
        # Any branch's version of a skill may sit in a reused result. Later setups cannot, so a past request stays put.
        newest = path[-1].id if path else 0
        same_agent = (s for s in self.session.setups if s.spec.name == spec.name)
        earlier = {id(setup.spec): setup.spec for setup in same_agent if setup.id <= newest}.values()
        shorten = max((step.shorten for step in path if type(step) is Fork), default=0)
        key = (spec, len(earlier), shorten, abandoned)
        if key == self._key:
            return
        repairs: list[str] = []
        system = spec.system if isinstance(spec.system, str) else user_blocks(spec.system)
        parts = {"system": system, "tools": tool_definitions(spec, repairs)}
        self._preamble = {name: msgspec.Raw(msgspec.json.encode(part)) for name, part in parts.items() if part}
        preamble = msgspec.json.encode(self._preamble)
        skills = SkillUpdates(earlier, spec)
        self._kept = {}
        self._empty = MessageList(spec, preamble, skills, shorten, abandoned)
        self._empty.repairs += repairs
        self._key = key

    def _encode(self, steps: Steps, banned: set[str]) -> MessageList:
        fitting = (kept for kept, then in self._kept.values() if _begins(steps, banned, kept, then))
        messages = max(fitting, key=lambda kept: len(kept.steps), default=self._empty).copy()
        new_rounds = list(rounds(steps[len(messages.steps) :]))
        for n, steps_of_round in enumerate(new_rounds):
            if (left := len(new_rounds) - n) in _KEPT_WITHOUT_ROUNDS:
                self._kept[left] = messages.copy(), banned
            messages.add_round(steps_of_round, banned)
        return messages


def _begins(steps: Steps, banned: set[str], kept: MessageList, banned_then: set[str]) -> bool:
    """Whether `kept` is how the encoding of `steps` begins."""
    done = len(kept.steps)
    return (
        done < len(steps)
        and isinstance(steps[done], Reply)
        and steps[:done] == kept.steps
        and banned_then <= banned <= banned_then.union(kept.unsigned)
    )


def _banned_thinking(steps: Steps) -> tuple[set[str], Reply | None]:
    """The thinking that an earlier request left out, which must stay out; and the last reply."""
    banned: set[str] = set()
    replies: list[Reply] = []
    for step in steps:
        if type(step) is Reply:
            replies.append(step)
            banned.update(step.dropped)
        elif type(step) is Stop and step.reason == "thinking_rejected":
            banned.update(reply.prefix for reply in replies if reply.prefix)
    return banned, replies[-1] if replies else None


def _with_more_room(max_tokens: int, steps: Steps) -> int:
    """Double the limit for each reply in a row that ran into it."""
    room = max_tokens
    for step in reversed(steps):
        if isinstance(step, Reply) and step.stop_reason == "max_tokens":
            room *= 2
        elif step.numbered:
            break
    return max(max_tokens, min(room, ROOMIEST_MAX_TOKENS))
