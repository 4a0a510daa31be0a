"""`sessions`, `stats` and `audit`: looking over many sessions."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example

if TYPE_CHECKING:
    from workbench.analysis.stats import Stats, ToolStats
    from workbench.session.tree import Session

_files_argument = click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
_BAR_CELLS = 30


def _when(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


@click.command(epilog=example("workbench sessions refund"))
@click.argument("words", nargs=-1)
@options.agent_option
@click.option("--claude-code", is_flag=True, help="List the folder's Claude Code runs instead.")
@options.json_option
def sessions(words: tuple[str, ...], folder: Path, claude_code: bool, as_json: bool) -> None:
    """List saved sessions, newest first.

    With WORDS, only those whose first message holds them all.
    """
    from workbench.cli.output import emit_json, say, show_table
    from workbench.debugger.library import claude_code_runs, saved_sessions
    from workbench.util.text import one_line

    every = claude_code_runs(folder.resolve()) if claude_code else saved_sessions(folder)
    found = [saved for saved in every if all(word.casefold() in saved.title.casefold() for word in words)]
    if as_json:
        emit_json({"sessions": found})
    elif found:
        show_table(
            ["Saved", "File", "First message"], [[_when(s.modified), s.path, one_line(s.title, 60)] for s in found]
        )
    else:
        say("No session matches." if every else "There are no sessions yet.")


def each_session(files: tuple[Path, ...], folder: Path) -> Iterator[tuple[Path, "Session"]]:
    """A file that was named must open. One that was only found in a folder may be passed over."""
    from workbench.cli.output import progress, waiting, warn
    from workbench.debugger.library import read_sessions, session_files

    paths = session_files(folder, files)
    if len(paths) == 1:  # a bar would have nothing to count
        problems: list[str] = []
        with waiting(f"Reading {paths[0].name}"):
            opened = list(read_sessions(paths, problems.append, required=files))
        for problem in problems:
            warn(problem)
        yield from opened
        return
    with progress(len(paths), "Reading") as advance:
        for path in paths:
            yield from read_sessions([path], warn, required=files)
            advance()


@click.command(epilog=example("workbench stats", "workbench stats runs/*.jsonl --json"))
@_files_argument
@options.agent_option
@options.json_option
def stats(files: tuple[Path, ...], folder: Path, as_json: bool) -> None:
    """Figures on tools, loops, aborts and cost.

    Over the given sessions, transcripts or folders of them, or else over all of the agent's sessions.
    """
    from workbench.analysis.stats import collect
    from workbench.cli.output import emit_json

    found = collect(session for _, session in each_session(files, folder))
    if as_json:
        emit_json(found)
    else:
        _show_stats(found)


def _show_stats(found: "Stats") -> None:
    from workbench.cli.output import show, show_table
    from workbench.session.spend import compact
    from workbench.util.text import counted

    def share(rate: float | None) -> str:
        return "-" if rate is None else f"{rate:.0%}"

    def seconds(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}s"

    def errors(tool: "ToolStats") -> str:
        return f"{tool.errors} ({tool.inferred_errors} inferred)" if tool.inferred_errors else str(tool.errors)

    usage = found.usage
    counts = [counted(found.sessions, "session"), counted(found.runs, "run"), counted(found.turns, "turn")]
    show(" · ".join([*counts, f"{share(found.abort_rate)} aborted"]))
    model_calls = counted(usage.model_calls, "model call")
    tokens = f"{compact(usage.input_tokens)} tokens in, {compact(usage.output_tokens)} out"
    show(f"{model_calls} · {tokens} · {share(usage.cache_hit_rate)} from cache · cost {usage.dollars}")
    most_turns = max(found.depths.values(), default=1)
    tools = [
        [name, tool.calls, errors(tool), share(tool.success_rate), seconds(tool.p50_seconds), seconds(tool.p95_seconds)]
        for name, tool in found.tools.items()
    ]
    depths = [[depth, turns, "█" * math.ceil(turns * _BAR_CELLS / most_turns)] for depth, turns in found.depths.items()]
    aborts = [[cause, abort.count, share(abort.rate)] for cause, abort in found.aborts.items()]
    loads = [[name, count] for name, count in found.skill_loads.items()]
    days = [
        [date, day.runs, share(day.abort_rate), day.calls, share(day.error_rate), day.usage.dollars]
        for date, day in found.days.items()
    ]
    tables = [
        (["Tool", "Calls", "Errors", "Success", "p50", "p95"], tools),
        (["Model calls", "Turns", ""], depths),
        (["Aborted by", "Times", "Of turns"], aborts),
        (["Skill", "Loads"], loads),
        (["Day", "Runs", "Aborted", "Calls", "Failed", "Cost"], days),
    ]
    for header, rows in tables:
        if rows:
            show()
            show_table(header, rows)


@click.command(epilog=example("workbench audit run.jsonl"))
@_files_argument
@options.agent_option
@options.json_option
def audit(files: tuple[Path, ...], folder: Path, as_json: bool) -> None:
    """List every write that was started, and who allowed it."""
    from msgspec import structs

    from workbench.analysis.audit import writes
    from workbench.cli.output import emit_json, say, show_table
    from workbench.session.known_tools import unknown_effect_note
    from workbench.session.steps import canonical
    from workbench.util.text import one_line

    # A copy of a session holds the same writes, and each is listed once.
    found = {}
    for path, session in each_session(files, folder):
        for run in writes(session):
            found[run.at, run.call_id] = path, run
    if as_json:
        listed = [structs.asdict(run) | {"session": path, "branch": run.branch + 1} for path, run in found.values()]
        emit_json({"writes": listed})
    elif found:
        rows = []
        for path, run in found.values():
            arguments = one_line(canonical(run.input).decode(), 60)
            rows.append([_when(run.at), run.tool, arguments, run.consent, run.status, f"{path.name}#{run.branch + 1}"])
        show_table(["When", "Tool", "Arguments", "Allowed by", "Outcome", "Session#branch"], rows)
        for name in sorted({run.tool for _, run in found.values() if not run.known_write}):
            say(unknown_effect_note(name))
    elif files:
        say("No write was started in these.")
    else:
        say("No write was started in the sessions under .workbench. Name any that you kept with --save.")
