"""Sessions as a whole: opening, saving, exporting, copying and counting."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.errors import InputError, StorageError
from workbench.session.history import ToolInvocation
from workbench.session.steps import Notice, Reply, Result, Stop, User
from workbench.session.tree import Session
from workbench.tui.actions import background, runs
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.lines.view import Copy
from workbench.tui.panes.inspector import OUTPUT, REQUEST
from workbench.tui.screen import MainScreen
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import BAD, MUTED
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.debugger.choices import ExportFormat

# Each format's name, and the suffix of its files.
_FORMATS: dict["ExportFormat", tuple[str, str]] = {
    "html": ("HTML", ".html"),
    "markdown": ("Markdown", ".md"),
    "otlp": ("OTLP spans", ".otlp.json"),
}
_SESSIONS_PER_UPDATE = 100  # of the progress that stats show


def _parse_path(text: str) -> Path:
    if not text:
        raise InputError("Give a file's name.")
    try:
        return Path(text).expanduser().resolve()
    except (RuntimeError, ValueError, OSError):
        raise InputError(f"{text!r} is not a usable file name.") from None


# Opening


async def pick_session(screen: MainScreen, title: str) -> Path | None:
    """Ask for one of this folder's sessions or Claude Code runs, or for any file's path."""
    from workbench.debugger.library import claude_code_runs, saved_sessions
    from workbench.tui.dialogs.picker import Picker, PickerOption

    folder = screen.debugger.folder

    def list_options() -> list[PickerOption[Path]]:
        found = [(each, "") for each in saved_sessions(folder)]
        found += [(each, "Claude Code · ") for each in claude_code_runs(folder)]
        found.sort(key=lambda pair: pair[0].modified, reverse=True)
        options = []
        for each, source in found:
            when = time.strftime("%b %d %H:%M", time.localtime(each.modified))
            options.append(PickerOption(each.path, each.title or each.path.name, source + when))
        return options

    def typed_option(text: str) -> PickerOption[Path] | None:
        with suppress(InputError, OSError):
            path = _parse_path(text)
            if path.is_file():
                return PickerOption(path, text, "file")
        return None

    options = await asyncio.to_thread(list_options)
    return await screen.ask(Picker(title, options, "Search, or type a file's path", typed_option))


async def open_session(screen: MainScreen) -> None:
    path = await pick_session(screen, "Open a session")
    if path:
        await open_file(screen, path)


async def open_recent_run(screen: MainScreen, index: int) -> None:
    await open_file(screen, screen.state.recent_runs[index].path)


async def read_file(screen: MainScreen, path: Path) -> Session:
    from workbench.debugger.library import read_session

    return await screen.in_thread(f"Reading {path.name}…", lambda: read_session(path))


async def open_file(screen: MainScreen, path: Path) -> None:
    from workbench.debugger.runs import has_separate_runs, holds_runs, table_of

    if await screen.in_thread(f"Reading {path.name}…", lambda: holds_runs(path)):
        await runs.show_runs_in(screen, [path])
        return
    session = await read_file(screen, path)
    if has_separate_runs(session):
        await runs.show_table(screen, path.name, await asyncio.to_thread(table_of, session, path))
        return
    screen.state.open(session)
    screen.state.runs = None
    background.on_session_opened(screen)


def new_session(screen: MainScreen) -> None:
    screen.state.open(Session())
    screen.go_to(screen.box)
    background.on_session_opened(screen)


# Saving


async def save_as(screen: MainScreen) -> None:
    from workbench.tui.dialogs.prompt import TextPrompt

    def save(text: str) -> Path:
        path = _parse_path(text)
        try:
            screen.debugger.save(path)
        except StorageError as error:
            raise InputError(str(error)) from error  # the dialog shows it, and takes another name
        finally:
            screen.state.changed()
        return path

    about = [[paragraph(("The whole session is written there, and it goes on in that file.", MUTED))]]
    saved = await screen.ask(TextPrompt("Save the session as", save, help=about))
    if saved:
        screen.tell(f"Saved to {saved}")


async def rescue(screen: MainScreen, error: StorageError) -> None:
    """Ask what to do about steps that could not be saved. Meanwhile they wait in memory."""
    from workbench.tui.dialogs.base import ChoiceDialog

    body = [[paragraph((str(error), BAD)), BLANK, paragraph("The run is paused. Nothing is lost until you quit.")]]
    options = [("r", "Try again"), ("s", "Save it somewhere else"), ("Q", "Quit, and lose what is not saved")]
    match await screen.ask(ChoiceDialog("The session cannot be saved", body, options, danger=True)):
        case "r":
            screen.debugger.make_writable()
            screen.debugger.save()
            screen.state.changed()
            screen.tell("Saved.")
        case "s":
            await save_as(screen)
        case "Q":
            screen.app.exit(return_code=error.exit_status)


# Sharing


async def export(screen: MainScreen) -> None:
    from workbench.tui.dialogs.picker import Picker, PickerOption
    from workbench.tui.dialogs.prompt import TextPrompt

    session, branch = screen.state.session, screen.state.branch
    masked = [
        PickerOption((kind, False), name, "keys and personal details masked") for kind, (name, _) in _FORMATS.items()
    ]
    unmasked = [PickerOption((kind, True), f"{name}, unmasked") for kind, (name, _) in _FORMATS.items()]
    chosen = await screen.ask(Picker("Export", masked + unmasked))
    if chosen is None:
        return
    kind, raw = chosen
    _, suffix = _FORMATS[kind]
    stem = session.file.stem if session.file else "session"
    path = await screen.ask(TextPrompt("Export to", _parse_new_file, stem + suffix))
    if path:
        report = await screen.in_thread("Exporting…", screen.debugger.exporter(kind, raw=raw, branch=branch))
        _create(path, report)
        screen.tell(f"Exported to {path}")


def _parse_new_file(text: str) -> Path:
    """A path at which a new file can be made. Only making one tells."""
    path = _parse_path(text)
    _create(path, "")
    path.unlink()
    return path


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def copy(screen: MainScreen) -> None:
    """Copy what is in front: a program's output or export line, a request, or the selected step's text."""
    from workbench.tui.tabs.request import selected_request

    state, program = screen.state, screen.debugger.program
    item = state.selected
    if program and (screen.inspector.tab == OUTPUT or not state.timeline.steps):
        text = state.program_output if program.options.command else program.export_line
    elif item is None or (screen.inspector.display and screen.inspector.tab == REQUEST):
        text = as_json(selected_request(state).request.data)
    elif isinstance(item, ToolInvocation):
        text = as_json(item.call.input)
    elif isinstance(item, Stop):
        text = item.message
    elif isinstance(item, User | Reply | Result | Notice):
        text = item.text
    else:
        raise InputError("This step has no text to copy.")
    screen.post_message(Copy(text))


# Counting


async def stats(screen: MainScreen) -> None:
    from workbench.analysis.stats import collect
    from workbench.debugger.library import read_session, saved_sessions
    from workbench.tui.dialogs.base import PageDialog
    from workbench.tui.reports.stats import stats_page

    session, app = screen.state.session, screen.app
    page = PageDialog("Stats", [[BLANK, paragraph(("Reading the sessions…", MUTED))]])
    await app.push_screen(page)

    def read_all() -> Iterator[Session]:
        """Runs in a thread, and gives up when the page is closed."""
        paths = [each.path for each in saved_sessions(screen.debugger.folder)]
        if not session.file:
            if session.steps:
                yield session
        elif session.file not in paths:
            paths.append(session.file)
        for number, path in enumerate(paths, 1):
            if page not in app.screen_stack:
                return
            if number % _SESSIONS_PER_UPDATE == 0:
                note = f"Read {number:,} of {counted(len(paths), 'session')}…"
                app.call_from_thread(page.view.show, [[BLANK, paragraph((note, MUTED))]])
            with suppress(InputError):
                yield read_session(path)

    page.view.show(stats_page(await asyncio.to_thread(collect, read_all())))


async def audit(screen: MainScreen) -> None:
    from workbench.analysis.audit import writes
    from workbench.tui.dialogs.base import PageDialog
    from workbench.tui.reports.audit import audit_page

    await screen.ask(PageDialog("Audit log", audit_page(writes(screen.state.session))))
