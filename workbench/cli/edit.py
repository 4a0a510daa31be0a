"""`edit` and `fork`. Both make a new branch and run nothing."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from workbench.cli import options
from workbench.cli.options import example

if TYPE_CHECKING:
    from workbench.debugger import Debugger
    from workbench.session.tree import Branch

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
    from workbench.cli.opening import open_debugger

    changes = [change for change in (result, fault, arguments, text) if change is not None]
    if len(changes) != 1:
        raise click.UsageError("Give one of --result, --fault, --input and --text.")
    if text is None and (call_id is None) == (number is None):
        raise click.UsageError("Name the call with either --call or --step.")
    if (text is not None and call_id) or (error and result is None) or (tell and arguments is None):
        raise click.UsageError("--text goes with --step, --error with --result, and --tell with --input.")

    given = options.text_or_stdin(changes[0])
    debugger = open_debugger(session_file, folder, save=save)
    call = call_id or number or 0
    if result is not None:
        edited = debugger.edit_result(call, given, is_error=error, branch=branch)
    elif fault is not None:
        edited = debugger.inject_fault(call, fault, branch=branch)
    elif arguments is not None:
        edited = debugger.edit_arguments(call, options.json_value(given), tell=tell, branch=branch)
    elif number is not None:
        edited = debugger.edit_text(number, given, branch=branch)
    else:
        edited = debugger.write_reply(given, branch=branch)
    _report_new_branch(debugger, edited, as_json)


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
    from workbench.cli.opening import open_debugger

    if shorten == (after is not None):
        raise click.UsageError("Give either --after or --shorten.")
    debugger = open_debugger(session_file, folder, save=save)
    forked = debugger.shorten(branch=branch) if after is None else debugger.fork(after, branch=branch)
    _report_new_branch(debugger, forked, as_json)


def _report_new_branch(debugger: "Debugger", branch: "Branch", as_json: bool) -> None:
    from workbench.cli.narration import run_json
    from workbench.cli.opening import resume_command
    from workbench.cli.output import emit, emit_json, say

    debugger.save()
    say(f"Made branch {debugger.branch_number(branch)}. To go on: {resume_command(debugger, branch)}")
    if as_json:
        emit_json(run_json(debugger, debugger.result(branch=branch)))
    else:
        emit(str(debugger.file))
