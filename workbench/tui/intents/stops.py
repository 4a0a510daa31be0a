"""The stops that are a question to the user."""

from workbench.agent.settings import save_setting
from workbench.analysis.audit import earlier_runs
from workbench.errors import InputError
from workbench.loop.runner import StepMode
from workbench.loop.runtime import AgentRuntime
from workbench.session.steps import Call, Stop
from workbench.session.tree import Session
from workbench.tui.dialogs.base import Choice
from workbench.tui.dialogs.prompt import TextPrompt
from workbench.tui.intents import going
from workbench.tui.lines.blocks import BLANK, Document, Section, data, heading, long_text, paragraph, tinted
from workbench.tui.reports.audit import run_blocks
from workbench.tui.screen import Main
from workbench.tui.tabs.step import as_json
from workbench.tui.theme import BAD, MUTED, TOOL, WARN
from workbench.util.text import counted

_RUNS_SHOWN = 3


async def settle(main: Main, stop: Stop, mode: StepMode) -> None:
    """Ask what the stop asks, and go on if the answer allows it."""
    question = _QUESTIONS.get(stop.reason)
    if question is None:
        return
    if (main.typing and main.box.text) or not main.is_active:  # a key meant for something else must not answer
        main.tell("The agent is waiting for your answer. Leave the box and press c to see the question.")
        return
    if await question(main, stop, mode):
        going.drive(main, mode)


async def agent_accepted(main: Main) -> bool:
    state = main.state
    if warning := state.agent_warning:
        answer = await main.ask(Choice("Go on with this agent?", [[paragraph(warning)]], [("y", "Go on")]))
        state.other_agent_accepted = bool(answer)
    return not state.agent_warning


async def go_if_accepted(main: Main, mode: StepMode) -> None:
    if await agent_accepted(main):
        going.go(main, mode)


async def tools_ready(main: Main) -> bool:
    """Catch up with today's files ahead of an experiment, which can ask nothing once it runs."""
    await main.state.load_tools()
    refuse_broken(main.state.runtime)
    return not main.state.runtime.trust_requests or await _start_servers(main)


def refuse_broken(runtime: AgentRuntime) -> None:
    if broken := next((problem for problem in runtime.problems if problem.fatal), None):
        raise InputError(f"Mend this first: {broken}")


async def _approval(main: Main, stop: Stop, mode: StepMode) -> bool:
    state, history = main.state, main.state.timeline.history
    invocation = history.batches[stop.scope][stop.index or 0]
    call, consent = invocation.call, state.runtime.consent
    answer = await main.ask(_approval_dialog(state.session, call, stop, history.agent_in(call.scope)))
    match answer:
        case "y":
            consent.allow_once(call)
        case "a":
            consent.allow_always(call, history)
        case "m":
            return await _mark_read_only(main, invocation.spec.name, call.name)
        case "d":
            why = [[paragraph(("The model is told that you denied the call, and this reason.", MUTED))]]
            reason = await main.ask(TextPrompt(f"Deny {call.name}", str, help=why)) if stop.reason == "approval" else ""
            if reason is not None:
                state.runner.deny(call, reason)
            return reason is not None and mode == "end"
        case "e":
            main.go_to(main.history)
            main.action_do("edit")
    return answer in ("y", "a")


async def _mark_read_only(main: Main, agent: str, tool: str) -> bool:
    warning = "From now on it runs unasked, and many times over in reruns, samples and tests."
    question = Choice(
        f"Does {tool} change nothing?", [[paragraph((warning, WARN))]], [("y", "It only reads")], unasked=True
    )
    if sure := bool(await main.ask(question)):
        save_setting(main.state.runtime.agent_named(agent).folder, ("tools", tool, "read_only"), True)
    return sure


def _approval_dialog(session: Session, call: Call, stop: Stop, agent: str) -> Choice:
    name = f"{call.name} of {agent}" if agent else call.name
    doubtful = stop.reason == "may_have_run"
    body: list[Section] = [[paragraph((stop.message, BAD if doubtful else WARN))]]
    body += [[heading("arguments")], data(as_json(call.input))]
    if stop.partial:
        body += [[heading("it had printed" if doubtful else "dry run")], long_text(stop.partial)]
    if runs := earlier_runs(session, call.name):
        body.append([heading("already done in this session", (counted(len(runs), "run"), WARN))])
        same_last = sorted(runs, key=lambda run: run.input == call.input)
        body += [run_blocks(run, same=run.input == call.input) for run in reversed(same_last[-_RUNS_SHOWN:])]
    by_hand = ("e", "Give its result by hand, and run nothing")
    if doubtful:
        options = [
            by_hand,
            ("d", "Tell the model that it was interrupted"),
            ("y", "Run it again, though it may have run"),
        ]
        return Choice(f"{name} may have run", body, options, grave=True, unasked=True)
    options = [
        ("y", "Run it once"),
        ("a", "Always run it, until I quit"),
        ("m", "Mark it read-only in workbench.toml, and run it"),
        ("d", "Deny it, with a reason for the model"),
        by_hand,
    ]
    return Choice(f"Run {name}?", body, options, unasked=True)


def ask_again(main: Main) -> None:
    main.state.runtime.consent.revoke_always()
    main.state.changed()
    main.tell("Each write asks again.")


async def _server_consent(main: Main, stop: Stop, mode: StepMode) -> bool:
    return await _start_servers(main)


async def _start_servers(main: Main) -> bool:
    runtime = main.state.runtime
    for request in runtime.trust_requests:
        body: Document = [[paragraph(request.explanation), BLANK], tinted(request.subject, TOOL)]
        options = [("y", "Allow it, now and from now on in this folder"), ("d", request.if_declined)]
        answer = await main.ask(Choice(request.question, body, options, unasked=True))
        if answer is None:
            return False
        runtime.answer_trust_request(request, agree=answer == "y")
    await main.state.reload(force=True)
    return True


async def _too_long(main: Main, stop: Stop, mode: StepMode) -> bool:
    options = [("s", "Fork with the oldest results shortened, and ask again")]
    answer = await main.ask(Choice("The prompt is too long", [long_text(stop.message)], options, unasked=True))
    if answer:
        going.shorten(main)
    return bool(answer)


_QUESTIONS = {
    "approval": _approval,
    "may_have_run": _approval,
    "mcp_consent": _server_consent,
    "trust": _server_consent,
    "prompt_too_long": _too_long,
}
