"""Arguments in, exit codes out."""

import importlib
from itertools import takewhile
from pathlib import Path
from typing import Any, NoReturn

import click

from workbench.errors import WorkbenchError

# Each command's module is imported only when it is wanted, and imports what is slow only when it runs.
_MODULES = {
    "init": "agent",
    "run": "running",
    "resume": "running",
    "edit": "editing",
    "fork": "editing",
    "call": "running",
    "replay": "viewing",
    "search": "viewing",
    "diff": "viewing",
    "export": "viewing",
    "sessions": "collection",
    "stats": "collection",
    "audit": "collection",
    "rerun": "experiments",
    "why": "experiments",
    "pin": "testing",
    "test": "testing",
    "lint": "agent",
    "attach": "attach",
    "open": "screen",
    "completion": "agent",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _MODULES:
            return None
        module = importlib.import_module(f"workbench.cli.{_MODULES[name]}")
        return next(each for each in vars(module).values() if isinstance(each, click.Command) and each.name == name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """With no command, the arguments are those of `open`."""
        first = args[0] if args else ""
        ctx.meta["json written"] = "--json" in takewhile("--".__ne__, args)
        is_ours = first in _MODULES or first in ("-h", "--help", "--version") or ctx.resilient_parsing
        if not is_ours and first.isalpha() and not Path(first).exists():
            from difflib import get_close_matches

            near = "".join(f" Did you mean {name}?" for name in get_close_matches(first, _MODULES, n=1))
            _fail(ctx, click.UsageError(f"There is no command, folder or file named {first!r}.{near}", ctx))
        return super().parse_args(ctx, args if is_ours else ["open", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click ends quietly
            raise
        except (WorkbenchError, click.UsageError, OSError) as error:
            _fail(ctx, error)


def _fail(ctx: click.Context, error: WorkbenchError | click.UsageError | OSError) -> NoReturn:
    from workbench.cli.failing import fail

    # Where the arguments could not be parsed, the option never got to say that it was given.
    as_json = ctx.meta.get("json", isinstance(error, click.UsageError) and ctx.meta["json written"])
    fail(error, ctx.meta.get("session"), as_json=as_json)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="agent-workbench-tui")
def main() -> None:
    """A terminal debugger for the tool loops of AI agents.

    With no command, `workbench [PATH]` opens an agent folder, a session or a transcript.

    Exit status: 0 done; 1 failed, or found something; 2 bad usage or input; 3 paused and resumable.
    """
    # glibc maps fresh pages for any block larger than the largest that it has freed, and each request of a run is a
    # little larger than the last. Freeing one big, untouched block first saves a sixth of a step's time.
    bytes(2**24)
