"""Finding things: queries, breakpoints, branches and differences."""

from workbench.analysis.diff import diff
from workbench.analysis.query import Query, word_for
from workbench.errors import InputError
from workbench.session.tree import Branch, Session
from workbench.tui.dialogs.base import Page
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.intents.sessions import pick_session, read_file
from workbench.tui.labels import branch_ending, branch_name
from workbench.tui.reports.diff import diff_page
from workbench.tui.reports.help import QUERY_HELP
from workbench.tui.screen import Main
from workbench.tui.timeline import is_sample
from workbench.util.text import counted


async def search(main: Main) -> None:
    state = main.state

    def find(text: str) -> str:
        query = Query.parse(text) if text else None
        state.follow()
        state.search = query
        if state.matches == []:
            state.follow()
            raise InputError("No step of this branch matches.")
        if query:  # before the dialog closes, so that the screen behind it is drawn only once
            main.go_to(main.history)
            state.move(-state.timeline.last)
            main.repaint()
        return text

    await main.ask(TextPrompt("Search the history", find, state.search.text if state.search else "", QUERY_HELP))


async def break_here(main: Main) -> None:
    """With no call selected, it asks for a query."""
    invocation = main.state.timeline.invocation(main.state.selected)
    if invocation is None:
        await _add_breakpoint(main)
    else:
        _toggle(main, Query.parse(word_for("tool", invocation.call.name)))


async def _add_breakpoint(main: Main) -> None:
    query = await main.ask(TextPrompt("Pause where this holds", Query.parse, help=QUERY_HELP))
    if query and all(each.text != query.text for each in main.state.runtime.breakpoints):
        _toggle(main, query)


def _toggle(main: Main, query: Query) -> None:
    runtime = main.state.runtime
    others = [each for each in runtime.breakpoints if each.text != query.text]
    was_set = len(others) < len(runtime.breakpoints)
    runtime.breakpoints[:] = others if was_set else [*others, query]  # an attachment shares the list
    main.tell(f"Breakpoint {'removed' if was_set else 'set'}: {query.text}")
    main.state.changed()


async def breakpoints(main: Main) -> None:
    options: list[Option[Query | str]] = [Option("new", "Add a breakpoint…")]
    options += [Option(query, f"● {query.text}", "remove") for query in main.state.runtime.breakpoints]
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
    session = main.state.session
    if branch := await main.ask(Picker(title, [_branch_option(session, each) for each in among])):
        session.switch(branch)
    return branch is not None


async def branches(main: Main) -> None:
    await pick_branch(main, "Branches", sorted(main.state.session.branches, key=is_sample))


async def show_samples(main: Main, after: int) -> None:
    turning = (main.state.session.branches[number] for number in main.state.timeline.turnings[after])
    await pick_branch(main, "Samples", list(filter(is_sample, turning)))


async def compare(main: Main) -> None:
    """The branch that this one left comes first, so `d` and enter show what an edit changed."""
    session, here = main.state.session, main.state.session.branch
    left = session.branch_of(here.fork.left) if here.fork and here.fork.left in session.steps else None
    others = [each for each in session.branches if each is not here]
    others.sort(key=lambda each: (each is not left, is_sample(each)))
    options: list[Option[Branch | str]] = [Option(*_branch_option(session, each)) for each in others]
    chosen = (
        await main.ask(Picker("Diff against", [*options, Option("file", "Another session…")])) if others else "file"
    )
    if isinstance(chosen, Branch):
        name, history = branch_name(session, chosen), chosen.history
    elif chosen and (path := await pick_session(main, "Diff against")):
        name, history = path.name, (await read_file(main, path)).branch.history
    else:
        return
    await main.ask(Page("Diff", *diff_page(diff(history, here.history), name, branch_name(session, here))))
