"""Changing what was said. Each edit forks, and runs nothing."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from workbench.errors import InputError
from workbench.session.history import ToolInvocation
from workbench.session.steps import Content, Reply, Step, User, text_blocks, text_of
from workbench.session.tree import Branch
from workbench.tui.actions import agent, sources
from workbench.tui.labels import brief_arguments
from workbench.tui.lines.blocks import paragraph
from workbench.tui.panes.inspector import CONTEXT, REQUEST, STEP
from workbench.tui.screen import MainScreen
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import MUTED
from workbench.tui.view_state import ViewState
from workbench.util.json_fields import Json
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.tui.dialogs.editor import Draft


async def edit(screen: MainScreen, outside: bool = False) -> None:
    """Edit whatever is selected, in a dialog or, with `outside`, in $EDITOR."""
    if screen.on_skills_tab:
        await agent.edit_selected_skill(screen, outside=outside)
        return
    state = screen.state
    if screen.inspector.has_class("focused") and screen.inspector.tab in (REQUEST, CONTEXT):
        from workbench.tui.tabs.request import request_sources

        if spans := [each.span for each in request_sources(state)]:
            await sources.edit_one_of(screen, spans, outside=outside)
            return
    state.require_idle()
    item = state.selected
    invocation = state.timeline.invocation(item)
    if isinstance(item, Step) and screen.debugger.known_spans(item):
        otherwise = f"Step {item.number} alone" if item.numbered else ""
        if await sources.edit_one_of(screen, screen.debugger.known_spans(item), outside=outside, otherwise=otherwise):
            return
    if isinstance(item, User | Reply):
        await _edit_text(screen, item, outside)
    elif invocation:
        await _edit_result(screen, invocation, outside)
    else:
        raise InputError("Select a result, a call, a message or a reply to edit.")


async def edit_outside(screen: MainScreen) -> None:
    await edit(screen, outside=True)


async def _edit_text(screen: MainScreen, step: User | Reply, outside: bool) -> None:
    from workbench.tui.dialogs.editor import Draft

    branch = screen.state.branch
    title = "Edit the message" if isinstance(step, User) else "Edit the model's text"
    text = step.words if isinstance(step, User) else step.text
    draft = Draft(title, text, ".md", screen.state.target.edit_note(step), outside=outside)
    await _edit_and_fork(screen, draft, lambda edited: screen.debugger.edit_text(step, edited.text, branch=branch))


async def _edit_result(screen: MainScreen, invocation: ToolInvocation, outside: bool) -> None:
    """Edit the text of a result, and keep its images and other blocks."""
    from workbench.tui.dialogs.editor import Draft

    branch, old, name = screen.state.branch, invocation.result, invocation.call.name
    old_content = old.content if old else ""
    blocks = text_blocks(old_content) if isinstance(old_content, str) else old_content
    other_blocks = [block for block in blocks if block.get("type") != "text"]
    text, restore_layout = _indent_json(text_of([block for block in blocks if block.get("type") == "text"]))

    def fork(edited: Draft) -> Branch:
        new_text = restore_layout(edited.text)
        content: Content = text_blocks(new_text) + other_blocks if other_blocks else new_text
        return screen.debugger.edit_result(invocation, content, is_error=edited.switched, branch=branch)

    title = f"Edit the result of {name}" if old else f"Answer {name} by hand"
    suffix = ".json" if text.startswith(("{", "[")) else ".txt"
    note = _result_note(screen.state, invocation)
    if old and old.is_error:
        note = f"This was an error. It is sent as a success, unless you tick the box with ctrl+t. {note}"
    draft = Draft(title, text, suffix, note, "is an error", outside=outside)
    await _edit_and_fork(screen, draft, fork, needs_change=old is not None)


def _result_note(state: ViewState, invocation: ToolInvocation) -> str:
    """What comes of giving a call another result."""
    if invocation.result:
        return state.target.edit_note(invocation.result)
    if not state.capabilities.runs_tools:
        raise InputError("The program runs this tool itself. Step with n, and edit the result while it is held.")
    return "The tool does not run, and the model gets this as its result."


def _indent_json(text: str) -> tuple[str, Callable[[str], str]]:
    """Indent JSON that is on one line. Also returns the function that puts the edited text back on one line."""
    if text.startswith(("{", "[")):
        indented = _format_json(text, 2)
        for indent in (0, -1):  # msgspec's two one-line layouts: with spaces, and without
            if indented != text and _format_json(text, indent) == text:
                return indented, partial(_format_json, indent=indent)
    return text, lambda edited: edited


def _format_json(text: str, indent: int) -> str:
    try:
        return msgspec.json.format(text, indent=indent)
    except (ValueError, RecursionError):
        return text


async def edit_arguments(screen: MainScreen) -> None:
    from workbench.tui.dialogs.editor import Draft

    state, branch = screen.state, screen.state.branch
    invocation = await _pick_call(screen)
    if invocation is None:
        return
    call = invocation.call

    def fork(edited: Draft) -> Branch:
        arguments = parse_arguments(edited.text)
        return screen.debugger.edit_arguments(invocation, arguments, tell=edited.switched, branch=branch)

    note = f"{state.target.edit_note(call.reply)} The model is sent the edited call as its own, unless you tell it."
    draft = Draft(f"Edit the arguments of {call.name}", as_json(call.input), ".json", note, "tell the model")
    if await _edit_and_fork(screen, draft, fork):
        state.select(state.timeline.shown + call.index)


async def _pick_call(screen: MainScreen) -> ToolInvocation | None:
    """The selected call. Of a reply that made several, the user picks one."""
    from workbench.tui.dialogs.picker import Picker, PickerOption

    item = screen.state.selected
    if isinstance(item, ToolInvocation):
        return item
    invocations = screen.state.timeline.history.by_step.get(item.id, []) if isinstance(item, Step) else []
    if not invocations:
        raise InputError("Select a call first.")
    if len(invocations) == 1:
        return invocations[0]
    options = [PickerOption(each, each.call.name, brief_arguments(each.call.input)[:40]) for each in invocations]
    return await screen.ask(Picker("Which call?", options))


def parse_arguments(text: str) -> Json:
    try:
        arguments: Any = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"This is not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise InputError("The arguments of a call must be a JSON object.")
    return arguments


async def fault(screen: MainScreen) -> None:
    from workbench.tui.dialogs.base import ChoiceDialog

    state, debugger, branch = screen.state, screen.debugger, screen.state.branch
    invocation = state.timeline.invocation(state.selected)
    if invocation is None:
        raise InputError("Select a call or its result first.")
    prepare_for_edit(screen)
    faults = debugger.faults
    names_by_key = {str(number): name for number, name in enumerate(faults, 1)}
    options = [(key, faults[name]) for key, name in names_by_key.items()]
    body = [[paragraph((_result_note(state, invocation), MUTED))]]
    key = await screen.ask(ChoiceDialog(f"Make {invocation.call.name}…", body, options))
    if key:
        _show_edit(screen, debugger.inject_fault(invocation, names_by_key[key], branch=branch))


async def edit_prompt(screen: MainScreen) -> None:
    """Edit the prompt's file or, under `attach`, the prompt in the held request."""
    from workbench.tui.dialogs.editor import Draft, edit_until_applied
    from workbench.tui.dialogs.picker import Picker, PickerOption

    debugger, branch = screen.debugger, screen.state.branch
    texts = debugger.program.system_prompt(branch) if debugger.program else []
    if not texts:
        await _edit_prompt_file(screen)
        return
    options = [PickerOption(index, text, counted(len(text), "character")) for index, text in enumerate(texts)]
    block = 0 if len(texts) == 1 else await screen.ask(Picker("Which part of the prompt?", options))
    if block is None:
        return
    note = "The model gets your text in this request, and in each later one. The program's files stay as they are."
    draft = Draft("Edit the system prompt", texts[block], ".md", note)
    await edit_until_applied(
        screen.app, draft, lambda edited: debugger.edit_system_prompt(edited.text, block, branch=branch)
    )


