"""Pinned tests and lint."""

from collections import Counter

from workbench.agent.files import Problem
from workbench.lab.evals.case import Case
from workbench.lab.evals.suite import Verdict
from workbench.tui.dialogs.findings import Report
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import BLANK, Section, Spans, heading, line, paragraph, table
from workbench.tui.theme import BAD, GOOD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_SIGNS = {"passed": ("✓", GOOD), "failed": ("✗", BAD), "error": ("?", BAD), "stale": ("!", WARN)}
_MOST_LINES = 6


def expectations(case: Case) -> Section:
    expect = case.expect
    kinds = {"calls": expect.calls, "never": expect.never, "answer has": expect.answer}
    rows: list[list[Spans]] = [[[(kind, MUTED)], [(_listed(texts), TOOL)]] for kind, texts in kinds.items() if texts]
    return [heading("it expects"), table(rows, headed=False)]


def _listed(texts: tuple[str, ...]) -> str:
    more = [f"… and {len(texts) - _MOST_LINES} more"] * (len(texts) > _MOST_LINES)
    return "\n".join([*map(one_line, texts[:_MOST_LINES]), *more])


def tests_report(verdicts: list[Verdict], total: int) -> Report[Verdict]:
    counts = Counter(verdict.status for verdict in verdicts)
    parts = [(f"{count} {status}", _SIGNS[status][1] + STRONG) for status, count in counts.items()]
    unfinished = f"{total - len(verdicts)} not finished" * (len(verdicts) < total)
    rows = [(verdict, _verdict(verdict)) for verdict in sorted(verdicts, key=lambda v: (v.status == "passed", v.name))]
    progress = len(verdicts), total, f"{len(verdicts)} of {counted(total, 'test')}"
    return Report([paragraph(*joined([*parts, (unfinished, MUTED)])), BLANK], rows, progress)


def _verdict(verdict: Verdict) -> Section:
    sign, style = _SIGNS[verdict.status]
    rate = f" {verdict.rate}" * (verdict.rate.total > 1)
    title = line((f"{sign} {verdict.status}{rate} ", style), (verdict.name, STRONG), right=[(verdict.path, MUTED)])
    errors = [f"API error, not counted: {error}" for error in dict.fromkeys(verdict.errors)]
    return [title, *(paragraph(one_line(each, 600), margin=["  "]) for each in [*verdict.reasons, *errors])]


def lint_report(problems: list[Problem]) -> Report[Problem]:
    verdict = (counted(len(problems), "finding"), WARN + STRONG) if problems else ("Nothing found", GOOD + STRONG)
    summary = [paragraph(*joined([verdict, ("checked again on every save", MUTED)])), BLANK]
    return Report(summary, [(problem, _problem(problem)) for problem in problems])


def _problem(problem: Problem) -> Section:
    sign, style = ("✗", BAD) if problem.fatal else ("!", WARN)
    return [line((f"{sign} {problem.path}:{problem.line}", style + STRONG)), paragraph(problem.message, margin=["  "])]
