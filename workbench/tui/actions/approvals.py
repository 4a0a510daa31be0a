"""The questions that the user answers before something runs: writes, trust requests, and another agent."""

from typing import TYPE_CHECKING

from workbench.debugger import RunResult
from workbench.session.steps import Stop
from workbench.session.tree import Branch
from workbench.tui.actions import edit
from workbench.tui.lines.blocks import BLANK, LineDocument, long_text, paragraph, tinted
from workbench.tui.screen import MainScreen
from workbench.tui.theme import MUTED, TOOL

if TYPE_CHECKING:
    from workbench.agent.trust import TrustRequest
    from workbench.debugger.choices import StepMode

_ABOUT_A_WRITE = ("approval", "may_have_run")
_ABOUT_TRUST = ("mcp_consent", "trust")


async def ask_about_stop(screen: MainScreen, result: RunResult, mode: "StepMode") -> Branch | None:
    """Ask the question that a run has stopped with, if any. Returns the branch to go on with, or None to stay."""
    stop, branch = result.stop, result.branch
    if stop is None or stop.reason not in (*_ABOUT_A_WRITE, *_ABOUT_TRUST, "prompt_too_long"):
        return None
    if (screen.typing and screen.box.text) or not screen.is_active:  # a key meant for something else must not answer
        screen.tell("The agent is waiting for your answer. Leave the box and press c to see the question.")
        return None

    if stop.reason in _ABOUT_A_WRITE:
        go_on = await _ask_about_write(screen, branch, stop, mode)
    elif stop.reason in _ABOUT_TRUST:
        go_on = await ask_trust_requests(screen)
    else:
        return await _offer_to_shorten(screen, branch, stop)
    return branch if go_on else None


async def _ask_about_write(screen: MainScreen, branch: Branch, stop: Stop, mode: "StepMode") -> bool:
    """Ask whether the waiting write may run. Returns whether the run goes on."""
    from workbench.tui.dialogs.approval import ALWAYS, BY_HAND, DENY, ONCE, approval_dialog
    from workbench.tui.dialogs.prompt import TextPrompt

    debugger = screen.debugger
    call = debugger.waiting_call(branch=branch)
    answer = await screen.ask(approval_dialog(debugger.session, call, stop, branch.history.agent_in(call.scope)))
    if answer in (ONCE, ALWAYS):
        debugger.approve(branch=branch, always=answer == ALWAYS)
        return True
    if answer == DENY:
        reason: str | None = ""
        if stop.reason == "approval":
            about = [[paragraph(("The model is told that you denied the call, and this reason.", MUTED))]]
            reason = await screen.ask(TextPrompt(f"Deny {call.name}", str, help=about))
        if reason is None:
            return False
        debugger.deny(reason, branch=branch)
        return mode == "end"  # someone who steps has had their step
    if answer == BY_HAND:
        screen.go_to(screen.history)
        await edit.edit(screen)
    return False


async def _offer_to_shorten(screen: MainScreen, branch: Branch, stop: Stop) -> Branch | None:
    from workbench.tui.dialogs.base import ChoiceDialog

    options = [("s", "Fork with the oldest results shortened, and ask again")]
    if await screen.ask(ChoiceDialog("The prompt is too long", [long_text(stop.message)], options, interrupts=True)):
        return edit.fork_shortened(screen, branch)
    return None


async def ask_trust_requests(screen: MainScreen, *, needs_tools: bool = True) -> bool:
    """Ask about each thing that the folder wants to be trusted with. Returns False if the user puts one off."""
    while True:
        requests = screen.debugger.trust_requests  # an answer can bring up further ones
        if not needs_tools:
            requests = [request for request in requests if request.stop_reason != "mcp_consent"]
        if not requests:
            return True
        if not await _ask_trust_request(screen, requests[0]):
            return False


async def _ask_trust_request(screen: MainScreen, request: "TrustRequest") -> bool:
    from workbench.tui.dialogs.base import ChoiceDialog

    body: LineDocument = [[paragraph(request.explanation), BLANK], tinted(request.subject, TOOL)]
    options = [("y", "Allow it, now and from now on in this folder"), ("d", request.if_declined)]
    answer = await screen.ask(ChoiceDialog(request.question, body, options, interrupts=True))
    if answer is None:
        return False
    await screen.debugger.answer_trust_request(request, agree=answer == "y")
    return True


async def confirm_agent(screen: MainScreen) -> bool:
    """Ask, once for each session, before it goes on with an agent that it was not recorded with."""
    from workbench.tui.dialogs.base import ChoiceDialog

    state = screen.state
    warning = state.agent_warning
    if not warning:
        return True
    answer = await screen.ask(ChoiceDialog("Go on with this agent?", [[paragraph(warning)]], [("y", "Go on")]))
    state.other_agent_accepted = answer is not None
    return state.other_agent_accepted


async def prepare_rerun(screen: MainScreen, *, runs_tools: bool = False) -> bool:
    """Get ready to rerun the branch in view. Another program's needs neither the folder's agent nor its tools."""
    branch = screen.state.branch
    if runs_tools or not screen.debugger.reruns_program(branch=branch):
        return await confirm_agent(screen) and await prepare_experiment(screen)
    if not await ask_trust_requests(screen, needs_tools=False):
        return False
    await screen.debugger.prepare_experiment(rerun_of=branch)
    return True


async def prepare_experiment(screen: MainScreen) -> bool:
    """Load today's tools and settle the trust requests, since an experiment can ask nothing once it runs."""
    if not await ask_trust_requests(screen, needs_tools=False):
        return False
    await screen.debugger.prepare_experiment()
    return await ask_trust_requests(screen)  # loading the tools brings up the MCP servers
