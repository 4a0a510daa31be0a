"""The stops that are a question to the user."""

from workbench.agent.files import MCP_FILE
from workbench.agent.mcp_config import trust
from workbench.agent.settings import save_setting
from workbench.errors import InputError
from workbench.loop.bench import MCP_CONSENT, Bench
from workbench.loop.runner import APPROVAL, MAY_HAVE_RUN, Reach
from workbench.models.protocol import PROMPT_TOO_LONG
from workbench.session.audit import earlier_runs
from workbench.session.steps import Call, Stop
from workbench.session.tree import Session
from workbench.tui.dialogs.base import Choice
from workbench.tui.dialogs.prompt import Prompt
from workbench.tui.intents import going
from workbench.tui.labels import counted
from workbench.tui.lines.blocks import BLANK, Document, Section, data, heading, long_text, paragraph, tinted
from workbench.tui.look import BAD, MUTED, TOOL, WARN
from workbench.tui.reports.audit import run_blocks
from workbench.tui.screen import Main
from workbench.tui.tabs.step import as_json

_RUNS_SHOWN = 3


async def settle(main: Main, stop: Stop, reach: Reach) -> None:
    """Ask what the stop asks, and go on if the answer allows it."""
    question = _QUESTIONS.get(stop.reason)
    if question is None:
        return
    if (main.typing and main.box.text) or not main.is_active:  # a key meant for something else must not answer
        main.tell("The agent is waiting for your answer. Leave the box and press c to see the question.")
        return
    if await question(main, stop, reach):
        going.drive(main, reach)


async def agent_accepted(main: Main) -> bool:
    desk = main.desk
    if warning := desk.agent_warning:
        answer = await main.ask(Choice("Go on with this agent?", [[paragraph(warning)]], [("y", "Go on")]))
        desk.other_agent_accepted = bool(answer)
    return not desk.agent_warning


async def go_if_accepted(main: Main, reach: Reach) -> None:
    if await agent_accepted(main):
        going.go(main, reach)


async def tools_ready(main: Main) -> bool:
    """Catch up with today's files ahead of an experiment, which can ask nothing once it runs."""
    await main.desk.load_tools()
    refuse_broken(main.desk.bench)
    return not main.desk.bench.servers_awaiting_consent or await _start_servers(main)


def refuse_broken(bench: Bench) -> None:
    if broken := next((problem for problem in bench.problems if problem.fatal), None):
        raise InputError(f"Mend this first: {broken}")


async def _approval(main: Main, stop: Stop, reach: Reach) -> bool:
    desk, trail = main.desk, main.desk.timeline.trail
    exchange = trail.batches[stop.scope][stop.index or 0]
    call, consent = exchange.call, desk.bench.consent
    answer = await main.ask(_approval_dialog(desk.session, call, stop, trail.agent_in(call.scope)))
    match answer:
        case "y":
            consent.allow_once(call)
        case "a":
            consent.allow_always(call, trail)
        case "m":
            return await _mark_read_only(main, exchange.blueprint.name, call.name)
        case "d":
            why = [[paragraph(("The model is told that you denied the call, and this reason.", MUTED))]]
            reason = await main.ask(Prompt(f"Deny {call.name}", str, help=why)) if stop.reason == APPROVAL else ""
            if reason is not None:
                desk.runner.deny(call, reason)
            return reason is not None and reach == "end"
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
        save_setting(main.desk.bench.agent_named(agent).folder, ("tools", tool, "read_only"), True)
    return sure


def _approval_dialog(session: Session, call: Call, stop: Stop, agent: str) -> Choice:
    name = f"{call.name} of {agent}" if agent else call.name
    doubtful = stop.reason == MAY_HAVE_RUN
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
    main.desk.bench.consent.revoke_always()
    main.desk.changed()
    main.tell("Each write asks again.")


async def _server_consent(main: Main, stop: Stop, reach: Reach) -> bool:
    return await _start_servers(main)


async def _start_servers(main: Main) -> bool:
    bench = main.desk.bench
    for agent, name, server in bench.servers_awaiting_consent:
        body: Document = [
            [paragraph(f"{agent.place}{MCP_FILE} names a server that would run with your rights:"), BLANK],
            tinted(str(server), TOOL),
        ]
        options = [("y", "Start it, now and from now on in this folder"), ("d", "Go on without it")]
        answer = await main.ask(Choice(f"Start the MCP server {name}?", body, options, unasked=True))
        if answer is None:
            return False
        if answer == "y":
            trust(agent.folder, server)
        else:
            bench.declined_servers.add(name)
    await main.desk.reload(force=True)
    return True


async def _too_long(main: Main, stop: Stop, reach: Reach) -> bool:
    options = [("s", "Fork with the oldest results shortened, and ask again")]
    answer = await main.ask(Choice("The prompt is too long", [long_text(stop.message)], options, unasked=True))
    if answer:
        going.shorten(main)
    return bool(answer)


_QUESTIONS = {APPROVAL: _approval, MAY_HAVE_RUN: _approval, MCP_CONSENT: _server_consent, PROMPT_TOO_LONG: _too_long}
