"""When an action belongs in the footer, and under which word. An empty word leaves it out."""

from collections.abc import Callable

from workbench.loop.actions import Wait
from workbench.session.steps import Reply, User
from workbench.tui.view_state import ViewState


def _at_rest(state: ViewState) -> bool:
    return not state.busy and not state.replay


def _can_go(state: ViewState) -> bool:
    return _at_rest(state) and (state.steered.can_go if state.steered else not isinstance(state.next_action, Wait))


def step(state: ViewState) -> str:
    return "step" * (_can_go(state) or bool(state.replay))


def go_on(state: ViewState) -> str:
    if state.steered and not state.replay:
        return "continue" * (_can_go(state) or state.steered.pausing)
    stop = state.timeline.stop
    return "take over live" if state.replay else ("retry" if stop and stop.failed else "continue") * _can_go(state)


def escape(state: ViewState) -> str:
    if state.busy:
        return "cancel" if state.progress.pausing or state.progress.retry else "pause"
    if state.replay or state.search:
        return "leave replay" if state.replay else "clear search"
    return "pause" * bool(state.steered and state.steered.running)


def edit(state: ViewState) -> str:
    item = state.selected
    invocation = state.timeline.invocation(item)
    word = "edit" if not invocation or invocation.result else "" if state.steered else "answer by hand"
    return word * (_at_rest(state) and (bool(invocation) or isinstance(item, User | Reply)))


def replay(state: ViewState) -> str:
    if state.replay:
        return "pause" if state.replay.playing else "play"
    return "replay" * (_at_rest(state) and bool(state.timeline.steps) and not _can_go(state))


def on_call(word: str) -> Callable[[ViewState], str]:
    return lambda state: word * (_at_rest(state) and state.timeline.invocation(state.selected) is not None)


def with_branches(word: str) -> Callable[[ViewState], str]:
    return lambda state: word * (_at_rest(state) and len(state.timeline.ring) > 1)


def in_replay(word: str) -> Callable[[ViewState], str]:
    return lambda state: word * bool(state.replay)


def shorten(state: ViewState) -> str:
    return "shorten" * (state.timeline.stop is not None and state.timeline.stop.reason == "prompt_too_long")


def init(state: ViewState) -> str:
    return "copy the example agent" * (
        not (state.runtime.agent.scan.has_agent or state.timeline.steps or state.debuggee)
    )


def prompt(state: ViewState) -> str:
    return "prompt" * bool(state.steered and state.steered.attachment.system_prompt)


def output(state: ViewState) -> str:
    return "output" * bool(state.debuggee and state.debuggee.attachment.child)


def fault(state: ViewState) -> str:
    return on_call("fault")(state) * bool(edit(state))


def rerun(state: ViewState) -> str:
    if not _at_rest(state) or state.steered or not state.timeline.history.replies:
        return ""
    return f"rerun from {start.number}" if (start := state.rerun_start) else "rerun" * (not _can_go(state))


def after_rerun(word: str) -> Callable[[ViewState], str]:
    def hint(state: ViewState) -> str:
        fork = state.session.branch.fork
        return word * bool(fork and fork.resend and not fork.sample and _at_rest(state) and not _can_go(state))

    return hint


def why(state: ViewState) -> str:
    return "why" * (_at_rest(state) and isinstance(state.picked_step, Reply))


def findings(state: ViewState) -> str:
    return "findings" * (_at_rest(state) and state.last_findings is not None)
