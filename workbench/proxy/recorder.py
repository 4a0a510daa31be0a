"""Recording a program's requests and responses as the steps of a session."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

from msgspec import structs

from workbench.errors import StorageError
from workbench.importers.injected import is_summary
from workbench.importers.writer import StepWriter
from workbench.providers.anthropic.messages import spec_from_request
from workbench.providers.content import blocks_of
from workbench.proxy.claude_code import Sender, holds_summary, is_side_call
from workbench.proxy.conversations import ConversationTree, HistoryNode
from workbench.proxy.requests import ParsedMessage, ParsedRequest, RequestSecrets, parse_message
from workbench.proxy.responses import HttpResponse
from workbench.proxy.rewriting import ConversationEdits, Rewriter, SystemPrompt
from workbench.proxy.subagents import SubagentCalls
from workbench.session.edits import reused
from workbench.session.paths import conversation, is_answer, pending_calls
from workbench.session.spec import AgentSpec
from workbench.session.steps import Fork, Notice, Origin, Reply, Result, Setup, Step, Stop, User
from workbench.session.tree import Branch, Session
from workbench.session.wire import RecordedBody, Wire, betas_of, pieces_of, request_body
from workbench.session.wrappers import SIDE_CALL_LABEL
from workbench.util.json_fields import Json, as_dict

S = TypeVar("S", bound=Step)
ReplyOrStop = TypeVar("ReplyOrStop", Reply, Stop)

_STORED_HEADERS = ("anthropic-version", "anthropic-beta")


@dataclass(eq=False)
class RoundTrip:
    """One request and its response, and where they are recorded."""

    request: ParsedRequest
    secrets: RequestSecrets
    headers: dict[str, str]  # only those that are stored
    sender: Sender
    conversations: ConversationTree
    node: HistoryNode  # after the request's last message and, once the reply is delivered, after that
    tip: int  # the id of its latest step
    edits: ConversationEdits
    is_new: bool  # false for a request that was made before, such as a retry
    is_side_call: bool  # Claude Code asks it for its own use
    prompt: SystemPrompt = field(default_factory=SystemPrompt)
    sent_body: bytes = b""  # the request as it was forwarded, with the edits

    @property
    def scope(self) -> str:
        """The scope of its steps."""
        return self.conversations.scope


class _StoredRequest(NamedTuple):
    """A request that is in the session. A later one is stored as its difference from this."""

    step_id: int = 0
    sent: bytes = b""
    original: bytes = b""  # as the program wrote it


class _TrafficWriter(StepWriter):
    """Adds a request's messages as steps, with the origin and the tool time that the recorder sets."""

    origin: Origin = "live"
    tool_seconds = 0.0

    def add(self, step: S) -> S:
        timing = {"seconds": self.tool_seconds} if isinstance(step, Result) else {}
        return super().add(structs.replace(step, origin=self.origin, **timing))


