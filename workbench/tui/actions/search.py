"""The two uses of a query on the screen: search and breakpoints."""

from workbench.analysis.query import Query, word_for
from workbench.errors import InputError
from workbench.session.known_tools import unknown_effect_note
from workbench.tui.screen import MainScreen


async def search(screen: MainScreen) -> None:
    from workbench.tui.dialogs.prompt import TextPrompt
    from workbench.tui.reports.help import QUERY_HELP

    state = screen.state

    def find(text: str) -> str:
        query = Query.parse(text) if text else None
        state.follow()
        state.search = query
        if state.matches == []:
            state.follow()
            raise InputError("No step of this branch matches.")
        if query:  # before the dialog closes, so that the screen behind it is drawn only once
            screen.go_to(screen.history)
            state.move(-state.timeline.last)
            screen.repaint()
        assumed = state.timeline.history.assumed_writes() if "is:write" in text.lower() else []
        if assumed:
            screen.tell("\n".join(unknown_effect_note(name) for name in assumed))
        return text

    await screen.ask(TextPrompt("Search the history", find, state.search.text if state.search else "", QUERY_HELP))


async def break_here(screen: MainScreen) -> None:
    """Set or remove a breakpoint on the selected call's tool. With no call selected, ask for a query."""
    invocation = screen.state.timeline.invocation(screen.state.selected)
    if invocation is None:
        await _ask_for_breakpoint(screen)
        return
    query = word_for("tool", invocation.call.name)
    if any(each.text == query for each in screen.debugger.breakpoints):
        _remove_breakpoint(screen, query)
    else:
        _add_breakpoint(screen, query)


async def breakpoints(screen: MainScreen) -> None:
    from workbench.tui.dialogs.picker import Picker, PickerOption

    options: list[PickerOption[Query | str]] = [PickerOption("new", "Add a breakpoint…")]
    options += [PickerOption(query, f"● {query.text}", "remove") for query in screen.debugger.breakpoints]
    chosen = await screen.ask(Picker("Breakpoints", options))
    if isinstance(chosen, Query):
        _remove_breakpoint(screen, chosen.text)
    elif chosen:
        await _ask_for_breakpoint(screen)


async def _ask_for_breakpoint(screen: MainScreen) -> None:
    from workbench.tui.dialogs.prompt import TextPrompt
    from workbench.tui.reports.help import QUERY_HELP

    query = await screen.ask(TextPrompt("Pause where this holds", Query.parse, help=QUERY_HELP))
    if query:
        _add_breakpoint(screen, query.text)


def _add_breakpoint(screen: MainScreen, query: str) -> None:
    screen.debugger.add_breakpoint(query)
    screen.tell(f"Breakpoint set: {query}")
    screen.state.check_names()


def _remove_breakpoint(screen: MainScreen, query: str) -> None:
    screen.debugger.remove_breakpoint(query)
    screen.tell(f"Breakpoint removed: {query}")
    screen.state.check_names()
