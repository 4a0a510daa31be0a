"""Changing the agent: its model, its skills and its files."""

from pathlib import Path

from workbench.agent.example import copy_example
from workbench.agent.files import ENV_FILE, PROMPT_FILE, SETTINGS_FILE, Problem, read_text
from workbench.agent.settings import save_setting
from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.providers.client import missing_credentials
from workbench.session.spec import DEFAULT_MODEL
from workbench.tui.dialogs.editor import Draft, revise, with_terminal
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.panes.inspector import SKILLS
from workbench.tui.screen import Main
from workbench.tui.tabs.skills import OwnedSkill, entries
from workbench.util.editor import open_in_editor, run_editor

_SUGGESTED_MODELS = (DEFAULT_MODEL, "claude-opus-5-6", "claude-haiku-5-5")
_NEXT_MODE = {"always": "on-demand", "on-demand": "off", "off": "always"}


async def switch_model(main: Main) -> None:
    state, agent = main.state, main.state.runtime.agent
    notes = dict.fromkeys([*_SUGGESTED_MODELS, *(setup.spec.model for setup in state.session.setups)], "")
    notes |= {OFFLINE: "not a language model", agent.settings.model or DEFAULT_MODEL: "this agent's own"}
    notes[state.runtime.model] = "in use"
    options = [Option(name, name, note) for name, note in notes.items()]
    hint = "Type any model's id, or openai:NAME"
    if model := await main.ask(Picker("Switch model", options, hint, lambda text: Option(text, text, "as typed"))):
        if missing := missing_credentials(model, agent.environment):
            raise InputError(missing)
        state.use_model(model)


def _selected(main: Main) -> Problem | OwnedSkill:
    listed = entries(main.state)
    if not listed:
        raise InputError("This agent has no skills.")
    return listed[min(main.inspector.view.cursor or 0, len(listed) - 1)]


async def skill_mode(main: Main, index: int | None = None) -> None:
    """Away from the list of skills, it first shows that."""
    if not main.on_skills_tab:
        main.action_do("show_tab", SKILLS)
        if index is None:
            return
    if index is not None:
        main.inspector.view.point_at(index)
    entry = _selected(main)
    if isinstance(entry, Problem):
        raise InputError("This is a problem, not a skill. e opens its file.")
    save_setting(entry.agent.folder, ("skills", entry.skill.name), _NEXT_MODE[entry.skill.mode])
    await main.state.reload()


async def edit_selected(main: Main, outside: bool) -> None:
    entry = _selected(main)
    await _edit(main, entry.path, entry.line if isinstance(entry, Problem) else 0, outside)


async def edit_prompt_file(main: Main) -> None:
    await _edit(main, main.state.runtime.agent.scan.prompt or PROMPT_FILE, 0, outside=False)


async def open_at(main: Main, name: str, line: int) -> None:
    """Open the user's editor where a finding points."""
    await with_terminal(main.app, lambda: open_in_editor(main.state.runtime.folder, name, line))
    await main.state.reload()


async def edit_file(main: Main) -> None:
    listing = main.state.runtime.agent.scan
    paths = [
        listing.prompt or PROMPT_FILE,
        *(entry.path for entry in entries(main.state)),
        listing.settings or SETTINGS_FILE,
    ]
    if path := await main.ask(Picker("Edit a file", [Option(path, path) for path in dict.fromkeys(paths)])):
        await _edit(main, path, 0, outside=False)


async def _edit(main: Main, name: str, line: int, outside: bool) -> None:
    if outside or name.lower().endswith(ENV_FILE):  # which holds secrets, and never comes on our screen
        await with_terminal(main.app, lambda: run_editor(main.state.runtime.folder / name, line))
    else:
        await _edit_in_place(main, main.state.runtime.folder, name)
    await main.state.reload()


async def _edit_in_place(main: Main, folder: Path, name: str) -> None:
    path = folder / name
    known = read_text(folder, name) if path.exists() else ""

    def save(draft: Draft) -> None:
        nonlocal known
        if path.exists() and known != (known := read_text(folder, name)):
            raise InputError(f"{name} was changed by something else meanwhile. Save again to replace that.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(draft.text, encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write {name}: {error.strerror}.") from error

    await revise(
        main.app, Draft(name, known, path.suffix, "Saving writes the file, and the next request has it."), save
    )


async def init(main: Main) -> None:
    runtime = main.state.runtime
    if runtime.agent.scan.has_agent:
        raise InputError("This folder has an agent already. Sessions save themselves.")
    copy_example(runtime.folder)
    await main.state.load_tools()