class Recorder:
    """Writes round trips into a session. Each goes through `record_request`, `record_response` and `mark_delivered`."""

    def __init__(self, session: Session, on_notice: Callable[[str], None]) -> None:
        self.session = session
        self.rewriter = Rewriter()
        self._on_notice = on_notice
        self._conversations_by_sender: defaultdict[Sender, ConversationTree] = defaultdict(ConversationTree)
        self._latest_trips: dict[Sender, RoundTrip] = {}  # side calls aside
        self._subagent_calls = SubagentCalls()
        self._subagents_by_node: defaultdict[HistoryNode, list[Sender]] = defaultdict(list)  # that a reply started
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
        sender = Sender.from_headers(headers)
        conversations = self._conversations_by_sender[sender]
        node, known_count = conversations.find(request.messages)
        trip = RoundTrip(
            request=request,
            secrets=secrets,
            headers={name: headers[name] for name in _STORED_HEADERS if name in headers},
            sender=sender,
            conversations=conversations,
            node=node,
            tip=node.tip,
            edits=node.edits,
            is_new=known_count < len(request.messages),
            is_side_call=bool(sender.session) and is_side_call(request),
        )
        with self.saving():
            if self._follows_compaction(trip):
                self._add_compacted_history(trip)
            elif trip.is_side_call and trip.is_new:
                self._add_side_call(trip, request.messages[known_count:])
            elif trip.is_new:
                self._place_subagent(trip)
                self._follow_edited_subagent(trip)
                self._add_messages(trip, request.messages[known_count:])
            self.apply_prompt_edits(trip)
        if not trip.is_side_call:
            self._latest_trips[sender] = trip
        return trip

    def _add_messages(self, trip: RoundTrip, messages: list[ParsedMessage], *, repeats_results: bool = False) -> None:
        """`repeats_results` says that the tool results among the messages are in the session already."""
        self._move_to_branch_end(trip, fork_label=self._fork_label(trip))
        writer = self._writer(trip)
        # Messages up to the last reply happened before we attached, so they count as neither calls nor cost.
        past_count = max((count for count, message in enumerate(messages, 1) if message.from_model), default=0)
        if trip.node.delivered_at and not past_count:
            writer.tool_seconds = round(time.monotonic() - trip.node.delivered_at, 3)
        for index, message in enumerate(messages):
            is_past = index < past_count or (repeats_results and message.result_ids)
            writer.origin = "recorded" if is_past else "live"
            data = _masked(trip, message)
            writer.message({"role": data.get("role"), "content": data.get("content")})
            trip.node = trip.node.add_child(message, writer.tip)
        trip.tip = writer.tip

    def _writer(self, trip: RoundTrip) -> _TrafficWriter:
        waiting = pending_calls(self.session.path(trip.tip), trip.scope)
        return _TrafficWriter(self.session, trip.tip, trip.scope, waiting)

    def _fork_label(self, trip: RoundTrip) -> str:
        """The label for the branch of a request's new messages, should they need a new one."""
        if trip.tip:
            return "another history"
        if trip.sender.sub_agent:
            return f"sub-agent {trip.sender.sub_agent}"
        if not trip.request.has_tools and any(setup.spec.tools for setup in self.session.setups):
            return "side call"
        return "conversation"

    # Claude Code's side calls, compactions and sub-agents

    def _add_side_call(self, trip: RoundTrip, messages: list[ParsedMessage]) -> None:
        """Put the last message on a branch of its own, even where the conversation has not gone on yet."""
        *of_conversation, question = messages
        if of_conversation:
            self._add_messages(trip, of_conversation)
        trip.tip = self.session.add(Fork(label=SIDE_CALL_LABEL, scope=trip.scope), trip.tip).id
        blocks = blocks_of(_masked(trip, question).get("content"), "user")
        self.add(trip, Notice(content=[block for block in blocks if block["type"] != "tool_result"]))
        trip.node = trip.node.add_child(question, trip.tip)

    def _follows_compaction(self, trip: RoundTrip) -> bool:
        first = trip.request.messages[0]
        return bool(trip.sender.session) and not trip.conversations.begins_with(first) and holds_summary(first)

    def _add_compacted_history(self, trip: RoundTrip) -> None:
        """Go on with the sender's conversation: the summary, the messages that were kept, and the new ones."""
        first, *later = trip.request.messages
        latest = self._latest_trips.get(trip.sender)
        trip.node = trip.conversations.root_after(latest.node if latest else HistoryNode())
        trip.tip = latest.tip if latest else 0
        trip.edits = trip.node.edits
        trip.is_new = True
        self._move_to_branch_end(trip, fork_label=self._fork_label(trip))
        writer = self._writer(trip)
        repeats_results = bool(latest) and not writer.waiting
        blocks = blocks_of(_masked(trip, first).get("content"), "user")
        writer.notice([block for block in blocks if is_summary(block)], restarts=True)
        if others := [block for block in blocks if not is_summary(block)]:
            writer.user(others)
        trip.tip = writer.tip
        trip.node = trip.node.add_child(first, trip.tip)
        if trip.is_side_call and later:
            self._add_side_call(trip, later)
        else:
            self._add_messages(trip, later, repeats_results=repeats_results)

    def awaits_call(self, request: ParsedRequest, secrets: RequestSecrets, sender: Sender) -> bool:
        """Whether this is the first request of a sub-agent whose call has not been recorded."""
        if not sender.sub_agent or sender in self._latest_trips:
            return False
        return self._subagent_calls.find(secrets.mask(request.messages[0].raw)) is None

    def _place_subagent(self, trip: RoundTrip) -> None:
        """Begin a new sub-agent after its call: on the caller's branch, unless another agent is at work there."""
        if not trip.sender.sub_agent or trip.sender in self._latest_trips:
            return
        found = self._subagent_calls.take(trip.secrets.mask(trip.request.messages[0].raw))
        if not found:
            return
        trip.conversations.scope = found.call.inner_scope
        trip.conversations.agent_name = found.agent_name
        trip.node = trip.conversations.root_after(HistoryNode(found.node.tip, wire_step=found.node.wire_step))
        self._subagents_by_node[found.node].append(trip.sender)
        since_call = self._messages_after(found.node.tip)
        caller_waits = all(step.depth > found.call.reply.depth for step in since_call)
        if caller_waits and (not since_call or is_answer(since_call[-1])):
            trip.tip = self.session.branch_of(found.node.tip).tip
        else:
            trip.tip = self.session.add(_subagent_fork(trip), found.node.tip).id

    def _follow_edited_subagent(self, trip: RoundTrip) -> None:
        """Go on from the branch that an edit inside one of the agent's sub-agents has made, if there is one."""
        for sender in self._subagents_by_node.pop(trip.node, ()):
            branch = self.branch_of(self._latest_trips[sender])
            if branch.fork and branch.fork.left and not any(fork.scope for fork in branch.history.forks):
                trip.tip = branch.tip

    # Setups

    def apply_prompt_edits(self, trip: RoundTrip) -> None:
        """Give a request the prompt edits made so far, and record its prompt, tools and settings if they are new."""
        trip.prompt = self.rewriter.prompt(trip.request)
        self._add_setup_if_changed(trip)

    def _add_setup_if_changed(self, trip: RoundTrip) -> None:
        self._move_to_branch_end(trip)
        setup = self.setup_step(trip, trip.prompt)
        if setup.spec != self.branch_of(trip).history.spec(trip.scope):
            self.add(trip, setup)

    def setup_step(self, trip: RoundTrip, prompt: SystemPrompt) -> Setup:
        """The step that describes a request's agent, with `prompt` as its system prompt."""
        request = trip.request
        betas = betas_of(trip.headers)
        name = trip.conversations.agent_name
        key = (*request.settings.items(), prompt.edits, betas, name)
        if key not in self._spec_cache:
            fields = {each: request.field(each) for each in request.settings} | {"system": prompt.value}
            spec = spec_from_request(trip.secrets.mask_json(fields))
            self._spec_cache[key] = structs.replace(spec, betas=betas, name=name)
        return Setup(spec=self._spec_cache[key], origin="edited" if prompt.edits else "live", scope=trip.scope)

    # Responses

    def record_response(self, trip: RoundTrip, step: ReplyOrStop, response: HttpResponse) -> ReplyOrStop:
        """Add the reply, or the stop that says why there is none, with the exact request and response."""
        sent = trip.secrets.mask(trip.sent_body)
        base = self._base_request(trip)
        if trip.sent_body is trip.request.body:
            original, stored_original = sent, None
        else:
            original = trip.secrets.mask(trip.request.body)
            stored_original = RecordedBody(pieces_of(original, base.original), base.step_id)
        wire = Wire(
            response=response.stored(),
            request=RecordedBody(pieces_of(sent, base.sent), base.step_id),
            original=stored_original,
            headers=trip.headers,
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

    def mark_delivered(self, trip: RoundTrip, content: list[Json], note: str = "") -> None:
        """Remember that the program got this reply, so that its next request is recorded after it.

        In later requests, `note` follows the result of the reply's last call.
        """
        reply = parse_message(json.dumps({"role": "assistant", "content": content}).encode())
        notes = {reply.call_ids[-1]: note} if note and reply.call_ids else {}
        trip.node = trip.node.add_child(reply, trip.tip)
        trip.node.edits = replace(trip.edits, notes=trip.edits.notes | notes)
        trip.node.delivered_at = time.monotonic()
        trip.conversations.index_calls(reply, trip.node)
        if trip.sender.session and reply.call_ids and not trip.is_side_call:
            self._subagent_calls.add(self.branch_of(trip).history.batches.get(trip.scope, []), trip.node)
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
        trip.edits = trip.node.edits = trip.edits.with_results(results)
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
        self._move_to_branch_end(trip)
        step = self.session.add(structs.replace(step, scope=trip.scope), trip.tip)
        trip.tip = step.id
        return step

    def _move_to_branch_end(self, trip: RoundTrip, fork_label: str = "asked again") -> None:
        """Move a round trip past the stops, setups and sub-agents that follow it. Where anything else does, fork."""
        end = self.branch_of(trip).tip
        depth = trip.scope.count("/")
        in_the_way = [
            step
            for step in self._messages_after(trip.tip)
            if step.depth <= depth or not step.scope.startswith(f"{trip.scope}/")
        ]
        if not in_the_way and (trip.tip or not end):
            trip.tip = end
        elif in_the_way and in_the_way[0].scope != trip.scope:  # its caller has gone on without waiting for it
            trip.tip = self.session.add(_subagent_fork(trip), trip.tip).id
        else:
            trip.tip = self.session.add(Fork(label=fork_label), trip.tip).id

    def _messages_after(self, step_id: int) -> list[Step]:
        """The steps that follow a step on its branch, without stops and setups. None are listed for the root."""
        later = []
        current = self.session.branch_of(step_id).tip
        while step_id and current != step_id:
            step = self.session.steps[current]
            if not isinstance(step, Stop | Setup):
                later.append(step)
            current = step.parent
        return later[::-1]


def _subagent_fork(trip: RoundTrip) -> Fork:
    return Fork(label=f"sub-agent {trip.conversations.agent_name}", scope=trip.scope)


def _masked(trip: RoundTrip, message: ParsedMessage) -> Json:
    return as_dict(json.loads(trip.secrets.mask(message.raw)))
