"""A run as JSON for the helper model to read."""

import json

from workbench.session.history import History
from workbench.session.steps import Reply, Result, Step, User
from workbench.util.json_fields import Json

_LONGEST_TEXT = 4000  # characters
_MOST_EARLIER_STEPS = 30


def run_as_material(history: History, first_id: int, last_turn: int | None = None) -> Json:
    """The steps from the id `first_id` on under "went_wrong", and those just before them under "earlier"."""
    next_turns = history.messages[last_turn:] if last_turn else []
    steps = [step for step in history.steps if not next_turns or step.id < next_turns[0].id]
    earlier = [step for step in steps if step.id < first_id and step.numbered][-_MOST_EARLIER_STEPS:]
    latest_message = [message for message in history.messages if message.id < first_id][-1:]
    if latest_message and earlier[0].id > latest_message[0].id:
        earlier = [*latest_message, *earlier]
    later = [step for step in steps if step.id >= first_id]
    return {"earlier": _entries(earlier), "went_wrong": _entries(later)}


def _entries(steps: list[Step]) -> list[Json]:
    entries: list[Json] = []
    for step in steps:
        if isinstance(step, User):
            entries.append({"task_for_sub_agent" if step.scope else "user": _clipped(step.text)})
        elif isinstance(step, Result):
            entries.append({"tool_error" if step.is_error else "tool_result": _clipped(step.text)})
        elif isinstance(step, Reply):
            if step.text.strip():
                entries.append({"sub_agent" if step.scope else "agent": step.text})
            for call in step.calls:
                entries.append({"call": call.name, "arguments": _clipped(json.dumps(call.input, ensure_ascii=False))})
    return entries


def _clipped(text: str) -> str:
    if len(text) <= _LONGEST_TEXT:
        return text
    half = _LONGEST_TEXT // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
