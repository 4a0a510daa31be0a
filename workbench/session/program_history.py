"""What a request needs in order to go out as a program that speaks one of OpenAI's formats would write it.

This pairs a path's steps with the recorded requests that carried them. `providers/openai/program.py` writes the body.
"""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.session.api_rules.turns import rounds, sendable
from workbench.session.paths import Steps, conversation, spec_in_force
from workbench.session.recorded_requests import RecordedRequests
from workbench.session.spec import AgentSpec
from workbench.session.steps import Endpoint, Reply, Result, Step
from workbench.session.tree import Session
from workbench.session.wire import wire_of
from workbench.util.json_fields import Json

_SERVER_HISTORY_FIELDS = ("previous_response_id", "conversation")


class ProgramInput(NamedTuple):
    """A message, notice or result, and where the program itself sent it or the step that it edits."""

    step: Step
    original: Step
    is_unchanged: bool
    body: Json  # the request that first carried `original`. Empty if none did
    call_id: str  # of the call that `original` answered, if it is a result


class ProgramRound(NamedTuple):
    replies: list[Reply]
    inputs: list[ProgramInput]
    is_recorded: bool  # one recorded request ends in exactly these inputs


@dataclass(frozen=True)
class ProgramHistory:
    endpoint: Endpoint  # where the recorded requests went
    headers: dict[str, str]
    first: Json  # the conversation's first recorded request
    latest: Json  # the one whose options and tools are in force
    start: Json  # one that holds all that comes before `rounds`. Empty if they are the whole conversation
    rounds: list[ProgramRound]
    recorded_spec: AgentSpec
    spec: AgentSpec
    keeps_reasoning: bool


def program_history(
    session: Session, recorded: RecordedRequests, path: Steps, spec: AgentSpec, scope: str, *, keep_thinking: bool
) -> ProgramHistory | None:
    """Return the history of `path`, or None if this conversation has no recorded request in one of OpenAI's formats."""
    all_rounds = list(rounds(sendable(conversation(path, scope))))
    first = recorded.first_related(all_rounds)
    if first is None or first.endpoint is None or first.endpoint.format == "messages":
        return None
    shared, base = recorded.longest_recorded_start(all_rounds)
    if base is None or needs_server_history(recorded.body(base)):
        shared, base = 0, None
    latest = base or first
    later = []
    for steps in all_rounds[shared:]:
        replies = [step for step in steps if isinstance(step, Reply)]
        inputs = steps[len(replies) :]
        answer = recorded.reply_to_same_inputs(inputs)
        latest = answer or latest
        later.append(ProgramRound(replies, [_input(session, recorded, step) for step in inputs], answer is not None))
    wire = wire_of(latest)
    return ProgramHistory(
        endpoint=latest.endpoint or first.endpoint,
        headers=wire.headers if wire else {},
        first=recorded.body(first),
        latest=recorded.body(latest),
        start=recorded.body(base) if base else {},
        rounds=later,
        recorded_spec=spec_in_force(session.path(latest.id), latest.scope),
        spec=spec,
        keeps_reasoning=keep_thinking,
    )


def needs_server_history(body: Json) -> bool:
    """Return whether a request holds only what is new, and leaves the rest to the server."""
    return any(body.get(name) for name in _SERVER_HISTORY_FIELDS)


def _input(session: Session, recorded: RecordedRequests, step: Step) -> ProgramInput:
    original = recorded.original(step)
    reply = recorded.answered_by.get(original.id)
    call = session.call_of(original) if isinstance(original, Result) else None
    body = recorded.body(reply) if reply else {}
    return ProgramInput(step, original, recorded.is_unchanged(step), body, call.id if call else "")
