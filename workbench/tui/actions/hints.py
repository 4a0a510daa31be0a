"""When an action belongs in the footer, and under which word. An empty word leaves it out."""

from collections.abc import Callable

from workbench.session.steps import Reply, Step, User
from workbench.tui.timeline import is_sample
from workbench.tui.view_state import ViewState


def _at_rest(state: ViewState) -> bool:
    return not state.busy and not state.replay


def _can_advance(state: ViewState) -> bool:
    return _at_rest(state) and state.status.can_advance


def _has_finished(state: ViewState) -> bool:
    return _at_rest(state) and not state.status.can_advance


def step(state: ViewState) -> str:
    return "step" if state.replay or _can_advance(state) else ""


def go_on(state: ViewState) -> str:
    if state.replay:
        return "take over live"
    if state.busy:
        return ""
    status = state.status
    if status.can_advance:
        return "retry" if status.state == "failed" else "continue"
    return "continue" if status.state == "stepping" else ""


def escape(state: ViewState) -> str:
    if state.busy:
        return "cancel" if state.progress.pausing or state.progress.retry else "pause"
    if state.replay:
        return "leave replay"
    if state.search:
        return "clear search"
    return "pause" if state.status.state == "running" else ""


def cancel(state: ViewState) -> str:
    return "cancel" if state.busy else ""


def edit(state: ViewState) -> str:
    if not _at_rest(state):
        return ""
    item = state.selected
    invocation = state.timeline.invocation(item)
    if isinstance(item, Step) and state.debugger.known_spans(item):
        return "edit the file"
    if invocation and not invocation.result:
        return "answer by hand" if state.capabilities.runs_tools else ""
    return "edit" if invocation or isinstance(item, User | Reply) else ""


def replay(state: ViewState) -> str:
    if not state.replay:
        return ""
    return "pause" if state.replay.playing else "play"


def shorten(state: ViewState) -> str:
    stop = state.timeline.stop
    return "shorten" if stop and stop.reason == "prompt_too_long" else ""


def init(state: ViewState) -> str:
    if state.debugger.agent.scan.has_agent or state.timeline.steps or state.debugger.program:
        return ""
    return "copy the example agent"


def prompt(state: ViewState) -> str:
    program = state.debugger.program
    return "prompt" if program and program.system_prompt(state.branch) else ""


def output(state: ViewState) -> str:
    program = state.debugger.program
    return "output" if program and program.started else ""


def rerun(state: ViewState) -> str:
    if not _at_rest(state) or not state.timeline.history.replies:
        return ""
    if not state.capabilities.uses_agent_folder and not state.timeline.stale:
        return ""
    return "rerun" if state.rerun_start or _has_finished(state) else ""


def why(state: ViewState) -> str:
    return "why" if _at_rest(state) and state.timeline.history.replies else ""


def fix(state: ViewState) -> str:
    return "fix" if why(state) else ""


def pin(state: ViewState) -> str:
    has_ended = _has_finished(state) or state.has_finished_rerun
    return "keep as test" if has_ended and state.timeline.history.replies and not state.has_test else ""


def samples(state: ViewState) -> str:
    return "samples" if state.has_finished_rerun else ""


def findings(state: ViewState) -> str:
    is_opened_from_findings = state.failed_test is state.branch or is_sample(state.branch)
    return "findings" if _at_rest(state) and state.last_findings and is_opened_from_findings else ""


def with_branches(word: str) -> Callable[[ViewState], str]:
    """A hint that shows while there is another branch."""
    return lambda state: word if _at_rest(state) and len(state.timeline.branches) > 1 else ""


def in_replay(word: str) -> Callable[[ViewState], str]:
    """A hint that shows during a replay."""
    return lambda state: word if state.replay else ""
