"""The question whether a write may run."""

from workbench.analysis.audit import earlier_runs
from workbench.session.steps import Call, Stop
from workbench.session.tree import Session
from workbench.tui.dialogs.base import ChoiceDialog
from workbench.tui.lines.blocks import BLANK, Section, data, heading, long_text, paragraph
from workbench.tui.reports.audit import tool_run_section
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import BAD, MUTED, WARN
from workbench.util.text import counted

# The key of each answer. None has an effect that outlasts the workbench, since a finger can slip.
ONCE = "y"
ALWAYS = "a"
DENY = "d"
BY_HAND = "e"

_RUNS_SHOWN = 3
_BY_HAND_OPTION = (BY_HAND, "Give its result by hand, and run nothing")
_READ_ONLY_TIP = "If it changes nothing, press escape and choose 'Mark a tool read-only' in the menu (ctrl+p)."


def approval_dialog(session: Session, call: Call, stop: Stop, agent: str) -> ChoiceDialog:
    """Ask about a write that needs consent or that may have run. `agent` names the sub-agent that called it."""
    name = f"{call.name} of {agent}" if agent else call.name
    if stop.reason == "may_have_run":
        body = [[paragraph((stop.message, BAD))], *_details(session, call, stop, "it had printed")]
        options = [
            _BY_HAND_OPTION,
            (DENY, "Tell the model that it was interrupted"),
            (ONCE, "Run it again, though it may have run"),
        ]
        return ChoiceDialog(f"{name} may have run", body, options, danger=True, interrupts=True)

    body = [
        [paragraph((stop.message, WARN))],
        *_details(session, call, stop, "dry run"),
        [BLANK, paragraph((_READ_ONLY_TIP, MUTED))],
    ]
    options = [
        (ONCE, "Run it once"),
        (ALWAYS, "Always run it, until I quit"),
        (DENY, "Deny it, with a reason for the model"),
        _BY_HAND_OPTION,
    ]
    return ChoiceDialog(f"Run {name}?", body, options, interrupts=True)


def _details(session: Session, call: Call, stop: Stop, output_title: str) -> list[Section]:
    """The call's arguments, its output so far, and this tool's earlier runs, those with the same arguments first."""
    sections: list[Section] = [[heading("arguments")], data(as_json(call.input))]
    if stop.partial:
        sections += [[heading(output_title)], long_text(stop.partial)]
    runs = earlier_runs(session, call.name)
    if runs:
        sections.append([heading("earlier in this session", (counted(len(runs), "run"), WARN))])
        newest_first = list(reversed(runs))
        same_first = sorted(newest_first, key=lambda run: run.input != call.input)
        sections += [tool_run_section(run, same=run.input == call.input) for run in same_first[:_RUNS_SHOWN]]
    return sections
