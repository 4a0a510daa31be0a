"""Pinned tests and lint on screen: what a test expects, the verdicts, and the findings."""

from collections import Counter

from workbench.agent.files import Problem
from workbench.debugger.findings import Case, Verdict
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Section,
    StyledText,
    StyledTexts,
    heading,
    line,
    paragraph,
    table,
    tinted,
)
from workbench.tui.theme import BAD, GOOD, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_STATUS_SIGNS = {
    "passed": ("✓", GOOD),
    "failed": ("✗", BAD),
    "error": ("?", BAD),
    "stale": ("!", WARN),
    "inconclusive": ("?", WARN),
}
_EXPECTATIONS_SHOWN = 6  # of each kind
_SESSIONS_SHOWN = 3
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


def tests_report(verdicts: list[Verdict], total: int) -> FindingsReport[Verdict]:
    """Report the verdicts so far, out of `total` tests. Failures come first, then passes that have a warning."""

    def order(verdict: Verdict) -> tuple[bool, bool, str]:
        return verdict.status == "passed", _is_clean_pass(verdict), verdict.name

    rows = [(verdict, _verdict_row(verdict)) for verdict in sorted(verdicts, key=order)]
    progress = (len(verdicts), total, f"{len(verdicts)} of {counted(total, 'test')}")
    return FindingsReport([_totals(verdicts, total), BLANK], rows, progress)


def _is_clean_pass(verdict: Verdict) -> bool:
    return verdict.status == "passed" and not verdict.warnings and not verdict.errors


def _totals(verdicts: list[Verdict], total: int) -> Block:
    parts: list[StyledText] = []
    for status, count in Counter(verdict.status for verdict in verdicts).items():
        _, style = _STATUS_SIGNS[status]
        parts.append((f"{count} {status}", style + STRONG))
    if warnings := sum(len(verdict.warnings) for verdict in verdicts):
        parts.append((counted(warnings, "warning"), WARN + STRONG))
    if errors := sum(len(verdict.errors) for verdict in verdicts):
        parts.append((f"{counted(errors, 'API error')} not counted", WARN + STRONG))
    if len(verdicts) < total:
        parts.append((f"{total - len(verdicts)} not finished", MUTED))
    return paragraph(*joined(parts))


def _verdict_row(verdict: Verdict) -> Section:
    """Show all that `workbench test` prints of a verdict: its status, reasons, warnings, API errors and sessions."""
    blocks = [line(_status_label(verdict), " ", (verdict.name, STRONG), right=[(verdict.path, MUTED)])]
    for reason in verdict.reasons:
        blocks += tinted(reason, PLAIN, _INDENT)
    for warning in verdict.warnings:
        blocks += tinted(f"warning: {warning}", WARN, _INDENT)
    for error, count in Counter(verdict.errors).items():
        blocks += tinted(f"{counted(count, 'API error')}, not counted: {error}", WARN, _INDENT)
    for path in verdict.sessions[:_SESSIONS_SHOWN]:
        blocks += tinted(f"session: {path}", MUTED, _INDENT)
    return blocks


def _status_label(verdict: Verdict) -> StyledText:
    sign, style = _STATUS_SIGNS[verdict.status]
    if verdict.status == "passed" and not _is_clean_pass(verdict):
        sign, style = "!", WARN
    label = f"{sign} {verdict.status}"
    runs = verdict.rate.total + len(verdict.errors) + verdict.unjudged
    if runs > 1:
        label += f" {verdict.rate}"
    return label, style


def lint_report(problems: list[Problem]) -> FindingsReport[Problem]:
    """Report lint's findings, with a row for each."""
    total = (counted(len(problems), "finding"), WARN + STRONG) if problems else ("Nothing found", GOOD + STRONG)
    summary = [paragraph(*joined([total, ("checked again on every save", MUTED)])), BLANK]
    return FindingsReport(summary, [(problem, _problem_row(problem)) for problem in problems])


def _problem_row(problem: Problem) -> Section:
    sign, style = ("✗", BAD) if problem.fatal else ("!", WARN)
    location = line((f"{sign} {problem.path}:{problem.line}", style + STRONG))
    return [location, paragraph(problem.message, margin=_INDENT)]
