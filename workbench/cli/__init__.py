"""The command line: it reads options, calls the `Debugger`, prints, and sets the exit status."""

from pathlib import Path
from typing import Any, NoReturn

import click

from workbench.errors import WorkbenchError
from workbench.util.collector import allow_tuning

_OWN_OPTIONS = ("-h", "--help", "--version")


class _Commands(click.Group):
    """Opens the screen when no command is named, and turns every expected failure into a sentence."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        from workbench.cli.commands import COMMANDS

        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name == "open":  # the screen's launch does not wait for the other commands to be imported
            from workbench.cli.screen import open_screen

            return open_screen
        from workbench.cli.commands import COMMANDS

        return COMMANDS.get(name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, the arguments are those of `open`."""
        before_program = args[: args.index("--")] if "--" in args else args
        ctx.meta["json written"] = "--json" in before_program
        first = args[0] if args else ""
        if first in _OWN_OPTIONS or ctx.resilient_parsing or (first.isalpha() and self.get_command(ctx, first)):
            return super().parse_args(ctx, args)
        if first.isalpha() and not Path(first).exists():
            _fail(ctx, click.UsageError(self._no_such_command(ctx, first), ctx))
        return super().parse_args(ctx, ["open", *args])

    def _no_such_command(self, ctx: click.Context, name: str) -> str:
        from difflib import get_close_matches

        message = f"There is no command, folder or file named {name!r}."
        near = get_close_matches(name, self.list_commands(ctx), n=1)
        return f"{message} Did you mean {near[0]}?" if near else message

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly
            raise
        except (WorkbenchError, click.UsageError, OSError) as error:
            _fail(ctx, error)


def _fail(ctx: click.Context, error: WorkbenchError | click.UsageError | OSError) -> NoReturn:
    from workbench.cli.errors import fail

    # Where the arguments could not be parsed, the option never got to say that it was given.
    as_json = ctx.meta.get("json", isinstance(error, click.UsageError) and ctx.meta["json written"])
    fail(error, ctx.meta.get("debugger"), as_json=as_json)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agent-workbench-tui")
def main() -> None:
    """A terminal debugger for the tool loops of AI agents.

    With no command, `workbench [PATH]` opens an agent folder, a session or a transcript.

    Exit status: 0 done; 1 failed, or found something; 2 bad usage or input; 3 paused and resumable.
    """
    allow_tuning()
