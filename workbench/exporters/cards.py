"""What a report says of each step, before it is given the form of Markdown or HTML."""

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from workbench.analysis.changes import pretty, readable, spec_changes, text_diff
from workbench.session.blocks import without
from workbench.session.paths import Steps, status_of
from workbench.session.spec import AgentSpec
from workbench.session.spend import compact, spend_of
from workbench.session.steps import THINKING_TYPES, Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User, text_of
from workbench.session.tree import Session
from workbench.util.json_fields import Json
from workbench.util.text import one_line


class CardPart(NamedTuple):
    style: Literal["plain", "markdown", "code", "diff"]
    text: str
    label: str = ""
    aside: bool = False  # folded away where the format can


class Card(NamedTuple):
    step: Step
    kind: Literal["user", "model", "result", "error", "note"]
    heading: str
    facts: list[str]
    parts: list[CardPart]


def title_of(session: Session) -> str:
    return one_line(session.title) or "Empty session"


def overview(path: Steps) -> list[str]:
    if not path:
        return []
    spend = spend_of(path)
    models = dict.fromkeys(step.model for step in path if isinstance(step, Reply) and step.model)
    began = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(path[0].at))
    totals = [f"{path[-1].number} steps", f"{compact(spend.tokens)} tokens", f"cost {spend.dollars}"]
    return [status_of(path)[0], *models, *totals, began]


def cards(session: Session, path: Steps, start: int = 0) -> Iterator[Card]:
    """For the steps of a path from `start` on. A setup is shown as what it changed."""
    known = {step.spec.name: step.spec for step in path[:start] if isinstance(step, Setup)}
    for step in path[start:]:
        if isinstance(step, Setup):
            card = _setup_card(step, known.get(step.spec.name))
            known[step.spec.name] = step.spec
            if card.parts:
                yield card
        else:
            card = _card(session, step)
            origin = [step.origin] * (step.origin != "live")
            parts = [part for part in (*card.parts, *_edit(session, step)) if part.text.strip()]
            yield card._replace(facts=[fact for fact in (*origin, *card.facts) if fact], parts=parts)


def _card(session: Session, step: Step) -> Card:
    match step:
        case User():
            return Card(step, "user", "Task" if step.scope else "User", [], [CardPart("plain", step.text)])
        case Reply():
            spend = spend_of([step])
            facts = [f"{compact(spend.tokens)} tokens", f"cost {spend.dollars}"] if step.usage else []
            facts += [_duration(step), "" if step.complete else step.stop_reason]
            return Card(
                step, "model", step.model or "Model", facts, [*_reply_parts(step), CardPart("plain", step.tell)]
            )
        case Result():
            facts = ["error" * step.is_error, step.outcome * (step.outcome != "answered"), _duration(step)]
            parts = [
                CardPart("code", readable(step.text)),
                CardPart("code", step.output, "Printed", aside=True),
                CardPart("code", step.traceback, "Traceback", aside=True),
            ]
            return Card(step, "error" if step.is_error else "result", f"Result of {_tool(session, step)}", facts, parts)
        case Start():
            return Card(step, "note", f"Write started: {_tool(session, step)}", [f"allowed by {step.consent}"], [])
        case Stop():
            parts = [CardPart("plain", step.message), CardPart("code", step.partial, "Cut off", aside=True)]
            return Card(step, "error" if step.failed else "note", f"Stopped: {step.code}", [], parts)
        case Fork():
            return Card(step, "note", f"Fork after step {step.number}", [step.label], [])
    assert isinstance(step, Notice)
    return Card(
        step, "note", "Summary" if step.restarts else "Notice", [], [CardPart("plain", step.text, "Text", True)]
    )


def _tool(session: Session, step: Result | Start) -> str:
    call = session.call_of(step)
    return call.name if call else "an unknown call"


def _duration(step: Reply | Result) -> str:
    return "" if not step.seconds else f"{step.seconds:.1f} s" if step.seconds >= 1 else f"{step.seconds * 1000:.0f} ms"


def _reply_parts(reply: Reply) -> Iterator[CardPart]:
    text = ""  # a reply with citations comes in many blocks, split mid-sentence
    for block in reply.content:
        if block.get("type") == "text":
            text += str(block.get("text", ""))
        else:
            yield from (CardPart("markdown", text), _block_part(block))
            text = ""
    yield CardPart("markdown", text)


def _block_part(block: Json) -> CardPart:
    if block.get("type") in THINKING_TYPES:
        return CardPart("plain", str(block.get("thinking") or ""), "Thinking", aside=True)
    if "input" in block:
        return CardPart("code", pretty(block["input"]), f"Calls {block.get('name')}")
    return CardPart("code", pretty(legible(without(block, "type"))), str(block.get("type")), aside=True)


def legible(value: object) -> object:
    """Without encrypted or binary data, which no reader can use and no mask can see into."""
    if isinstance(value, dict):
        hidden = ("data",) if value.get("type") == "base64" else ()
        return {k: legible(v) for k, v in value.items() if k not in hidden and not k.startswith("encrypted_")}
    return [legible(item) for item in value] if isinstance(value, list) else value


def _edit(session: Session, step: Step) -> Iterator[CardPart]:
    old = session.steps.get(step.source) if step.origin == "edited" else None
    while old and _wording(old) == _wording(step):  # an edit that was reused: the original lies further back
        old = session.steps.get(old.source) if old.source < old.id else None
    if old:
        yield CardPart("diff", "\n".join(text_diff(_wording(old), _wording(step))), "The edit")


def _wording(step: Step) -> str:
    if isinstance(step, Reply):
        return "\n".join([step.text, *(f"{call.name} {pretty(call.input)}" for call in step.calls)])
    return step.text if isinstance(step, User | Result) else ""


def _setup_card(setup: Setup, before: AgentSpec | None) -> Card:
    spec = setup.spec
    agent = f"Sub-agent {spec.name}" if spec.name else "Agent"
    if before:
        changes = spec_changes(before, spec)
        return Card(
            setup, "note", f"{agent} changed", [], [CardPart("diff", "\n".join(c.lines), c.title) for c in changes]
        )
    tools = pretty([tool.definition for tool in spec.tools]) if spec.tools else ""
    texts = {"System prompt": text_of(spec.system), f"Tools ({len(spec.tools)})": tools}
    parts = [CardPart("code", text, label, aside=True) for label, text in texts.items() if text]
    return Card(setup, "note", agent, [spec.model], parts)
