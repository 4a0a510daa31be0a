"""Every action, once. The key bindings, the footer, the palette and the help are all made from this table."""

from collections.abc import Callable
from typing import NamedTuple

from workbench.tui import hints
from workbench.tui.desk import Desk
from workbench.tui.hints import on_call, with_branches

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
        Action("going.send", "Send the message and run", "enter", idle=True, own_loop=True),
        Action("going.step", "Step one action, sending the message if there is one", "ctrl+n", "n", hints.step, True),
        Action("going.turn", "Run one turn: a model call and its tools", "ctrl+t", "t", idle=True),
        Action("going.go_on", "Continue, or retry after a failure", "ctrl+r", "c", hints.go_on, True),
        Action("moving.escape", "Pause, then cancel; leave the box, a replay or a search", "escape", "", hints.escape),
        Action("going.cancel", "Cancel at once, mid-stream or mid-tool", "ctrl+c", "", lambda d: "cancel" * d.busy),
        Action("rerunning.rerun", "Rerun with today's files and recorded results", "", "r", hints.rerun, True),
        Action("going.take_over", "Go on live from the selected step, on a new branch", "", "g", idle=True),
        Action("going.shorten", "Fork with the oldest results shortened", hint=hints.shorten, idle=True),
    ],
    "Edit": [
        Action("editing.edit", "Edit the selected result, message, reply or skill", "", "e", hints.edit),
        Action("editing.edit_outside", "Edit it in $EDITOR", "", "E"),
        Action("editing.edit_arguments", "Edit the selected call's arguments", "", "a", on_call("arguments"), True),
        Action("editing.fault", "Inject a fault into the selected call", "", "f", hints.fault, True),
        Action("editing.edit_prompt", "Edit the system prompt", "", "P", hints.prompt),
        Action("editing.write_reply", "Write the model's turn yourself", "", "w", idle=True),
        Action("editing.compose", "Write the message in $EDITOR", "ctrl+g", own_loop=True),
        Action("editing.try_tool", "Try a tool by hand", idle=True, own_loop=True),
    ],
    "Lab": [
        Action("rerunning.rerun_live", "Rerun with tools live: they run for real", idle=True),
        Action("rerunning.rerun_recorded", "Rerun with the model recorded: its replies are kept", idle=True),
        Action("rerunning.rerun_tools", "Check tool code for free: tools live, model recorded", idle=True),
        Action("rerunning.watch", "Watch: rerun on every save, within a budget", "", "R", own_loop=True),
        Action("experiments.samples", "Samples: was it luck?", "", "s", hints.after_rerun("samples"), True),
        Action("experiments.why", "Why: what made the model do that?", "", "W", hints.why, True),
        Action("checking.pin", "Keep this branch as a test", "", "T", hints.after_rerun("keep as test"), True),
        Action("checking.tests_live", "Run the pinned tests", idle=True, own_loop=True),
        Action("checking.tests_offline", "Check the pinned tests offline, for free", idle=True, own_loop=True),
        Action("experiments.again", "Show the last findings again", "", "F", hints.findings, True),
        Action("checking.lint", "Lint: what is wrong in the agent's files", "", "L", own_loop=True),
    ],
    "Look": [
        Action("replaying.replay", "Replay the run for free: play or pause", "", "p space", hints.replay, True),
        Action("moving.back", "Go back a step, or a tab in the inspector", "", "left", hints.in_replay("back")),
        Action("moving.forward", "Go forward a step, or a tab in the inspector", "", "right"),
        Action("replaying.faster", "Replay faster", "", "plus", hints.in_replay("faster")),
        Action("replaying.slower", "Replay slower", "", "minus", hints.in_replay("slower")),
        Action("moving.previous_branch", "Previous branch", "", "left_square_bracket", with_branches("branch"), True),
        Action("moving.next_branch", "Next branch", "", "right_square_bracket", idle=True),
        Action("finding.branches", "Pick a branch", idle=True),
        Action("finding.compare", "Diff against another branch or session", "", "d", with_branches("diff")),
        Action("finding.search", "Search the history with a query", "", "slash"),
        Action("finding.break_here", "Set or remove a breakpoint on the selected tool", "", "b", on_call("break")),
        Action("finding.breakpoints", "List, add and remove breakpoints", "", "B"),
        Action("sessions.copy", "Copy the selected step, or the request in the inspector", "", "y"),
    ],
    "Panes": [
        Action("moving.next_pane", "Next pane", "tab"),
        Action("moving.previous_pane", "Previous pane", "shift+tab"),
        Action("moving.history", "Go to the history", "", "1"),
        Action("moving.chat", "Go to the chat", "", "2"),
        Action("moving.inspector", "Go to the inspector", "", "3"),
        Action("moving.message", "Type a message", "", "i", own_loop=True),
        Action("moving.output", "Show an attached program's output", "", "O", hints.output),
        Action("moving.next_tab", "Next inspector tab", "", "v"),
        Action("moving.zoom", "Zoom the pane in or out", "", "z"),
    ],
    "Agent": [
        Action("agent.switch_model", "Switch model", "", "M"),
        Action("stops.ask_again", "Take back every 'always run it'"),
        Action("agent.skill_mode", "Switch a skill's mode: always, on demand, off", "", "m", own_loop=True),
        Action("agent.edit_file", "Edit a skill, the settings or another file of the agent", own_loop=True),
        Action("agent.init", "Copy the example agent into an empty folder", "ctrl+s", hint=hints.init, own_loop=True),
    ],
    "Session": [
        Action("sessions.open", "Open a session or a transcript", "ctrl+o", "o", idle=True, own_loop=True),
        Action("sessions.new", "Start a new session", "", "N", idle=True, own_loop=True),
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
    Action("finding.show_samples", "", idle=True),
]
BY_NAME = {action.name: action for action in LISTED + _CLICKED}
