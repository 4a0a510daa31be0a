"""The branch in view as the panes list it. Making one costs the same however long the branch is."""

from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import islice

from workbench.session.history import ToolInvocation
from workbench.session.paths import active_scope
from workbench.session.spec import AgentSpec
from workbench.session.steps import Reply, Result, Setup, Start, Step, Stop
from workbench.session.tree import Branch, Session
from workbench.session.wrappers import SIDE_CALL_LABEL

# A step, a call that waits for its result, or None for what happens next.
Item = Step | ToolInvocation | None


def is_sample(branch: Branch) -> bool:
    return bool(branch.fork and branch.fork.sample)


def is_side_call(branch: Branch) -> bool:
    return bool(branch.fork and branch.fork.label == SIDE_CALL_LABEL)


def is_subagent(branch: Branch) -> bool:
    """Whether it holds an attached program's sub-agent that worked while another agent did."""
    return bool(branch.fork and branch.fork.scope) and not is_side_call(branch)


class Timeline:
    """A branch as a list: its steps, then the waiting calls, then what happens next. A replay ends at `limit` steps."""

    def __init__(
        self, session: Session, limit: int | None, stale: dict[int, Reply], branch: Branch | None = None
    ) -> None:
        self.session = session
        self.stale = stale  # by id: the replies for which today's files would send another request
        self.branch = branch or session.branch
        self.history = self.branch.history
        self.steps = self.history.steps
        self.shown = len(self.steps) if limit is None else limit
        self.waiting = self._waiting_calls() if limit is None else []
        self.last = self.shown + len(self.waiting)

    def _waiting_calls(self) -> list[ToolInvocation]:
        """The calls that have no result yet, the innermost agent's first."""
        active = f"{active_scope(self.steps)}/"
        scopes = sorted((scope for scope in self.history.batches if active.startswith(f"{scope}/")), reverse=True)
        return [each for scope in scopes for each in self.history.batches[scope] if each.result is None]

    def __getitem__(self, index: int) -> Item:
        if index < self.shown:
            return self.steps[index]
        return self.waiting[index - self.shown] if index < self.last else None

    def index_of(self, step: Step) -> int | None:
        index = bisect_left(self.steps, step.id, key=lambda each: each.id)
        return index if index < len(self.steps) and self.steps[index] is step else None

    def invocation(self, item: Item) -> ToolInvocation | None:
        """The call that an item is, or answers."""
        if isinstance(item, Result):
            return next(iter(self.history.by_step.get(item.id, ())), None)
        return item if isinstance(item, ToolInvocation) else None

    def is_listed(self, index: int) -> bool:
        """Whether an item has a row. A write's start, an agent's first setup and an answered question have none."""
        item = self[index]
        if isinstance(item, Setup):
            return self.replaced_by(item) is not None
        if isinstance(item, Stop) and item.reason == "approval":
            return index == len(self.steps) - 1
        return not isinstance(item, Start)

    def replaced_by(self, setup: Setup) -> AgentSpec | None:
        """The other version of the same agent that was in force before a setup."""
        for earlier in reversed(self.session.setups):
            same_agent = earlier.id < setup.id and earlier.spec.name == setup.spec.name
            if same_agent and self.index_of(earlier) is not None:
                return earlier.spec if earlier.spec != setup.spec else None
        return None

    def neighbour(self, index: int, count: int) -> int:
        """The listed item `count` rows away, or the furthest that there is."""
        ahead = range(index + 1, self.last + 1) if count > 0 else range(index - 1, -1, -1)
        passed = list(islice(filter(self.is_listed, ahead), abs(count)))
        return passed[-1] if passed else index

    @property
    def first_listed(self) -> int:
        return self.neighbour(-1, 1)

    @cached_property
    def stop(self) -> Stop | None:
        """The stop that the branch rests on."""
        last = self.steps[self.shown - 1] if self.shown else None
        return last if isinstance(last, Stop) and last.reason != "released" else None

    @cached_property
    def newest(self) -> int:
        """What the selection follows: the last thing said, or the call that everything waits for."""
        for position, invocation in enumerate(self.waiting):
            if self.stop and (self.stop.scope, self.stop.index) == (invocation.call.scope, invocation.call.index):
                return self.shown + position
        last_content_step = next(
            (index for index in reversed(range(self.shown)) if self.steps[index].numbered), self.last
        )
        if self.waiting and isinstance(self[last_content_step], Reply):
            return self.shown
        return last_content_step

    @cached_property
    def branches(self) -> list[Branch]:
        """The branches that `[` and `]` cycle through: this one, and all but samples and side calls."""
        return [
            each for each in self.session.branches if each is self.branch or not (is_sample(each) or is_side_call(each))
        ]

    @cached_property
    def fork_points(self) -> dict[int, list[int]]:
        """The indexes of the other branches, by the id of the last step that they share with this one."""
        indexes = {branch: index for index, branch in enumerate(self.session.branches)}
        found: defaultdict[int, list[int]] = defaultdict(list)
        branch: Branch = self.branch
        while branch.parent:  # an ancestor is another branch only if it goes on past the fork
            if branch.shared < len(branch.parent.steps):
                found[branch.steps[0].parent].append(indexes[branch.parent])
            del indexes[branch]
            branch = branch.parent
        for other, index in indexes.items():
            if other.parent and not is_side_call(other):
                found[other.steps[0].parent].append(index)
        return found
