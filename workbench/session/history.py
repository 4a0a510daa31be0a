"""An index of one path, kept up to date as it grows, so that no lookup needs a walk from the root."""

import copy
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, structs

from workbench.session.inferred_errors import is_inferred_error
from workbench.session.known_tools import essential_arguments
from workbench.session.paths import pending_calls, status_of
from workbench.session.spec import AgentSpec, Tool
from workbench.session.spend import Spend
from workbench.session.steps import Call, Fork, Notice, Reply, Result, Setup, Step, Stop, User

_NO_AGENT = AgentSpec()
_RECENT_STEPS = 200  # `HistoryCache` expects branches to differ only within this many steps of their end


class ToolInvocation(Struct, gc=False):
    """A tool call, and its result once there is one."""

    call: Call
    spec: AgentSpec  # in force when the call was made
    position: int  # in `History.invocations`
    repeat: int  # 1 for the first such call since the user's message
    cost: float  # dollars spent on the branch up to this call
    result: Result | None = None

    @property
    def tool(self) -> Tool | None:
        """The tool as it was defined when the call was made, if the agent had one of that name."""
        return self.spec.tools_by_name.get(self.call.name)

    @property
    def essential_key(self) -> bytes:
        """The call's key without its remarks and default values."""
        return _essential_key(self.call, self.tool)

    def is_same_call(self, call: Call, tool: Tool | None) -> bool:
        """Whether `call`, made to `tool`, differs from this one in nothing but remarks and default values.

        A default may have changed in between, so both definitions of the tool must agree.
        """
        if call.key == self.call.key:
            return True
        return all(_essential_key(call, each) == _essential_key(self.call, each) for each in (tool, self.tool or tool))

    @property
    def writes(self) -> bool:
        """Whether the tool is one whose calls need consent."""
        tool = self.spec.tools_by_name.get(self.call.name)
        return tool is not None and tool.writes

    @property
    def answer(self) -> Result | None:
        """The result, unless the call was rejected, denied or interrupted."""
        if self.result is not None and self.result.outcome == "answered":
            return self.result
        return None

    @property
    def has_inferred_error(self) -> bool:
        """Whether its result reads as an error, although it is not flagged as one."""
        return self.result is not None and is_inferred_error(self.result, self.spec)

    @property
    def denied_or_interrupted(self) -> bool:
        """Whether the call was denied or interrupted."""
        return self.result is not None and self.result.outcome in ("denied", "interrupted")


def _essential_key(call: Call, tool: Tool | None) -> bytes:
    """Return the `Call.key` that a call would have without its remarks and default values."""
    arguments = essential_arguments(call.name, call.input, tool.schema if tool else {})
    return structs.replace(call, input=arguments).key


class HistoryTotals(Struct, frozen=True):
    """What a history had used at some moment. The guards count their limits from such a moment."""

    spend: Spend
    seconds: float
    invocations: int


