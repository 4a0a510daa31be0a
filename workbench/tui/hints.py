"""When an action belongs in the footer, and under which word. An empty word leaves it out."""

from collections.abc import Callable

from workbench.loop.actions import Wait
from workbench.models.protocol import PROMPT_TOO_LONG
from workbench.session.steps import Reply, User
from workbench.tui.desk import Desk


def _at_rest(desk: Desk) -> bool:
    return not desk.busy and not desk.replay


def _can_go(desk: Desk) -> bool:
    return _at_rest(desk) and (desk.steered.can_go if desk.steered else not isinstance(desk.next_action, Wait))


def step(desk: Desk) -> str:
    return "step" * (_can_go(desk) or bool(desk.replay))


def go_on(desk: Desk) -> str:
    if desk.steered and not desk.replay:
        return "continue" * (_can_go(desk) or desk.steered.pausing)
    stop = desk.timeline.stop
    return "take over live" if desk.replay else ("retry" if stop and stop.failed else "continue") * _can_go(desk)


def escape(desk: Desk) -> str:
    if desk.busy:
        return "cancel" if desk.progress.pausing or desk.progress.retry else "pause"
    if desk.replay or desk.search:
        return "leave replay" if desk.replay else "clear search"
    return "pause" * bool(desk.steered and desk.steered.running)


def edit(desk: Desk) -> str:
    item = desk.selected
    exchange = desk.timeline.exchange(item)
    word = "edit" if not exchange or exchange.result else "" if desk.steered else "answer by hand"
    return word * (_at_rest(desk) and (bool(exchange) or isinstance(item, User | Reply)))


def replay(desk: Desk) -> str:
    if desk.replay:
        return "pause" if desk.replay.playing else "play"
    return "replay" * (_at_rest(desk) and bool(desk.timeline.steps) and not _can_go(desk))


def on_call(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * (_at_rest(desk) and desk.timeline.exchange(desk.selected) is not None)


def with_branches(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * (_at_rest(desk) and len(desk.timeline.ring) > 1)


def in_replay(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * bool(desk.replay)


def shorten(desk: Desk) -> str:
    return "shorten" * (desk.timeline.stop is not None and desk.timeline.stop.reason == PROMPT_TOO_LONG)


def init(desk: Desk) -> str:
    return "copy the example agent" * (not (desk.bench.agent.listing.has_agent or desk.timeline.steps or desk.debuggee))


def prompt(desk: Desk) -> str:
    return "prompt" * bool(desk.steered and desk.steered.attachment.system_prompt)


def output(desk: Desk) -> str:
    return "output" * bool(desk.debuggee and desk.debuggee.attachment.child)


def fault(desk: Desk) -> str:
    return on_call("fault")(desk) * bool(edit(desk))


def rerun(desk: Desk) -> str:
    if not _at_rest(desk) or desk.steered or not desk.timeline.trail.replies:
        return ""
    return f"rerun from {start.number}" if (start := desk.rerun_start) else "rerun" * (not _can_go(desk))


def after_rerun(word: str) -> Callable[[Desk], str]:
    def hint(desk: Desk) -> str:
        fork = desk.session.branch.fork
        return word * bool(fork and fork.resend and not fork.sample and _at_rest(desk) and not _can_go(desk))

    return hint


def why(desk: Desk) -> str:
    return "why" * (_at_rest(desk) and isinstance(desk.picked_step, Reply))


def findings(desk: Desk) -> str:
    return "findings" * (_at_rest(desk) and desk.last_findings is not None)
