"""Decides what a report says about each step. The Markdown and HTML exporters only lay these cards out."""

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from workbench.analysis.changes import pretty, readable, spec_changes, text_diff
from workbench.session.blocks import without
from workbench.session.paths import Steps, status_of
from workbench.session.spec import DEFAULT_MODEL, AgentSpec
from workbench.session.spend import compact, spend_of
from workbench.session.steps import THINKING_TYPES, Fork, Notice, Reply, Result, Setup, Start, Step, Stop, User, text_of
from workbench.session.tree import Session
from workbench.session.wrappers import headline_of
from workbench.util.json_fields import Json
from workbench.util.text import counted, one_line


class StepCardPart(NamedTuple):
    """One piece of a card's body, such as a reply's text or a call's arguments."""

    style: Literal["plain", "markdown", "code", "diff"]
    text: str
    label: str = ""
    collapsed: bool = False  # hidden until the reader opens it


class StepCard(NamedTuple):
    """How one step appears in a report."""

    step: Step
    kind: Literal["user", "model", "result", "error", "note"]
    heading: str
    details: list[str]  # short notes beside the heading, such as tokens and duration
    parts: list[StepCardPart]


def report_title(session: Session) -> str:
    """Return the start of the current branch's first message."""
    first = next((step for step in session.path() if isinstance(step, User)), None)
    return one_line(headline_of(first) if first else session.title) or "Empty session"


def recorded_model(spec: AgentSpec) -> str:
    """The model of a spec. Empty where it may only be our default, which stands in when a log names none."""
    return "" if spec.external and spec.model == DEFAULT_MODEL else spec.model


def branch_overview(path: Steps) -> list[str]:
    """Summarise a branch in short phrases: its status, models, steps, tokens, cost and start time."""
    if not path:
        return []
    status = status_of(path)[0]
    models = dict.fromkeys(step.model for step in path if isinstance(step, Reply) and step.model)
    started = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(path[0].at))
    return [status, *models, counted(path[-1].number, "step"), *_tokens_and_cost(path), started]


def step_cards(session: Session, path: Steps, start: int = 0) -> Iterator[StepCard]:
    """Yield a card for each step of `path[start:]`. A setup shows only what it changed, and is left out if nothing."""
    spec_by_agent = {step.spec.name: step.spec for step in path[:start] if isinstance(step, Setup)}
    for step in path[start:]:
        if isinstance(step, Setup):
            card = _setup_card(step, spec_by_agent.get(step.spec.name))
            spec_by_agent[step.spec.name] = step.spec
            if card.parts:
                yield card
            continue

        card = _step_card(session, step)
        details = [detail for detail in card.details if detail]
        if step.origin != "live":
            details.insert(0, step.origin)
        parts = [*card.parts, *_edit_diff(session, step)]
        yield card._replace(details=details, parts=[part for part in parts if part.text.strip()])


