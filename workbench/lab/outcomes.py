"""What a run did, in a line."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from zlib import crc32

from workbench.session.history import History
from workbench.session.paths import status_of
from workbench.session.steps import Call, canonical
from workbench.util.text import one_line

_ARGUMENT_CHARS = 60


def outcome_of(history: History, first_id: int, unlike: Sequence[Call] = ()) -> str:
    """What the agent did from the step `first_id` on: its calls, and then how the run ended.

    `unlike` has the calls of a run that it is shown beside.
    """
    return " → ".join(_parts(history, first_id, partial(_brief, unlike=unlike)))


def calls_from(history: History, first_id: int) -> list[Call]:
    """The main agent's calls from the step `first_id` on."""
    return [each.call for each in history.invocations if each.call.reply.id >= first_id and not each.call.scope]


def differing_part(call: Call, others: Sequence[Call], limit: int) -> str:
    """Where a call's arguments part from those of the most alike call of its tool, in at most `limit` characters.

    Empty if their first `limit` characters already show that, or if there is no difference.
    """
    text = canonical(call.input).decode()
    rivals = [canonical(other.input).decode() for other in others if other.name == call.name]
    if not rivals or text in rivals:
        return ""
    shared = max(len(os.path.commonprefix([text, rival])) for rival in rivals)  # noqa: RUF071 (no paths)
    if shared < limit - 1:
        return ""
    return "…" + one_line(text[shared - limit // 3 :], limit - 1)


def outcome_in_words(history: History, first_id: int) -> tuple[str, ...]:
    """The parts of `outcome_of`, with the arguments in words where that has JSON."""
    return _parts(history, first_id, _call_in_words)


def _parts(history: History, first_id: int, describe: Callable[[Call], str]) -> tuple[str, ...]:
    parts = []
    for text, repeats in groupby(map(describe, calls_from(history, first_id))):
        times = len(list(repeats))
        parts.append(f"{text} ×{times}" if times > 1 else text)
    is_simulated = any(each.origin == "simulated" and each.id >= first_id for each in history.messages)
    return *parts, f"{_ending(history)} [simulated user]" if is_simulated else _ending(history)


def _call_in_words(call: Call) -> str:
    arguments = call.input if isinstance(call.input, dict) else {"input": call.input}
    values = {name: each if isinstance(each, str) else canonical(each).decode() for name, each in arguments.items()}
    words = list(values.values()) if len(values) == 1 else [f"{name}={values[name]}" for name in sorted(values)]
    return f"{call.name} {shortened(' '.join(words), _ARGUMENT_CHARS)}".strip()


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
    if stop and stop.reason != "user_ended":
        return f"stopped ({stop.code})"
    return "answer" if stop or status == "done" else "paused"


def _brief(call: Call, unlike: Sequence[Call]) -> str:
    difference = differing_part(call, unlike, _ARGUMENT_CHARS)
    return f"{call.name} {difference or shortened(canonical(call.input).decode(), _ARGUMENT_CHARS)}"
