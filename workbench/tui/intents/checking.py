"""Keeping the agent right: pinned tests and lint."""

import asyncio
import re
from pathlib import Path

from workbench.agent.files import Problem
from workbench.errors import InputError
from workbench.lab.evals import pinning
from workbench.lab.evals.case import EVALS, case_files, read_case
from workbench.lab.evals.suite import Verdict, check_locks, run_tests
from workbench.lab.lint import lint as find_problems
from workbench.loop.actions import Ask
from workbench.loop.runtime import AgentRuntime
from workbench.tui.dialogs.form import Blank, Form, count_of
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.intents import agent, experiments, sessions, stops
from workbench.tui.labels import consequence, joined
from workbench.tui.lines.blocks import Block, Section, paragraph
from workbench.tui.reports.checks import expectations, lint_report, tests_report
from workbench.tui.screen import Main
from workbench.tui.theme import MUTED
from workbench.util.text import counted

_NAME_WORDS = 5


def _asks_model(main: Main, what: str) -> Block:
    return paragraph(*joined([what, consequence(Ask("", main.state.runtime.specs[""]))]))


async def pin(main: Main) -> None:
    """A test that has never passed guards nothing, so it is run at once."""
    state, folder = main.state, main.state.runtime.folder
    case = pinning.case_of(state.timeline.history, state.runtime.agent)
    warned_of: set[str] = set()

    def write(name: str) -> Path:
        file = f"{EVALS}/{name.removesuffix('.toml')}.toml"
        if name not in warned_of and name in (path.stem for path in folder.glob(f"{EVALS}/*.toml")):
            warned_of.add(name)
            raise InputError(f"{file} exists. Enter again replaces it.")
        return pinning.pin(state.session.branch, folder, name, replace=name in warned_of)

    suggested = "-".join(re.findall(r"\w{1,15}", case.messages[0].lower() if case.messages else "")[:_NAME_WORDS])
    writes = f"Enter writes {EVALS}/NAME.toml"
    about = paragraph(writes) if state.debuggee else _asks_model(main, f"{writes} and runs it once")
    if path := await main.ask(TextPrompt("Keep as a test", write, suggested, [[about, *expectations(case)]])):
        if state.debuggee:
            main.tell(f"Wrote {path}")
        elif await stops.tools_ready(main):
            await _run(main, (path.stem,), 1)


async def tests_live(main: Main) -> None:
    folder = main.state.runtime.folder
    case_files(folder)

    def plan(names: str, runs: str) -> tuple[tuple[str, ...], int]:
        files = case_files(folder, tuple(names.split()))
        for path in files.values():
            read_case(folder, path)
        return tuple(files), count_of(runs)

    def describe(planned: tuple[tuple[str, ...], int]) -> Section:
        what = (
            f"{counted(len(planned[0]), 'test')}, {counted(planned[1], 'run')} of each, on {main.state.runtime.model}"
        )
        return [_asks_model(main, what), paragraph(("Recorded results are reused, and no write runs.", MUTED))]

    blanks = [Blank("tests", placeholder="all"), Blank("runs of each", "1")]
    if await stops.tools_ready(main) and (planned := await main.ask(Form("Run the tests", blanks, plan, describe))):
        await _run(main, *planned)


async def _run(main: Main, names: tuple[str, ...], samples: int) -> None:
    verdicts: list[Verdict] = []

    def note(verdict: Verdict) -> None:
        verdicts.append(verdict)
        main.state.on_change()

    await experiments.conduct(
        main,
        lambda: run_tests(main.state.runtime, names, samples=samples, on_verdict=note),
        lambda: _show(main, "Pinned tests", verdicts, len(names)),
    )


async def tests_offline(main: Main) -> None:
    runtime = AgentRuntime(
        main.state.runtime.folder, main.state.wanted_model
    )  # with no stand-in for want of credentials
    stops.refuse_broken(runtime)
    verdicts = await asyncio.to_thread(check_locks, runtime)
    await _show(main, "Pinned tests, offline", verdicts, len(verdicts))


async def _show(main: Main, title: str, verdicts: list[Verdict], total: int) -> None:
    async def open_verdict(verdict: Verdict) -> None:
        if not verdict.sessions:
            await agent.open_at(main, verdict.path, 1)
            return
        await sessions.open_file(main, Path(verdict.sessions[0]))
        main.state.last_findings = lambda: _show(main, title, verdicts, total)
        main.go_to(main.history)

    verb = "open a failure's session, or the test"
    await experiments.show(main, title, lambda: tests_report(verdicts, total), verb, open_verdict)


async def lint(main: Main) -> None:
    state = main.state
    await state.load_tools()
    state.lint = await asyncio.to_thread(find_problems, state.runtime)

    async def open_problem(problem: Problem) -> None:
        await agent.open_at(main, problem.path, problem.line)
        await lint(main)

    await experiments.show(main, "Lint", lambda: lint_report(state.lint), "open $EDITOR there", open_problem)
