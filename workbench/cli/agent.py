"""`init`, `lint` and `completion`."""

from pathlib import Path

import click

from workbench.cli import options
from workbench.cli.options import example


@click.command(epilog=example("workbench init my-agent && cd my-agent && workbench"))
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path, file_okay=False), default=".")
@options.json_option
def init(folder: Path, as_json: bool) -> None:
    """Copy the example agent into a folder. No existing file is changed."""
    from workbench.cli.output import emit_json, say, show
    from workbench.debugger.library import copy_example

    written, kept = copy_example(folder)
    for name in kept:
        say(f"Kept your {name}.", fg="yellow")
    if as_json:
        emit_json({"written": written, "kept": kept})
    else:
        show(f"Wrote {len(written)} files. Open the agent with: workbench {click.format_filename(folder)}")


@click.command(epilog=example("workbench lint --agent my-agent"))
@click.argument("path", metavar="[DIR]", type=options.FOLDER, required=False)
@options.agent_option
@options.trust_option
@options.json_option
def lint(path: Path | None, folder: Path, approve: tuple[str, ...], as_json: bool) -> None:
    """Check an agent's tools, skills and settings. Exits 1 if something is found."""
    from workbench.cli.headless import exit_with
    from workbench.cli.opening import open_debugger
    from workbench.cli.output import emit_json, say, show

    async def work() -> int:
        async with open_debugger(path or folder, approve=approve) as debugger:
            problems = await debugger.lint()
        if as_json:
            emit_json({"problems": problems})
        elif problems:
            show("\n".join(map(str, problems)))
        else:
            say("No problems found.")
        return 1 if problems else 0

    exit_with(work())


@click.command(epilog=example('eval "$(workbench completion bash)"'))
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "workbench", "_WORKBENCH_COMPLETE", f"{shell}_source")
