"""Placing a request's messages in the session: which branch they continue, and in which scope."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec import structs

from workbench.importers.claude_code.traffic import Sender, holds_summary, is_side_call
from workbench.importers.failures import with_failures_marked
from workbench.importers.injected import is_summary
from workbench.importers.writer import StepWriter
from workbench.proxy.conversations import ConversationTree, HistoryNode
from workbench.proxy.requests import ParsedMessage, ParsedRequest, RequestSecrets, as_one_message, decode_entries
from workbench.proxy.rewriting import ConversationEdits, SystemPrompt
from workbench.proxy.subagents import SubagentCalls
from workbench.session.paths import is_answer, pending_calls
from workbench.session.steps import Fork, Notice, Origin, Result, Setup, Step, Stop
from workbench.session.sub_agent_branches import SUB_AGENT_LABEL
from workbench.session.tree import Session
from workbench.session.wrappers import SIDE_CALL_LABEL
from workbench.util.json_fields import Json

S = TypeVar("S", bound=Step)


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
    server: str = ""  # that it goes to, as `Endpoint.server`
    sent_body: bytes = b""  # the request as it was forwarded, with the edits

    @property
    def scope(self) -> str:
        """The scope of its steps."""
        return self.conversations.scope


class _TrafficWriter(StepWriter):
    """Adds a request's messages as steps, with the origin and the tool time that the recorder sets."""

    origin: Origin = "live"
    tool_seconds = 0.0

    def add(self, step: S) -> S:
        timing = {"seconds": self.tool_seconds} if isinstance(step, Result) else {}
        return super().add(structs.replace(step, origin=self.origin, **timing))


class MessagePlacer:
    """Keeps track of a program's conversations, and adds what is new in each request to the right one."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._conversations_by_sender: defaultdict[Sender, ConversationTree] = defaultdict(ConversationTree)
        self._latest_trips: dict[Sender, RoundTrip] = {}  # side calls aside
        self._subagent_calls = SubagentCalls()
        self._subagents_by_node: defaultdict[HistoryNode, list[Sender]] = defaultdict(list)  # that a reply started

    def place_request(self, request: ParsedRequest, secrets: RequestSecrets, headers: Mapping[str, str]) -> RoundTrip:
        """Add what is new in a request to the conversation that it continues."""
        sender = Sender.from_headers(headers)
        conversations = self._conversations_by_sender[sender]
        node, known_count = conversations.find(request)
        raw_messages = [message.raw for message in request.messages]
        trip = RoundTrip(
            request=request,
            secrets=secrets,
            headers={name: headers[name] for name in request.format.recorded_headers if name in headers},
            sender=sender,
            conversations=conversations,
            node=node,
            tip=node.tip,
            edits=node.edits,
            is_new=known_count < len(request.messages),
            is_side_call=bool(sender.session) and is_side_call(raw_messages, has_tools=request.has_tools),
        )
        if self._follows_compaction(trip):
            self._add_compacted_history(trip)
        elif trip.is_side_call and trip.is_new:
            self._add_side_call(trip, request.messages[known_count:])
        elif trip.is_new:
            self._place_subagent(trip)
            self._follow_edited_subagent(trip)
            self._add_messages(trip, request.messages[known_count:])
        if not trip.is_side_call:
            self._latest_trips[sender] = trip
        return trip

    def _add_messages(self, trip: RoundTrip, messages: list[ParsedMessage], *, repeats_results: bool = False) -> None:
        """`repeats_results` says that the tool results among the messages are in the session already."""
        self.move_to_branch_end(trip, fork_label=self._fork_label(trip))
        writer = self._writer(trip)
        # Messages up to the last reply happened before we attached, so they count as neither calls nor cost.
        past_count = max((count for count, message in enumerate(messages, 1) if message.from_model), default=0)
        if trip.node.delivered_at and not past_count:
            writer.tool_seconds = round(time.monotonic() - trip.node.delivered_at, 3)
        for index, message in enumerate(messages):
            is_past = index < past_count or (repeats_results and message.result_ids)
            writer.origin = "recorded" if is_past else "live"
            writer.message(_masked(trip, message))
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
        blocks = _masked(trip, question)["content"]
        self.add(trip, Notice(content=[block for block in blocks if block["type"] != "tool_result"]))
        trip.node = trip.node.add_child(question, trip.tip)

    def _follows_compaction(self, trip: RoundTrip) -> bool:
        first = trip.request.messages[0]
        return bool(trip.sender.session) and not trip.conversations.begins_with(first) and holds_summary(first.raw)

    def _add_compacted_history(self, trip: RoundTrip) -> None:
        """Go on with the sender's conversation: the summary, the messages that were kept, and the new ones."""
        first, *later = trip.request.messages
        latest = self._latest_trips.get(trip.sender)
        trip.node = trip.conversations.root_after(latest.node if latest else HistoryNode())
        trip.tip = latest.tip if latest else 0
        trip.edits = trip.node.edits
        trip.is_new = True
        self.move_to_branch_end(trip, fork_label=self._fork_label(trip))
        writer = self._writer(trip)
        repeats_results = bool(latest) and not writer.waiting
        blocks = _masked(trip, first)["content"]
        writer.notice([block for block in blocks if is_summary(block)], restarts=True)
        if others := [block for block in blocks if not is_summary(block)]:
            writer.user(others)
        trip.tip = writer.tip
        trip.node = trip.node.add_child(first, trip.tip)
        if trip.is_side_call and later:
            self._add_side_call(trip, later)
        else:
            self._add_messages(trip, later, repeats_results=repeats_results)

    def note_calls(self, trip: RoundTrip) -> None:
        """Remember the calls of a delivered reply that start sub-agents."""
        history = self.session.branch_of(trip.tip).history
        self._subagent_calls.add(history.batches.get(trip.scope, []), trip.node)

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
            branch = self.session.branch_of(self._latest_trips[sender].tip)
            if branch.fork and branch.fork.left and not any(fork.scope for fork in branch.history.forks):
                trip.tip = branch.tip

    # Adding steps

    def add(self, trip: RoundTrip, step: S) -> S:
        """Add a step after the round trip's latest one."""
        self.move_to_branch_end(trip)
        step = self.session.add(structs.replace(step, scope=trip.scope), trip.tip)
        trip.tip = step.id
        return step

    def move_to_branch_end(self, trip: RoundTrip, fork_label: str = "asked again") -> None:
        """Move a round trip past the stops, setups and sub-agents that follow it. Where anything else does, fork."""
        end = self.session.branch_of(trip.tip).tip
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
    return Fork(label=SUB_AGENT_LABEL + trip.conversations.agent_name, scope=trip.scope)


def _masked(trip: RoundTrip, message: ParsedMessage) -> Json:
    """A message in the stored form, without the request's secrets."""
    wire_format = trip.request.format
    stored = as_one_message(map(wire_format.read_entry, decode_entries(trip.secrets.mask(message.raw))))
    return stored if wire_format.name == "messages" else with_failures_marked(stored)
