"""`workbench [PATH]`: the screen."""

import gc
import sys
from pathlib import Path

import click

from workbench.cli import options
from workbench.errors import InputError

_FIRST_FRAME_SECONDS = 0.15  # by when it is painted, and before any background work begins


@click.command("open", epilog=options.example("workbench", "workbench run.jsonl --break is:error"))
@click.argument("path", required=False, type=click.Path(path_type=Path, exists=True))
@options.agent_option
@options.model_option
@options.save_option
@options.break_option
@options.approve_option
def open_screen(
    path: Path | None, folder: Path, model: str, save: Path | None, breaks: tuple[str, ...], approve: tuple[str, ...]
) -> None:
    """Open an agent folder, a session, a transcript or a folder of them on the screen.

    This is what `workbench` does with no command.
    """
    if not all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)):
        raise InputError(
            "The screen needs a terminal on stdin, stdout and stderr. In a script, use `workbench run` or `replay`."
        )
    gc.disable()  # all that is loaded here lasts, so collecting among it would only delay the first frame
    import asyncio

    from workbench.cli.output import waiting
    from workbench.debugger import Debugger
    from workbench.session.tree import Session
    from workbench.tui.app import Workbench

    with waiting("Reading"):
        runs_file = path if path and not save and _is_list_of_runs(path) else None
        debugger = Debugger(
            Session() if runs_file else path or folder,
            agent=folder,
            model=model,
            save=save,
            approve=approve,
            breakpoints=breaks,
            offline_fallback=True,
        )
    app = Workbench(debugger, runs_file)
    gc.freeze()

    async def run() -> int:
        asyncio.get_running_loop().call_later(_FIRST_FRAME_SECONDS, gc.enable)
        return await app.run_to_the_end()

    sys.exit(asyncio.run(run()))


def _is_list_of_runs(path: Path) -> bool:
    """Whether a file is one to list run by run, and not to import whole. A folder or a session loads no importer."""
    from workbench.debugger.library import is_session_file

    if not path.is_file() or is_session_file(path):
        return False
    from workbench.debugger.runs import holds_runs

    return holds_runs(path)
