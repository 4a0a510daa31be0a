"""`edit` and `fork`. Both make a new branch and run nothing."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.errors import InputError

if TYPE_CHECKING:
    from workbench.session.tree import Session

_FAULT_NAMES = ["timeout", "error", "rate-limit", "empty", "huge", "injection"]


@click.command(
    epilog=example(
        """workbench edit run.jsonl --call toolu_01 --result '{"status": "lost"}'""",
        "workbench edit run.jsonl --step 3 --fault timeout",
        'workbench edit run.jsonl --step 1 --text "Refund ORD-7"',
    )
)
@options.session_argument
@click.option("--call", "call_id", metavar="ID", help="The call to change, past or waiting.")
@click.option("--step", "number", type=int, help="The step to change, by its number in the history.")
@click.option("--result", metavar="TEXT", help="The call's new result (- reads stdin).")
@click.option("--error", is_flag=True, help="Mark that result as failed.")
@click.option("--fault", type=click.Choice(_FAULT_NAMES), help="Make the call go wrong in this way.")
@click.option("--input", "arguments", metavar="JSON", help="The call's new arguments.")
@click.option("--tell", is_flag=True, help="Tell the model that a person changed the arguments.")
@click.option("--text", help="The new text of a user message or a reply. With no --step, the model's next turn.")
@options.agent_option
@options.save_option
@options.branch_option
@options.json_option
def edit(
    session_file: Path,
    call_id: str | None,
    number: int | None,
    result: str | None,
    error: bool,
    fault: str | None,
    arguments: str | None,
    tell: bool,
    text: str | None,
    folder: Path,
    save: Path | None,
    branch: int | None,
    as_json: bool,
) -> None:
    """Change a result, a call or a message, on a new branch.

    Nothing runs, and the old branch stays. Go on with `resume`.
    """
    from workbench.agent.environment import without_credentials
    from workbench.agent.folder import load_agent
    from workbench.cli.sessions import open_to_fork
    from workbench.lab.faults import inject
    from workbench.session import edits

    if sum(change is not None for change in (result, fault, arguments, text)) != 1:
        raise click.UsageError("Give one of --result, --fault, --input and --text.")
    if text is None and (call_id is None) == (number is None):
        raise click.UsageError("Name the call with either --call or --step.")
    if (text is not None and call_id) or (error and result is None) or (tell and arguments is None):
        raise click.UsageError("--text goes with --step, --error with --result, and --tell with --input.")
    given = options.text_or_stdin(text or result or arguments or "")
    given = without_credentials(given, load_agent(folder).environment)
    session = open_to_fork(session_file, folder, save, branch)
    if text is not None:
        _edit_text(session, number, given)
    else:
        invocation = (
            edits.find_call(session.branch, call_id)
            if call_id
            else edits.call_at(session.branch, session.branch.numbered(number or 0))
        )
        if result is not None:
            edits.edit_result(session, session.branch, invocation, given, is_error=error)
        elif fault:
            inject(session, session.branch, invocation, fault)
        else:
            edits.edit_arguments(session, session.branch, invocation.call, options.json_value(given), tell=tell)
    _report(session, as_json)


def _edit_text(session: "Session", number: int | None, text: str) -> None:
    from workbench.session import edits
    from workbench.session.steps import Reply, User

    match None if number is None else session.branch.numbered(number):
        case None:
            edits.write_reply(session, session.branch, text)
        case User() as message:
            edits.edit_message(session, session.branch, message, text)
        case Reply() as reply:
            edits.edit_reply_text(session, session.branch, reply, text)
        case _:
            raise InputError(f"Step {number} is a tool's result. Change it with --result.")


@click.command(epilog=example("workbench fork run.jsonl --after 2", "workbench fork run.jsonl --shorten"))
@options.session_argument
@click.option("--after", type=int, metavar="STEP", help="Rewind to this step.")
@click.option("--shorten", is_flag=True, help="Send the oldest results shortened, to fit the context window.")
@options.agent_option
@options.save_option
@options.branch_option
@options.json_option
def fork(
    session_file: Path,
    after: int | None,
    shorten: bool,
    folder: Path,
    save: Path | None,
    branch: int | None,
    as_json: bool,
) -> None:
    """Start a new branch from an earlier step.

    Nothing runs. Go on with `resume`, which reuses what the old branch already answered.
    """
    from workbench.cli.sessions import open_to_fork
    from workbench.session import edits
    from workbench.session.steps import Fork

    if shorten == (after is not None):
        raise click.UsageError("Give either --after or --shorten.")
    session = open_to_fork(session_file, folder, save, branch)
    if after is None:
        edits.shorten_oldest_results(session, session.branch)
    else:
        edits.fork(session, session.branch, session.branch.numbered(after).id, Fork(label="take over"))
    _report(session, as_json)


def _report(session: "Session", as_json: bool) -> None:
    from workbench.cli.narration import outcome
    from workbench.cli.output import emit, emit_json, say
    from workbench.cli.sessions import resume_command

    session.flush(sync=True)
    say(f"Made branch {len(session.branches)}. To go on: {resume_command(session)}")
    if as_json:
        emit_json(outcome(session))
    else:
        emit(str(session.file))
