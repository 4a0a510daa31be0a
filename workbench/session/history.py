"""A path, indexed as it grows, so that no question about it needs a walk from the root."""

import copy
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct, structs

from workbench.session.loads import files_loaded
from workbench.session.spec import AgentSpec
from workbench.session.spend import Spend
from workbench.session.steps import Call, Fork, Notice, Reply, Result, Setup, Step, Stop, User

_NO_AGENT = AgentSpec()
_RECENT_STEPS = 200


class ToolInvocation(Struct, gc=False):
    """A call, and its result once there is one."""

    call: Call
    spec: AgentSpec  # in force when the call was made
    position: int  # in `History.exchanges`
    repeat: int  # 1 for the first such call since the user's message
    cost: float  # of the branch so far
    result: Result | None = None

    @property
    def writes(self) -> bool:
        tool = self.spec.tools_by_name.get(self.call.name)
        return tool is not None and tool.writes

    @property
    def called_off(self) -> bool:
        return self.result is not None and self.result.outcome in ("denied", "interrupted")


class Mark(Struct, frozen=True):
    """The totals at some moment. A limit counts from one."""

    spend: Spend
    seconds: float
    invocations: int


class History:
    def __init__(self, path: Iterable[Step] = ()) -> None:
        self.steps: list[Step] = []
        self.invocations: list[ToolInvocation] = []  # in the order called, sub-agents' too
        self.by_key: defaultdict[bytes, list[ToolInvocation]] = defaultdict(list)
        self.by_step: dict[int, list[ToolInvocation]] = {}  # a reply's calls, or the one that a result answers
        self.batches: dict[str, list[ToolInvocation]] = {}  # the calls of the last reply, by scope
        self.messages: list[User] = []  # to the main agent; each begins a turn
        self.replies: defaultdict[tuple[int, str], list[Reply]] = defaultdict(list)  # by turn and scope
        self.notices: dict[tuple[int, int], tuple[Notice, ...]] = {}  # to the main agent, by `point`
        self.forks: list[Fork] = []  # since the user last typed a message
        self.setups: dict[str, Setup] = {}  # in force, by scope
        self.stops: list[Stop] = []  # in this turn
        self.flagged_stale: set[int] = set()
        self.external: dict[str, AgentSpec] = {}  # the last that another program used, by scope
        self.entered: dict[str, int] = {}  # the id of the message that last opened each sub-agent's scope
        self.file_loads: list[ToolInvocation] = []  # the unedited results that hold one of a skill's other files
        self.succeeded: set[str] = set()  # tool names
        self.untrusted: Result | None = None  # the last result that holds untrusted output
        self.spend = Spend()
        self.seconds = 0.0  # spent working; pauses do not count
        self._message_ids: set[int] = set()
        self._turn_marks: dict[str, Mark] = {}
        self._turn_began = self._mark()
        for step in path:
            self.add(step)

    def followed_by(self, steps: Iterable[Step]) -> "History":
        """A longer copy. It shares our exchanges, so `steps` must answer none of them."""
        twin = copy.copy(self)
        vars(twin).update((name, copy.copy(value)) for name, value in vars(self).items() if name != "untrusted")
        twin.by_key = defaultdict(list, {key: same.copy() for key, same in self.by_key.items()})
        twin.replies = defaultdict(list, {place: replies.copy() for place, replies in self.replies.items()})
        for step in steps:
            twin.add(step)
        return twin

    @property
    def point(self) -> tuple[int, int]:
        """How far the main agent has come: its turn, and its replies in that turn."""
        return len(self.messages), len(self.replies.get((len(self.messages), ""), ()))

    def spec(self, scope: str = "") -> AgentSpec:
        setup = self.setups.get(scope)
        return setup.spec if setup else _NO_AGENT

    def agent_in(self, scope: str) -> str:
        """The name of the agent that is at work in `scope`, going by the calls that led there."""
        if not scope:
            return ""
        caller, _, index = scope.rpartition("/")
        return f"{self.agent_in(caller)}/{self.batches[caller][int(index)].call.name}".removeprefix("/")

    def since(self, reason: str = "") -> Mark:
        """The last stop for `reason` in this turn, or else the turn's beginning."""
        return self._turn_marks.get(reason, self._turn_began)

    def answers_to(self, call: Call, agent: str | None) -> list[Result]:
        """Two agents may each have a tool of one name, so these are one agent's, or with None anyone's.

        Another program's agents go by names of its own, so theirs always count.
        """
        same = self.by_key.get(call.key, ())
        results = (each.result for each in same if each.spec.external or agent in (None, each.spec.name))
        return [result for result in results if result and result.outcome == "answered"]

    def add(self, step: Step) -> None:
        match step:
            case Reply():
                self._add_reply(step)
            case Result():
                self._add_result(step)
            case User():
                self._add_message(step)
            case Setup():
                self.setups[step.scope] = step
                if step.spec.external:
                    self.external[step.scope] = step.spec
            case Fork():
                self.forks.append(step)
            case Notice():
                self.flagged_stale.update(step.stale)
                if not step.scope:
                    self.notices[self.point] = (*self.notices.get(self.point, ()), step)
            case Stop():
                self.stops.append(step)
                self._turn_marks[step.reason] = self._mark()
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
        if not message.source:
            self.forks = []
        self.stops = []
        self._turn_marks = {}
        self._turn_began = self._mark()

    def _add_reply(self, reply: Reply) -> None:
        self._add_time(reply)
        self.spend.add(reply)
        if reply.complete:
            self.replies[len(self.messages), reply.scope].append(reply)
        batch = self.batches[reply.scope] = []
        for call in reply.calls:
            same = self.by_key[call.key]
            repeat = same[-1].repeat + 1 if same and same[-1].position >= self._turn_began.invocations else 1
            invocation = ToolInvocation(call, self.spec(reply.scope), len(self.invocations), repeat, self.spend.cost)
            for collection in (same, batch, self.invocations):
                collection.append(invocation)
        if batch:
            self.by_step[reply.id] = batch

    def _add_result(self, result: Result) -> None:
        self._add_time(result)
        if result.untrusted:
            self.untrusted = result
        batch = self.batches.get(result.scope, [])
        if 0 <= result.index < len(batch):
            invocation = batch[result.index]
            invocation.result = result
            self.by_step[result.id] = [invocation]
            if not result.is_error:
                self.succeeded.add(invocation.call.name)
                if files_loaded(invocation.call, result):
                    self.file_loads.append(invocation)

    def _add_time(self, step: Reply | Result) -> None:
        """Calls that ran together count once: no step took longer than the gap before it."""
        if step.seconds and self.steps:
            self.seconds += max(0, min(step.seconds, step.at - self.steps[-1].at))

    def _mark(self) -> Mark:
        return Mark(structs.replace(self.spend), self.seconds, len(self.invocations))


class HistoryCache:
    """Indexes the paths of one session. Branches mostly part near their end, so the last path's stem is kept."""

    def __init__(self) -> None:
        self._stem = History()

    def of(self, path: list[Step]) -> History:
        older = reversed(range(len(path) - _RECENT_STEPS))
        cut = next((n for n in older if _is_main_reply(path[n])), 0)
        stem, kept = self._stem, len(self._stem.steps)
        leads_here = 0 < kept < len(path) and stem.steps[-1] is path[kept - 1] and _is_main_reply(path[kept])
        stem = stem if leads_here else History()
        if len(stem.steps) < cut:
            stem = self._stem = stem.followed_by(path[len(stem.steps) : cut])
        return stem.followed_by(path[len(stem.steps) :])


def _is_main_reply(step: Step) -> bool:
    """After one, no earlier call gets a result."""
    return isinstance(step, Reply) and not step.scope
