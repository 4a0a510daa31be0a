"""What tools really did."""

import time

from workbench.analysis.audit import ToolRun
from workbench.session.steps import canonical
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import BLANK, Document, Lazy, Section, paragraph
from workbench.tui.theme import BAD, GOOD, MUTED, STRONG, TOOL
from workbench.util.text import one_line

_STATUS = {"done": ("✓ done", GOOD), "failed": ("✗ failed", BAD), "may have run": ("? may have run", BAD)}


def run_blocks(run: ToolRun, *, same: bool = False) -> Section:
    facts = [
        _STATUS[run.status],
        ("the same arguments" * same, BAD + STRONG),
        (f"branch {run.branch + 1}", MUTED),
        (time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(run.at)), MUTED),
        (f"allowed by {run.consent}" if run.consent else "", MUTED),
    ]
    call = paragraph((run.tool, TOOL), " ", one_line(canonical(run.input).decode(), 300), margin=["  "])
    result = [paragraph((f"→ {one_line(run.result, 300)}", MUTED), margin=["  "])] if run.result else []
    return [paragraph(*joined(facts)), call, *result]


def audit_page(runs: list[ToolRun]) -> Document:
    if not runs:
        return [[BLANK, paragraph(("No tool that writes has run in this session, on any branch.", MUTED))]]
    return Lazy(len(runs), lambda n: [BLANK, *run_blocks(runs[n])])
