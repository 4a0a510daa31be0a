"""The writes on a path, and the notes that name those which make a result doubtful."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Protocol
from weakref import WeakKeyDictionary

from workbench.session.history import History, ToolInvocation
from workbench.session.steps import Result, Step, canonical
from workbench.util.text import one_line

MAX_NAMED_WRITES = 10


class NamedCall(Protocol):
    """What a note says of a call."""

    @property
    def name(self) -> str: ...

    @property
    def input(self) -> Any: ...


class _CallIndex:
    """A history's calls by tool name, so that finding its few writes need not walk its many reads."""

    def __init__(self) -> None:
        self.indexed = 0
        self.by_name: defaultdict[str, list[ToolInvocation]] = defaultdict(list)


_indexes: WeakKeyDictionary[History, _CallIndex] = WeakKeyDictionary()


def answered_calls(history: History, agent: str, names: Iterable[str]) -> list[ToolInvocation]:
    """One agent's calls of these tools, in the order in which they were answered. An injected error does not count."""
    names = list(names)
    if not names:  # as for an agent that only reads
        return []
    index = _indexes.setdefault(history, _CallIndex())
    for invocation in history.invocations[index.indexed :]:
        index.by_name[invocation.call.name].append(invocation)
    index.indexed = len(history.invocations)

    by_result = {}
    for name in names:
        for invocation in index.by_name.get(name, ()):
            answer = invocation.answer
            if answer is None or (answer.origin == "edited" and answer.is_error):
                continue
            # A test's recording and another program do not name agents as we do.
            if invocation.spec.name == agent or invocation.spec.external or not history.setups:
                by_result[answer.id] = invocation
    return [by_result[result_id] for result_id in sorted(by_result)]


def name_of_call(call: NamedCall) -> str:
    """A call in a few words, for a note."""
    return f"{call.name} {one_line(canonical(call.input).decode(), 80)}"


def notes_on(calls: Sequence[NamedCall], sentence: str) -> tuple[str, ...]:
    """`sentence` with each of the latest calls in the place of its {}, and once for all the earlier ones."""
    names = list(dict.fromkeys(name_of_call(call) for call in calls[-MAX_NAMED_WRITES:]))
    if len(calls) > MAX_NAMED_WRITES:
        names.insert(0, "An earlier write")
    return tuple(sentence.format(name) for name in names)


def state_notes(steps: Iterable[Step]) -> list[str]:
    """The notes of these steps' results, each once. Every one names a write that makes a true answer impossible."""
    return list(dict.fromkeys(note for step in steps if isinstance(step, Result) for note in step.state_notes))
