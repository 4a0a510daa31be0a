"""Changing what was said. Each edit forks, and runs nothing."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from workbench.errors import InputError
from workbench.session import edits
from workbench.session.blueprint import Blueprint, Json, Tool
from workbench.session.steps import Content, Reply, Step, User, text_blocks, text_of
from workbench.session.trail import Exchange
from workbench.toolbox.checks import sample
from workbench.tui.dialogs.editor import Draft, edited_outside, revise
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.intents import going
from workbench.tui.labels import brief_arguments
from workbench.tui.screen import Main
from workbench.tui.tabs.step import as_json

_FORKS = "Saving forks the run. The branch that it leaves stays as it is."


async def edit(main: Main, outside: bool = False) -> None:
    if main.on_skills_tab:
        main.do_intent("agent.edit_selected", outside)
        return
    desk, item = main.desk, main.desk.selected
    desk.require_idle()
    if isinstance(item, User):
        draft = Draft("Edit the message", item.text, ".md", _FORKS, outside=outside)
        await _fork_with(main, draft, lambda new: edits.edit_message(desk.session, item, new.text))
    elif isinstance(item, Reply):
        draft = Draft("Edit the model's text", item.text, ".md", _FORKS, outside=outside)
        await _fork_with(main, draft, lambda new: edits.edit_reply_text(desk.session, item, new.text))
    elif exchange := desk.timeline.exchange(item):
        await _edit_result(main, exchange, outside)
    else:
        raise InputError("Select a result, a call, a message or a reply to edit.")


async def edit_outside(main: Main) -> None:
    await edit(main, outside=True)


async def _fork_with(main: Main, draft: Draft, make: Callable[[Draft], Step], *, is_new: bool = False) -> None:
    """Unless the draft comes back as it was."""
    desk = main.desk
    desk.require_writable()

    def apply(new: Draft) -> None:
        if (new.text, new.switched) == (draft.text, draft.switched) and (draft.text or not is_new):
            main.tell("Nothing was changed.")
            return
        desk.make_writable()
        desk.show_step(make(new))
        main.inspector.open("Step")
        if main.typing:
            main.go_to(main.history)

    await revise(main.app, draft, apply)


async def _edit_result(main: Main, exchange: Exchange, outside: bool) -> None:
    old, name = exchange.result, exchange.call.name
    before = old.content if old else ""
    blocks = text_blocks(before) if isinstance(before, str) else before
    others = [block for block in blocks if block.get("type") != "text"]
    text, fold = _unfolded(text_of([block for block in blocks if block.get("type") == "text"]))

    def make(new: Draft) -> Step:
        content: Content = text_blocks(fold(new.text)) + others if others else fold(new.text)
        return edits.edit_result(main.desk.session, exchange, content, is_error=new.switched)

    title = f"Edit the result of {name}" if old else f"Answer {name} by hand"
    note = _FORKS if old else "The tool does not run, and the model gets this as its result."
    draft = Draft(title, text, ".json" if text.startswith(("{", "[")) else ".txt", note, "is an error", outside=outside)
    await _fork_with(main, draft, make, is_new=not old)


def _unfolded(text: str) -> tuple[str, Callable[[str], str]]:
    """JSON on one line is edited indented, and then goes back to the form that the tool gave it."""

    def formatted(text: str, indent: int) -> str:
        with suppress(ValueError, RecursionError):
            return msgspec.json.format(text, indent=indent)
        return text

    if text.startswith(("{", "[")) and (indented := formatted(text, 2)) != text:
        for indent in (0, -1):
            if formatted(text, indent) == text:
                return indented, partial(formatted, indent=indent)
    return text, str


def _arguments(text: str) -> Json:
    try:
        arguments: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise InputError("The arguments of a call must be a JSON object.")
    return arguments


async def edit_arguments(main: Main) -> None:
    desk, item = main.desk, main.desk.selected
    exchanges = desk.timeline.trail.by_step.get(item.id, []) if isinstance(item, Step) else [item] if item else []
    if not exchanges:
        raise InputError("Select a call first.")
    options = [Option(each.call, each.call.name, brief_arguments(each.call.input)[:40]) for each in exchanges]
    call = exchanges[0].call if len(exchanges) == 1 else await main.ask(Picker("Which call?", options))
    if call is None:
        return
    note = "The model is sent the edited call as its own, unless you tell it."
    draft = Draft(f"Edit the arguments of {call.name}", as_json(call.input), ".json", note, "tell the model")
    head = desk.session.head
    await _fork_with(
        main, draft, lambda new: edits.edit_arguments(desk.session, call, _arguments(new.text), tell=new.switched)
    )
    if desk.session.head != head:
        desk.select(desk.timeline.shown + call.index)


async def _call_by_hand(main: Main, blueprint: Blueprint) -> tuple[str, Json] | None:
    tools = [tool for tool in blueprint.tools if tool.kind not in ("server", "external")]
    options = [Option(tool, tool.name, "writes" if tool.writes else "read-only") for tool in tools]
    tool: Tool | None = await main.ask(Picker("Which tool?", options))
    if tool is None:
        return None
    given: list[Json] = []
    draft = Draft(f"Arguments of {tool.name}", as_json(sample(tool.schema)), ".json", tool.description[:300])
    await revise(main.app, draft, lambda new: given.append(_arguments(new.text)))
    return (tool.name, given[0]) if given else None


async def write_reply(main: Main) -> None:
    desk = main.desk
    desk.require_writable()
    scope = edits.models_turn(desk.session)
    written: list[Draft] = []
    draft = Draft("Write the model's turn", "", ".md", "No model is asked.", "then call a tool")
    while await revise(main.app, draft, written.append):
        draft, calls = written[-1], []
        if draft.switched:
            await desk.load_tools()
            name = desk.timeline.trail.blueprint(scope).name
            if not (call := await _call_by_hand(main, desk.bench.blueprints.get(name, desk.bench.blueprints[""]))):
                draft = replace(draft, outside=False)
                continue
            calls = [call]
        desk.make_writable()
        edits.write_reply(desk.session, draft.text, calls)
        desk.follow()
        return


async def try_tool(main: Main) -> None:
    desk = main.desk
    desk.require_writable()
    await desk.load_tools()
    if call := await _call_by_hand(main, desk.bench.blueprints[""]):
        desk.make_writable()
        edits.try_tool(desk.session, *call)
        main.go_to(main.history)
        going.drive(main, "action")


async def compose(main: Main) -> None:
    main.box.put(await edited_outside(main.app, main.box.text, ".md"))
    main.go_to(main.box)
