"""The audit log on screen: every time that a tool which writes was really run."""

import time

from workbench.analysis.audit import ToolRun
from workbench.session.known_tools import unknown_effect_note
from workbench.session.steps import canonical
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import BLANK, LazySequence, LineDocument, Section, StyledText, paragraph
from workbench.tui.theme import BAD, GOOD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import one_line

_EXCERPT_CHARS = 300
_STATUS_LABELS = {"done": ("✓ done", GOOD), "failed": ("✗ failed", BAD), "may have run": ("? may have run", BAD)}


def tool_run_section(run: ToolRun, *, same: bool = False) -> Section:
    """Show one run of a tool: how it ended, when, who allowed it, the call and its result.

    `same` marks it as having had the same arguments as a call that now waits for approval.
    """
    facts: list[StyledText] = [_STATUS_LABELS[run.status]]
    if same:
        facts.append(("the same arguments", BAD + STRONG))
    facts.append((f"branch {run.branch + 1}", MUTED))
    facts.append((time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.at)), MUTED))
    if run.consent:
        facts.append((f"allowed by {run.consent}", MUTED))

    arguments = one_line(canonical(run.input).decode(), _EXCERPT_CHARS)
    blocks = [paragraph(*joined(facts)), paragraph((run.tool, TOOL), " ", arguments, margin=["  "])]
    if not run.known_write:
        blocks.append(paragraph((unknown_effect_note(one_line(run.tool)), WARN), margin=["  "]))
    if run.result:
        blocks.append(paragraph((f"→ {one_line(run.result, _EXCERPT_CHARS)}", MUTED), margin=["  "]))
    return blocks


def audit_page(runs: list[ToolRun]) -> LineDocument:
    """Show a section for each run, or say that there were none."""
    if not runs:
        return [[BLANK, paragraph(("No tool that writes has run in this session, on any branch.", MUTED))]]
    return LazySequence(len(runs), lambda index: [BLANK, *tool_run_section(runs[index])])
