"""Writing by hand what does not exist yet: the model's turn, a tool call, or a long message."""

from dataclasses import replace

from workbench.session.spec import AgentSpec
from workbench.tui.actions import approvals, edit, run
from workbench.tui.screen import MainScreen
from workbench.tui.tabs.step import as_json
from workbench.util.json_fields import Json

_DESCRIPTION_CHARS = 300


async def write_reply(screen: MainScreen) -> None:
    """Take the model's turn. Giving up on the tool call leads back to the text, so that it is not lost."""
    from workbench.tui.dialogs.editor import Draft, edit_until_applied

    debugger, branch = screen.debugger, screen.state.branch
    edit.prepare_for_edit(screen)
    speaker = debugger.next_speaker(branch=branch)
    drafts = [Draft("Write the model's turn", "", ".md", "No model is asked.", "then call a tool")]
    while await edit_until_applied(screen.app, replace(drafts[-1], outside=False), drafts.append):
        written = drafts[-1]
        calls = []
        if written.switched:
            call = await _write_call_for(screen, speaker)
            if call is None:
                continue
            calls.append(call)
        debugger.write_reply(written.text, calls, branch=branch)
        screen.state.follow()
        return


async def _write_call_for(screen: MainScreen, agent_name: str) -> tuple[str, Json] | None:
    debugger = screen.debugger
    if debugger.program and not await approvals.confirm_agent(screen):
        return None
    await debugger.load_tools()
    return await _write_call(screen, debugger.specs.get(agent_name, debugger.specs[""]))


async def try_tool(screen: MainScreen) -> None:
    debugger, branch = screen.debugger, screen.state.branch
    edit.prepare_for_edit(screen)
    if not await approvals.ask_trust_requests(screen, needs_tools=False):
        return
    await debugger.load_tools()
    call = await _write_call(screen, debugger.specs[""])
    if call:
        name, arguments = call
        screen.go_to(screen.history)
        run.start_run(screen, lambda: debugger.call_tool(name, arguments, branch=branch), "action")


async def _write_call(screen: MainScreen, spec: AgentSpec) -> tuple[str, Json] | None:
    """Ask for one of an agent's tools, and for its arguments."""
    from workbench.toolbox.checks import example_value  # kept out of the first frame
    from workbench.tui.dialogs.editor import Draft, edit_until_applied
    from workbench.tui.dialogs.picker import Picker, PickerOption

    tools = [tool for tool in spec.tools if tool.kind not in ("server", "external")]
    options = [PickerOption(tool, tool.name, "writes" if tool.writes else "read-only") for tool in tools]
    tool = await screen.ask(Picker("Which tool?", options))
    if tool is None:
        return None
    parsed: list[Json] = []
    example = as_json(example_value(tool.schema))
    draft = Draft(f"Arguments of {tool.name}", example, ".json", tool.description[:_DESCRIPTION_CHARS])
    if await edit_until_applied(screen.app, draft, lambda edited: parsed.append(edit.parse_arguments(edited.text))):
        return tool.name, parsed[0]
    return None


async def compose(screen: MainScreen) -> None:
    """Write the message in $EDITOR."""
    from workbench.tui.dialogs.editor import edit_externally

    screen.box.set_text(await edit_externally(screen.app, screen.box.text, ".md"))
    screen.go_to(screen.box)
