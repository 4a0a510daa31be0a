"""Two runs side by side: what the agent did differently, and what had been changed before it did."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from workbench.analysis.changes import Change, source_changes, spec_changes
from workbench.session.blocks import without
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import is_answer
from workbench.session.spec import AgentSpec, Tool
from workbench.session.spend import Spend, compact
from workbench.session.steps import Reply, Result, Setup, Step, Stop, User, canonical
from workbench.util.align import gaps

Difference = Literal["same", "text", "tool", "arguments", "result", "left only", "right only"]


class DiffEntry(Struct, gc=False):
    """One event on one side of a diff: a message, a call with its result, an answer, or the stop that ends the run."""

    kind: Literal["message", "call", "answer", "stop"]
    step: Step  # of a call, the reply that made it
    spec: AgentSpec
    text: str  # of a call, the remark before it, which is not compared
    invocation: ToolInvocation | None = None
    inner: list["DiffEntry"] = []  # what the sub-agent that answered a call did

    @property
    def result(self) -> Result | None:
        return self.invocation.result if self.invocation else None

    @property
    def is_thought(self) -> bool:
        """Whether it is a call of the usual `think` tool, which does nothing and is never worded alike twice."""
        return self.invocation is not None and self.invocation.call.name == "think"

    @property
    def number(self) -> int:
        """The step number to show: for an answered call, that of its result."""
        return (self.result or self.step).number

    @property
    def title(self) -> str:
        """The call with its arguments, or who spoke."""
        if self.invocation:
            return f"{self.invocation.call.name} {canonical(self.invocation.call.input).decode()}"
        return {"message": "user", "answer": "model", "stop": "stopped"}[self.kind]

    @property
    def body(self) -> str:
        """The call's result, or what was said."""
        if self.invocation is None:
            return self.text
        return self.result.text if self.result else ""


class DiffRow(Struct, gc=False):
    """One line of a diff: two entries that correspond, or one that has no counterpart."""

    left: DiffEntry | None
    right: DiffEntry | None
    difference: Difference
    passed_on: bool = False  # a sub-agent's result differs, and the cause is in the rows below

    @property
    def differs(self) -> bool:
        return self.difference != "same"

    @property
    def is_differing_call(self) -> bool:
        """Whether the runs acted differently here."""
        acts = any(entry and entry.invocation and not entry.is_thought for entry in (self.left, self.right))
        return acts and self.differs and not self.passed_on

    @property
    def depth(self) -> int:
        """How many sub-agents deep the row is."""
        return next(entry.step.depth for entry in (self.left, self.right) if entry)

    @property
    def edit(self) -> Step | None:
        """The edited step that makes this row differ, if there is one."""
        if not self.differs:
            return None
        for entry in (self.right, self.left):
            if entry:
                step = entry.result if self.difference == "result" else entry.step
                if step and step.origin == "edited":
                    return step
        return None


class DiffTotals(Struct, frozen=True):
    """The length and the cost of one side of a diff."""

    steps: int
    spend: Spend  # reused and edited replies are free


class Diff(Struct, frozen=True):
    """Two runs, aligned row by row."""

    rows: list[DiffRow]
    divergence: int | None  # in `rows`: the first difference that is no edit or, failing that, the first edit
    edits: list[DiffRow]  # those before the divergence
    setup_changes: list[Change]  # between the setups in force at the divergence, or else at the end
    left: DiffTotals
    right: DiffTotals

    @property
    def differs(self) -> bool:
        """Whether the two runs differ at all."""
        return self.divergence is not None

    @property
    def summary(self) -> str:
        """One line that compares the steps, tokens and cost of the two runs."""
        left, right = self.left, self.right
        return (
            f"steps {left.steps} → {right.steps} · tokens {compact(left.spend.tokens)} → {compact(right.spend.tokens)}"
            f" · cost {left.spend.dollars} → {right.spend.dollars}"
        )


def diff(left: History, right: History, *, calls_first: bool = False) -> Diff:
    """Align two runs, and find where they diverge.

    Ids, times, thinking, the remarks between calls and the stops that a run continued from are not compared.
    With `calls_first`, and for two separate runs of another program, they diverge at the first call that differs:
    such runs are seldom worded alike, even in their greeting.
    """
    rows = list(_rows(_entries(left), _entries(right)))
    divergence = _divergence(rows)
    if calls_first or _are_separate_imports(left, right):
        divergence = next((index for index, row in enumerate(rows) if row.is_differing_call), divergence)
    later = [] if divergence is None else rows[divergence:]
    return Diff(
        rows=rows,
        divergence=divergence,
        edits=[row for row in rows[: divergence or 0] if row.edit],
        setup_changes=_setup_changes(later, left, right),
        left=_totals(left),
        right=_totals(right),
    )


def _are_separate_imports(left: History, right: History) -> bool:
    """Whether both are another program's runs, and neither is a fork or an edit of the other."""
    if not (left.spec().external and right.spec().external and left.messages and right.messages):
        return False
    first, other = left.messages[0], right.messages[0]
    is_shared = (first.id, first.at, first.content) == (other.id, other.at, other.content)
    return not is_shared and first.origin == other.origin == "live"


def _divergence(rows: list[DiffRow]) -> int | None:
    differing = [index for index, row in enumerate(rows) if row.differs and not row.passed_on]
    for index in differing:
        if not rows[index].edit:
            return index
    return differing[0] if differing else None


def _totals(history: History) -> DiffTotals:
    return DiffTotals(history.steps[-1].number if history.steps else 0, history.spend)


