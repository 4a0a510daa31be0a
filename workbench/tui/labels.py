"""The few words and signs by which every pane names a step."""

from typing import Any

from workbench.analysis.changes import spec_changes
from workbench.loop.actions import Action, Add, Approve, Ask, Run, describe
from workbench.providers.backend import OFFLINE
from workbench.session.history import ToolInvocation
from workbench.session.spend import compact, spend_of
from workbench.session.steps import Call, Fork, Notice, Reply, Result, Setup, Step, Stop, User, canonical
from workbench.session.tree import Branch, Session
from workbench.tui.lines.blocks import Span, Spans
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.tui.timeline import Timeline
from workbench.util.text import one_line


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1ms"
    return (
        f"{seconds * 1000:.0f}ms" if seconds < 1 else f"{seconds:.1f}s" if seconds < 100 else f"{seconds / 60:.0f}min"
    )


def joined(parts: Spans) -> Spans:
    """The parts that are not empty, with dots between them."""
    given = (part for part in parts if (part if isinstance(part, str) else part[0]))
    spans: list[Span] = [span for part in given for span in ((" · ", FAINT), part)]
    return spans[1:]


def nesting(scope: str) -> Spans:
    return [("│ " * scope.count("/"), MODEL)] if scope else ()


def speaker(model: str) -> Span:
    return "claude" if "claude" in model else OFFLINE if model == OFFLINE else "model", MODEL + STRONG


def author(message: User) -> Span:
    return "task" if message.scope else "you", ACCENT + STRONG


def brief_arguments(arguments: Any) -> str:
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    return one_line(" ".join(each[:200] if isinstance(each, str) else canonical(each).decode() for each in values))


def sign(result: Result | None) -> Span:
    if result is None:
        return "○", WARN
    if result.origin == "edited":
        return "✎", BAD if result.is_error else WARN
    return ("✗", BAD) if result.is_error else ("✓", GOOD)


def call_title(call: Call | None, result: Result | None) -> Spans:
    if call is None:
        return [sign(result), (" result without a call", MUTED)]
    return [sign(result), " ", (one_line(call.name), TOOL), " ", (brief_arguments(call.input), MUTED)]


def marks(timeline: Timeline, step: Step) -> Spans:
    """What is unusual about a step. The history, the chat and the inspector all show these."""
    found: list[Span] = []
    if step.origin != "live" and step.numbered:
        found.append((step.origin, WARN if step.origin == "edited" else MUTED))
    if isinstance(step, Result):
        if step.outcome != "answered":
            found.append((step.outcome, BAD))
        if step.untrusted:
            found.append(("untrusted", WARN))
        if step.id in timeline.history.flagged_stale:
            found.append(("stale", WARN))
    if step.id in timeline.stale:
        found.append(("stale", WARN))
    if isinstance(step, Reply | Result) and step.retries:
        found.append((f"retried {len(step.retries)}×", WARN))
    if isinstance(step, Reply) and not step.complete:
        found.append((one_line(step.stop_reason, 30), BAD))
    return found


def figures(step: Step) -> list[str]:
    """Its cost, time and tokens, the most telling first."""
    spend = spend_of([step])
    time = duration(step.seconds) if isinstance(step, Reply | Result) and step.seconds else ""
    priced = "cost unknown" if spend.unpriced and spend.tokens else spend.dollars if spend.cost else ""
    tokens = "" if not spend.tokens else compact(spend.tokens) if spend.tokens >= 1000 else f"{spend.tokens}tk"
    return [each for each in (priced, time, tokens) if each]


def title(timeline: Timeline, item: Step | ToolInvocation) -> Spans:
    match item:
        case ToolInvocation():
            return call_title(item.call, None)
        case User():
            return [author(item), " ", one_line(item.text)]
        case Reply():
            said = one_line(item.text) or "→ " + one_line(", ".join(call.name for call in item.calls) or "nothing")
            return [speaker(item.model), " ", said]
        case Result():
            invocation = timeline.invocation(item)
            return call_title(invocation.call if invocation else None, item)
        case Notice():
            return [("summary " if item.restarts else "note ", MUTED + STRONG), (one_line(item.text), MUTED)]
        case Stop() if item.reason == "released":
            return [("→ the program got this edit", MUTED)]
        case Stop():
            return [(f"■ {one_line(item.code).replace('_', ' ')}", BAD if item.failed else WARN)]
        case Setup():
            changes = spec_changes(timeline.replaced_by(item) or item.spec, item.spec)
            return [(f"↻ {one_line(', '.join(change.title for change in changes)) or 'agent reloaded'}", ACCENT)]
        case Fork():
            return [(f"╰ {branch_name(timeline.session, timeline.session.branch_of(item.id))}", WARN)]
    return ()


def branch_name(session: Session, branch: Branch) -> str:
    label = "original" if branch.parent is None else (branch.fork and one_line(branch.fork.label)) or "fork"
    return f"#{session.branches.index(branch) + 1} {label}"


def branch_ending(branch: Branch) -> str:
    for step in reversed(branch.steps):
        calls = [f"→ {c.name} {brief_arguments(c.input)}" for c in step.calls] if isinstance(step, Reply) else []
        if isinstance(step, User | Reply | Result) and (said := one_line(step.text or " ".join(calls))):
            return said
    return ""


def consequence(action: Action) -> Span:
    """Whether an action costs money or runs a real tool."""
    match action:
        case Ask() if action.spec.model != OFFLINE:
            return "costs money", WARN
        case Run():
            return ("runs a real tool that writes", BAD) if action.consent else ("runs a real tool, read-only", WARN)
        case Approve():
            return "asks you before it writes", WARN
        case Ask() | Add():
            return "free", GOOD
    return ""


def next_title(action: Action) -> str:
    return one_line(describe(action))
