"""The lines above and below the panes: where we are, what is amiss, and what the next key will do."""

from rich.style import Style

from workbench.loop.actions import Add, Ask, Wait
from workbench.models.protocol import OFFLINE
from workbench.session.changes import blueprint_changes
from workbench.session.display import one_line
from workbench.session.spend import compact, estimate_tokens, spend_of
from workbench.session.steps import Reply, Result, User
from workbench.tui import labels
from workbench.tui.desk import Desk
from workbench.tui.lines.blocks import Span, Spans, strip_of
from workbench.tui.look import ACCENT, BAD, GOOD, INVERTED, KEY, MODEL, MUTED, STRONG, WARN, link

_RECENT_STEPS = 100


def title_bar(desk: Desk) -> tuple[Spans, Spans]:
    model = desk.runner.todays_agent().model if desk.session.foreign else desk.bench.model
    name = ("offline stand-in: not a language model", WARN) if model == OFFLINE else (one_line(model, 40), MODEL)
    saved = desk.session.file.name if desk.session.file else ""
    left = labels.joined([("workbench", KEY), desk.bench.folder.name, (saved, MUTED + link("open"))])
    if desk.steered:
        return left, [(desk.steered.name, MODEL)]
    lint = f"! {labels.counted(len(desk.lint), 'lint finding')}" if desk.lint else ""
    return left, labels.joined([(lint, WARN + link("lint")), (name[0], name[1] + link("switch_model"))])


def notices(desk: Desk) -> list[Spans]:
    """What stays true until the user does something about it."""
    found = desk.debuggee.notices() if desk.debuggee else []
    if desk.steered:  # today's agent has no part in its run
        return found
    if desk.missing_credentials:
        found.append([(desk.missing_credentials, WARN)])
    if desk.session.read_only:
        reason = desk.session.read_only.replace(str(desk.session.file), "It")
        found.append([("Following read-only. ", WARN + STRONG), (f"{reason} An edit or a message tries again.", WARN)])
    if problems := desk.bench.problems:
        count = f"{len(problems)} problems. " * (len(problems) > 1)
        found.append([(count + one_line(str(problems[0]), 300), BAD + link("show_tab", "Skills"))])
    return found


def status_line(desk: Desk, width: int, *, typing: bool) -> tuple[Spans, Spans]:
    spend = desk.timeline.trail.spend
    breakpoints = len(desk.bench.breakpoints)
    unasked = [*sorted(desk.bench.consent.approved), *desk.bench.consent.always]
    stale = len(desk.timeline.stale)
    totals: list[Span] = [
        (_watching(desk), MODEL + link("watch")),
        (f"{labels.counted(stale, 'step')} stale" if stale else "", WARN),
        (_unsent_changes(desk), ACCENT + link("show_changes")),
        (f"● {breakpoints}" if breakpoints else "", BAD + link("breakpoints")),
        (f"{compact(spend.tokens)} tokens" if spend.tokens else "", MUTED),
        (spend.dollars.replace("unknown", "cost unknown") if spend.tokens else "", MUTED),
        (f"runs unasked: {one_line(', '.join(unasked), 30)}" if unasked else "", BAD + link("ask_again")),
    ]
    state = _state(desk, typing)
    for dispensable in (4, 3, 5, 2, 1):  # what happens next matters more than any total
        if strip_of([*state, *labels.joined(totals)]).cell_length > width - 4:
            totals[dispensable] = ""
    return state, labels.joined(totals)


def _watching(desk: Desk) -> str:
    if not (budget := desk.watch):
        return ""
    spent = budget.spent
    return f"watching: {f'{spent.model_calls}/{budget.calls} calls' if budget.calls else f'{spent.dollars}/{budget}'}"


def _chip(word: str, style: Style, *parts: Span) -> Spans:
    return [(f" {word} ", style + STRONG + INVERTED), " ", *labels.joined(parts)]


def _state(desk: Desk, typing: bool) -> Spans:
    progress, timeline = desk.progress, desk.timeline
    asking = labels.consequence(Ask("", desk.bench.blueprints[""]))
    paid = desk.bench.model != OFFLINE
    if replay := desk.replay:
        if typing:
            return _chip("replay", MODEL, "enter takes over here and sends a message", asking)
        place = f"step {timeline.steps[replay.shown - 1].number} of {timeline.steps[-1].number}"
        pace = f"playing at {replay.speed:g}×" if replay.playing else f"paused at {replay.speed:g}×"
        return _chip("replay", MODEL, place, pace, ("free: nothing runs", GOOD), ("c costs money" * paid, WARN))
    if desk.busy:
        doing = labels.next_title(progress.action) if progress.action else "loading the agent"
        if progress.retry:
            return _chip("retrying", WARN, doing, ("escape cancels", WARN))
        if progress.pausing:
            return _chip("pausing", WARN, f"after: {doing}", ("escape again cancels it", WARN))
        return _chip("running", ACCENT, doing)
    if desk.steered:
        return _chip(*desk.steered.state)
    action = desk.next_action
    if isinstance(action, Wait):
        if not typing and (start := desk.rerun_start):
            return _chip("ready", GOOD, f"r reruns from step {start.number}", asking)
        if desk.debuggee:
            return _chip("ready", GOOD, "this fork of ours has ended")
        return _chip("ready", GOOD, f"{'enter sends' if typing else 'i types'} a message", asking)
    size = _request_size(desk) if isinstance(action, Ask) and not timeline.stale else ""
    if timeline.stop and timeline.stop.failed:
        retry = f"{'ctrl+r' if typing else 'c'} retries: {labels.next_title(action)}"
        return _chip("failed", BAD, retry, labels.consequence(action))
    forks = timeline.trail.forks
    asks_later = paid and isinstance(action, Add) and not (forks and forks[-1].model == "recorded")
    then = (f"{'ctrl+r' if typing else 'c'} then costs money", WARN) if asks_later else (size, MUTED)
    return _chip("paused", WARN, f"next: {labels.next_title(action)}", labels.consequence(action), then)


def _request_size(desk: Desk) -> str:
    """The last request as the API counted it, and an estimate of what has been added. Building one takes longer."""
    added = 0
    for step in reversed(desk.timeline.steps[-_RECENT_STEPS:]):
        if counted := spend_of([step]).tokens:
            return f"~{compact(counted + estimate_tokens(added))} tokens"
        if isinstance(step, User | Reply | Result):
            added += len(step.text)
    return ""


def _unsent_changes(desk: Desk) -> str:
    """How today's agent differs from the one that the last request was made with."""
    setup = desk.timeline.trail.setups.get("")
    if not setup or desk.session.foreign:
        return ""
    changes = blueprint_changes(setup.blueprint, desk.bench.blueprints[""])
    kinds = [change.kind for change in changes if desk.bench.ready or change.kind != "tool"]
    if len(set(kinds)) > 1:
        return labels.counted(len(kinds), "change")
    return (
        f"{kinds[0] if kinds[0] in ('model', 'prompt') else labels.counted(len(kinds), kinds[0])} changed"
        if kinds
        else ""
    )
