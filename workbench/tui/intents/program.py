"""The workbench itself: its palette, its help, its theme and its end."""

from typing import TYPE_CHECKING, cast

from workbench.loop.actions import Run
from workbench.tui.actions import LISTED
from workbench.tui.dialogs.base import Choice, Page
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.lines.blocks import paragraph
from workbench.tui.reports.help import help_page
from workbench.tui.screen import Main

if TYPE_CHECKING:
    from workbench.tui.app import Workbench


async def palette(main: Main) -> None:
    usable = [each for each in LISTED if not (each.own_loop and main.state.debuggee)]
    options = [Option(each.name, each.about, " ".join([*each.shown_keys, each.shown_chord]).strip()) for each in usable]
    if name := await main.ask(Picker("Commands", [option for option in options if option.value != "palette"])):
        main.action_do(name)


async def help(main: Main) -> None:
    await main.ask(Page("Help", help_page()))


def theme(main: Main) -> None:
    cast("Workbench", main.app).switch_theme()


async def quit(main: Main) -> None:
    state, action, warning = main.state, main.state.progress.action, ""
    if isinstance(action, Run) and action.consent:
        warning = f"{action.calls[0].name} is still writing. Ended now, it is recorded as: may have run."
    elif state.debuggee and state.debuggee.alive:
        warning = "The program has not finished, and it ends with the workbench."
    question = Choice("Quit now?", [[paragraph(warning)]], [("y", "End it, and quit")], grave=True)
    if warning and not await main.ask(question):
        return
    await state.cancel()
    state.session.flush(sync=True)
    main.app.exit()
