"""Two runs side by side: what the agent did differently, and what had been changed before it did."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from workbench.analysis.changes import Change, spec_changes
from workbench.session.blocks import without
from workbench.session.history import History, ToolInvocation
from workbench.session.paths import is_answer
from workbench.session.spec import AgentSpec
from workbench.session.spend import Spend, compact
from workbench.session.steps import Reply, Result, Setup, Step, Stop, User, canonical
from workbench.util.align import gaps

Difference = Literal["same", "text", "tool", "arguments", "result", "left only", "right only"]


class Entry(Struct, gc=False):
    """One thing that happened: a message, a call with its result, an answer, or the stop that the run rests on."""

    kind: Literal["message", "call", "answer", "stop"]
    step: Step  # of a call, the reply that made it
    spec: AgentSpec
    text: str  # of a call, the remark before it, which is not compared
    invocation: ToolInvocation | None = None
    inner: list["Entry"] = []  # what the sub-agent that answered a call did

    @property
    def result(self) -> Result | None:
        return self.invocation.result if self.invocation else None

    @property
    def number(self) -> int:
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
        return self.result.text if self.result else "" if self.invocation else self.text


class Row(Struct, gc=False):
    left: Entry | None
    right: Entry | None
    difference: Difference
    passed_on: bool = False  # a sub-agent's result, whose difference began in the rows below

    @property
    def differs(self) -> bool:
        return self.difference != "same"

    @property
    def depth(self) -> int:
        return next(entry.step.depth for entry in (self.left, self.right) if entry)

    @property
    def edit(self) -> Step | None:
        """The edited step that makes this row differ."""
        entries = [entry for entry in (self.right, self.left) if entry and self.differs]
        steps = (entry.result if self.difference == "result" else entry.step for entry in entries)
        return next((step for step in steps if step and step.origin == "edited"), None)


class Totals(Struct, frozen=True):
    steps: int
    spend: Spend  # reused and edited replies are free


class Diff(Struct, frozen=True):
    rows: list[Row]
    divergence: int | None  # in `rows`: the first difference that is no edit or, failing that, the first edit
    edits: list[Row]  # those before the divergence
    setup_changes: list[Change]  # between the setups in force at the divergence, or else at the end
    left: Totals
    right: Totals

    @property
    def differs(self) -> bool:
        return self.divergence is not None

    @property
    def summary(self) -> str:
        left, right = self.left, self.right
        return (
            f"steps {left.steps} → {right.steps} · tokens {compact(left.spend.tokens)} → {compact(right.spend.tokens)}"
            f" · cost {left.spend.dollars} → {right.spend.dollars}"
        )


def diff(left: History, right: History) -> Diff:
    """Ids, times, thinking, the remarks between calls and the stops that a run went on from make no difference."""
    rows = list(_rows(_entries(left), _entries(right)))
    differing = [n for n, row in enumerate(rows) if row.differs and not row.passed_on]
    divergence = next((n for n in differing if not rows[n].edit), differing[0] if differing else None)
    later = [] if divergence is None else rows[divergence:]
    return Diff(
        rows=rows,
        divergence=divergence,
        edits=[row for row in rows[: divergence or 0] if row.edit],
        setup_changes=_setup_changes(later, left, right),
        left=_totals(left),
        right=_totals(right),
    )


def _totals(history: History) -> Totals:
    return Totals(history.steps[-1].number if history.steps else 0, history.spend)


def _setup_changes(rows: list[Row], left: History, right: History) -> list[Change]:
    depth = rows[0].depth if rows else 0
    old = next((row.left.spec for row in rows if row.left and row.depth <= depth), left.spec())
    new = next((row.right.spec for row in rows if row.right and row.depth <= depth), right.spec())
    return spec_changes(old, new) if old.name == new.name else []


def _entries(history: History) -> list[Entry]:
    """In the order of the calls, however their results and sub-agents were interleaved."""
    by_scope: defaultdict[str, list[Entry]] = defaultdict(list)
    specs: defaultdict[str, AgentSpec] = defaultdict(AgentSpec)
    for step in history.steps:
        entries = by_scope[step.scope]
        if isinstance(step, Setup):
            specs[step.scope] = step.spec
        elif isinstance(step, User):
            entries.append(Entry("message", step, specs[step.scope], step.text))
        elif isinstance(step, Reply):
            text = _take_unfinished(entries) + step.text
            if step.id not in history.by_step:
                entries.append(Entry("answer", step, specs[step.scope], text))
            for invocation in history.by_step.get(step.id, ()):
                entries.append(Entry("call", step, invocation.spec, "" if invocation.call.index else text, invocation))
                by_scope[invocation.call.inner_scope] = entries[-1].inner
    if history.steps and isinstance(stop := history.steps[-1], Stop):
        by_scope[""].append(Entry("stop", stop, history.spec(), stop.code))
    return by_scope[""]


def _take_unfinished(entries: list[Entry]) -> str:
    """A reply goes on from one that was paused, and replaces one that was cut off."""
    last = entries[-1].step if entries and entries[-1].kind == "answer" else None
    if not isinstance(last, Reply) or is_answer(last):
        return ""
    text = entries.pop().text
    return text if last.complete else ""


# Equal entries are lined up first; between those, calls of one tool; between those, whatever is of one kind.
_LIKENESSES: list[Callable[[Entry], Hashable]] = [
    lambda entry: entry.invocation.call.key if entry.invocation else (entry.kind, entry.text),
    lambda entry: (entry.kind, entry.invocation and entry.invocation.call.name),
    lambda entry: entry.kind,
]


def _rows(left: Sequence[Entry], right: Sequence[Entry], level: int = 0) -> Iterator[Row]:
    if not left or not right or level == len(_LIKENESSES):
        for entry in left:
            yield from (Row(entry, None, "left only"), *_rows(entry.inner, ()))
        for entry in right:
            yield from (Row(None, entry, "right only"), *_rows((), entry.inner))
        return
    i = j = 0
    likeness = _LIKENESSES[level]
    found = gaps([*map(likeness, left)], [*map(likeness, right)])
    for ours, theirs in [*found, (range(len(left), len(left)), range(len(right), len(right)))]:
        for pair in zip(left[i : ours.start], right[j : theirs.start], strict=True):
            yield from _paired(*pair)
        i, j = ours.stop, theirs.stop
        yield from _rows(left[ours.start : i], right[theirs.start : j], level + 1)


def _paired(left: Entry, right: Entry) -> list[Row]:
    difference = _difference(left, right)
    # A sub-agent whose answer was reused or typed did not run, so there is nothing to hold against the other's steps.
    if any(not entry.inner and (entry.result is None or entry.result.origin != "live") for entry in (left, right)):
        return [Row(left, right, difference)]
    inner = list(_rows(left.inner, right.inner))
    return [Row(left, right, difference, difference == "result" and any(row.differs for row in inner)), *inner]


def _difference(left: Entry, right: Entry) -> Difference:
    if not left.invocation or not right.invocation:
        return "same" if left.text == right.text else "text"
    if left.invocation.call.name != right.invocation.call.name:
        return "tool"
    if left.invocation.call.key != right.invocation.call.key:
        return "arguments"
    return "same" if _outcome(left.result) == _outcome(right.result) else "result"


def _outcome(result: Result | None) -> object:
    """What the model learns from a result, whether it came as a string or as blocks."""
    if result is None:
        return None
    blocks = [] if isinstance(result.content, str) else result.content
    return result.is_error, result.text, [without(b, "cache_control") for b in blocks if b.get("type") != "text"]
