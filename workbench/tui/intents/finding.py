"""Finding things: queries, breakpoints, branches and differences."""

from workbench.errors import InputError
from workbench.session.diff import diff
from workbench.session.query import Query, word_for
from workbench.session.tree import Branch, Session
from workbench.tui.dialogs.base import Page
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.dialogs.prompt import Prompt
from workbench.tui.intents.sessions import pick_session, read_file
from workbench.tui.labels import branch_ending, branch_name, counted
from workbench.tui.reports.diff import diff_page
from workbench.tui.reports.help import QUERY_HELP
from workbench.tui.screen import Main
from workbench.tui.timeline import is_sample


async def search(main: Main) -> None:
    desk = main.desk

    def find(text: str) -> str:
        query = Query.parse(text) if text else None
        desk.follow()
        desk.search = query
        if desk.matches == []:
            desk.follow()
            raise InputError("No step of this branch matches.")
        if query:  # before the dialog closes, so that the screen behind it is drawn only once
            main.go_to(main.history)
            desk.move(-desk.timeline.last)
            main.repaint()
        return text

    await main.ask(Prompt("Search the history", find, desk.search.text if desk.search else "", QUERY_HELP))


async def break_here(main: Main) -> None:
    """With no call selected, it asks for a query."""
    exchange = main.desk.timeline.exchange(main.desk.selected)
    if exchange is None:
        await _add_breakpoint(main)
    else:
        _toggle(main, Query.parse(word_for("tool", exchange.call.name)))


async def _add_breakpoint(main: Main) -> None:
    query = await main.ask(Prompt("Pause where this holds", Query.parse, help=QUERY_HELP))
    if query and all(each.text != query.text for each in main.desk.bench.breakpoints):
        _toggle(main, query)


def _toggle(main: Main, query: Query) -> None:
    bench = main.desk.bench
    others = [each for each in bench.breakpoints if each.text != query.text]
    was_set = len(others) < len(bench.breakpoints)
    bench.breakpoints[:] = others if was_set else [*others, query]  # an attachment shares the list
    main.tell(f"Breakpoint {'removed' if was_set else 'set'}: {query.text}")
    main.desk.changed()


async def breakpoints(main: Main) -> None:
    options: list[Option[Query | str]] = [Option("new", "Add a breakpoint…")]
    options += [Option(query, f"● {query.text}", "remove") for query in main.desk.bench.breakpoints]
    chosen = await main.ask(Picker("Breakpoints", options))
    if isinstance(chosen, Query):
        _toggle(main, chosen)
    elif chosen:
        await _add_breakpoint(main)


def _branch_option(session: Session, branch: Branch) -> Option[Branch]:
    steps = counted(branch.steps[-1].number if branch.steps else 0, "step")
    return Option(branch, f"{branch_name(session, branch)}: {branch_ending(branch)}", steps)


async def pick_branch(main: Main, title: str, among: list[Branch]) -> bool:
    """Whether one was put in view."""
    session = main.desk.session
    if branch := await main.ask(Picker(title, [_branch_option(session, each) for each in among])):
        session.switch(branch)
    return branch is not None


async def branches(main: Main) -> None:
    await pick_branch(main, "Branches", sorted(main.desk.session.branches, key=is_sample))


async def show_samples(main: Main, after: int) -> None:
    turning = (main.desk.session.branches[number] for number in main.desk.timeline.turnings[after])
    await pick_branch(main, "Samples", list(filter(is_sample, turning)))


async def compare(main: Main) -> None:
    """The branch that this one left comes first, so `d` and enter show what an edit changed."""
    session, here = main.desk.session, main.desk.session.branch
    left = session.branch_of(here.fork.left) if here.fork and here.fork.left in session.steps else None
    others = [each for each in session.branches if each is not here]
    others.sort(key=lambda each: (each is not left, is_sample(each)))
    options: list[Option[Branch | str]] = [Option(*_branch_option(session, each)) for each in others]
    chosen = (
        await main.ask(Picker("Diff against", [*options, Option("file", "Another session…")])) if others else "file"
    )
    if isinstance(chosen, Branch):
        name, trail = branch_name(session, chosen), chosen.trail
    elif chosen and (path := await pick_session(main, "Diff against")):
        name, trail = path.name, (await read_file(main, path)).branch.trail
    else:
        return
    await main.ask(Page("Diff", *diff_page(diff(trail, here.trail), name, branch_name(session, here))))
