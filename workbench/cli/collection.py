"""`sessions`, `stats` and `audit`: looking over many sessions."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.analysis.stats import Stats
    from workbench.session.tree import Session

_files_argument = click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
_BAR_CELLS = 30
_OWN = "the sessions under .workbench. Name any that you kept with --save"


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
    from workbench.importers.reading import claude_code_runs
    from workbench.session.store import saved_sessions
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


def _each_session(files: tuple[Path, ...], folder: Path) -> Iterator[tuple[Path, "Session"]]:
    """A file that was named must open. One that was only found in a folder may be passed over."""
    from workbench.cli.output import progress, say
    from workbench.cli.sessions import open_session, warn_of_damage
    from workbench.importers.reading import read_session
    from workbench.session.store import sessions_folder

    paths = []
    for path in files or [folder]:
        inner = sessions_folder(path) if path is folder or sessions_folder(path).is_dir() else path
        paths += sorted(inner.glob("*.json*")) if path.is_dir() else [path]
    if len(paths) == 1 and paths[0] in files:  # a bar would have nothing to count
        yield paths[0], open_session(paths[0])
        return
    with progress(len(paths), "Reading") as advance:
        for path in paths:
            try:
                warn_of_damage(session := read_session(path))
                yield path, session
            except InputError as error:
                if path in files:
                    raise
                say(f"Warning: {error}", fg="yellow")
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

    found = collect(session for _, session in _each_session(files, folder))
    if as_json:
        emit_json(found)
    else:
        _show_stats(found)


def _show_stats(found: "Stats") -> None:
    from workbench.cli.output import show, show_table
    from workbench.session.spend import compact

    def share(rate: float | None) -> str:
        return "-" if rate is None else f"{rate:.0%}"

    def seconds(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}s"

    usage = found.usage
    show(f"{found.sessions} sessions · {found.runs} runs · {share(found.abort_rate)} aborted")
    tokens = f"{compact(usage.input_tokens)} tokens in, {compact(usage.output_tokens)} out"
    show(
        f"{usage.model_calls} model calls · {tokens} · {share(usage.cache_hit_rate)} from cache · cost {usage.dollars}"
    )
    most = max(found.depths.values(), default=1)
    tables: dict[tuple[str, ...], list[list[object]]] = {
        ("Tool", "Calls", "Errors", "Success", "p50", "p95"): [
            [name, t.calls, t.errors, share(t.success_rate), seconds(t.p50_seconds), seconds(t.p95_seconds)]
            for name, t in found.tools.items()
        ],
        ("Model calls", "Runs", ""): [
            [d, runs, "█" * -(-runs * _BAR_CELLS // most)] for d, runs in found.depths.items()
        ],
        ("Aborted by", "Times", "Of runs"): [[cause, a.count, share(a.rate)] for cause, a in found.aborts.items()],
        ("Skill", "Loads"): [[name, loads] for name, loads in found.skill_loads.items()],
        ("Day", "Runs", "Aborted", "Calls", "Failed", "Cost"): [
            [date, day.runs, share(day.abort_rate), day.calls, share(day.error_rate), day.usage.dollars]
            for date, day in found.days.items()
        ],
    }
    for header, rows in tables.items():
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
    from workbench.session.steps import canonical
    from workbench.util.text import one_line

    every = ((path, run) for path, session in _each_session(files, folder) for run in writes(session))
    found = list({(run.at, run.call_id): (path, run) for path, run in every}.values())  # a copy holds the same ones
    if as_json:
        emit_json(
            {"writes": [structs.asdict(run) | {"session": path, "branch": run.branch + 1} for path, run in found]}
        )
    elif found:
        rows = [
            [
                _when(r.at),
                r.tool,
                one_line(canonical(r.input).decode(), 60),
                r.consent,
                r.status,
                f"{p.name}#{r.branch + 1}",
            ]
            for p, r in found
        ]
        show_table(["When", "Tool", "Arguments", "Allowed by", "Outcome", "Session#branch"], rows)
    else:
        say(f"No write was started in {'these' if files else _OWN}.")
