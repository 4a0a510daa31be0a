"""Every action, once. The key bindings, the footer, the palette and the help are all made from this table."""

from workbench.tui.actions import (
    agent,
    branches,
    by_hand,
    checks,
    edit,
    experiments,
    files,
    fix,
    general,
    hints,
    navigate,
    replay,
    rerun,
    run,
    runs,
    search,
    sessions,
)
from workbench.tui.key_action import MAIN_GROUP, ActionTable, KeyAction, KeySet

_MAIN = [
    KeyAction(edit.edit, "Edit the selected result, message, reply, skill or file", keys="e", hint=hints.edit),
    KeyAction(
        run.go_on, "Continue, or retry after a failure", chord="ctrl+r", keys="c", hint=hints.go_on, needs_idle=True
    ),
    KeyAction(
        rerun.rerun, "Rerun with today's files and recorded results", keys="r", hint=hints.rerun, needs_idle=True
    ),
    KeyAction(experiments.why, "Why: what made the model do that?", keys="W", hint=hints.why, needs_idle=True),
    KeyAction(fix.fix, "Fix: find a small edit, prove it, and keep a test", keys="X", hint=hints.fix, needs_idle=True),
    KeyAction(checks.pin, "Keep this branch as a test", keys="T", hint=hints.pin, needs_idle=True),
]
_RUN = [
    KeyAction(
        run.send, "Send the message and run", chord="enter", needs_idle=True, own_loop_only=True, occasional=True
    ),
    KeyAction(
        run.step,
        "Step one action, sending the message if there is one",
        chord="ctrl+n",
        keys="n",
        hint=hints.step,
        needs_idle=True,
    ),
    KeyAction(run.turn, "Run one turn: a model call and its tools", chord="ctrl+t", keys="t", needs_idle=True),
    KeyAction(
        navigate.escape,
        "Pause, then cancel; leave the box, a replay or a search",
        chord="escape",
        hint=hints.escape,
        occasional=True,
    ),
    KeyAction(run.cancel, "Cancel at once, mid-stream or mid-tool", chord="ctrl+c", hint=hints.cancel, occasional=True),
    KeyAction(run.fork_here, "Go on live from the selected step, on a new branch", keys="g", needs_idle=True),
    KeyAction(
        edit.shorten, "Fork with the oldest results shortened", hint=hints.shorten, needs_idle=True, occasional=True
    ),
]
_EDIT = [
    KeyAction(edit.edit_outside, "Edit it in $EDITOR", keys="E"),
    KeyAction(edit.edit_arguments, "Edit the selected call's arguments", keys="a", needs_idle=True),
    KeyAction(edit.fault, "Inject a fault into the selected call", keys="f", needs_idle=True),
    KeyAction(edit.edit_prompt, "Edit the system prompt", keys="P", hint=hints.prompt),
    KeyAction(by_hand.write_reply, "Write the model's turn yourself", keys="w", needs_idle=True),
    KeyAction(by_hand.compose, "Write the message in $EDITOR", chord="ctrl+g", own_loop_only=True),
    KeyAction(by_hand.try_tool, "Try a tool by hand", needs_idle=True, own_loop_only=True),
]
_LAB = [
    KeyAction(experiments.samples, "Samples: was it luck?", keys="s", hint=hints.samples, needs_idle=True),
    KeyAction(checks.tests_live, "Test the agent: run the pinned tests", needs_idle=True),
    KeyAction(checks.tests_offline, "Check the pinned tests offline, for free", needs_idle=True),
    KeyAction(
        rerun.rerun_another_way, "Rerun from here, with tools live or the model recorded", keys="G", needs_idle=True
    ),
    KeyAction(rerun.watch, "Watch: rerun on every save, within a budget", keys="R"),
    KeyAction(
        experiments.last_findings, "Show the last findings again", keys="F", hint=hints.findings, needs_idle=True
    ),
    KeyAction(checks.lint, "Lint: what is wrong in the agent's files", keys="L", own_loop_only=True),
]
_LOOK: list[KeyAction | KeySet] = [
    KeyAction(branches.compare, "Diff against another branch or session", keys="d", hint=hints.with_branches("diff")),
    KeyAction(branches.pick_branch, "Pick a branch", needs_idle=True),
    KeyAction(search.search, "Search the history with a query", keys="slash"),
    KeyAction(search.break_here, "Set or remove a breakpoint on the selected tool", keys="b"),
    KeyAction(search.breakpoints, "List, add and remove breakpoints", keys="B"),
    KeyAction(sessions.copy, "Copy the selected step, or the request in the inspector", keys="y"),
    KeyAction(
        replay.replay, "Replay the run for free: play or pause", keys="p space", hint=hints.replay, needs_idle=True
    ),
    KeySet(
        "Replay faster or slower",
        [
            KeyAction(replay.faster, "Replay faster", keys="plus", hint=hints.in_replay("faster")),
            KeyAction(replay.slower, "Replay slower", keys="minus", hint=hints.in_replay("slower")),
        ],
    ),
]
_MOVE: list[KeyAction | KeySet] = [
    KeySet(
        "Previous or next step, or tab in the inspector",
        [
            KeyAction(navigate.back, "Go back a step or a tab", keys="left", hint=hints.in_replay("back")),
            KeyAction(navigate.forward, "Go forward a step or a tab", keys="right"),
        ],
    ),
    KeySet(
        "Previous or next branch",
        [
            KeyAction(
                branches.previous_branch,
                "Previous branch",
                keys="left_square_bracket",
                hint=hints.with_branches("branch"),
                needs_idle=True,
            ),
            KeyAction(branches.next_branch, "Next branch", keys="right_square_bracket", needs_idle=True),
        ],
    ),
    KeySet(
        "Next or previous pane",
        [
            KeyAction(navigate.next_pane, "Next pane", chord="tab"),
            KeyAction(navigate.previous_pane, "Previous pane", chord="shift+tab"),
        ],
    ),
    KeySet(
        "Go to the history, the chat, the inspector or the box",
        [
            KeyAction(navigate.history, "Go to the history", keys="1"),
            KeyAction(navigate.chat, "Go to the chat", keys="2"),
            KeyAction(navigate.inspector, "Go to the inspector", keys="3"),
            KeyAction(navigate.message, "Type a message", keys="i", own_loop_only=True),
        ],
    ),
    KeyAction(navigate.next_tab, "Next inspector tab", keys="v", occasional=True),
    KeyAction(navigate.output, "Show an attached program's output", keys="O", hint=hints.output, occasional=True),
    KeyAction(navigate.zoom, "Zoom the pane in or out", keys="z"),
]
_AGENT = [
    KeyAction(agent.switch_model, "Switch model", keys="M"),
    KeyAction(agent.skill_mode, "Switch a skill's mode: always, on demand, off", keys="m", own_loop_only=True),
    KeyAction(agent.edit_file, "Edit a skill, the settings or another file of the agent", own_loop_only=True),
    KeyAction(agent.mark_read_only, "Mark a tool read-only, so that it never asks again", needs_idle=True),
    KeyAction(agent.revoke_always, "Take back every 'always run it'"),
    KeyAction(
        agent.init,
        "Copy the example agent into an empty folder",
        chord="ctrl+s",
        hint=hints.init,
        own_loop_only=True,
        occasional=True,
    ),
]
_SESSION = [
    KeyAction(
        runs.show_runs,
        "Table of runs: sort, filter, compare",
        keys="u",
        hint=runs.hint,
        needs_idle=True,
        own_loop_only=True,
    ),
    KeyAction(
        sessions.open_session,
        "Open a session or a transcript",
        chord="ctrl+o",
        keys="o",
        needs_idle=True,
        own_loop_only=True,
    ),
    KeyAction(sessions.new_session, "Start a new session", keys="N", needs_idle=True, own_loop_only=True),
    KeyAction(sessions.save_as, "Save the session to another file", needs_idle=True),
    KeyAction(sessions.export, "Export as Markdown, HTML or OTLP"),
    KeyAction(
        files.save_files, "Save the files that were made in the sandbox", keys="S", hint=files.hint, occasional=True
    ),
    KeyAction(sessions.stats, "Stats over all saved sessions"),
    KeyAction(sessions.audit, "Audit log: every write, and who allowed it"),
    KeyAction(general.switch_theme, "Switch between the dark and the light theme"),
    KeyAction(general.palette, "The menu of all commands", chord="ctrl+p", keys="colon"),
    KeyAction(general.help, "Help", chord="f1", keys="question_mark"),
    KeyAction(general.quit, "Quit", chord="ctrl+q", keys="q"),
]

ACTIONS = ActionTable(
    {
        MAIN_GROUP: _MAIN,
        "Lab": _LAB,
        "Run": _RUN,
        "Edit": _EDIT,
        "Look": _LOOK,
        "Move": _MOVE,
        "Agent": _AGENT,
        "Session": _SESSION,
    },
    click_only=[
        KeyAction(navigate.show_tab),
        KeyAction(agent.open_source),
        KeyAction(navigate.pick_question),
        KeyAction(navigate.show_changes),
        KeyAction(sessions.open_recent_run, needs_idle=True),
        KeyAction(branches.show_branch, needs_idle=True),
        KeyAction(branches.show_samples, needs_idle=True),
    ],
)
