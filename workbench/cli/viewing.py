"""`replay`, `search`, `diff` and `export`. They call neither a model nor a tool."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.session.tree import Session

LONGEST_PAUSE_SECONDS = 10


@click.command(epilog=example("workbench replay run.jsonl", "workbench replay run.jsonl --speed 2"))
@options.session_argument
@click.option("--speed", type=click.FloatRange(0, 1e6, min_open=True), help="Keep the run's pace, times this.")
@options.branch_option
@options.json_option
def replay(session_file: Path, speed: float | None, branch: int | None, as_json: bool) -> None:
    """Show a run again. Neither a model nor a tool is called."""
    from workbench.cli.narration import narrate, outcome, totals
    from workbench.cli.output import emit_json, say, show
    from workbench.cli.sessions import open_session
    from workbench.session.paths import status_of

    session = open_session(session_file, branch)
    if as_json:
        return emit_json(outcome(session, session_file))
    lines = ((step, line) for step in session.path() if (line := narrate(session, step, whole=True)))
    if speed:
        for step, line in lines:
            time.sleep(min(LONGEST_PAUSE_SECONDS, getattr(step, "seconds", 0) / speed))
            show(line)
    else:
        show("\n".join(line for _, line in lines))
    if status_of(session.path()) == ("paused", None):
        say("The run is not finished.", fg="yellow")
    say(totals(session), dim=True)
    for number, each in enumerate(session.branches if len(session.branches) > 1 else (), 1):
        label = f"{each.fork.label or 'fork'} after step {each.fork.number}" if each.fork else "the first run"
        say(f"{'*' if each is session.branch else ' '} branch {number}: {label}", dim=True)
    return None


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog=example('workbench search run.jsonl "tool:get_* is:error"'),
)
@options.session_argument
@click.argument("query")
@options.branch_option
@options.json_option
def search(session_file: Path, query: str, branch: int | None, as_json: bool) -> None:
    """List the steps that match a query."""
    from workbench.analysis.query import Query
    from workbench.cli.narration import narrate
    from workbench.cli.output import emit_json, say, show
    from workbench.cli.sessions import open_session

    parsed, session = Query.parse(query), open_session(session_file, branch)
    found = [(step.number, narrate(session, step) or "") for step in parsed.search(session, session.branch.history)]
    if as_json:
        emit_json({"steps": [{"step": number, "line": line.strip()} for number, line in found]})
    elif found:
        show("\n".join(line for _, line in found))
    else:
        say("No step matches.")


@click.command(epilog=example("workbench diff run.jsonl", "workbench diff before.jsonl after.jsonl"))
@options.session_argument
@click.argument("other_file", metavar="[OTHER]", type=options.FILE, required=False)
@click.option("--branches", type=click.IntRange(min=1), nargs=2, metavar="N M", help="The branch on each side.")
@options.json_option
def diff(session_file: Path, other_file: Path | None, branches: tuple[int, int] | None, as_json: bool) -> None:
    """Compare two runs side by side. Exits 1 if they differ.

    With one SESSION, its current branch is compared with the branch that it left.
    """
    from workbench.analysis.diff import diff as compare
    from workbench.cli.comparison import diff_json, show_diff
    from workbench.cli.output import emit_json
    from workbench.cli.sessions import choose_branch, open_session

    left = open_session(session_file)
    right = open_session(other_file) if other_file else left
    if branches or other_file:
        histories = []
        for session, number in zip((left, right), branches or (None, None), strict=True):
            choose_branch(session, number)
            histories.append(session.branch.history)
    elif (fork := left.branch.fork) and fork.left in left.steps:
        histories = [left.branch_of(fork.left).history, left.branch.history]
    else:
        raise InputError("The current branch left no other. Name a second session, or two --branches.")
    found = compare(*histories)
    if as_json:
        emit_json(diff_json(found))
    else:
        show_diff(found)
    sys.exit(found.differs)


@click.command(
    epilog=example(
        "workbench export run.jsonl --format html --output run.html", "workbench export run.jsonl --format request"
    )
)
@options.session_argument
@click.option("--format", "kind", type=click.Choice(["markdown", "html", "otlp", "request"]), default="markdown")
@click.option("--output", "-o", type=options.FILE, help="Write to this file, not to stdout.")
@click.option("--endpoint", metavar="URL", help="otlp: send to this OTLP/HTTP receiver.")
@click.option("--raw", is_flag=True, help="Do not mask e-mail addresses, phone and card numbers and keys.")
@click.option("--step", "number", type=int, help="request: the one that this reply answered, as it was sent.")
@click.option(
    "--agent", "folder", type=options.FOLDER, help="The folder whose .env is masked. request: import its tools too."
)
@options.branch_option
def export(
    session_file: Path,
    kind: Literal["markdown", "html", "otlp", "request"],
    output: Path | None,
    endpoint: str | None,
    raw: bool,
    number: int | None,
    folder: Path | None,
    branch: int | None,
) -> None:
    """Write a session as a report, spans or an API request."""
    from workbench import exporters
    from workbench.agent.folder import load_agent
    from workbench.cli.output import emit, say, waiting, write_file
    from workbench.cli.sessions import open_session
    from workbench.session.store import folder_of

    if endpoint and kind != "otlp":
        raise click.UsageError("--endpoint goes with --format otlp.")
    if output and output.exists() and output.samefile(session_file):
        raise InputError(f"{output} is the session itself. Choose another name.")
    session = open_session(session_file, branch)
    folders = {(folder or Path()).resolve(), folder_of(session_file)}
    variables = [each for place in folders for each in load_agent(place).variables]
    if endpoint:
        with waiting("Sending"):
            sent = exporters.send_otlp(session, endpoint, raw=raw, variables=variables)
        return say(f"Sent {sent} spans.")
    if kind == "request":
        text = _request(session, number, folder)
    else:
        with waiting("Exporting"):
            text = exporters.export(session, kind, raw=raw, variables=variables)
    return write_file(output, text) if output else emit(text)


def _request(session: "Session", number: int | None, folder: Path | None) -> str:
    import msgspec

    from workbench.session.request import RequestBuilder
    from workbench.session.steps import Reply

    if number is None:
        body = _todays_request(session, folder) if folder else _next_request(session)
    elif isinstance(reply := session.branch.numbered(number), Reply):
        body = RequestBuilder(session).sent_for(reply).body
    else:
        raise InputError(f"Step {number} is not a reply of the model.")
    return msgspec.json.format(body, indent=2).decode()


def _next_request(session: "Session") -> bytes:
    """In the folder where it was recorded, a session gets today's prompt and skills, which need no code to be run."""
    from msgspec import structs

    from workbench.loop.runner import Runner
    from workbench.loop.runtime import AgentRuntime
    from workbench.session.paths import setup_in_force
    from workbench.session.request import RequestBuilder

    setup, spec = setup_in_force(session.path()), None
    if setup and setup.folder == str(Path.cwd().resolve()):
        current = Runner(session, AgentRuntime(Path.cwd()), session.branch).current_spec()
        tools = [t for t in setup.spec.tools if t.kind != "builtin"] + [t for t in current.tools if t.kind == "builtin"]
        texts = {"prompt": current.prompt, "skills": current.skills, "skill_files": current.skill_files}
        spec = structs.replace(setup.spec, tools=tuple(tools), **texts)
    return RequestBuilder(session).build(session.path(), spec).body


def _todays_request(session: "Session", folder: Path) -> bytes:
    import asyncio

    from workbench.cli.driving import ready_runtime
    from workbench.loop.runner import Runner

    async def build() -> bytes:
        async with ready_runtime(folder, "", asks_model=False) as runtime:
            return Runner(session, runtime, session.branch).next_request()[0].body

    return asyncio.run(build())