class History:
    """The steps of one path, with its calls, replies, setups and totals indexed."""

    def __init__(self, path: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self.invocations: list[ToolInvocation] = []  # in the order called, sub-agents' too
        self.by_key: defaultdict[bytes, tuple[ToolInvocation, ...]] = defaultdict(tuple)  # by `Call.key`
        self._by_essential_key: dict[bytes, tuple[ToolInvocation, ...]] = {}
        self._essentials_indexed = 0  # how many invocations that holds. Only a rerun needs it, so it is filled on use
        self.by_step: dict[int, list[ToolInvocation]] = {}  # a reply's calls, or the one that a result answers
        self.batches: dict[str, list[ToolInvocation]] = {}  # the calls of the last reply, by scope
        self.messages: list[User] = []  # to the main agent; each begins a turn
        self.replies: defaultdict[tuple[int, str], list[Reply]] = defaultdict(list)  # by turn and scope
        self.notices: dict[tuple[int, int], tuple[Notice, ...]] = {}  # to the main agent, by `point`
        self.forks: list[Fork] = []  # since the user last typed a message
        self.setups: dict[str, Setup] = {}  # in force, by scope
        self.stops: list[Stop] = []  # in this turn
        self.flagged_expired: set[int] = set()  # ids of the results that a notice has flagged as past their ttl
        self.external: dict[str, AgentSpec] = {}  # the last agent that another program used, by scope
        self.entered: dict[str, int] = {}  # the id of the message that last opened each sub-agent's scope
        self.succeeded: set[str] = set()  # the names of the tools that have given a result without an error
        self.files_run: set[tuple[str, str]] = set()  # the agent and the path of each of the results' `ran_files`
        self.untrusted: Result | None = None  # the last result that holds untrusted output
        self.spend = Spend()
        self.seconds = 0.0  # spent working; pauses do not count
        self._message_ids: set[int] = set()
        self._totals_at_stop: dict[str, HistoryTotals] = {}
        self._totals_at_turn_start = self._totals()
        for step in path:
            self.add(step)

    def followed_by(self, steps: Iterable[Step]) -> "History":
        """Return a copy with `steps` added.

        The copy shares this history's `ToolInvocation` objects, so `steps` must not answer any of them.
        """
        longer = copy.copy(self)
        for name, value in vars(self).items():
            if not isinstance(value, Step):  # a step is immutable
                setattr(longer, name, copy.copy(value))
        for turn, scope in self.replies:  # `add` appends to this turn's lists, so they cannot be shared
            if turn == len(self.messages):
                longer.replies[turn, scope] = self.replies[turn, scope].copy()
        for step in steps:
            longer.add(step)
        return longer

    @property
    def point(self) -> tuple[int, int]:
        """How far the main agent has come: the number of its turn, and how many replies it has made in that turn."""
        turn = len(self.messages)
        return turn, len(self.replies.get((turn, ""), ()))

    @property
    def is_end_of_log(self) -> bool:
        """Whether this is another program's run as its log has it, with no answer at its end and no call waiting."""
        if status_of(self.steps) != ("paused", None) or not self.spec().external or pending_calls(self.steps):
            return False
        last = self.steps[-1]
        is_edited = isinstance(last, User | Reply | Result) and last.origin == "edited"
        return not (is_edited or isinstance(last, Fork) or any(fork.resend for fork in self.forks))

    def spec(self, scope: str = "") -> AgentSpec:
        """Return the agent in force in `scope`, or an empty one if none was recorded."""
        setup = self.setups.get(scope)
        return setup.spec if setup else _NO_AGENT

    def agent_in(self, scope: str) -> str:
        """Return the name of the agent at work in `scope`, such as "billing/ledger". The main agent's is empty."""
        if not scope:
            return ""
        caller, _, index = scope.rpartition("/")
        name = self.batches[caller][int(index)].call.name
        return f"{self.agent_in(caller)}/{name}".removeprefix("/")

    def assumed_writes(self) -> list[str]:
        """Return the names of the called tools that count as writes only because nothing is known of them."""
        return sorted({each.call.name for each in self.invocations if each.tool and each.tool.assumed_to_write})

    def since(self, reason: str = "") -> HistoryTotals:
        """Return the totals at this turn's last stop for `reason` or, if there was none, at the turn's start."""
        return self._totals_at_stop.get(reason, self._totals_at_turn_start)

    def answers_to(self, call: Call, agent: str | None, tool: Tool | None = None) -> list[Result]:
        """Return the answers to calls that are the same as `call`, which is made to `tool`, oldest first.

        Two agents may each have a tool of that name, so only the calls of `agent` count, or with None everyone's. An
        external program names its agents in its own way, so its calls always count.
        """
        answers = []
        for invocation in self._same_calls(call, tool):
            same_agent = agent is None or invocation.spec.name == agent or invocation.spec.external
            if same_agent and invocation.answer:
                answers.append(invocation.answer)
        return answers

    def index_essential_keys(self) -> None:
        """Bring the index that `answers_to` uses up to date. A copy made afterwards has it too."""
        for invocation in self.invocations[self._essentials_indexed :]:
            key = invocation.essential_key
            self._by_essential_key[key] = (*self._by_essential_key.get(key, ()), invocation)
        self._essentials_indexed = len(self.invocations)

    def _same_calls(self, call: Call, tool: Tool | None) -> list[ToolInvocation]:
        self.index_essential_keys()
        candidates = self.invocations  # a pinned test is short, and has no definitions to index its calls by
        if self.setups:
            alike = [*self.by_key.get(call.key, ()), *self._by_essential_key.get(_essential_key(call, tool), ())]
            candidates = [self.invocations[position] for position in sorted({each.position for each in alike})]
        return [each for each in candidates if each.is_same_call(call, tool)]

    def add(self, step: Step) -> None:
        """Append a step, and update the indexes."""
        if type(step) is Reply:  # a `match` on classes takes several times as long
            self._add_reply(step)
        elif type(step) is Result:
            self._add_result(step)
        elif type(step) is User:
            self._add_message(step)
        elif type(step) is Setup:
            self.setups[step.scope] = step
            if step.spec.external:
                self.external[step.scope] = step.spec
        elif type(step) is Fork:
            self.forks.append(step)
        elif type(step) is Notice:
            self.flagged_expired.update(step.stale)
            if not step.scope:
                self.notices[self.point] = (*self.notices.get(self.point, ()), step)
        elif isinstance(step, Stop):
            self.stops.append(step)
            self._totals_at_stop[step.reason] = self._totals()
        self.steps.append(step)

    def _add_message(self, message: User) -> None:
        self.batches.pop(message.scope, None)
        if message.scope:
            self.entered[message.scope] = message.id
            self.setups.pop(message.scope, None)  # another sub-agent may have held the scope before
            self.external.pop(message.scope, None)
            return
        if message.source in self._message_ids:  # a compaction has repeated it
            return
        self._message_ids.add(message.id)
        self.messages.append(message)
        if not message.source:  # typed just now, and neither resent nor edited
            self.forks = []
        self.stops = []
        self._totals_at_stop = {}
        self._totals_at_turn_start = self._totals()

    def _add_reply(self, reply: Reply) -> None:
        if reply.seconds:
            self._add_time(reply)
        self.spend.add(reply)
        if reply.complete:
            self.replies[len(self.messages), reply.scope].append(reply)
        batch: list[ToolInvocation] = []
        self.batches[reply.scope] = batch
        for call in reply.calls:
            same_calls = self.by_key[call.key]
            repeat = 1
            if same_calls and same_calls[-1].position >= self._totals_at_turn_start.invocations:
                repeat = same_calls[-1].repeat + 1
            invocation = ToolInvocation(call, self.spec(reply.scope), len(self.invocations), repeat, self.spend.cost)
            self.by_key[call.key] = (*same_calls, invocation)
            batch.append(invocation)
            self.invocations.append(invocation)
        if batch:
            self.by_step[reply.id] = batch

    def _add_result(self, result: Result) -> None:
        if result.seconds:
            self._add_time(result)
        if result.untrusted:
            self.untrusted = result
        batch = self.batches.get(result.scope, [])
        if 0 <= result.index < len(batch):
            invocation = batch[result.index]
            invocation.result = result
            self.by_step[result.id] = [invocation]
            for path in result.ran_files:
                self.files_run.add((invocation.spec.name, path))
            if not result.is_error:
                self.succeeded.add(invocation.call.name)

    def _add_time(self, step: Reply | Result) -> None:
        """Add a step's duration, but no more than the time since the step before, so parallel calls count once."""
        if self.steps:
            self.seconds += max(0, min(step.seconds, step.at - self.steps[-1].at))

    def _totals(self) -> HistoryTotals:
        return HistoryTotals(structs.replace(self.spend), self.seconds, len(self.invocations))


class HistoryCache:
    """Builds the histories of one session's branches.

    Branches mostly differ only near their end, so the index of the last path's older steps is kept and copied.
    """

    def __init__(self) -> None:
        self._prefix = History()

    def of(self, path: list[Step]) -> History:
        """Return a new history of `path`."""
        prefix = self._prefix if self._prefix_fits(path) else History()
        prefix.index_essential_keys()  # a second branch has come, and each fork looks up recorded answers
        older_positions = reversed(range(len(path) - _RECENT_STEPS))
        end = next((position for position in older_positions if _is_main_reply(path[position])), 0)
        if len(prefix.steps) < end:
            prefix = prefix.followed_by(path[len(prefix.steps) : end])
            self._prefix = prefix
        return prefix.followed_by(path[len(prefix.steps) :])

    def _prefix_fits(self, path: list[Step]) -> bool:
        length = len(self._prefix.steps)
        return 0 < length < len(path) and self._prefix.steps[-1] is path[length - 1] and _is_main_reply(path[length])


def _is_main_reply(step: Step) -> bool:
    """Whether a step is the main agent's reply. No earlier call gets a result after one, so a path can be cut there."""
    return isinstance(step, Reply) and not step.scope
