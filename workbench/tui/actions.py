"""Every action, once. The key bindings, the footer, the palette and the help are all made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.tui import hints
from workbench.tui.hints import on_call, with_branches
from workbench.tui.view_state import ViewState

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


class KeyAction(NamedTuple):
    intent: str  # MODULE.FUNCTION under `intents`, which is imported when it is first wanted
    about: str
    chord: str = ""  # works anywhere
    keys: str = ""  # work outside the message box
    hint: Callable[[ViewState], str] = lambda state: ""  # its word in the footer, at the times that it belongs there
    idle: bool = False  # refused while the agent runs
    own_loop: bool = False  # refused under `attach`

    @property
    def name(self) -> str:
        return self.intent.partition(".")[2]

    @property
    def shown_chord(self) -> str:
        return _SPELLINGS.get(self.chord, self.chord)

    @property
    def shown_keys(self) -> list[str]:
        return [_SPELLINGS.get(key, key) for key in self.keys.split()]


GROUPS = {
    "Run": [
        KeyAction("going.send", "Send the message and run", "enter", idle=True, own_loop=True),
        KeyAction(
            "going.step", "Step one action, sending the message if there is one", "ctrl+n", "n", hints.step, True
        ),
        KeyAction("going.turn", "Run one turn: a model call and its tools", "ctrl+t", "t", idle=True),
        KeyAction("going.go_on", "Continue, or retry after a failure", "ctrl+r", "c", hints.go_on, True),
        KeyAction(
            "moving.escape", "Pause, then cancel; leave the box, a replay or a search", "escape", "", hints.escape
        ),
        KeyAction("going.cancel", "Cancel at once, mid-stream or mid-tool", "ctrl+c", "", lambda d: "cancel" * d.busy),
        KeyAction("rerunning.rerun", "Rerun with today's files and recorded results", "", "r", hints.rerun, True),
        KeyAction("going.take_over", "Go on live from the selected step, on a new branch", "", "g", idle=True),
        KeyAction("going.shorten", "Fork with the oldest results shortened", hint=hints.shorten, idle=True),
    ],
    "Edit": [
        KeyAction("editing.edit", "Edit the selected result, message, reply or skill", "", "e", hints.edit),
        KeyAction("editing.edit_outside", "Edit it in $EDITOR", "", "E"),
        KeyAction("editing.edit_arguments", "Edit the selected call's arguments", "", "a", on_call("arguments"), True),
        KeyAction("editing.fault", "Inject a fault into the selected call", "", "f", hints.fault, True),
        KeyAction("editing.edit_prompt", "Edit the system prompt", "", "P", hints.prompt),
        KeyAction("editing.write_reply", "Write the model's turn yourself", "", "w", idle=True),
        KeyAction("editing.compose", "Write the message in $EDITOR", "ctrl+g", own_loop=True),
        KeyAction("editing.try_tool", "Try a tool by hand", idle=True, own_loop=True),
    ],
    "Lab": [
        KeyAction("rerunning.rerun_live", "Rerun with tools live: they run for real", idle=True),
        KeyAction("rerunning.rerun_recorded", "Rerun with the model recorded: its replies are kept", idle=True),
        KeyAction("rerunning.rerun_tools", "Check tool code for free: tools live, model recorded", idle=True),
        KeyAction("rerunning.watch", "Watch: rerun on every save, within a budget", "", "R", own_loop=True),
        KeyAction("experiments.samples", "Samples: was it luck?", "", "s", hints.after_rerun("samples"), True),
        KeyAction("experiments.why", "Why: what made the model do that?", "", "W", hints.why, True),
        KeyAction("checking.pin", "Keep this branch as a test", "", "T", hints.after_rerun("keep as test"), True),
        KeyAction("checking.tests_live", "Run the pinned tests", idle=True, own_loop=True),
        KeyAction("checking.tests_offline", "Check the pinned tests offline, for free", idle=True, own_loop=True),
        KeyAction("experiments.again", "Show the last findings again", "", "F", hints.findings, True),
        KeyAction("checking.lint", "Lint: what is wrong in the agent's files", "", "L", own_loop=True),
    ],
    "Look": [
        KeyAction("replaying.replay", "Replay the run for free: play or pause", "", "p space", hints.replay, True),
        KeyAction("moving.back", "Go back a step, or a tab in the inspector", "", "left", hints.in_replay("back")),
        KeyAction("moving.forward", "Go forward a step, or a tab in the inspector", "", "right"),
        KeyAction("replaying.faster", "Replay faster", "", "plus", hints.in_replay("faster")),
        KeyAction("replaying.slower", "Replay slower", "", "minus", hints.in_replay("slower")),
        KeyAction(
            "moving.previous_branch", "Previous branch", "", "left_square_bracket", with_branches("branch"), True
        ),
        KeyAction("moving.next_branch", "Next branch", "", "right_square_bracket", idle=True),
        KeyAction("finding.branches", "Pick a branch", idle=True),
        KeyAction("finding.compare", "Diff against another branch or session", "", "d", with_branches("diff")),
        KeyAction("finding.search", "Search the history with a query", "", "slash"),
        KeyAction("finding.break_here", "Set or remove a breakpoint on the selected tool", "", "b", on_call("break")),
        KeyAction("finding.breakpoints", "List, add and remove breakpoints", "", "B"),
        KeyAction("sessions.copy", "Copy the selected step, or the request in the inspector", "", "y"),
    ],
    "Panes": [
        KeyAction("moving.next_pane", "Next pane", "tab"),
        KeyAction("moving.previous_pane", "Previous pane", "shift+tab"),
        KeyAction("moving.history", "Go to the history", "", "1"),
        KeyAction("moving.chat", "Go to the chat", "", "2"),
        KeyAction("moving.inspector", "Go to the inspector", "", "3"),
        KeyAction("moving.message", "Type a message", "", "i", own_loop=True),
        KeyAction("moving.output", "Show an attached program's output", "", "O", hints.output),
        KeyAction("moving.next_tab", "Next inspector tab", "", "v"),
        KeyAction("moving.zoom", "Zoom the pane in or out", "", "z"),
    ],
    "Agent": [
        KeyAction("agent.switch_model", "Switch model", "", "M"),
        KeyAction("stops.ask_again", "Take back every 'always run it'"),
        KeyAction("agent.skill_mode", "Switch a skill's mode: always, on demand, off", "", "m", own_loop=True),
        KeyAction("agent.edit_file", "Edit a skill, the settings or another file of the agent", own_loop=True),
        KeyAction(
            "agent.init", "Copy the example agent into an empty folder", "ctrl+s", hint=hints.init, own_loop=True
        ),
    ],
    "Session": [
        KeyAction("sessions.open", "Open a session or a transcript", "ctrl+o", "o", idle=True, own_loop=True),
        KeyAction("sessions.new", "Start a new session", "", "N", idle=True, own_loop=True),
        KeyAction("sessions.save_as", "Save the session to another file", idle=True),
        KeyAction("sessions.export", "Export as Markdown, HTML or OTLP"),
        KeyAction("sessions.stats", "Stats over all saved sessions"),
        KeyAction("sessions.audit", "Audit log: every write, and who allowed it"),
        KeyAction("program.theme", "Switch between the dark and the light theme"),
        KeyAction("program.palette", "Command palette", "ctrl+p", "colon"),
        KeyAction("program.help", "Help", "f1", "question_mark"),
        KeyAction("program.quit", "Quit", "ctrl+q", "q"),
    ],
}
LISTED = [action for group in GROUPS.values() for action in group]
_CLICKED = [
    KeyAction("moving.show_tab", ""),
    KeyAction("moving.show_changes", ""),
    KeyAction("moving.show_branch", "", idle=True),
    KeyAction("finding.show_samples", "", idle=True),
]
BY_NAME = {action.name: action for action in LISTED + _CLICKED}