def without_opaque_data(value: object) -> object:
    """Remove encrypted and base64 data from a JSON value. No one can read it, and secrets in it cannot be masked."""
    if isinstance(value, list):
        return [without_opaque_data(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") == "base64":
        value = without(value, "data")
    return {key: without_opaque_data(item) for key, item in value.items() if not key.startswith("encrypted_")}


def _step_card(session: Session, step: Step) -> StepCard:
    """Build the card of any step but a setup. Its details and parts may include empty ones."""
    match step:
        case User():
            return StepCard(step, "user", "Task" if step.scope else "User", [], [StepCardPart("plain", step.text)])
        case Reply():
            return _reply_card(step)
        case Result():
            return _result_card(session, step)
        case Start():
            heading = f"Write started: {_tool_name(session, step)}"
            return StepCard(step, "note", heading, [f"allowed by {step.consent}"], [])
        case Stop():
            parts = [StepCardPart("plain", step.message), StepCardPart("code", step.partial, "Cut off", collapsed=True)]
            return StepCard(step, "error" if step.failed else "note", f"Stopped: {step.code}", [], parts)
        case Fork():
            return StepCard(step, "note", f"Fork after step {step.number}", [step.label], [])
    assert isinstance(step, Notice)
    heading = "Summary" if step.restarts else "Notice"
    return StepCard(step, "note", heading, [], [StepCardPart("plain", step.text, "Text", collapsed=True)])


def _setup_card(setup: Setup, previous: AgentSpec | None) -> StepCard:
    spec = setup.spec
    heading = f"Sub-agent {spec.name}" if spec.name else "Agent"
    if previous:
        parts = [StepCardPart("diff", "\n".join(change.lines), change.title) for change in spec_changes(previous, spec)]
        return StepCard(setup, "note", f"{heading} changed", [], parts)
    parts = []
    if prompt := text_of(spec.system):
        parts.append(StepCardPart("code", prompt, "System prompt", collapsed=True))
    if spec.tools:
        definitions = pretty([tool.definition for tool in spec.tools])
        parts.append(StepCardPart("code", definitions, f"Tools ({len(spec.tools)})", collapsed=True))
    return StepCard(setup, "note", heading, [recorded_model(spec)] if recorded_model(spec) else [], parts)


def _reply_card(reply: Reply) -> StepCard:
    details = _tokens_and_cost([reply]) if reply.usage else []
    details.append(_duration(reply.seconds))
    if not reply.complete:
        details.append(reply.stop_reason)

    parts = []
    text = ""  # neighbouring text blocks are joined, since citations split a reply in mid-sentence
    for block in reply.content:
        if block.get("type") == "text":
            text += str(block.get("text", ""))
        else:
            parts += [StepCardPart("markdown", text), _block_part(block)]
            text = ""
    parts += [StepCardPart("markdown", text), StepCardPart("plain", reply.tell)]
    return StepCard(reply, "model", reply.model or "Model", details, parts)


def _block_part(block: Json) -> StepCardPart:
    if block.get("type") in THINKING_TYPES:
        return StepCardPart("plain", str(block.get("thinking") or ""), "Thinking", collapsed=True)
    if "input" in block:
        return StepCardPart("code", pretty(block["input"]), f"Calls {block.get('name')}")
    fields = without_opaque_data(without(block, "type"))
    return StepCardPart("code", pretty(fields), str(block.get("type")), collapsed=True)


def _result_card(session: Session, result: Result) -> StepCard:
    tool_name = _tool_name(session, result)
    details = []
    if result.is_error:
        details.append("error")
    elif session.has_inferred_error(result):
        details.append("inferred error")
    if result.outcome != "answered":
        details.append(result.outcome)
    details.append(_duration(result.seconds))
    parts = [
        StepCardPart("code", readable(result.text)),
        StepCardPart("code", result.output, "Printed", collapsed=True),
        StepCardPart("code", result.traceback, "Traceback", collapsed=True),
    ]
    return StepCard(result, "error" if result.is_error else "result", f"Result of {tool_name}", details, parts)


def _edit_diff(session: Session, step: Step) -> list[StepCardPart]:
    """Return a diff against the original if the step was edited, or else nothing."""
    if step.origin != "edited":
        return []
    edited_text = _editable_text(step)
    original = session.steps.get(step.source)
    # A source with the same text is an earlier copy of this edit, so the original lies further back.
    while original and _editable_text(original) == edited_text:
        original = session.steps.get(original.source) if original.source < original.id else None
    if original is None:
        return []
    return [StepCardPart("diff", "\n".join(text_diff(_editable_text(original), edited_text)), "The edit")]


def _editable_text(step: Step) -> str:
    if isinstance(step, Reply):
        return "\n".join([step.text, *(f"{call.name} {pretty(call.input)}" for call in step.calls)])
    return step.text if isinstance(step, User | Result) else ""


def _tool_name(session: Session, step: Result | Start) -> str:
    call = session.call_of(step)
    return call.name if call else "an unknown call"


def _tokens_and_cost(steps: Steps) -> list[str]:
    spend = spend_of(steps)
    return [f"{compact(spend.tokens)} tokens", f"cost {spend.dollars}"]


def _duration(seconds: float) -> str:
    if not seconds:
        return ""
    if seconds >= 1:
        return f"{seconds:.1f} s"
    return f"{seconds * 1000:.0f} ms"
