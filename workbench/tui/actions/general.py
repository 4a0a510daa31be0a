"""The workbench itself: the palette, the help, the theme and quitting."""

from workbench.loop.actions import RunTools
from workbench.tui.key_action import MAIN_GROUP
from workbench.tui.lines.blocks import paragraph
from workbench.tui.saved_theme import save_theme
from workbench.tui.screen import MainScreen
from workbench.tui.theme import DARK, LIGHT


async def palette(screen: MainScreen) -> None:
    from workbench.tui.dialogs.picker import Picker, PickerOption

    options = []
    for action in screen.actions.listed:
        if action.function is palette or (action.own_loop_only and screen.debugger.program):
            continue
        keys = " ".join([*action.shown_keys, action.shown_chord]).strip()
        is_main = action in screen.actions.groups[MAIN_GROUP]
        only_moves = action not in screen.actions.rows
        is_out_of_place = action.occasional and not (action.hint and action.hint(screen.state))
        options.append(PickerOption(action.name, action.about, keys, is_main, only_moves or is_out_of_place))
    name = await screen.ask(Picker("Commands", options))
    if name:
        screen.action_do(name)


async def help(screen: MainScreen) -> None:
    from workbench.tui.dialogs.base import PageDialog
    from workbench.tui.reports.help import help_page

    await screen.ask(PageDialog("Help", help_page(screen.actions)))


def switch_theme(screen: MainScreen) -> None:
    screen.app.theme = DARK if screen.app.theme == LIGHT else LIGHT
    save_theme(screen.app.theme)


async def quit(screen: MainScreen) -> None:
    """Quit, after a question if that would cut off a write or an attached program."""
    action, program = screen.state.progress.action, screen.debugger.program
    warning = ""
    if isinstance(action, RunTools) and action.consent:
        warning = f"{action.calls[0].name} is still writing. If you quit now, it is recorded as 'may have run'."
    elif program and program.alive:
        warning = "The program has not finished, and it ends with the workbench."
    if warning:
        from workbench.tui.dialogs.base import ChoiceDialog

        if not await screen.ask(
            ChoiceDialog("Quit now?", [[paragraph(warning)]], [("y", "End it, and quit")], danger=True)
        ):
            return
    await screen.state.cancel()
    screen.debugger.save()
    screen.app.exit()
