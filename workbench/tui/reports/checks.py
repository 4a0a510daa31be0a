"""Pinned tests and lint on screen: what a test expects, and the findings."""

from workbench.agent.files import Problem
from workbench.debugger.findings import Case
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import (
    BLANK,
    Section,
    StyledTexts,
    heading,
    line,
    paragraph,
    table,
)
from workbench.tui.theme import BAD, GOOD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_EXPECTATIONS_SHOWN = 6  # of each kind
_INDENT = ["  "]


def expectations(case: Case) -> Section:
    """Show what a test expects: the calls, what must never happen, and the words of the answer."""
    expect = case.expect
    kinds = {"calls": expect.calls, "never": expect.never, "answer has": expect.answer}
    rows: list[list[StyledTexts]] = []
    for kind, texts in kinds.items():
        if texts:
            rows.append([[(kind, MUTED)], [(_first_few(texts), TOOL)]])
    if expect.one_decision:
        rows.append([[("judged", MUTED)], ["at this one decision"]])
    if case.files:
        names = ", ".join(one_line(file.name or "a file") for file in case.files)
        rows.append([[("holds", MUTED)], [(f"{names}. An image or a PDF is not masked.", WARN)]])
    return [heading("it expects"), table(rows, headed=False)]


def _first_few(texts: tuple[str, ...]) -> str:
    lines = [one_line(text) for text in texts[:_EXPECTATIONS_SHOWN]]
    if len(texts) > _EXPECTATIONS_SHOWN:
        lines.append(f"… and {len(texts) - _EXPECTATIONS_SHOWN} more")
    return "\n".join(lines)


def lint_report(problems: list[Problem]) -> FindingsReport[Problem]:
    """Report lint's findings, with a row for each."""
    total = (counted(len(problems), "finding"), WARN + STRONG) if problems else ("Nothing found", GOOD + STRONG)
    summary = [paragraph(*joined([total, ("checked again on every save", MUTED)])), BLANK]
    return FindingsReport(summary, [(problem, _problem_row(problem)) for problem in problems])


def _problem_row(problem: Problem) -> Section:
    sign, style = ("✗", BAD) if problem.fatal else ("!", WARN)
    location = line((f"{sign} {problem.path}:{problem.line}", style + STRONG))
    return [location, paragraph(problem.message, margin=_INDENT)]
