"""Checking the agent: pinned tests and lint."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.agent.files import Problem
from workbench.errors import InputError
from workbench.tui.actions import agent, approvals, runs, sessions
from workbench.tui.actions.findings import run_and_show, show_findings
from workbench.tui.labels import joined, model_cost
from workbench.tui.lines.blocks import Block, Section, paragraph
from workbench.tui.screen import MainScreen
from workbench.tui.theme import MUTED, STRONG, WARN
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.debugger.findings import Suite, Verdict
    from workbench.tui.dialogs.findings import FindingsReport

_WORDS_IN_NAME = 5


def _with_cost(screen: MainScreen, description: str) -> Block:
    return paragraph(*joined([description, model_cost(screen.debugger.model)]))


async def pin(screen: MainScreen) -> None:
    """Keep the branch as a test, and run it at once, since a test that has never passed guards nothing."""
    from workbench.debugger.findings import EVALS
    from workbench.tui.dialogs.prompt import TextPrompt
    from workbench.tui.reports.checks import expectations

    debugger, branch = screen.debugger, screen.state.branch
    await debugger.find_spans()
    case = debugger.plan_pin(branch=branch)
    existing = {path.stem for path in debugger.folder.glob(f"{EVALS}/*.toml")}
    may_replace: set[str] = set()
    notes: list[str] = []

    def write(typed: str) -> Path:
        name = typed.removesuffix(".toml")
        if name in existing and name not in may_replace:
            may_replace.add(name)
            raise InputError(f"{EVALS}/{name}.toml exists. Enter again replaces it.")
        return debugger.pin(name, replace=name in may_replace, on_note=notes.append, branch=branch)

    first_message = case.messages[0] if case.messages else ""
    suggested = "-".join(re.findall(r"\w{1,15}", first_message.lower())[:_WORDS_IN_NAME])
    is_programs = debugger.reruns_program(branch=branch)
    if is_programs:
        about = paragraph(f"Enter writes {EVALS}/NAME.toml and its recording, and runs it once on the program's model")
    else:
        about = _with_cost(screen, f"Enter writes {EVALS}/NAME.toml and runs it once")
    doubts = [
        paragraph((f"This test rests on a doubtful result. {note}", WARN))
        for note in debugger.state_notes(branch=branch)
    ]
    path = await screen.ask(TextPrompt("Keep as a test", write, suggested, [[about, *doubts, *expectations(case)]]))
    if path is None:
        return
    screen.state.note_test_of(branch)
    screen.tell(". ".join([f"Wrote {path}", *notes]))
    if await _prepare_tests(screen, path.stem):
        await _run_tests(screen, debugger.plan_tests(path.stem))


async def _prepare_tests(screen: MainScreen, *names: str) -> bool:
    if screen.debugger.tests_run_tools(*names):
        return await approvals.prepare_experiment(screen)
    if not await approvals.ask_trust_requests(screen, needs_tools=False):
        return False
    await screen.debugger.prepare_tests(*names)
    return True


async def tests_live(screen: MainScreen) -> None:
    await _ask_and_run(screen, None)


async def _ask_and_run(screen: MainScreen, earlier: "Suite | None") -> None:
    """Show the form with the estimated cost. After an `earlier` suite, it is for the tests that failed."""
    from workbench.tui.dialogs.form import Form, FormField, budget_field, parse_count

    debugger = screen.debugger
    await debugger.preload_prices()
    if not await _prepare_tests(screen):
        return

    def plan(names: str, samples: str, against: str, models: str, budget: str) -> "Suite":
        return debugger.plan_tests(
            *names.split(),
            samples=parse_count(samples),
            budget=budget or None,
            against=against,
            models=models.replace(",", " ").split(),
            last_failed=earlier is not None,
        )

    def describe(suite: "Suite") -> Section:
        return [
            paragraph((f"Estimated cost: {suite.estimate}", WARN + STRONG)),
            paragraph(f"{suite.description}, on {', '.join(suite.models) or debugger.model}"),
            paragraph(("Recorded results are reused, and no write runs outside a sandbox.", MUTED)),
        ]

    blanks = [
        FormField("tests", placeholder="all that failed" if earlier else "all, or names such as refund*"),
        FormField("runs of each", str(earlier.samples) if earlier else "1"),
        FormField("against", earlier.against if earlier else "", "optional: a git commit to compare with, as in main"),
        FormField("models", " ".join(earlier.models) if earlier else "", "optional: several are compared"),
        budget_field(),
    ]
    suite = await screen.ask(Form("Rerun the failures" if earlier else "Run the tests", blanks, plan, describe))
    if suite:
        await _run_tests(screen, suite)


async def _run_tests(screen: MainScreen, suite: "Suite") -> None:
    from workbench.tui.reports.verdicts import tests_report

    finished: set[str] = set()

    def on_verdict(verdict: "Verdict") -> None:
        finished.add(verdict.title)
        screen.state.on_change()

    def report() -> "FindingsReport[Verdict]":
        planned = suite.verdicts
        verdicts = [verdict for verdict in planned if verdict.title in finished]
        has_ended = len(verdicts) == len(planned) and not screen.state.busy
        result = suite.result() if has_ended and suite.has_figures else None
        label = f"{suite.runs_done} of {counted(suite.runs_planned, 'run')} · {suite.experiment.budget.spent.dollars}"
        shown = tests_report(verdicts, len(planned), result, tuple(suite.notices))
        return shown._replace(progress=(suite.runs_done, suite.runs_planned, label))

    await run_and_show(
        screen,
        lambda: screen.debugger.run_tests(suite, on_verdict, screen.state.on_change),
        lambda: _show_verdicts(screen, "Pinned tests", report, suite),
    )


async def tests_offline(screen: MainScreen) -> None:
    from workbench.tui.reports.verdicts import tests_report

    if not await approvals.ask_trust_requests(screen, needs_tools=False):
        return
    verdicts = await asyncio.to_thread(screen.debugger.test_offline)
    await _show_verdicts(screen, "Pinned tests, offline", lambda: tests_report(verdicts, len(verdicts)), None)


async def _show_verdicts(
    screen: MainScreen, title: str, report: "Callable[[], FindingsReport[Verdict]]", suite: "Suite | None"
) -> None:
    from workbench.tui.dialogs.verdicts import RERUN_FAILURES, SHOW_RUNS, VerdictsDialog

    dialog = VerdictsDialog(title, screen.state, report, is_live=suite is not None)
    screen.repaint_dialog = dialog.update
    try:
        chosen = await screen.ask(dialog)
    finally:
        screen.repaint_dialog = lambda: None
    if not chosen:
        return
    if chosen == RERUN_FAILURES:
        await _ask_and_run(screen, suite)
        return
    if chosen == SHOW_RUNS:
        if suite and suite.results_folder:
            await runs.show_runs_in(screen, [suite.results_folder])
    elif chosen.sessions:
        await sessions.open_file(screen, Path(chosen.sessions[0]))
        if chosen.status == "failed":
            screen.state.failed_test = screen.state.branch
        screen.go_to(screen.history)
    else:
        await agent.open_at(screen, chosen.path, 1)
    screen.state.last_findings = lambda: _show_verdicts(screen, title, report, suite)


async def lint(screen: MainScreen) -> None:
    from workbench.tui.reports.checks import lint_report

    state = screen.state
    if not await approvals.ask_trust_requests(screen, needs_tools=False):
        return
    state.lint = await screen.debugger.lint()

    async def open_problem(problem: Problem) -> None:
        await agent.open_at(screen, problem.path, problem.line)
        await lint(screen)

    await show_findings(screen, "Lint", lambda: lint_report(state.lint), "open $EDITOR there", open_problem)
