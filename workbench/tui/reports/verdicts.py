"""A suite's results on screen: the totals, a row for each test, and expected against got for one of them."""

from collections import Counter
from pathlib import Path

from workbench.debugger.findings import Expectation, SuiteResult, Verdict, trigger_totals
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Section,
    StyledText,
    StyledTexts,
    cells_of,
    heading,
    line,
    paragraph,
    table,
    tinted,
)
from workbench.tui.theme import BAD, GOOD, MUTED, PLAIN, STRONG, WARN
from workbench.util.text import counted, one_line

_STATUS_SIGNS = {
    "passed": ("✓", GOOD),
    "failed": ("✗", BAD),
    "error": ("?", BAD),
    "stale": ("!", WARN),
    "inconclusive": ("?", WARN),
}
_CHANGE_STYLES = {"broken": BAD, "fixed": GOOD, "flaky": WARN, "not compared": MUTED}
_SESSIONS_SHOWN = 3
_CELL_CHARS = 2000
_WIDEST_LABEL = 44  # a longer one pushes only its own row's text along


def tests_report(
    verdicts: list[Verdict], total: int, result: SuiteResult | None = None, notices: tuple[str, ...] = ()
) -> FindingsReport[Verdict]:
    """Report the verdicts so far, out of `total`. What a change did comes first, then failures, then warnings."""
    changes = _changes_by_test(result)

    def order(verdict: Verdict) -> tuple[int, bool, bool]:
        change = changes.get((verdict.version, verdict.name), "")
        return [*_CHANGE_STYLES, ""].index(change), verdict.status == "passed", _is_clean_pass(verdict)

    ordered = sorted(verdicts, key=order)
    labels = [_row_label(verdict, changes.get((verdict.version, verdict.name), "")) for verdict in ordered]
    width = min(max(map(cells_of, labels), default=0), _WIDEST_LABEL)
    rows = [(verdict, [_verdict_row(verdict, label, width)]) for verdict, label in zip(ordered, labels, strict=True)]
    summary = [_totals(verdicts, total), *(paragraph(text) for text in trigger_totals(verdicts))]
    summary += [paragraph((notice, WARN)) for notice in notices]
    if result:
        summary += [BLANK, *_comparison(result)]
    progress = (len(verdicts), total, f"{len(verdicts)} of {counted(total, 'test')}")
    return FindingsReport([*summary, BLANK], rows, progress)


def _changes_by_test(result: SuiteResult | None) -> dict[tuple[str, str], str]:
    """By version and name: the title of the list that a test is in."""
    changes = {}
    for change in result.changes if result else ():
        for title, names in change.lists.items():
            changes.update({(change.new, name): title for name in names})
    return changes


def _comparison(result: SuiteResult) -> list[Block]:
    blocks = [table([[[cell] for cell in row] for row in result.table])]
    for change in result.changes:
        parts: list[StyledText] = [
            (f"{len(names)} {title}", _CHANGE_STYLES[title] + STRONG) for title, names in change.lists.items()
        ]
        blocks += [BLANK, paragraph(*joined([*parts, change.conclusion]))]
    return blocks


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


def _row_label(verdict: Verdict, change: str) -> StyledTexts:
    marks: StyledTexts = [(f" {change}", _CHANGE_STYLES[change] + STRONG)] if change else []
    return [_status_label(verdict), " ", (verdict.title, STRONG), *marks]


def _verdict_row(verdict: Verdict, label: StyledTexts, width: int) -> Block:
    gap = " " * (max(width - cells_of(label), 0) + 2)
    return line(*label, gap, (_gist(verdict), MUTED))


def _gist(verdict: Verdict) -> str:
    """The one thing that tells this row from the others."""
    if verdict.trigger and verdict.trigger.taken_by:
        return f"{verdict.trigger.takers} took: {one_line(verdict.trigger.prompt, 200)}"
    missed = [each for each in verdict.expectations if each.met is False]
    if missed and verdict.status == "failed":
        more = f" (+{len(missed) - 1})" if len(missed) > 1 else ""
        return one_line(f"{missed[0].kind}{more}: {missed[0].got}", 200)
    return one_line(next(iter([*verdict.reasons, *verdict.errors, *verdict.warnings]), ""), 200)


def verdict_details(verdict: Verdict, folder: Path) -> Section:
    """Show all that `workbench test` prints of a verdict, with what was expected beside what the run did."""
    blocks = [heading(verdict.title, (verdict.path, MUTED))]
    if verdict.trigger:
        blocks += tinted(f"prompt: {verdict.trigger.prompt}", PLAIN)
    if verdict.expectations:
        header: list[StyledTexts] = [[""], ["expected"], ["got"]]
        blocks.append(table([header, *map(_expectation_row, verdict.expectations)]))
    if verdict.status != "failed" or not verdict.expectations:
        for reason in verdict.reasons:
            blocks += tinted(reason, PLAIN)
    for warning in verdict.warnings:
        blocks += tinted(f"warning: {warning}", WARN)
    for error, count in Counter(verdict.errors).items():
        blocks += tinted(f"{counted(count, 'API error')}, not counted: {error}", WARN)
    for path in verdict.sessions[:_SESSIONS_SHOWN]:
        blocks += tinted(f"session: {path.removeprefix(f'{folder}/')}", MUTED)
    if verdict.status == "passed" and len(blocks) == 1:
        blocks.append(paragraph(("It passed, with nothing to report.", MUTED)))
    return blocks


def _expectation_row(expectation: Expectation) -> list[StyledTexts]:
    status = {True: "passed", False: "failed", None: "inconclusive"}[expectation.met]
    sign, style = _STATUS_SIGNS[status]
    expected, got = expectation.expected[:_CELL_CHARS], expectation.got[:_CELL_CHARS]
    return [[(f"{sign} {expectation.kind}", style)], [expected], [(got, style)]]


def _status_label(verdict: Verdict) -> StyledText:
    sign, style = _STATUS_SIGNS[verdict.status]
    if verdict.status == "passed" and not _is_clean_pass(verdict):
        sign, style = "!", WARN
    label = f"{sign} {verdict.status}"
    runs = verdict.rate.total + len(verdict.errors) + verdict.unjudged
    if runs > 1:
        label += f" {verdict.rate}"
    return label, style
