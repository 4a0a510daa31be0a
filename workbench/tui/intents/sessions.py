"""Sessions as a whole: opening, saving, sharing and counting."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from workbench import exporters
from workbench.analysis.audit import writes
from workbench.analysis.stats import collect
from workbench.errors import InputError, StorageError
from workbench.importers.reading import claude_code_runs, read_session
from workbench.session.history import ToolInvocation
from workbench.session.steps import Notice, Reply, Result, Stop, User
from workbench.session.store import saved_sessions
from workbench.session.tree import Session
from workbench.tui.dialogs.base import Choice, Page
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.intents.background import greet
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.lines.view import Copy
from workbench.tui.panes.inspector import OUTPUT
from workbench.tui.reports.audit import audit_page
from workbench.tui.reports.stats import stats_page
from workbench.tui.screen import Main
from workbench.tui.tabs.request import selected_request
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import BAD, MUTED
from workbench.util.text import counted

_FORMATS: list[tuple[exporters.Format, str, str]] = [
    ("html", "HTML", ".html"),
    ("markdown", "Markdown", ".md"),
    ("otlp", "OTLP spans", ".otlp.json"),
]


def _path(text: str) -> Path:
    if not text:
        raise InputError("Give a file's name.")
    try:
        return Path(text).expanduser().resolve()
    except (RuntimeError, ValueError, OSError):
        raise InputError(f"{text!r} is not a usable file name.") from None


async def pick_session(main: Main, title: str) -> Path | None:
    folder = main.state.runtime.folder

    def listed() -> list[Option[Path]]:
        found = [(each, "") for each in saved_sessions(folder)]
        found += [(each, "Claude Code · ") for each in claude_code_runs(folder)]
        return [
            Option(
                each.path,
                each.title or each.path.name,
                kind + time.strftime("%b %d %H:%M", time.localtime(each.modified)),
            )
            for each, kind in sorted(found, key=lambda pair: pair[0].modified, reverse=True)
        ]

    def typed(text: str) -> Option[Path] | None:
        with suppress(InputError, OSError):
            if _path(text).is_file():
                return Option(_path(text), text, "file")
        return None

    return await main.ask(Picker(title, await asyncio.to_thread(listed), "Search, or type a file's path", typed))


async def open(main: Main) -> None:
    if path := await pick_session(main, "Open a session"):
        await open_file(main, path)


async def read_file(main: Main, path: Path) -> Session:
    return await main.in_thread(f"Reading {path.name}…", lambda: read_session(path))


async def open_file(main: Main, path: Path) -> None:
    main.state.open(await read_file(main, path))
    greet(main)


def new(main: Main) -> None:
    main.state.open(Session())
    main.go_to(main.box)
    greet(main)


async def save_as(main: Main) -> None:
    session = main.state.session

    def move(text: str) -> Path:
        session.save_to(_path(text))
        return _path(text)

    about = [[paragraph(("The whole session is written there, and it goes on in that file.", MUTED))]]
    if path := await main.ask(TextPrompt("Save the session as", move, help=about)):
        main.state.changed()
        session.flush(sync=True)
        main.tell(f"Saved to {path}")


async def rescue(main: Main, error: StorageError) -> None:
    """The steps that could not be saved wait in memory."""
    body = [[paragraph((str(error), BAD)), BLANK, paragraph("The run is paused. Nothing is lost until you quit.")]]
    options = [("r", "Try again"), ("s", "Save it somewhere else"), ("Q", "Quit, and lose what is not saved")]
    match await main.ask(Choice("The session cannot be saved", body, options, grave=True)):
        case "r":
            main.state.make_writable()
            main.state.session.flush(sync=True)
            main.tell("Saved.")
        case "s":
            await save_as(main)
        case "Q":
            main.app.exit(return_code=error.exit_status)


async def export(main: Main) -> None:
    session = main.state.session
    options = [
        Option(
            (kind, suffix, raw), f"{name}, unmasked" if raw else name, "" if raw else "keys and personal details masked"
        )
        for raw in (False, True)
        for kind, name, suffix in _FORMATS
    ]
    if not (chosen := await main.ask(Picker("Export", options))):
        return
    kind, suffix, raw = chosen

    def usable(text: str) -> Path:
        _create(path := _path(text), "")
        path.unlink()
        return path

    if path := await main.ask(
        TextPrompt("Export to", usable, (session.file.stem if session.file else "session") + suffix)
    ):
        report = partial(
            exporters.export,
            session.snapshot(session.branch),
            kind,
            raw=raw,
            variables=main.state.runtime.agent.variables,
        )
        _create(path, await main.in_thread("Exporting…", report))
        main.tell(f"Exported to {path}")


def _create(path: Path, text: str) -> None:
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def copy(main: Main) -> None:
    item, debuggee = main.state.selected, main.state.debuggee
    if debuggee and (main.inspector.tab == OUTPUT or not main.state.timeline.steps):
        text = debuggee.output if debuggee.attachment.options.command else debuggee.attachment.export_line
    elif item is None or (main.inspector.display and main.inspector.tab == "Request"):
        text = as_json(selected_request(main.state).request.data)
    elif isinstance(item, ToolInvocation):
        text = as_json(item.call.input)
    elif isinstance(item, User | Reply | Result | Notice | Stop):
        text = item.message if isinstance(item, Stop) else item.text
    else:
        raise InputError("This step has no text to copy.")
    main.post_message(Copy(text))


async def stats(main: Main) -> None:
    session, folder = main.state.session, main.state.runtime.folder
    page = Page("Stats", [[BLANK, paragraph(("Reading the sessions…", MUTED))]])
    await main.app.push_screen(page)

    def sessions() -> Iterator[Session]:
        if session.steps and not session.file:
            yield session
        paths = list(
            dict.fromkeys([each.path for each in saved_sessions(folder)] + ([session.file] if session.file else []))
        )
        for n, path in enumerate(paths):
            if page not in main.app.screen_stack:
                return
            if n % 100 == 99:
                note = f"Read {n + 1:,} of {counted(len(paths), 'session')}…"
                main.app.call_from_thread(page.view.show, [[BLANK, paragraph((note, MUTED))]])
            with suppress(InputError):
                yield read_session(path)

    page.view.show(stats_page(await asyncio.to_thread(collect, sessions())))


async def audit(main: Main) -> None:
    await main.ask(Page("Audit log", audit_page(writes(main.state.session))))
