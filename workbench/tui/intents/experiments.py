"""Asking the model many times: samples and why."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from workbench.analysis.query import Query
from workbench.errors import InputError
from workbench.lab import DEFAULT_WHY_BUDGET
from workbench.lab.budget import Budget
from workbench.lab.pieces import Piece
from workbench.lab.samples import Sample, Sampling
from workbench.lab.why import Why, reply_to_explain
from workbench.providers.client import missing_credentials
from workbench.providers.prices import has_price
from workbench.session.steps import Reply
from workbench.tui.dialogs.findings import PIN, Findings, Report
from workbench.tui.dialogs.form import Blank, Form, count_of
from workbench.tui.intents import agent, finding, stops
from workbench.tui.intents.rerunning import BUDGET_HELP
from workbench.tui.lines.blocks import paragraph
from workbench.tui.reports.help import QUERY_HELP
from workbench.tui.reports.samples import samples_plan, samples_report
from workbench.tui.reports.why import why_plan, why_report
from workbench.tui.screen import Main
from workbench.tui.theme import MUTED
from workbench.tui.view_state import ViewState

T = TypeVar("T")

_SAMPLES = "10"


async def show(
    main: Main,
    title: str,
    report: Callable[[], Report[T]],
    verb: str,
    open_row: Callable[[T], Awaitable[None]],
    *,
    pins: bool = False,
) -> None:
    """Keep findings on the screen as they change. `verb` says what `open_row` does."""
    dialog = Findings(title, main.state, report, verb, pins=pins)
    main.also_paint = lambda: dialog.update() if dialog.is_mounted else None
    try:
        chosen = await main.ask(dialog)
    finally:
        main.also_paint = lambda: None
    if chosen == PIN:
        main.action_do("pin")
    elif chosen:
        await open_row(chosen)


async def conduct(
    main: Main, experiment: Callable[[], Coroutine[Any, Any, object]], findings: Callable[[], Awaitable[None]]
) -> None:
    running = main.state.work(experiment)
    main.start(lambda: running)  # so that a failure is told
    main.state.last_findings = findings
    await findings()


async def again(main: Main) -> None:
    if not main.state.last_findings:
        raise InputError("There are no findings yet. s takes samples, and W asks why.")
    await main.state.last_findings()


async def _require_reply(state: ViewState) -> None:
    if not state.timeline.history.replies:
        raise InputError("The model has not replied on this branch yet.")
    await asyncio.to_thread(has_price, state.runtime.model)  # the estimate needs prices, which are slow to load


async def samples(main: Main) -> None:
    state, start = main.state, main.state.picked_step
    await _require_reply(state)
    if not await stops.agent_accepted(main) or not await stops.tools_ready(main):
        return

    def plan(count: str, query: str, model: str) -> Sampling:
        if model and (missing := missing_credentials(model, state.runtime.agent.environment)):
            raise InputError(missing)
        with state.trying_model(model):
            return Sampling(
                state.session,
                state.session.branch,
                state.runtime,
                start,
                count_of(count),
                Query.parse(query) if query else None,
            )

    blanks = [
        Blank("samples a side", _SAMPLES),
        Blank("count a query", placeholder="optional: without one, doing as this branch did"),
        Blank("new side's model", placeholder=state.runtime.model),
    ]
    if not (sampling := await main.ask(Form("Samples: was it luck?", blanks, plan, samples_plan, QUERY_HELP))):
        return

    async def take() -> None:
        try:
            await sampling.run(lambda _: state.on_change())
        finally:
            state.session.flush(sync=True)

    async def open_group(group: list[Sample]) -> None:
        if len(group) == 1:
            state.session.switch(group[0].branch)
        elif not await finding.pick_branch(main, "Open a sample", [sample.branch for sample in group]):
            await findings()

    async def findings() -> None:
        pins = state.session.branch is sampling.recorded
        await show(main, "Samples", lambda: samples_report(sampling), "open a sample", open_group, pins=pins)

    state.make_writable()
    await conduct(main, take, findings)


async def why(main: Main) -> None:
    state, picked = main.state, main.state.picked_step
    await _require_reply(state)
    if invocation := state.timeline.invocation(picked):
        picked = invocation.call.reply

    def plan(budget: str, words: str) -> Why:
        query = Query.parse(words) if words else None
        reply = picked if isinstance(picked, Reply) else reply_to_explain(state.session, state.session.branch, query)
        return Why(state.session, state.runtime, reply, Budget.parse(budget), query)

    blanks = [Blank("budget", DEFAULT_WHY_BUDGET), Blank("explain a query", placeholder="optional")]
    help = [[paragraph((BUDGET_HELP, MUTED))], *QUERY_HELP]
    if not (asked := await main.ask(Form("Why: what made it do that?", blanks, plan, why_plan, help))):
        return
    branch = state.session.branch

    async def open_piece(piece: Piece) -> None:
        if piece.file:
            await agent.open_at(main, piece.file, piece.line)
        elif piece.step:
            state.session.switch(branch)
            state.show_step(state.session.branch.numbered(piece.step))
        else:
            raise InputError("This piece comes from no file here. The inspector's Request tab has it.")

    async def findings() -> None:
        await show(main, "Why", lambda: why_report(asked, finished=not state.busy), "open it there", open_piece)

    await conduct(main, lambda: asked.run(state.on_change), findings)
