"""Printing a suite's plan, progress and results."""

import shlex
import sys
import time
from collections import Counter

import click
from msgspec import structs

from workbench.cli.output import say, show, show_table, warn
from workbench.debugger.findings import Suite, SuiteResult, Verdict, trigger_totals
from workbench.util.json_fields import Json
from workbench.util.text import counted, one_line

_SESSIONS_SHOWN = 3
_SECONDS_BETWEEN_LOG_LINES = 10
_CLEAR_LINE = "\r\x1b[K"


class SuitePrinter:
    """Prints for people: to stdout, or to stderr where stdout is for JSON."""

    def __init__(self, *, as_json: bool, shows_rates: bool) -> None:
        self._as_json = as_json
        self._write = say if as_json else show
        self._shows_rates = shows_rates
        self._is_terminal = sys.stderr.isatty()
        self._last_log_line = time.monotonic()

    def plan(self, suite: Suite) -> None:
        for notice in suite.notices:
            warn(notice)
        say(f"{suite.description}. Estimated cost: {suite.estimate}.")
        self.progress(suite)

    def progress(self, suite: Suite) -> None:
        """A line that is rewritten on a terminal, and repeated now and then in a log."""
        text = f"{suite.runs_done} of {counted(suite.runs_planned, 'run')} · {suite.experiment.budget.spent.dollars}"
        if self._is_terminal:
            click.echo(f"{_CLEAR_LINE}{text}\r", err=True, nl=False)
        elif time.monotonic() - self._last_log_line > _SECONDS_BETWEEN_LOG_LINES:
            self._last_log_line = time.monotonic()
            say(text)

    def ending(self, suite: Suite) -> None:
        self._clear_progress()
        spent = suite.experiment.budget.spent
        say(f"{counted(spent.model_calls, 'model call')} · cost {spent.dollars}", dim=True)
        if suite.results_folder and suite.runs_done > 1:
            say(f"Every run, as a table: workbench {shlex.quote(str(suite.results_folder))}", dim=True)

    def _clear_progress(self) -> None:
        if self._is_terminal:
            click.echo(_CLEAR_LINE, err=True, nl=False)

    def verdict(self, verdict: Verdict) -> None:
        self._clear_progress()
        rate = f" {verdict.rate}" if self._shows_rates else ""
        self._write(f"{verdict.status:6} {verdict.title}{rate}", fg="green" if verdict.status == "passed" else "red")
        for line in _details(verdict):
            self._write(f"       {line}")

    def offline_verdicts(self, verdicts: list[Verdict]) -> None:
        """A reason's first sentence is its cause. The advice after it is the same for many tests, and comes once."""
        advice = []
        for verdict in verdicts:
            reasons = [reason.partition(". ") for reason in verdict.reasons]
            self.verdict(structs.replace(verdict, reasons=[cause for cause, _, _ in reasons]))
            advice += [rest for _, _, rest in reasons if rest]
        for sentence in dict.fromkeys(advice):
            self._write(f"{sentence.rstrip('.')}.")

    def totals(self, verdicts: list[Verdict], result: SuiteResult | None) -> None:
        for line in trigger_totals(verdicts):
            self._write(line)
        if result and not self._as_json:
            header, *rows = result.table
            show()
            show_table(header, rows)
            show()
            for change in result.changes:
                for title, names in change.lists.items():
                    show(f"{len(names)} {title}: {', '.join(names)}")
                show(change.conclusion)
        counts = Counter(verdict.status for verdict in verdicts)
        self._write(", ".join(f"{count} {status}" for status, count in counts.items()), bold=True)


def _details(verdict: Verdict) -> list[str]:
    """Why a test did not pass, what a judge said, what limits a pass, and how to open its failed runs."""
    lines = []
    if verdict.trigger and verdict.trigger.taken_by:
        lines.append(f"{verdict.trigger.takers} took: {one_line(verdict.trigger.prompt)}")
    lines += verdict.reasons
    lines += [f"judge: {each.expected.rstrip('.')}. Passed: {each.got}" for each in verdict.expectations if each.met]
    lines += [f"warning: {warning}" for warning in verdict.warnings]
    lines += [f"not counted, {count} times: {error}" for error, count in Counter(verdict.errors).items()]
    lines += [f"workbench {path}" for path in verdict.sessions[:_SESSIONS_SHOWN]]
    return lines


def suite_json(suite: Suite) -> Json:
    """What `--json` adds for a live run."""
    result = suite.result()
    document: Json = {"results": suite.results_folder, "warnings": suite.notices}
    document["model_calls"] = suite.experiment.budget.spent.model_calls
    if suite.compares_versions:
        document |= {"fixed": result.fixed, "broken": result.broken, "changes": result.changes}
    if suite.has_figures:
        document |= {"flaky": result.flaky, "versions": result.versions}
    return document