async def _edit_prompt_file(screen: MainScreen) -> None:
    """Another program's prompt is in the files that it was traced to, or its instructions are."""
    state = screen.state
    if not state.is_programs_run and not screen.debugger.program:
        await agent.edit_prompt_file(screen)
        return
    used = [span for use in state.source_uses for span in use.spans]
    if spans := [span for span in used if span.place == "prompt" or span.form == "instructions"]:
        await sources.edit_one_of(screen, spans)
    elif screen.debugger.program:
        raise InputError("The program's prompt can be edited while a request to the model is held and in view.")
    else:  # it is used once the run goes on with the folder's agent
        await agent.edit_prompt_file(screen)


def shorten(screen: MainScreen) -> None:
    fork_shortened(screen, screen.state.branch)


def fork_shortened(screen: MainScreen, branch: Branch) -> Branch:
    forked = screen.debugger.shorten(branch=branch)
    screen.tell("The oldest results are sent shortened on this branch. The session keeps them whole.")
    return forked


def prepare_for_edit(screen: MainScreen) -> None:
    """Find out whether an edit can be saved before it is typed, and meanwhile load the model that will be sent it."""
    debugger = screen.debugger
    if debugger.session.read_only:  # a transcript is not, so it gets no file yet
        debugger.make_writable()
        screen.state.changed()
    if screen.state.capabilities.uses_agent_folder:
        debugger.preload_model()


async def _edit_and_fork(
    screen: MainScreen, draft: "Draft", fork: Callable[["Draft"], Branch], *, needs_change: bool = True
) -> bool:
    """Let the user edit a draft, and fork with it unless they changed nothing. Returns whether it forked."""
    from workbench.tui.dialogs.editor import edit_until_applied

    prepare_for_edit(screen)
    forked = False

    def apply(edited: "Draft") -> None:
        nonlocal forked
        if needs_change and (edited.text, edited.switched) == (draft.text, draft.switched):
            advice = " An editor with a window must wait, as `code --wait` does." if edited.outside else ""
            screen.tell(f"Nothing was changed.{advice}")
            return
        _show_edit(screen, fork(edited))
        forked = True

    await edit_until_applied(screen.app, draft, apply)
    return forked


def _show_edit(screen: MainScreen, forked: Branch) -> None:
    """Select the edited step, which is the first that its branch has of its own."""
    screen.state.show_step(next(step for step in forked.steps if step.numbered))
    screen.inspector.open(STEP)
    if screen.typing:
        screen.go_to(screen.history)
