"""Options that several commands share."""

import io
import json
import sys
from pathlib import Path
from typing import Any

import click

from workbench.errors import InputError


def _remember_json(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta["json"] = value  # so that an error is one JSON document too
    return value


def text_or_stdin(text: str) -> str:
    """An argument's text, or all of stdin where the argument is "-"."""
    if text != "-":
        return text
    try:
        return io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig").read().removesuffix("\n")
    except UnicodeDecodeError:
        raise InputError("The text on stdin is not UTF-8.") from None


def json_value(text: str) -> Any:
    try:
        return json.loads(text_or_stdin(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The arguments are not JSON: {error}.") from None


def example(*lines: str) -> str:
    """A command's epilog, which click is told not to rewrap."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


class _AgentFolder(click.Path):
    """A folder, which may be given by its SKILL.md."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        from workbench.agent.files import agent_folder_of

        return super().convert(agent_folder_of(Path(value)) or value, param, ctx)


FILE = click.Path(path_type=Path, dir_okay=False)
FOLDER = _AgentFolder(path_type=Path, file_okay=False, exists=True)

session_argument = click.argument("session_file", metavar="SESSION", type=FILE)
agent_option = click.option("--agent", "folder", type=FOLDER, default=".", help="The agent folder. Default: this one.")
model_option = click.option("--model", default="", metavar="ID", help="A Claude model, openai:NAME, or offline.")
save_option = click.option("--save", type=FILE, help="Keep the session in this new file.")
break_option = click.option("--break", "breaks", multiple=True, metavar="QUERY", help="Pause where this holds.")
approve_option = click.option(
    "--approve",
    multiple=True,
    metavar="TOOL|all",
    help="Let a tool that writes run. A call's id approves that one call. KIND:NAME agrees to what a folder asks.",
)
trust_option = click.option(
    "--approve", multiple=True, metavar="KIND:NAME", help="Agree to what the folder asks for, such as mcp:NAME."
)
branch_option = click.option(
    "--branch", type=click.IntRange(min=1), metavar="N", help="Use this branch, as `replay` numbers them."
)
user_option = click.option(
    "--user",
    type=click.Choice(["recorded", "model"]),
    help="Where a recorded answer no longer fits: send it anyway, or have a model play the user.",
)
budget_option = click.option("--budget", metavar="BUDGET", help="At most so many model calls (40), or dollars (0.50).")
json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_remember_json, help="Print one JSON document."
)
