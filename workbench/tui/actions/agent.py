"""Changing the agent: its model, what it may do unasked, its skills and its files."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from workbench.agent.files import ENV_FILE, PROMPT_FILE, SETTINGS_FILE, Problem
from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.session.spec import DEFAULT_MODEL, SkillMode
from workbench.tui.actions import navigate
from workbench.tui.lines.blocks import BLANK, paragraph
from workbench.tui.panes.inspector import SKILLS
from workbench.tui.screen import MainScreen
from workbench.tui.theme import WARN

if TYPE_CHECKING:
    from workbench.sources.overview import SourceUse
    from workbench.tui.tabs.skills import OwnedSkill

_SUGGESTED_MODELS = (DEFAULT_MODEL, "claude-opus-5-6", "claude-haiku-5-5")
_NEXT_MODE: dict[SkillMode, SkillMode] = {"always": "on-demand", "on-demand": "off", "off": "always"}


async def switch_model(screen: MainScreen) -> None:
    from workbench.tui.dialogs.picker import Picker, PickerOption

    debugger = screen.debugger
    recorded = [setup.spec.model for setup in debugger.session.setups]
    notes = dict.fromkeys([*_SUGGESTED_MODELS, *recorded], "")
    notes[OFFLINE] = "not a language model"
    notes[debugger.agent.settings.model or DEFAULT_MODEL] = "this agent's own"
    notes[debugger.model] = "in use"
    options = [PickerOption(name, name, note) for name, note in notes.items()]
    hint = "Type any model's id, or openai:NAME"
    model = await screen.ask(Picker("Switch model", options, hint, lambda text: PickerOption(text, text, "as typed")))
    if model:
        debugger.use_model(model)
        screen.state.changed()


# What runs unasked


def revoke_always(screen: MainScreen) -> None:
    screen.debugger.revoke_always()
    screen.state.changed()
    screen.tell("Each write asks again.")


async def mark_read_only(screen: MainScreen) -> None:
    """Declare for good that a tool changes nothing. Its name has to be typed, so that no slip can do it."""
    from workbench.tui.dialogs.picker import Picker, PickerOption
    from workbench.tui.dialogs.prompt import TextPrompt

    debugger = screen.debugger
    if not debugger.tools_wanted:
        raise InputError("The tools are not loaded yet. They load when the agent first runs.")
    await debugger.load_tools()
    options = [
        PickerOption((spec.name, tool.name), tool.name, spec.name)
        for spec in debugger.specs.values()
        for tool in spec.tools
        if tool.writes and tool.kind not in ("agent", "server", "external")
    ]
    if not options:
        raise InputError("This agent has no tool that asks before it runs.")
    waiting = {invocation.call.name for invocation in screen.state.timeline.waiting}
    options.sort(key=lambda option: option.title not in waiting)  # the one that has just asked comes first
    chosen = await screen.ask(Picker("Which tool changes nothing?", options))
    if chosen is None:
        return
    agent_name, tool_name = chosen

    def require_name(text: str) -> bool:
        if text != tool_name:
            raise InputError(f"That is not {tool_name}, so nothing has changed.")
        return True

    warning = (
        f"This is saved in {SETTINGS_FILE}. From then on {tool_name} runs without asking, "
        "and many times over in reruns, samples and tests."
    )
    about = [[paragraph((warning, WARN)), BLANK, paragraph(f"To confirm, type {tool_name} and press enter.")]]
    if await screen.ask(TextPrompt(f"Mark {tool_name} read-only", require_name, help=about)):
        await debugger.mark_read_only(tool_name, agent=agent_name)
        screen.tell(f"{tool_name} is marked read-only.")


# Skills and files


def _selected_entry(screen: MainScreen) -> "Problem | OwnedSkill | SourceUse":
    """The row under the cursor in the Skills tab."""
    from workbench.tui.tabs.skills import entries

    listed = entries(screen.state)
    if not listed:
        raise InputError("This agent has no skills.")
    return listed[min(screen.inspector.view.cursor or 0, len(listed) - 1)]


async def skill_mode(screen: MainScreen, index: int | None = None) -> None:
    """Switch the mode of the selected skill, or of the clicked one. A key pressed elsewhere only shows the list."""
    from workbench.tui.tabs.skills import OwnedSkill

    if not screen.on_skills_tab:
        navigate.show_tab(screen, SKILLS)
        if index is None:
            return
    if index is not None:
        screen.inspector.view.point_at(index)
    entry = _selected_entry(screen)
    if isinstance(entry, Problem):
        raise InputError("This is a problem, not a skill. e opens its file.")
    if not isinstance(entry, OwnedSkill):
        raise InputError("The program decides how its files are used. e opens this one.")
    await screen.debugger.set_skill_mode(entry.skill.name, _NEXT_MODE[entry.skill.mode], agent=entry.agent.name)


async def edit_selected_skill(screen: MainScreen, *, outside: bool) -> None:
    from workbench.tui.tabs.skills import OwnedSkill

    entry = _selected_entry(screen)
    if isinstance(entry, OwnedSkill):
        await edit_at(screen, entry.path, outside=outside)
    elif isinstance(entry, Problem):
        await edit_at(screen, entry.path, entry.line, outside=outside)
    else:
        await open_source(screen, entry.file, entry.line, outside=outside)


async def open_source(screen: MainScreen, file: str, line: int, *, outside: bool = False) -> None:
    """Edit the file that a stretch of text came from."""
    screen.debugger.require_source_file(file)
    await edit_at(screen, file, line, outside=outside)


async def edit_prompt_file(screen: MainScreen) -> None:
    await edit_at(screen, screen.debugger.agent.scan.prompt or PROMPT_FILE)


async def edit_file(screen: MainScreen) -> None:
    from workbench.tui.dialogs.picker import Picker, PickerOption
    from workbench.tui.tabs.skills import agent_entries

    scan = screen.debugger.agent.scan
    listed = [entry.path for entry in agent_entries(screen.state)]
    paths = dict.fromkeys([scan.prompt or PROMPT_FILE, *listed, scan.settings or SETTINGS_FILE])
    chosen = await screen.ask(Picker("Edit a file", [PickerOption(path, path) for path in paths]))
    if chosen:
        await edit_at(screen, chosen)


async def open_at(screen: MainScreen, name: str, line: int) -> None:
    """Open the user's editor at the line that a finding points to."""
    from workbench.tui.dialogs.editor import with_terminal
    from workbench.util.editor import open_in_editor

    await with_terminal(screen.app, lambda: open_in_editor(screen.debugger.folder, name, line))
    await screen.debugger.reload()


