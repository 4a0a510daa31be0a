"""Changing what was said. Each edit forks, and runs nothing."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from workbench.agent.environment import without_credentials
from workbench.errors import InputError
from workbench.lab.faults import FAULTS, inject
from workbench.session import edits
from workbench.session.history import ToolInvocation
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import Content, Reply, Step, User, text_blocks, text_of
from workbench.toolbox.checks import sample
from workbench.tui.dialogs.base import Choice
from workbench.tui.dialogs.editor import Draft, edited_outside, revise
from workbench.tui.dialogs.picker import Option, Picker
from workbench.tui.intents import going
from workbench.tui.labels import brief_arguments
from workbench.tui.lines.blocks import paragraph
from workbench.tui.panes.inspector import STEP
from workbench.tui.screen import Main
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import MUTED
from workbench.tui.view_state import ViewState
from workbench.util.json_fields import Json
from workbench.util.text import counted

_FORKS = "This forks the run. The branch that it leaves stays as it is."


def _consequence(state: ViewState, step: Step) -> str:
    return state.debuggee.edit_note(step) if state.debuggee else _FORKS


def _result_note(state: ViewState, invocation: ToolInvocation) -> str:
    if invocation.result:
        return _consequence(state, invocation.result)
    if state.steered:
        raise InputError("The program runs this tool itself. Step with n, and edit the result while it is held.")
    return "The tool does not run, and the model gets this as its result."


async def edit(main: Main, outside: bool = False) -> None:
    if main.on_skills_tab:
        main.do_intent("agent.edit_selected", outside)
        return
    state, item = main.state, main.state.selected
    state.require_idle()
    if isinstance(item, User):
        draft = Draft("Edit the message", item.text, ".md", _consequence(state, item), outside=outside)
        await _fork_with(
            main, draft, lambda new: edits.edit_message(state.session, state.session.branch, item, new.text)
        )
    elif isinstance(item, Reply):
        draft = Draft("Edit the model's text", item.text, ".md", _consequence(state, item), outside=outside)
        await _fork_with(
            main, draft, lambda new: edits.edit_reply_text(state.session, state.session.branch, item, new.text)
        )
    elif invocation := state.timeline.invocation(item):
        await _edit_result(main, invocation, outside)
    else:
        raise InputError("Select a result, a call, a message or a reply to edit.")


async def edit_outside(main: Main) -> None:
    await edit(main, outside=True)


async def _fork_with(main: Main, draft: Draft, make: Callable[[Draft], Step], *, is_new: bool = False) -> None:
    """Unless the draft comes back as it was."""
    state = main.state
    state.prepare_for_edit()

    def apply(new: Draft) -> None:
        if (new.text, new.switched) == (draft.text, draft.switched) and (draft.text or not is_new):
            main.tell(
                "Nothing was changed." + " An editor with a window must wait, as `code --wait` does." * new.outside
            )
            return
        state.make_writable()
        _show_edit(main, make(replace(new, text=without_credentials(new.text, state.runtime.agent.environment))))

    await revise(main.app, draft, apply)


def _show_edit(main: Main, step: Step) -> None:
    main.state.show_step(step)
    main.inspector.open(STEP)
    if main.typing:
        main.go_to(main.history)


async def fault(main: Main) -> None:
    state = main.state
    if not (invocation := state.timeline.invocation(state.selected)):
        raise InputError("Select a call or its result first.")
    state.prepare_for_edit()
    names = {str(number): name for number, name in enumerate(FAULTS, 1)}
    options = [(key, FAULTS[name].summary) for key, name in names.items()]
    note = _result_note(state, invocation)
    if key := await main.ask(Choice(f"Make {invocation.call.name}…", [[paragraph((note, MUTED))]], options)):
        state.make_writable()
        _show_edit(main, inject(state.session, state.session.branch, invocation, names[key]))


async def edit_prompt(main: Main) -> None:
    """Of an attached program, the one in the held request. Otherwise the file."""
    if not main.state.debuggee:
        main.do_intent("agent.edit_prompt_file")
        return
    attachment = main.state.debuggee.attachment
    texts = attachment.system_prompt
    if not texts or not main.state.steered:
        raise InputError("The program's prompt can be edited while a request to the model is held and in view.")
    options = [Option(n, text, counted(len(text), "character")) for n, text in enumerate(texts)]
    block = 0 if len(texts) == 1 else await main.ask(Picker("Which part of the prompt?", options))
    if block is not None:
        note = "The model gets your text in this request, and in each later one. The program's files stay as they are."
        draft = Draft("Edit the system prompt", texts[block], ".md", note)
        await revise(
            main.app, draft, lambda new: attachment.edit_system_prompt(attachment.session.branch, new.text, block)
        )


async def _edit_result(main: Main, invocation: ToolInvocation, outside: bool) -> None:
    old, name = invocation.result, invocation.call.name
    before = old.content if old else ""
    blocks = text_blocks(before) if isinstance(before, str) else before
    others = [block for block in blocks if block.get("type") != "text"]
    text, fold = _unfolded(text_of([block for block in blocks if block.get("type") == "text"]))

    def make(new: Draft) -> Step:
        content: Content = text_blocks(fold(new.text)) + others if others else fold(new.text)
        return edits.edit_result(
            main.state.session, main.state.session.branch, invocation, content, is_error=new.switched
        )

    title = f"Edit the result of {name}" if old else f"Answer {name} by hand"
    note = _result_note(main.state, invocation)
    if old and old.is_error:
        note = f"This was an error. It is sent as a success, unless you tick the box with ctrl+t. {note}"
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
    state, item = main.state, main.state.selected
    invocations = state.timeline.history.by_step.get(item.id, []) if isinstance(item, Step) else [item] if item else []
    if not invocations:
        raise InputError("Select a call first.")
    options = [Option(each.call, each.call.name, brief_arguments(each.call.input)[:40]) for each in invocations]
    call = invocations[0].call if len(invocations) == 1 else await main.ask(Picker("Which call?", options))
    if call is None:
        return
    note = "The model is sent the edited call as its own, unless you tell it."
    if state.debuggee:
        note = f"{state.debuggee.edit_note(call.reply)} {note}"
    draft = Draft(f"Edit the arguments of {call.name}", as_json(call.input), ".json", note, "tell the model")
    head = state.session.head
    await _fork_with(
        main,
        draft,
        lambda new: edits.edit_arguments(
            state.session, state.session.branch, call, _arguments(new.text), tell=new.switched
        ),
    )
    if state.session.head != head:
        state.select(state.timeline.shown + call.index)


async def _call_by_hand(main: Main, spec: AgentSpec) -> tuple[str, Json] | None:
    tools = [tool for tool in spec.tools if tool.kind not in ("server", "external")]
    options = [Option(tool, tool.name, "writes" if tool.writes else "read-only") for tool in tools]
    tool: Tool | None = await main.ask(Picker("Which tool?", options))
    if tool is None:
        return None
    given: list[Json] = []
    draft = Draft(f"Arguments of {tool.name}", as_json(sample(tool.schema)), ".json", tool.description[:300])
    await revise(main.app, draft, lambda new: given.append(_arguments(new.text)))
    return (tool.name, given[0]) if given else None


async def write_reply(main: Main) -> None:
    state = main.state
    state.prepare_for_edit()
    scope = edits.models_turn(state.session.branch)
    written: list[Draft] = []
    draft = Draft("Write the model's turn", "", ".md", "No model is asked.", "then call a tool")
    while await revise(main.app, draft, written.append):
        draft, calls = written[-1], []
        if draft.switched:
            await state.load_tools()
            name = state.timeline.history.spec(scope).name
            if not (call := await _call_by_hand(main, state.runtime.specs.get(name, state.runtime.specs[""]))):
                draft = replace(draft, outside=False)
                continue
            calls = [call]
        state.make_writable()
        edits.write_reply(state.session, state.session.branch, draft.text, calls)
        state.follow()
        return


async def try_tool(main: Main) -> None:
    state = main.state
    state.prepare_for_edit()
    await state.load_tools()
    if call := await _call_by_hand(main, state.runtime.specs[""]):
        state.make_writable()
        edits.try_tool(state.session, state.session.branch, *call)
        main.go_to(main.history)
        going.drive(main, "action")


async def compose(main: Main) -> None:
    main.box.put(await edited_outside(main.app, main.box.text, ".md"))
    main.go_to(main.box)
