"""`files`."""

from pathlib import Path

import click

from workbench.cli import options
from workbench.cli.options import example


@click.command(epilog=example("workbench files run.jsonl", "workbench files run.jsonl --output results"))
@options.session_argument
@click.option("--output", "-o", type=click.Path(path_type=Path, file_okay=False), help="Save them in this folder.")
@click.option("--step", "number", type=int, help="Only those of this result, as they were then.")
@click.option("--force", is_flag=True, help="Replace files that exist.")
@options.branch_option
@options.json_option
def files(
    session_file: Path, output: Path | None, number: int | None, force: bool, branch: int | None, as_json: bool
) -> None:
    """List or save the files that a run made in the sandbox."""
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json, say, show, warn

    debugger = open_debugger(session_file)
    found = debugger.sandbox_files(number, branch=branch)
    if output:
        for warning in debugger.save_files(found, output, replace=force):
            warn(warning)
    if as_json:
        emit_json({"files": [{"path": file.path, "size": file.size, "diff": file.diff} for file in found]})
    elif found:
        show("\n".join(f"{file.size:>10}  {file.path}" for file in found))
    else:
        say("No file was created or changed in the sandbox.")
