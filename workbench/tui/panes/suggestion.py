"""The natural next step, which the status line suggests after a save, a rerun, a failed test or a reply."""

from typing import NamedTuple, get_args

from workbench.session.steps import GuardName, Result
from workbench.tui.lines.blocks import StyledTexts
from workbench.tui.theme import BAD, KEY, MUTED, link
from workbench.tui.view_state import ViewState

_RECENT_CALLS = 20  # in which a failure is looked for


class Suggestion(NamedTuple):
    words: StyledTexts  # whose keys can be clicked
    asks_model: bool = True


def suggestion(state: ViewState, *, typing: bool) -> Suggestion | None:
    """What to suggest now. None if nothing follows from what just happened."""
    if state.busy or state.replay or state.fatal_problems or not state.timeline.history.replies:
        return None
    leave_box: StyledTexts = [("esc", KEY), ", then "] if typing else []
    why_or_fix = [*leave_box, *_key("W", "asks why", "why"), ", ", *_key("X", "fixes it", "fix")]

    start = state.rerun_start
    if start:
        return Suggestion([*leave_box, *_key("r", f"reruns from step {start.number}", "rerun")])
    lacking = next((result for result in _failed_calls(state) if result.lacked_package), None)
    if lacking:
        advice = f"a package is missing (see step {lacking.number}): "
        return Suggestion([(advice, BAD), *leave_box, *_key("r", "reruns", "rerun")])
    if state.failed_test is state.branch:
        return Suggestion([("the test failed: ", BAD), *why_or_fix])
    stop = state.timeline.stop
    if stop and stop.reason in get_args(GuardName):
        return Suggestion(why_or_fix)
    compare = _key("d", "compares branches", "compare")
    if state.has_finished_rerun and state.has_test:
        return Suggestion([("kept as a test: ", MUTED), *leave_box, *compare], asks_model=False)
    if state.has_finished_rerun:
        return Suggestion([("better? ", MUTED), *leave_box, *_key("T", "keeps it as a test", "pin")])
    if state.status.state == "ended":
        return Suggestion([("wrong? ", MUTED), *why_or_fix])
    if state.status.state not in ("ready", "done"):
        return None
    if state.timeline.history.forks and len(state.timeline.branches) > 1:
        if typing:  # what enter costs matters more
            return None
        return Suggestion([("what changed? ", MUTED), *compare], asks_model=False)
    if _failed_calls(state):
        return Suggestion([("a call failed: ", BAD), *why_or_fix])
    return Suggestion([("wrong? ", MUTED), *why_or_fix])


def _key(key: str, words: str, action: str) -> StyledTexts:
    return [(key, KEY + link(action)), (f" {words}", link(action))]


def _failed_calls(state: ViewState) -> list[Result]:
    """The errors that tools have answered with since the last message."""
    history = state.timeline.history
    turn_start = history.messages[-1].id if history.messages else 0
    results = [each.result for each in history.invocations[-_RECENT_CALLS:] if not each.denied_or_interrupted]
    return [result for result in results if result and result.is_error and result.id > turn_start]
