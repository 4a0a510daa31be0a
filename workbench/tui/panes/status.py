"""The lines above and below the panes: where we are, what is amiss, and what the next key will do."""

from rich.style import Style

from workbench.analysis.changes import spec_changes
from workbench.debugger.target import TargetState
from workbench.loop.actions import AddStep, AskModel, describe
from workbench.providers.backend import OFFLINE
from workbench.session.spend import compact, estimate_tokens, spend_of
from workbench.session.steps import Reply, Result, User
from workbench.tui import labels
from workbench.tui.lines.blocks import StyledText, StyledTexts, cells_of
from workbench.tui.panes.inspector import SKILLS
from workbench.tui.panes.program import program_notices
from workbench.tui.panes.suggestion import Suggestion, suggestion
from workbench.tui.panes.welcome import listed_problems
from workbench.tui.theme import ACCENT, BAD, GOOD, INVERTED, KEY, MODEL, MUTED, STRONG, WARN, link
from workbench.tui.view_state import Playback, ViewState
from workbench.util.text import counted, one_line

_RECENT_STEPS = 100
_FILE_NAME_CHARS = 44
_STATE_STYLES: dict[TargetState, Style] = {
    "ready": GOOD,
    "paused": WARN,
    "failed": BAD,
    "held": WARN,
    "running": ACCENT,
    "stepping": ACCENT,
    "done": GOOD,
}


def title_bar(state: ViewState, width: int) -> tuple[StyledTexts, StyledTexts]:
    """The folder and, if it fits, the session's file on the left. The model or the program is on the right."""
    debugger = state.debugger
    file_name = debugger.file.name if debugger.file else ""
    if not state.session.file and state.runs and state.runs.opened and state.runs.opened[1] is state.session:
        file_name = state.runs.opened[0].name
    place: StyledTexts = [("workbench", KEY), debugger.folder.name]
    left = labels.joined([*place, (one_line(file_name, _FILE_NAME_CHARS), MUTED + link("open_session"))])
    right = _what_runs(state)
    if cells_of([*left, *right]) > width - 4:
        left = labels.joined(place)
    return left, right


def _what_runs(state: ViewState) -> StyledTexts:
    debugger = state.debugger
    if debugger.program and not state.capabilities.uses_agent_folder:
        return [(one_line(debugger.program.name, 40), MODEL)]
    lint = f"! {counted(len(state.lint), 'lint finding')}" if state.lint else ""
    if state.model == OFFLINE:
        model = "offline stand-in: not a language model", WARN + link("switch_model")
    else:
        model = one_line(state.model, 40), MODEL + link("switch_model")
    return labels.joined([(lint, WARN + link("lint")), model])


def notices(state: ViewState) -> list[StyledTexts]:
    """The banner's lines: what stays true until the user does something about it."""
    debugger, session = state.debugger, state.session
    found = program_notices(debugger.program, state.branch) if debugger.program else []
    if warnings := [use.warning for use in state.source_uses if use.warning]:
        count = f"{len(warnings)} files cannot be sent as they are now. " if len(warnings) > 1 else ""
        found.append([(count + one_line(warnings[0], 300), WARN + link("show_tab", SKILLS))])
    if not state.capabilities.uses_agent_folder:
        return found
    if state.is_programs_run and debugger.missing_prompt:
        found.append([(debugger.missing_prompt, WARN)])
    if debugger.missing_credentials:
        found.append([(debugger.missing_credentials, WARN)])
    if session.read_only:
        reason = session.read_only.replace(str(session.file), "It")
        found.append([("Following read-only. ", WARN + STRONG), (f"{reason} An edit or a message tries again.", WARN)])
    problems = [] if state.is_programs_run else debugger.problems
    if problems and problems != listed_problems(state):
        count = f"{len(problems)} problems. " if len(problems) > 1 else ""
        found.append([(count + one_line(str(problems[0]), 300), BAD + link("show_tab", SKILLS))])
    if state.unknown_names:
        found.append([("Warning: ", WARN + STRONG), (one_line(" ".join(state.unknown_names), 300), WARN)])
    return found


def status_line(state: ViewState, width: int, *, typing: bool) -> tuple[StyledTexts, StyledTexts]:
    """What happens next on the left, and the totals on the right. Totals give way where both do not fit."""
    debugger, spend = state.debugger, state.timeline.history.spend
    stale_count, breakpoint_count = len(state.timeline.stale), len(debugger.breakpoints)
    approved = ", ".join([*debugger.approved_tools, *debugger.always_approved_tools])

    watching = _watch_progress(state), MODEL + link("watch")
    stale = f"{counted(stale_count, 'step')} stale" if stale_count else "", WARN
    changes = _unsent_changes(state), ACCENT + link("show_changes")
    breakpoints = f"● {breakpoint_count}" if breakpoint_count else "", BAD + link("breakpoints")
    tokens = f"{compact(spend.tokens)} tokens" if spend.tokens else "", MUTED
    cost = spend.dollars.replace("unknown", "cost unknown") if spend.tokens else "", MUTED
    unasked = f"runs unasked: {one_line(approved, 30)}" if approved else "", BAD + link("revoke_always")

    summary = _summary(state, typing)
    suggested = suggestion(state, typing=typing)
    if suggested:
        room = width - cells_of(labels.joined([watching, unasked]))
        summary = _with_suggestion(state, summary, suggested, room)
    totals: list[StyledText] = [watching, stale, changes, breakpoints, tokens, cost, unasked]
    least_important_first = [tokens, breakpoints, cost, changes, stale]
    for total in least_important_first:
        if cells_of([*summary, *labels.joined(totals)]) <= width - 4:
            break
        totals.remove(total)
    return summary, labels.joined(totals)


