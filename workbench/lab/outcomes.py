"""What a run did, in a line."""

from itertools import groupby
from zlib import crc32

from workbench.session.history import History
from workbench.session.paths import status_of
from workbench.session.steps import Call, canonical
from workbench.util.text import one_line


def outcome_of(history: History, first_id: int) -> str:
    """What the agent did from the step `first_id` on: its calls, and then how the run ended."""
    calls = (
        invocation.call
        for invocation in history.invocations
        if invocation.call.reply.id >= first_id and not invocation.call.scope
    )
    parts = []
    for text, repeats in groupby(map(_brief, calls)):
        times = len(list(repeats))
        parts.append(f"{text} ×{times}" if times > 1 else text)
    line = " → ".join([*parts, _ending(history)])
    is_simulated = any(each.origin == "simulated" and each.id >= first_id for each in history.messages)
    return f"{line} [simulated user]" if is_simulated else line


def shortened(text: str, limit: int) -> str:
    """A text on one line. A hash stands in for what was cut, so that different texts never look alike."""
    shown = one_line(text, limit)
    return shown if shown == " ".join(text.split()) else f"{shown} #{crc32(text.encode()):08x}"


def _ending(history: History) -> str:
    status, stop = status_of(history.steps)
    if stop and stop.reason in ("approval", "may_have_run"):
        return "(a new write: not run)"
    if stop and stop.reason != "user_ended":
        return f"stopped ({stop.code})"
    return "answer" if stop or status == "done" else "paused"


def _brief(call: Call) -> str:
    return f"{call.name} {shortened(canonical(call.input).decode(), 60)}"