def _setup_changes(rows: list[DiffRow], left: History, right: History) -> list[Change]:
    """Compare the agents in force at the first of `rows` or, if there is none, at the end of each run."""
    if not left.setups or not right.setups:  # one has not run yet, and the other's whole agent is no change
        return []
    depth = rows[0].depth if rows else 0
    old = next((row.left.spec for row in rows if row.left and row.depth <= depth), left.spec())
    new = next((row.right.spec for row in rows if row.right and row.depth <= depth), right.spec())
    changes = spec_changes(old, new) if old.name == new.name else []
    # A log without tool definitions shows which tools were called, and not which were offered.
    guessed = {tool.name for spec in (old, new) for tool in spec.tools if _is_known_only_by_name(tool)}
    changes = [change for change in changes if change.kind != "tool" or change.name not in guessed]
    if changes or not new.external:
        return changes
    # Only a sub-agent may have seen the edit, and its answer is then the first difference.
    for scope, setup in right.setups.items():
        changes += [change for change in source_changes(left.spec(scope), setup.spec) if change not in changes]
    return changes


def _is_known_only_by_name(tool: Tool) -> bool:
    return tool.kind == "external" and not tool.description and tool.schema == {"type": "object"}


def _entries(history: History) -> list[DiffEntry]:
    """List a run's entries in the order of the calls, however their results and sub-agents were interleaved."""
    by_scope: defaultdict[str, list[DiffEntry]] = defaultdict(list)
    specs: defaultdict[str, AgentSpec] = defaultdict(AgentSpec)
    for step in history.steps:
        entries = by_scope[step.scope]
        if isinstance(step, Setup):
            specs[step.scope] = step.spec
        elif isinstance(step, User):
            entries.append(DiffEntry("message", step, specs[step.scope], step.text))
        elif isinstance(step, Reply):
            text = _pop_unfinished_text(entries) + step.text
            if step.id not in history.by_step:
                entries.append(DiffEntry("answer", step, specs[step.scope], text))
            for invocation in history.by_step.get(step.id, ()):
                remark = text if invocation.call.index == 0 else ""
                entries.append(DiffEntry("call", step, invocation.spec, remark, invocation))
                # If a sub-agent answers the call, its steps go inside this entry.
                by_scope[invocation.call.inner_scope] = entries[-1].inner
    last = history.steps[-1] if history.steps else None
    if isinstance(last, Stop):
        by_scope[""].append(DiffEntry("stop", last, history.spec(), last.code))
    return by_scope[""]


def _pop_unfinished_text(entries: list[DiffEntry]) -> str:
    """Remove the last entry if it is an unfinished reply, and return the text that the next reply continues.

    A reply continues one that was paused, and replaces one that was cut off.
    """
    last = entries[-1].step if entries and entries[-1].kind == "answer" else None
    if not isinstance(last, Reply) or is_answer(last):
        return ""
    text = entries.pop().text
    return text if last.complete else ""


# Equal entries are lined up first; between those, calls of one tool; between those, whatever is of one kind.
_ALIGNMENT_KEYS: list[Callable[[DiffEntry], Hashable]] = [
    lambda entry: entry.invocation.essential_key if entry.invocation else (entry.kind, entry.text),
    lambda entry: (entry.kind, entry.invocation and entry.invocation.call.name),
    lambda entry: entry.kind,
]


def _rows(left: Sequence[DiffEntry], right: Sequence[DiffEntry], level: int = 0) -> Iterator[DiffRow]:
    """Align the entries by the key at `level`, and those that it leaves unpaired by the next, looser key."""
    if not left or not right or level == len(_ALIGNMENT_KEYS):
        for entry in left:
            yield DiffRow(entry, None, "left only")
            yield from _rows(entry.inner, ())
        for entry in right:
            yield DiffRow(None, entry, "right only")
            yield from _rows((), entry.inner)
        return
    key = _ALIGNMENT_KEYS[level]
    unpaired = list(gaps([key(entry) for entry in left], [key(entry) for entry in right]))
    # An empty gap at the end makes the loop pair the entries after the last real one.
    unpaired.append((range(len(left), len(left)), range(len(right), len(right))))
    left_done = right_done = 0
    for left_gap, right_gap in unpaired:
        for pair in zip(left[left_done : left_gap.start], right[right_done : right_gap.start], strict=True):
            yield from _paired(*pair)
        left_done, right_done = left_gap.stop, right_gap.stop
        yield from _rows(left[left_gap.start : left_done], right[right_gap.start : right_done], level + 1)


def _paired(left: DiffEntry, right: DiffEntry) -> list[DiffRow]:
    """Return the row for two corresponding entries, followed by the rows of their sub-agents."""
    difference = _difference(left, right)
    # A sub-agent whose answer was reused or typed did not run, so it has no steps to compare.
    if any(not entry.inner and (entry.result is None or entry.result.origin != "live") for entry in (left, right)):
        return [DiffRow(left, right, difference)]
    inner = list(_rows(left.inner, right.inner))
    passed_on = difference == "result" and any(row.differs for row in inner)
    return [DiffRow(left, right, difference, passed_on), *inner]


def _difference(left: DiffEntry, right: DiffEntry) -> Difference:
    if not left.invocation or not right.invocation:
        return "same" if left.text == right.text else "text"
    if left.invocation.call.name != right.invocation.call.name:
        return "tool"
    if not left.invocation.is_same_call(right.invocation.call, right.invocation.tool):
        return "arguments"
    return "same" if _comparable(left.result) == _comparable(right.result) else "result"


def _comparable(result: Result | None) -> object:
    """Return what the model learns from a result, in one form whether it came as a string or as blocks."""
    if result is None:
        return None
    blocks = [] if isinstance(result.content, str) else result.content
    other_blocks = [without(block, "cache_control") for block in blocks if block.get("type") != "text"]
    return result.is_error, result.text, other_blocks
