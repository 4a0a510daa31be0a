"""Opening the file that a stretch of text came from, at its line."""

from collections.abc import Sequence

from workbench.session.spans import Span
from workbench.tui.actions import agent
from workbench.tui.screen import MainScreen
from workbench.tui.tabs.sources import kind_of, place_of


async def edit_one_of(screen: MainScreen, spans: Sequence[Span], *, outside: bool = False, otherwise: str = "") -> bool:
    """Open the file of one of these spans. Returns False if the user picks `otherwise`, which names another edit."""
    from workbench.tui.dialogs.picker import Picker, PickerOption

    by_place = {place_of(span): span for span in spans}
    options = [PickerOption(place, place, kind_of(span.file, [span])) for place, span in by_place.items()]
    if otherwise:
        options.append(PickerOption(otherwise, otherwise, "forks the run, and changes no file"))
    chosen = options[0].value if len(options) == 1 else await screen.ask(Picker("Edit which?", options))
    if chosen in by_place:
        await agent.open_source(screen, by_place[chosen].file, by_place[chosen].line, outside=outside)
    return chosen != otherwise
