"""`workbench attach`."""

import sys
from pathlib import Path

import click

from workbench.cli.options import FILE, agent_option, break_option, example, save_option
from workbench.errors import InputError


@click.command(
    "attach",
    context_settings={"allow_interspersed_args": False},
    epilog=example(
        "workbench attach --break is:error -- python agent.py 'Where is ORD-7?'",
        "workbench attach --headless --save run.jsonl -- python agent.py 'Where is ORD-7?'",
        "workbench attach --headless --replay run.jsonl -- python agent.py 'Where is ORD-7?'",
    ),
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="[-- COMMAND]")
@click.option("--headless", is_flag=True, help="Only record. The program keeps its input, output and exit status.")
@save_option
@click.option("--replay", type=FILE, metavar="SESSION", help="Answer from this recording, and ask no model.")
@click.option("--keep-going", is_flag=True, help="In a replay, answer even a request that differs from the recording.")
@break_option
@click.option("--paused", is_flag=True, help="Hold the first request.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="Default: any free one.")
@agent_option
def attach(
    command: tuple[str, ...],
    headless: bool,
    save: Path | None,
    replay: Path | None,
    keep_going: bool,
    breaks: tuple[str, ...],
    paused: bool,
    port: int,
    folder: Path,
) -> None:
    """Debug another program's loop, with no change to its code.

    Starts COMMAND with ANTHROPIC_BASE_URL and OPENAI_BASE_URL pointing at a proxy on loopback, which forwards each to
    the address that it has now, or to Anthropic and OpenAI. Codex is redirected by its settings. With no COMMAND,
    prints the variables to export in the program's own terminal.
    """
    from workbench.proxy.options import AttachOptions

    if keep_going and not replay:
        raise InputError("--keep-going is for a replay. Add --replay SESSION.")
    if headless and (breaks or paused):
        raise InputError("--break and --paused need the screen: with --headless, nobody could let the program go on.")
    options = AttachOptions(command, save, replay, keep_going, port, breaks, paused, folder)
    if headless:
        from workbench.cli.attach_headless import run_headless

        sys.exit(run_headless(options))
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The screen needs a terminal. Add --headless to record without one.")
    from workbench.tui.attach import run_attached

    sys.exit(run_attached(options))
