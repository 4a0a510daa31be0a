"""`search`: the steps that match a query, in one run or in many."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from workbench.cli import options


class _FoundStep(NamedTuple):
    file: Path
    branch: int
    step: int
    line: str
    among_many: bool  # other runs were searched too, so it has to say which one it is of


@click.command(
    context_settings={"ignore_unknown_options": True},
    epilog=options.example('workbench search run.jsonl "tool:get_* is:error"', "workbench search logs/ timeout"),
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.argument("query")
@options.branch_option
@options.json_option
def search(paths: tuple[Path, ...], query: str, branch: int | None, as_json: bool) -> None:
    """List the steps that match a query.

    In one session, those of its current branch. In a log of many runs, several files or a folder, those of every run.
    """
    from workbench.cli.output import emit_json, say, show

    found = list(_found_steps(paths, query, branch))
    if as_json:
        steps = [
            {"step": each.step, "line": each.line.strip(), "file": each.file, "branch": each.branch} for each in found
        ]
        emit_json({"steps": steps})
    elif found:
        show(
            "\n".join(f"{each.file.name}#{each.branch} {each.line}" if each.among_many else each.line for each in found)
        )
    else:
        say("No step matches.")


def _found_steps(paths: tuple[Path, ...], text: str, branch: int | None) -> Iterator[_FoundStep]:
    from workbench.analysis.query import Query
    from workbench.cli.narration import narrate
    from workbench.cli.output import warn
    from workbench.cli.sessions import each_session
    from workbench.debugger import Debugger
    from workbench.debugger.runs import RunMatch, has_separate_runs, search_runs
    from workbench.session.known_tools import unknown_effect_note

    query = Query.parse(text)
    is_one_file = len(paths) == 1 and not paths[0].is_dir()
    if branch and not is_one_file:
        raise click.UsageError("--branch goes with one file.")
    assumed_writes: set[str] = set()
    for path, session in each_session(paths, Path()):
        among_many = not branch and (not is_one_file or has_separate_runs(session))
        if among_many:
            searched = session.branches
            matches = list(search_runs(session, query))
        else:
            debugger = Debugger(session)
            chosen = debugger.get_branch(branch)
            searched = [chosen]
            own = {step.id for step in chosen.history.steps}
            matches = []
            for step in debugger.search(query, branch=chosen):  # a sub-agent's may be on a branch of its own
                holder = chosen if step.id in own else session.branch_of(step.id)
                matches.append(RunMatch(debugger.branch_number(holder), [step]))
                among_many = among_many or holder is not chosen
        if "is:write" in text.lower():
            assumed_writes.update(name for each in searched for name in each.history.assumed_writes())
        for number, steps in matches:
            for step in steps:
                yield _FoundStep(path, number, step.number, narrate(session, step) or "", among_many)
    for name in sorted(assumed_writes):
        warn(unknown_effect_note(name))