async def edit_at(screen: MainScreen, name: str, line: int = 0, *, outside: bool = False) -> None:
    from workbench.tui.dialogs.editor import with_terminal
    from workbench.util.editor import run_editor

    if outside or name.lower().endswith(ENV_FILE):  # .env holds secrets, which never come on our screen
        await with_terminal(screen.app, lambda: run_editor(screen.debugger.folder / name, line))
    else:
        await _edit_in_place(screen, name, line)
    await screen.debugger.reload()


async def _edit_in_place(screen: MainScreen, name: str, line: int) -> None:
    from workbench.tui.dialogs.editor import Draft, edit_until_applied

    debugger = screen.debugger
    last_seen = debugger.read_agent_file(name)

    def save(draft: Draft) -> None:
        nonlocal last_seen
        on_disk = debugger.read_agent_file(name)
        if on_disk != last_seen:
            last_seen = on_disk
            raise InputError(f"{name} was changed by something else meanwhile. Save again to replace that.")
        debugger.write_agent_file(name, draft.text)

    note = "Saving writes the file, and the next request has it."
    await edit_until_applied(screen.app, Draft(name, last_seen, PurePath(name).suffix, note, line=line), save)


async def init(screen: MainScreen) -> None:
    """Copy the example agent into a folder that has none."""
    if screen.debugger.agent.scan.has_agent:
        raise InputError("This folder has an agent already. Sessions save themselves.")
    screen.debugger.copy_example()
    await screen.debugger.reload()
