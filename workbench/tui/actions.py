"""Every action, once. The key bindings, the footer, the palette and the help are all made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.loop.actions import Wait
from workbench.models.protocol import PROMPT_TOO_LONG
from workbench.session.steps import Reply, User
from workbench.tui.desk import Desk

_SPELLINGS = {
    "question_mark": "?",
    "slash": "/",
    "colon": ":",
    "left_square_bracket": "[",
    "right_square_bracket": "]",
    "plus": "+",
    "minus": "-",
    "left": "←",
    "right": "→",
    "f1": "F1",
}


class Action(NamedTuple):
    intent: str  # MODULE.FUNCTION under `intents`, which is imported when it is first wanted
    about: str
    chord: str = ""  # works anywhere
    keys: str = ""  # work outside the message box
    hint: Callable[[Desk], str] = lambda desk: ""  # its word in the footer, at the times that it belongs there
    idle: bool = False  # refused while the agent runs

    @property
    def name(self) -> str:
        return self.intent.partition(".")[2]

    @property
    def shown_chord(self) -> str:
        return _SPELLINGS.get(self.chord, self.chord)

    @property
    def shown_keys(self) -> list[str]:
        return [_SPELLINGS.get(key, key) for key in self.keys.split()]


def _at_rest(desk: Desk) -> bool:
    return not desk.busy and not desk.replay


def _can_go(desk: Desk) -> bool:
    return _at_rest(desk) and not isinstance(desk.next_action, Wait)


def _step_hint(desk: Desk) -> str:
    return "step" * (_can_go(desk) or bool(desk.replay))


def _continue_hint(desk: Desk) -> str:
    stop = desk.timeline.stop
    return "take over live" if desk.replay else ("retry" if stop and stop.failed else "continue") * _can_go(desk)


def _escape_hint(desk: Desk) -> str:
    if desk.busy:
        return "cancel" if desk.progress.pausing or desk.progress.retry else "pause"
    return "leave replay" if desk.replay else "clear search" * bool(desk.search)


def _edit_hint(desk: Desk) -> str:
    item = desk.selected
    exchange = desk.timeline.exchange(item)
    word = "answer by hand" if exchange and not exchange.result else "edit"
    return word * (_at_rest(desk) and (bool(exchange) or isinstance(item, User | Reply)))


def _replay_hint(desk: Desk) -> str:
    if desk.replay:
        return "pause" if desk.replay.playing else "play"
    return "replay" * (_at_rest(desk) and bool(desk.timeline.steps) and not _can_go(desk))


def _on_call(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * (_at_rest(desk) and desk.timeline.exchange(desk.selected) is not None)


def _with_branches(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * (_at_rest(desk) and len(desk.session.branches) > 1)


def _in_replay(word: str) -> Callable[[Desk], str]:
    return lambda desk: word * bool(desk.replay)


def _shorten_hint(desk: Desk) -> str:
    return "shorten" * (desk.timeline.stop is not None and desk.timeline.stop.reason == PROMPT_TOO_LONG)


def _init_hint(desk: Desk) -> str:
    return "copy the example agent" * (not desk.bench.agent.listing.has_agent and not desk.timeline.steps)


GROUPS = {
    "Run": [
        Action("going.send", "Send the message and run", "enter", idle=True),
        Action("going.step", "Step one action, sending the message if there is one", "ctrl+n", "n", _step_hint, True),
        Action("going.turn", "Run one turn: a model call and its tools", "ctrl+t", "t", idle=True),
        Action("going.go_on", "Continue, or retry after a failure", "ctrl+r", "c", _continue_hint, True),
        Action("moving.escape", "Pause, then cancel; leave the box, a replay or a search", "escape", "", _escape_hint),
        Action("going.cancel", "Cancel at once, mid-stream or mid-tool", "ctrl+c", "", lambda d: "cancel" * d.busy),
        Action("going.take_over", "Go on live from the selected step, on a new branch", "", "g", idle=True),
        Action("going.shorten", "Fork with the oldest results shortened", hint=_shorten_hint, idle=True),
    ],
    "Edit": [
        Action("editing.edit", "Edit the selected result, message, reply or skill", "", "e", _edit_hint),
        Action("editing.edit_outside", "Edit it in $EDITOR", "", "E"),
        Action("editing.edit_arguments", "Edit the selected call's arguments", "", "a", _on_call("arguments"), True),
        Action("editing.write_reply", "Write the model's turn yourself", "", "w", idle=True),
        Action("editing.compose", "Write the message in $EDITOR", "ctrl+g"),
        Action("editing.try_tool", "Try a tool by hand", idle=True),
    ],
    "Look": [
        Action("replaying.replay", "Replay the run for free: play or pause", "", "p space", _replay_hint, True),
        Action("moving.back", "Go back a step, or a tab in the inspector", "", "left", _in_replay("back")),
        Action("moving.forward", "Go forward a step, or a tab in the inspector", "", "right"),
        Action("replaying.faster", "Replay faster", "", "plus", _in_replay("faster")),
        Action("replaying.slower", "Replay slower", "", "minus", _in_replay("slower")),
        Action("moving.previous_branch", "Previous branch", "", "left_square_bracket", _with_branches("branch"), True),
        Action("moving.next_branch", "Next branch", "", "right_square_bracket", idle=True),
        Action("finding.branches", "Pick a branch", idle=True),
        Action("finding.compare", "Diff against another branch or session", "", "d", _with_branches("diff")),
        Action("finding.search", "Search the history with a query", "", "slash"),
        Action("finding.break_here", "Set or remove a breakpoint on the selected tool", "", "b", _on_call("break")),
        Action("finding.breakpoints", "List, add and remove breakpoints", "", "B"),
        Action("sessions.copy", "Copy the selected step, or the request in the inspector", "", "y"),
    ],
    "Panes": [
        Action("moving.next_pane", "Next pane", "tab"),
        Action("moving.previous_pane", "Previous pane", "shift+tab"),
        Action("moving.history", "Go to the history", "", "1"),
        Action("moving.chat", "Go to the chat", "", "2"),
        Action("moving.inspector", "Go to the inspector", "", "3"),
        Action("moving.message", "Type a message", "", "i"),
        Action("moving.next_tab", "Next inspector tab", "", "v"),
        Action("moving.zoom", "Zoom the pane in or out", "", "z"),
    ],
    "Agent": [
        Action("agent.switch_model", "Switch model", "", "M"),
        Action("agent.skill_mode", "Switch a skill's mode: always, on demand, off", "", "m"),
        Action("agent.edit_file", "Edit the system prompt, a skill or the settings"),
        Action("agent.init", "Copy the example agent into an empty folder", "ctrl+s", hint=_init_hint),
    ],
    "Session": [
        Action("sessions.open", "Open a session, a transcript or a Claude Code run", "ctrl+o", "o", idle=True),
        Action("sessions.new", "Start a new session", "", "N", idle=True),
        Action("sessions.save_as", "Save the session to another file", idle=True),
        Action("sessions.export", "Export as Markdown, HTML or OTLP"),
        Action("sessions.stats", "Stats over all saved sessions"),
        Action("sessions.audit", "Audit log: every write, and who allowed it"),
        Action("program.theme", "Switch between the dark and the light theme"),
        Action("program.palette", "Command palette", "ctrl+p", "colon"),
        Action("program.help", "Help", "f1", "question_mark"),
        Action("program.quit", "Quit", "ctrl+q", "q"),
    ],
}
LISTED = [action for group in GROUPS.values() for action in group]
_CLICKED = [
    Action("moving.show_tab", ""),
    Action("moving.show_changes", ""),
    Action("moving.show_branch", "", idle=True),
]
BY_NAME = {action.name: action for action in LISTED + _CLICKED}
