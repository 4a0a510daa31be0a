"""The screen's report of pinned tests says all that `workbench test` says."""

from pathlib import Path

from tests.support.agents import write_files
from tests.tui.seat import seated
from workbench.lab.evals.suite import Verdict
from workbench.lab.rates import Rate
from workbench.tui.reports import verdicts as reports
from workbench.tui.theme import GOOD, WARN


def laid_out(section):
    return [line for block in section for line in block.lines(100)]


def report_lines(*verdicts):
    report = reports.tests_report(list(verdicts), len(verdicts))
    sections = [report.summary, *(section for _, section in report.rows)]
    sections.append(reports.verdict_details(report.rows[0][0], Path())[1:])
    return [" ".join(line.text.split()) for section in sections for line in laid_out(section)]


def status_style(verdict):
    ((_, section),) = reports.tests_report([verdict], 1).rows
    first_segment, *_ = laid_out(section)[0]
    return first_segment.style


async def test_a_never_that_names_nothing_is_warned_of_on_the_screen(api, bare):
    write_files(bare, {"evals/typo.toml": 'messages = ["Hi"]\n[expect]\nnever = ["tool:refnud"]\n'})
    async with seated(bare) as seat:
        await seat.command("Run the pinned")
        await seat.answer("1 test, 1 run of each", "enter")
        await seat.see("1 passed · 1 warning", "! passed typo", "warning: never: tool:refnud names nothing")


def test_a_pass_with_a_warning_stands_apart_from_a_clean_pass():
    clean = Verdict("a", "evals/a.toml", "passed", Rate(1, 1))
    warned = Verdict("b", "evals/b.toml", "passed", Rate(1, 1), warnings=["It was cut short.", "It names nothing."])
    assert report_lines(clean, warned) == [
        "2 passed · 2 warnings",
        "",
        "! passed b It was cut short.",
        "✓ passed a",
        "warning: It was cut short.",
        "warning: It names nothing.",
    ]
    assert (status_style(clean), status_style(warned)) == (GOOD, WARN)


def test_api_errors_are_counted_and_the_rate_shows_how_few_runs_finished():
    errors = ["Overloaded.", "Timed out.", "Overloaded."]
    sessions = ["1.jsonl", "2.jsonl", "3.jsonl"]
    assert report_lines(Verdict("a", "evals/a.toml", "error", Rate(1, 1), errors=errors, sessions=sessions)) == [
        "1 error · 3 API errors not counted",
        "",
        "? error 1/1 a Overloaded.",
        "2 API errors, not counted: Overloaded.",
        "1 API error, not counted: Timed out.",
        "session: 1.jsonl",
        "session: 2.jsonl",
        "session: 3.jsonl",
    ]


def test_a_pass_with_an_api_error_is_no_clean_pass():
    assert status_style(Verdict("a", "evals/a.toml", "passed", Rate(2, 2), errors=["Overloaded."])) == WARN


def test_a_long_reason_is_shown_to_its_end():
    lines = report_lines(Verdict("a", "evals/a.toml", "failed", Rate(0, 1), reasons=["word " * 300 + "END"]))
    assert lines[-1].endswith("END")
