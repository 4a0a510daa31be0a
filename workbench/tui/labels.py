"""The few words and signs by which every pane names a step."""

from typing import Any

from workbench.analysis.changes import spec_changes
from workbench.debugger.target import Effect, TargetStatus
from workbench.providers.backend import OFFLINE
from workbench.session.history import ToolInvocation
from workbench.session.spend import compact, spend_of
from workbench.session.steps import Fork, Notice, Reply, Result, Setup, Step, Stop, User, canonical
from workbench.session.tree import Branch, Session
from workbench.session.wrappers import as_typed, describe_notice
from workbench.tui.lines.blocks import StyledText, StyledTexts
from workbench.tui.theme import ACCENT, BAD, FAINT, GOOD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.tui.timeline import Timeline
from workbench.util.text import one_line

_EFFECT_LABELS: dict[Effect, StyledText] = {
    "nothing": "",
    "free": ("free", GOOD),
    "costs_money": ("costs money", WARN),
    "runs_read": ("runs a real tool, read-only", WARN),
    "runs_write": ("runs a real tool that writes", BAD),
    "asks_approval": ("asks you before it writes", WARN),
    "runs_program": ("its own tools do run", WARN),
}


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1ms"
    if seconds < 1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 100:
        return f"{seconds:.1f}s"
    return f"{seconds / 60:.0f}min"


def joined(parts: StyledTexts, separator: StyledText = (" · ", FAINT)) -> StyledTexts:
    """The parts that are not empty, with a separator between them."""
    spans: list[StyledText] = []
    for part in parts:
        text = part if isinstance(part, str) else part[0]
        if text:
            spans += [separator, part]
    return spans[1:]


def nesting(scope: str) -> StyledTexts:
    """The margin of a sub-agent's step: a bar for each level."""
    return [("│ " * scope.count("/"), MODEL)] if scope else ()


def speaker(model: str) -> StyledText:
    if "claude" in model:
        return "claude", MODEL + STRONG
    return OFFLINE if model == OFFLINE else "model", MODEL + STRONG


def author(message: User) -> StyledText:
    return "task" if message.scope else "you", ACCENT + STRONG


def brief_arguments(arguments: Any) -> str:
    values = arguments.values() if isinstance(arguments, dict) else [arguments]
    return one_line(" ".join(each[:200] if isinstance(each, str) else canonical(each).decode() for each in values))


def sign(result: Result | None, *, inferred_error: bool = False) -> StyledText:
    if result is None:
        return "○", WARN
    if result.origin == "edited":
        return "✎", BAD if result.is_error else WARN
    if inferred_error:
        return "~✗", BAD
    return ("✗", BAD) if result.is_error else ("✓", GOOD)


def call_title(invocation: ToolInvocation | None, result: Result | None) -> StyledTexts:
    if invocation is None:
        return [sign(result), (" result without a call", MUTED)]
    call = invocation.call
    mark = sign(result, inferred_error=invocation.has_inferred_error)
    return [mark, " ", (one_line(call.name), TOOL), " ", (brief_arguments(call.input), MUTED)]


def marks(timeline: Timeline, step: Step) -> StyledTexts:
    """What is unusual about a step. The history, the chat and the inspector all show these."""
    found: list[StyledText] = []
    if step.origin != "live" and step.numbered:
        found.append((step.origin, WARN if step.origin in ("edited", "simulated") else MUTED))
    if isinstance(step, Result):
        if step.outcome != "answered":
            found.append((step.outcome, BAD))
        invocation = timeline.invocation(step)
        if invocation and invocation.has_inferred_error:
            found.append(("inferred error", BAD))
        if step.untrusted:
            found.append(("untrusted", WARN))
        if step.id in timeline.history.flagged_expired:
            found.append(("expired", WARN))
    if step.id in timeline.stale:
        found.append(("stale", WARN))
    if isinstance(step, Reply | Result) and step.retries:
        found.append((f"retried {len(step.retries)}×", WARN))
    if isinstance(step, Reply) and not step.complete:
        found.append((one_line(step.stop_reason, 30), BAD))
    return found


def figures(step: Step) -> list[str]:
    """A step's cost, time and tokens, the most telling first."""
    spend = spend_of([step])
    found = []
    if spend.unpriced and spend.tokens:
        found.append("cost unknown")
    elif spend.cost:
        found.append(spend.dollars)
    if isinstance(step, Reply | Result) and step.seconds:
        found.append(duration(step.seconds))
    if spend.tokens >= 1000:
        found.append(compact(spend.tokens))
    elif spend.tokens:
        found.append(f"{spend.tokens}tk")
    return found


def title(timeline: Timeline, item: Step | ToolInvocation) -> StyledTexts:
    match item:
        case ToolInvocation():
            return call_title(item, None)
        case User():
            return [author(item), " ", one_line(as_typed(item))]
        case Reply():
            said = one_line(item.text) or "→ " + one_line(", ".join(call.name for call in item.calls) or "nothing")
            return [speaker(item.model), " ", said]
        case Result():
            return call_title(timeline.invocation(item), item)
        case Notice():
            kind, name = describe_notice(item)
            return [(f"{kind} ", MUTED + STRONG), (one_line(name), MUTED)]
        case Stop() if item.reason == "released":
            return [("→ the program got this edit", MUTED)]
        case Stop() if item.reason == "unimplemented":
            return [("■ no recorded result", WARN)]
        case Stop():
            return [(f"■ {one_line(item.code).replace('_', ' ')}", BAD if item.failed else WARN)]
        case Setup():
            changes = spec_changes(timeline.replaced_by(item) or item.spec, item.spec)
            return [(f"↻ {one_line(', '.join(change.title for change in changes)) or 'agent reloaded'}", ACCENT)]
        case Fork():
            return [(f"╰ {branch_name(timeline.session, timeline.session.branch_of(item.id))}", WARN)]
    return ()


def branch_name(session: Session, branch: Branch) -> str:
    if branch.parent is None:
        label = session.trunk_label
    elif branch.fork and branch.fork.label:
        label = one_line(branch.fork.label)
    else:
        label = "fork"
    return f"#{session.branches.index(branch) + 1} {label}"


def branch_ending(branch: Branch) -> str:
    """The last thing that was said or called on a branch, on one line."""
    for step in reversed(branch.steps):
        if not isinstance(step, User | Reply | Result):
            continue
        text = as_typed(step) if isinstance(step, User) else step.text
        if not text and isinstance(step, Reply):
            text = " ".join(f"→ {call.name} {brief_arguments(call.input)}" for call in step.calls)
        ending = one_line(text)
        if ending:
            return ending
    return ""


def next_text(status: TargetStatus) -> str:
    """What happens next or, where a program runs by itself or has ended, what it is doing."""
    if status.can_advance or status.state == "ready":
        return f"next: {one_line(status.next)}"
    return one_line(status.next)


def consequence(status: TargetStatus) -> StyledText:
    """What comes of going on: whether it costs money or runs a real tool."""
    if status.warning:
        return status.warning, BAD
    if status.state == "stepping":
        return "what comes is held"
    return _EFFECT_LABELS[status.effect]


def model_cost(model: str) -> StyledText:
    """Whether asking this model costs money."""
    return _EFFECT_LABELS["free" if model == OFFLINE else "costs_money"]
