"""Recording a program's requests and responses as the steps of a session."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from msgspec import structs

from workbench.errors import StorageError
from workbench.proxy.placement import MessagePlacer, RoundTrip
from workbench.proxy.requests import ParsedRequest, RequestSecrets, parse_message
from workbench.proxy.responses import HttpResponse
from workbench.proxy.rewriting import Rewriter, SystemPrompt
from workbench.session.edits import reused
from workbench.session.paths import conversation
from workbench.session.spec import AgentSpec
from workbench.session.steps import Notice, Reply, Result, Setup, Step, Stop, User
from workbench.session.tree import Branch, Session
from workbench.session.wire import RecordedBody, Wire, betas_of, pieces_of, request_body
from workbench.util.json_fields import Json, as_text

S = TypeVar("S", bound=Step)
ReplyOrStop = TypeVar("ReplyOrStop", Reply, Stop)


class _StoredRequest(NamedTuple):
    """A request that is in the session. A later one is stored as its difference from this."""

    step_id: int = 0
    sent: bytes = b""
    original: bytes = b""  # as the program wrote it


class Recorder:
    """Writes round trips into a session. Each goes through `record_request`, `record_response` and `mark_delivered`."""

    def __init__(self, session: Session, on_notice: Callable[[str], None]) -> None:
        self.session = session
        self.rewriter = Rewriter()
        self.placer = MessagePlacer(session)
        self._on_notice = on_notice
        self._spec_cache: dict[object, AgentSpec] = {}
        self._last_stored = _StoredRequest()
        self._save_failed = False

    def branch_of(self, trip: RoundTrip) -> Branch:
        return self.session.branch_of(trip.tip)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Save the steps added inside with one write.

        A full disk must not break the program, so a failure is only reported, and the steps wait for the next write.
        """
        try:
            with self.session.together():
                yield
            self._save_failed = False
        except StorageError as error:
            if not self._save_failed:
                self._on_notice(f"{error} The run continues, and will be saved as soon as that is possible.")
            self._save_failed = True

    # Requests

    def record_request(self, request: ParsedRequest, secrets: RequestSecrets, headers: Mapping[str, str]) -> RoundTrip:
        """Add what is new in a request to the conversation that it continues."""
        with self.saving():
            trip = self.placer.place_request(request, secrets, headers)
            self.apply_prompt_edits(trip)
        return trip

    def apply_prompt_edits(self, trip: RoundTrip) -> None:
        """Give a request the prompt edits made so far, and record its prompt, tools and settings if they are new."""
        trip.prompt = self.rewriter.prompt(trip.request)
        self._add_setup_if_changed(trip)

    def _add_setup_if_changed(self, trip: RoundTrip) -> None:
        self.placer.move_to_branch_end(trip)
        setup = self.setup_step(trip, trip.prompt)
        if setup.spec != self.branch_of(trip).history.spec(trip.scope):
            self.add(trip, setup)

    def setup_step(self, trip: RoundTrip, prompt: SystemPrompt) -> Setup:
        """The step that describes a request's agent, with `prompt` as its system prompt."""
        request = trip.request
        betas = betas_of(trip.headers)
        name = trip.conversations.agent_name
        kept_prompt = trip.node.kept_prompt if request.continued_id else []
        key = (request.format.name, *request.settings.items(), prompt.edits, betas, name, repr(kept_prompt))
        if key not in self._spec_cache:
            history_field, prompt_field = request.format.entries_field, request.format.prompt_field
            fields = {
                each: request.field(each) for each in request.settings if each not in (history_field, prompt_field)
            }
            fields |= prompt.part_of(request)
            fields[history_field] = kept_prompt + fields[history_field]
            spec = request.format.read_spec(trip.secrets.mask_json(fields))
            self._spec_cache[key] = structs.replace(spec, betas=betas, name=name)
        return Setup(spec=self._spec_cache[key], origin="edited" if prompt.edits else "live", scope=trip.scope)

    # Responses

    def record_response(self, trip: RoundTrip, step: ReplyOrStop, response: HttpResponse) -> ReplyOrStop:
        """Add the reply, or the stop that says why there is none, with the exact request and response."""
        sent = trip.secrets.mask(trip.sent_body)
        base = self._base_request(trip)
        original = sent if trip.sent_body is trip.request.body else trip.secrets.mask(trip.request.body)
        stored_original = None
        if original is not sent or base.original != base.sent:  # an original is rebuilt from its base's original
            stored_original = RecordedBody(pieces_of(original, base.original), base.step_id)
        wire = Wire(
            response=response.stored(),
            request=RecordedBody(pieces_of(sent, base.sent), base.step_id),
            original=stored_original,
            headers=trip.headers,
            format=trip.request.format.name,
        )
        with self.saving():
            self._add_setup_if_changed(trip)  # another request with the same history may have come in between
            step = self.add(trip, structs.replace(step, wire=wire.stored()))
        self._last_stored = _StoredRequest(step.id, sent, original)
        trip.node.wire_step = step.id
        return step

    def _base_request(self, trip: RoundTrip) -> _StoredRequest:
        """The stored request that is likely most similar: the last of this conversation, or else the last of any."""
        step_id = trip.node.wire_step
        if step_id in (0, self._last_stored.step_id):
            return self._last_stored
        steps = self.session.steps
        return _StoredRequest(step_id, request_body(steps, step_id), request_body(steps, step_id, original=True))

    def mark_delivered(self, trip: RoundTrip, response: Json, note: str = "") -> None:
        """Remember that the program got this reply, so that its next request is recorded after it.

        In later requests, `note` follows the result of the reply's last call.
        """
        request = trip.request
        message = request.format.read_response(response)
        reply = parse_message({"role": "assistant", "content": message["content"]})
        kept_prompt = trip.node.kept_prompt if request.continued_id else []
        trip.node = trip.node.add_child(reply, trip.tip)
        trip.node.kept_prompt = kept_prompt + trip.prompt.part_of(request)[request.format.entries_field]
        trip.node.edits = trip.edits
        if note and reply.call_ids:
            trip.node.edits = trip.edits.with_note(request, reply.call_ids[-1], note)
        trip.node.delivered_at = time.monotonic()
        trip.conversations.index_calls(reply, trip.node)
        trip.conversations.index_response(request, as_text(message.get("id")), trip.node)
        if trip.sender.session and reply.call_ids and not trip.is_side_call:
            self.placer.note_calls(trip)
        self.rewriter.note_thinking(reply, trip.prompt)

    # Edits

    def move_to_edited_results(self, trip: RoundTrip, branch: Branch, results: dict[str, Result]) -> None:
        """Continue a round trip on the branch where its results were edited, and copy the text that followed them."""
        already_there: set[int] = set()
        for step in branch.history.steps:
            if isinstance(step, User | Notice):
                already_there |= {step.id, step.source}
        to_copy: list[Step] = []
        for step in reversed(conversation(self.session.path(trip.tip), trip.scope)):
            if isinstance(step, Reply):
                trip.tip = max(each.result.id for each in branch.history.by_step[step.id] if each.result)
                break
            if isinstance(step, User | Notice) and step.id not in already_there:
                to_copy.insert(0, step)
        for step in branch.history.steps:  # skip the notices that the edit has copied itself
            if isinstance(step, Notice) and step.parent == trip.tip:
                trip.tip = step.id
        for step in to_copy:
            self.add(trip, reused(step))
        trip.edits = trip.node.edits = trip.edits.with_results(trip.request, results)
        trip.node.tip = trip.tip

    def move_to_edited_reply(self, trip: RoundTrip, original: Reply, edited: Reply, response: HttpResponse) -> None:
        """Continue a round trip from an edit of its reply, and store what the program gets, for a replay."""
        trip.tip = edited.id
        wire = Wire(response=response.stored(), replaces=original.id)
        with self.saving():
            self.add(trip, Stop(reason="released", message="The program was given this edit.", wire=wire.stored()))

    # Adding steps

    def add(self, trip: RoundTrip, step: S) -> S:
        """Add a step after the round trip's latest one."""
        return self.placer.add(trip, step)