def _with_suggestion(state: ViewState, summary: StyledTexts, suggested: Suggestion, width: int) -> StyledTexts:
    """Add the natural next step, if there is room. What a key would cost or run is never pushed out by it."""
    if state.status.state == "ready" and not state.debugger.program:
        cost = labels.model_cost(state.debugger.model) if suggested.asks_model else ("free", GOOD)
        longer = [*_chip("ready", GOOD), *suggested.words, (" · ", MUTED), cost]
    else:
        longer = [*summary, (" · ", MUTED), *suggested.words]
    return longer if cells_of(longer) <= width - 4 else summary


def _watch_progress(state: ViewState) -> str:
    budget = state.watch
    if budget is None:
        return ""
    if budget.calls:
        return f"watching: {budget.spent.model_calls}/{budget.calls} calls"
    return f"watching: {budget.spent.dollars}/{budget}"


def _chip(word: str, style: Style, *details: StyledText) -> StyledTexts:
    """A word on a coloured ground, and details after it."""
    return [(f" {word} ", style + STRONG + INVERTED), " ", *labels.joined(details)]


def _summary(state: ViewState, typing: bool) -> StyledTexts:
    if state.replay:
        return _replay_summary(state, state.replay, typing)
    if state.busy:
        return _busy_summary(state)
    status = state.status
    if status.state == "ready" and state.fatal_problems:
        return _chip("broken", BAD, (one_line(str(state.fatal_problems[0]), 300), BAD + link("show_tab", SKILLS)))
    if status.state == "ready":
        return _ready_summary(state, typing)
    continue_key = "ctrl+r" if typing else "c"
    if status.state == "ended":
        return _chip("ended", GOOD, f"{continue_key} goes on from here", labels.consequence(status))
    if status.state == "failed" and status.can_advance:
        return _chip("failed", BAD, f"{continue_key} retries: {one_line(status.next)}", labels.consequence(status))
    style = _STATE_STYLES[status.state]
    details = [labels.next_text(status), labels.consequence(status), _cost_ahead(state, continue_key)]
    return _chip(status.state, style, *details)


def _replay_summary(state: ViewState, replay: Playback, typing: bool) -> StyledTexts:
    model, steps = state.debugger.model, state.timeline.steps
    if typing:
        return _chip("replay", MODEL, "enter takes over here and sends a message", labels.model_cost(model))
    place = f"step {steps[replay.shown - 1].number} of {steps[-1].number}"
    pace = f"playing at {replay.speed:g}×" if replay.playing else f"paused at {replay.speed:g}×"
    taking_over = "" if model == OFFLINE else "c costs money"
    return _chip("replay", MODEL, place, pace, ("free: nothing runs", GOOD), (taking_over, WARN))


def _busy_summary(state: ViewState) -> StyledTexts:
    progress = state.progress
    doing = one_line(describe(progress.action)) if progress.action else "loading the agent"
    if progress.retry:
        return _chip("retrying", WARN, doing, ("escape cancels", WARN))
    if progress.pausing:
        return _chip("pausing", WARN, f"after: {doing}", ("escape again cancels it", WARN))
    return _chip("running", ACCENT, doing)


def _ready_summary(state: ViewState, typing: bool) -> StyledTexts:
    cost = labels.model_cost(state.debugger.model)
    if typing and state.picked_run is not None:
        return _chip("ready", GOOD, "enter opens this run", ("free", GOOD))
    if typing:
        return _chip("ready", GOOD, "enter sends a message", cost)
    if state.debugger.program:  # there is no message box
        return _chip("ready", GOOD, "this branch has ended")
    return _chip("ready", GOOD, "i types a message", cost)


def _cost_ahead(state: ViewState, continue_key: str) -> StyledText:
    """The size of the request that is next, or a warning that a paid one follows the free step that is next."""
    action, timeline = state.status.action, state.timeline
    if isinstance(action, AskModel) and not timeline.stale:
        return _request_size(state), MUTED
    forks = timeline.history.forks
    replies_are_recorded = bool(forks) and forks[-1].model == "recorded"
    if isinstance(action, AddStep) and state.debugger.model != OFFLINE and not replies_are_recorded:
        return f"{continue_key} then costs money", WARN
    return ""


def _request_size(state: ViewState) -> str:
    """Estimate the next request from the last one's count and the text added since. Building it would take longer."""
    added = 0
    for step in reversed(state.timeline.steps[-_RECENT_STEPS:]):
        billed = spend_of([step]).tokens
        if billed:
            return f"~{compact(billed + estimate_tokens(added))} tokens"
        if isinstance(step, User | Reply | Result):
            added += len(step.text)
    return ""


def _unsent_changes(state: ViewState) -> str:
    """How today's agent differs from the one that the last request was made with."""
    setup = state.timeline.history.setups.get("")
    if not setup or state.session.external:
        return ""
    kinds = [change.kind for change in spec_changes(setup.spec, state.debugger.specs[""])]
    if not state.debugger.tools_loaded:  # every tool would seem to have been removed
        kinds = [kind for kind in kinds if kind != "tool"]
    if state.debugger.model == OFFLINE and setup.spec.model != OFFLINE:  # the title bar says so, and no file changed
        kinds = [kind for kind in kinds if kind not in ("model", "option")]
    if not kinds:
        return ""
    if len(set(kinds)) > 1:
        return counted(len(kinds), "change")
    if kinds[0] in ("model", "prompt"):
        return f"{kinds[0]} changed"
    return f"{counted(len(kinds), kinds[0])} changed"
