"""`run`, `resume` and `call`."""

import sys
from pathlib import Path
from typing import Any, Literal

import click

from workbench.cli import options
from workbench.cli.options import example
from workbench.errors import InputError

_step_option = click.option(
    "--step", type=click.Choice(["action", "turn"]), help="Do only one action, or one model call and its tools."
)
_file_option = click.option(
    "--file",
    "files",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    multiple=True,
    help="Send an image, a PDF or a text file with the message. Repeat it for more.",
)


def _prompt_text(prompt: str) -> str:
    text = options.text_or_stdin(prompt)
    if not text.strip():
        raise InputError("The prompt is empty. Give it as an argument, or on stdin.")
    return text


@click.command(
    epilog=example('workbench run "Where is order ORD-1042?" --model offline', "workbench run - < prompt.txt")
)
@click.argument("prompt", required=False)
@_file_option
@options.agent_option
@options.model_option
@options.save_option
@options.break_option
@options.approve_option
@_step_option
@options.json_option
def run(prompt: str | None, **given: Any) -> None:
    """Send a message to the agent and print its answer.

    With no PROMPT, or with -, the message is read from stdin.
    """
    if prompt is None and (sys.stdin is None or sys.stdin.isatty()):
        raise click.UsageError("Give a PROMPT, or pipe one in.")
    _run_to_stop(None, _prompt_text("-" if prompt is None else prompt), **given)


@click.command(
    epilog=example("workbench resume run.jsonl --approve issue_refund", 'workbench resume run.jsonl "Thanks"')
)
@options.session_argument
@click.argument("prompt", required=False)
@_file_option
@options.agent_option
@options.model_option
@options.save_option
@options.break_option
@options.approve_option
@click.option("--deny", metavar="REASON", help="Refuse the waiting call. The model sees the reason.")
@options.user_option
@options.branch_option
@_step_option
@options.json_option
def resume(session_file: Path, prompt: str | None, **given: Any) -> None:
    """Go on with a session or a transcript.

    It goes on from where it stopped, or with PROMPT as a new message (- reads it from stdin).
    """
    if given["files"] and prompt is None:
        raise click.UsageError("--file goes with a message. Give a PROMPT too.")
    _run_to_stop(session_file, None if prompt is None else _prompt_text(prompt), **given)


def _run_to_stop(
    session_file: Path | None,
    prompt: str | None,
    *,
    files: tuple[Path, ...],
    folder: Path,
    model: str,
    save: Path | None,
    breaks: tuple[str, ...],
    approve: tuple[str, ...],
    step: Literal["action", "turn"] | None,
    as_json: bool,
    deny: str | None = None,
    user: Literal["recorded", "model"] | None = None,
    branch: int | None = None,
) -> None:
    from workbench.cli.headless import Narrator, exit_with, finish, prepare
    from workbench.cli.opening import open_debugger

    async def work() -> int:
        path = session_file or folder
        async with open_debugger(path, folder, model=model, save=save, approve=approve, breakpoints=breaks) as debugger:
            chosen = debugger.get_branch(branch)
            await prepare(debugger, chosen, asks_model=prompt is not None)
            debugger.observer = Narrator(debugger.session)
            if deny is not None:
                debugger.deny(deny, branch=chosen)
            if prompt is not None:
                debugger.add_message(prompt, files=files, branch=chosen)
            return await finish(
                debugger, debugger.run(branch=chosen, mode=step or "end", user=user or "ask"), as_json=as_json
            )

    exit_with(work())


@click.command(epilog=example("""workbench call get_order_status '{"order_id": "ORD-1042"}'"""))
@click.argument("tool")
@click.argument("arguments", default="{}")
@options.agent_option
@options.save_option
@options.approve_option
@options.json_option
def call(tool: str, arguments: str, folder: Path, save: Path | None, approve: tuple[str, ...], as_json: bool) -> None:
    """Try one tool by hand.

    ARGUMENTS is a JSON object. The call meets the same checks as a model's.
    """
    from workbench.cli.headless import Narrator, exit_with, prepare, report_run
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit, emit_json, say

    async def work() -> int:
        parsed = options.json_value(arguments)
        async with open_debugger(folder, save=save, approve=approve) as debugger:
            await prepare(debugger, debugger.branch, asks_model=False)
            debugger.observer = Narrator(debugger.session)
            run = await debugger.call_tool(tool, parsed)
        result = run.branch.history.invocations[0].result
        if result is None:
            return report_run(debugger, run, as_json=as_json, how_to_approve=f"To run it, add --approve {tool}")
        printed = result.output + result.traceback
        if printed:
            say(printed.rstrip(), dim=True)
        if as_json:
            emit_json(run.calls[0])
        else:
            emit(result.text)
        return 1 if result.is_error else 0

    exit_with(work())
