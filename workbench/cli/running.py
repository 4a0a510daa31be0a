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


def _prompt_text(prompt: str) -> str:
    text = options.text_or_stdin(prompt)
    if not text.strip():
        raise InputError("The prompt is empty. Give it as an argument, or on stdin.")
    return text


@click.command(
    epilog=example('workbench run "Where is order ORD-1042?" --model offline', "workbench run - < prompt.txt")
)
@click.argument("prompt", required=False)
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
    _go_on(None, _prompt_text("-" if prompt is None else prompt), **given)


@click.command(
    epilog=example("workbench resume run.jsonl --approve issue_refund", 'workbench resume run.jsonl "Thanks"')
)
@options.session_argument
@click.argument("prompt", required=False)
@options.agent_option
@options.model_option
@options.save_option
@options.break_option
@options.approve_option
@click.option("--deny", metavar="REASON", help="Refuse the waiting call. The model sees the reason.")
@options.branch_option
@_step_option
@options.json_option
def resume(session_file: Path, prompt: str | None, **given: Any) -> None:
    """Go on with a session or a transcript.

    It goes on from where it stopped, or with PROMPT as a new message (- reads it from stdin).
    """
    _go_on(session_file, None if prompt is None else _prompt_text(prompt), **given)


def _go_on(
    session_file: Path | None,
    prompt: str | None,
    *,
    folder: Path,
    model: str,
    save: Path | None,
    breaks: tuple[str, ...],
    approve: tuple[str, ...],
    step: Literal["action", "turn"] | None,
    as_json: bool,
    deny: str | None = None,
    branch: int | None = None,
) -> None:
    from workbench.cli.driving import exit_with, finish, narrated_runner, ready_runtime
    from workbench.cli.sessions import go_on_in, open_session
    from workbench.session.tree import Session

    async def work() -> int:
        session = open_session(session_file, branch) if session_file else Session()
        async with ready_runtime(folder, model, approve, breaks, asks_model=prompt is not None) as runtime:
            go_on_in(session, runtime.folder, save)
            runner = narrated_runner(session, runtime)
            if deny is not None:
                runner.deny(runner.waiting_call(), deny)
            if prompt is not None:
                runner.send(prompt)
            return await finish(session, runner.run(step or "end"), as_json=as_json)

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
    from workbench.cli.driving import exit_with, narrated_runner, ready_runtime, tell_outcome
    from workbench.cli.narration import call_json
    from workbench.cli.output import emit, emit_json, say
    from workbench.cli.sessions import go_on_in
    from workbench.session.edits import try_tool
    from workbench.session.tree import Session

    async def work() -> int:
        parsed, session = options.json_value(arguments), Session()
        async with ready_runtime(folder, "", approve, asks_model=False) as runtime:
            go_on_in(session, runtime.folder, save)
            try_tool(session, session.branch, tool, parsed)
            runner = narrated_runner(session, runtime)
            invocation = session.branch.history.invocations[0]
            stop = None
            while invocation.result is None and stop is None:
                stop = await runner.run("action")
        if invocation.result is None:
            return tell_outcome(session, as_json=as_json, way_on=f"To run it, add --approve {tool}")
        if printed := invocation.result.output + invocation.result.traceback:
            say(printed.rstrip(), dim=True)
        if as_json:
            emit_json(call_json(invocation))
        else:
            emit(invocation.result.text)
        return int(invocation.result.is_error)

    exit_with(work())
