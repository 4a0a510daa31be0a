"""What a run did, in a line."""

from collections.abc import Callable
from itertools import groupby
from zlib import crc32

from workbench.session.history import History
from workbench.session.paths import status_of
from workbench.session.steps import Call, canonical
from workbench.util.text import one_line


def outcome_of(history: History, first_id: int) -> str:
    """What the agent did from the step `first_id` on: its calls, and then how the run ended."""
    return " → ".join(_parts(history, first_id, _brief))


def outcome_in_words(history: History, first_id: int) -> tuple[str, ...]:
    """The parts of `outcome_of`, with the arguments in words where that has JSON."""
    return _parts(history, first_id, _call_in_words)


def _parts(history: History, first_id: int, describe: Callable[[Call], str]) -> tuple[str, ...]:
    calls = [each.call for each in history.invocations if each.call.reply.id >= first_id and not each.call.scope]
    parts = []
    for text, repeats in groupby(map(describe, calls)):
        times = len(list(repeats))
        parts.append(f"{text} ×{times}" if times > 1 else text)
    is_simulated = any(each.origin == "simulated" and each.id >= first_id for each in history.messages)
    return *parts, f"{_ending(history)} [simulated user]" if is_simulated else _ending(history)


def _call_in_words(call: Call) -> str:
    arguments = call.input if isinstance(call.input, dict) else {"input": call.input}
    values = {name: each if isinstance(each, str) else canonical(each).decode() for name, each in arguments.items()}
    words = list(values.values()) if len(values) == 1 else [f"{name}={values[name]}" for name in sorted(values)]
    return f"{call.name} {shortened(' '.join(words), 60)}".strip()


def shortened(text: str, limit: int) -> str:
    """A text on one line. A hash stands in for what was cut, so that different texts never look alike."""
    shown = one_line(text, limit)
    return shown if shown == " ".join(text.split()) else f"{shown} #{crc32(text.encode()):08x}"


def _ending(history: History) -> str:
    status, stop = status_of(history.steps)
    if stop and stop.reason in ("approval", "may_have_run"):
        return "(a new write: not run)"
    if stop and stop.reason == "unimplemented":
        return "(a new call: not run)"
    if stop and stop.reason == "unimplemented":
        return "(a new call: not run)"
    if stop and stop.reason != "user_ended":
        return f"stopped ({stop.code})"
    return "answer" if stop or status == "done" else "paused"


def _brief(call: Call) -> str:
    return f"{call.name} {shortened(canonical(call.input).decode(), 60)}"
