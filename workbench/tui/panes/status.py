"""The lines above and below the panes: where we are, what is amiss, and what the next key will do."""

from rich.style import Style

from workbench.analysis.changes import spec_changes
from workbench.loop.actions import Add, Ask, Wait
from workbench.providers.backend import OFFLINE
from workbench.session.spend import compact, estimate_tokens, spend_of
from workbench.session.steps import Reply, Result, User
from workbench.tui import labels
from workbench.tui.lines.blocks import Span, Spans, strip_of
from workbench.tui.theme import ACCENT, BAD, GOOD, INVERTED, KEY, MODEL, MUTED, STRONG, WARN, link
from workbench.tui.view_state import ViewState
from workbench.util.text import counted, one_line

_RECENT_STEPS = 100


def title_bar(state: ViewState) -> tuple[Spans, Spans]:
    model = state.runner.current_spec().model if state.session.external else state.runtime.model
    name = ("offline stand-in: not a language model", WARN) if model == OFFLINE else (one_line(model, 40), MODEL)
    saved = state.session.file.name if state.session.file else ""
    left = labels.joined([("workbench", KEY), state.runtime.folder.name, (saved, MUTED + link("open"))])
    if state.steered:
        return left, [(state.steered.name, MODEL)]
    lint = f"! {counted(len(state.lint), 'lint finding')}" if state.lint else ""
    return left, labels.joined([(lint, WARN + link("lint")), (name[0], name[1] + link("switch_model"))])


def notices(state: ViewState) -> list[Spans]:
    """What stays true until the user does something about it."""
    found = state.debuggee.notices() if state.debuggee else []
    if state.steered:  # today's agent has no part in its run
        return found
    if state.missing_credentials:
        found.append([(state.missing_credentials, WARN)])
    if state.session.read_only:
        reason = state.session.read_only.replace(str(state.session.file), "It")
        found.append([("Following read-only. ", WARN + STRONG), (f"{reason} An edit or a message tries again.", WARN)])
    if problems := state.runtime.problems:
        count = f"{len(problems)} problems. " * (len(problems) > 1)
        found.append([(count + one_line(str(problems[0]), 300), BAD + link("show_tab", "Skills"))])
    return found


def status_line(state: ViewState, width: int, *, typing: bool) -> tuple[Spans, Spans]:
    spend = state.timeline.history.spend
    breakpoints = len(state.runtime.breakpoints)
    unasked = [*sorted(state.runtime.consent.approved), *state.runtime.consent.always]
    stale = len(state.timeline.stale)
    totals: list[Span] = [
        (_watching(state), MODEL + link("watch")),
        (f"{counted(stale, 'step')} stale" if stale else "", WARN),
        (_unsent_changes(state), ACCENT + link("show_changes")),
        (f"● {breakpoints}" if breakpoints else "", BAD + link("breakpoints")),
        (f"{compact(spend.tokens)} tokens" if spend.tokens else "", MUTED),
        (spend.dollars.replace("unknown", "cost unknown") if spend.tokens else "", MUTED),
        (f"runs unasked: {one_line(', '.join(unasked), 30)}" if unasked else "", BAD + link("ask_again")),
    ]
    summary = _state(state, typing)
    for dispensable in (4, 3, 5, 2, 1):  # what happens next matters more than any total
        if strip_of([*summary, *labels.joined(totals)]).cell_length > width - 4:
            totals[dispensable] = ""
    return summary, labels.joined(totals)


def _watching(state: ViewState) -> str:
    if not (budget := state.watch):
        return ""
    spent = budget.spent
    return f"watching: {f'{spent.model_calls}/{budget.calls} calls' if budget.calls else f'{spent.dollars}/{budget}'}"


def _chip(word: str, style: Style, *parts: Span) -> Spans:
    return [(f" {word} ", style + STRONG + INVERTED), " ", *labels.joined(parts)]


def _state(state: ViewState, typing: bool) -> Spans:
    progress, timeline = state.progress, state.timeline
    asking = labels.consequence(Ask("", state.runtime.specs[""]))
    paid = state.runtime.model != OFFLINE
    if replay := state.replay:
        if typing:
            return _chip("replay", MODEL, "enter takes over here and sends a message", asking)
        place = f"step {timeline.steps[replay.shown - 1].number} of {timeline.steps[-1].number}"
        pace = f"playing at {replay.speed:g}×" if replay.playing else f"paused at {replay.speed:g}×"
        return _chip("replay", MODEL, place, pace, ("free: nothing runs", GOOD), ("c costs money" * paid, WARN))
    if state.busy:
        doing = labels.next_title(progress.action) if progress.action else "loading the agent"
        if progress.retry:
            return _chip("retrying", WARN, doing, ("escape cancels", WARN))
        if progress.pausing:
            return _chip("pausing", WARN, f"after: {doing}", ("escape again cancels it", WARN))
        return _chip("running", ACCENT, doing)
    if state.steered:
        return _chip(*state.steered.status)
    action = state.next_action
    if isinstance(action, Wait):
        if not typing and (start := state.rerun_start):
            return _chip("ready", GOOD, f"r reruns from step {start.number}", asking)
        if state.debuggee:
            return _chip("ready", GOOD, "this fork of ours has ended")
        return _chip("ready", GOOD, f"{'enter sends' if typing else 'i types'} a message", asking)
    size = _request_size(state) if isinstance(action, Ask) and not timeline.stale else ""
    if timeline.stop and timeline.stop.failed:
        retry = f"{'ctrl+r' if typing else 'c'} retries: {labels.next_title(action)}"
        return _chip("failed", BAD, retry, labels.consequence(action))
    forks = timeline.history.forks
    asks_later = paid and isinstance(action, Add) and not (forks and forks[-1].model == "recorded")
    then = (f"{'ctrl+r' if typing else 'c'} then costs money", WARN) if asks_later else (size, MUTED)
    return _chip("paused", WARN, f"next: {labels.next_title(action)}", labels.consequence(action), then)


def _request_size(state: ViewState) -> str:
    """The last request as the API counted it, and an estimate of what has been added. Building one takes longer."""
    added = 0
    for step in reversed(state.timeline.steps[-_RECENT_STEPS:]):
        if billed := spend_of([step]).tokens:
            return f"~{compact(billed + estimate_tokens(added))} tokens"
        if isinstance(step, User | Reply | Result):
            added += len(step.text)
    return ""


def _unsent_changes(state: ViewState) -> str:
    """How today's agent differs from the one that the last request was made with."""
    setup = state.timeline.history.setups.get("")
    if not setup or state.session.external:
        return ""
    changes = spec_changes(setup.spec, state.runtime.specs[""])
    kinds = [change.kind for change in changes if state.runtime.ready or change.kind != "tool"]
    if len(set(kinds)) > 1:
        return counted(len(kinds), "change")
    return f"{kinds[0] if kinds[0] in ('model', 'prompt') else counted(len(kinds), kinds[0])} changed" if kinds else ""
