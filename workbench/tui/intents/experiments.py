"""Asking the model many times: samples and why."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from workbench.errors import InputError
from workbench.lab import DEFAULT_WHY_BUDGET
from workbench.lab.budget import Budget
from workbench.lab.pieces import Piece
from workbench.lab.samples import Sample, Sampling
from workbench.lab.why import Why, reply_to_explain
from workbench.models.gateway import missing_credentials
from workbench.session.query import Query
from workbench.session.spend import has_price
from workbench.session.steps import Reply
from workbench.tui.desk import Desk
from workbench.tui.dialogs.findings import PIN, Findings, Report
from workbench.tui.dialogs.form import Blank, Form, count_of
from workbench.tui.intents import agent, finding, stops
from workbench.tui.intents.rerunning import BUDGET_HELP
from workbench.tui.lines.blocks import paragraph
from workbench.tui.look import MUTED
from workbench.tui.reports.help import QUERY_HELP
from workbench.tui.reports.samples import samples_plan, samples_report
from workbench.tui.reports.why import why_plan, why_report
from workbench.tui.screen import Main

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
    dialog = Findings(title, main.desk, report, verb, pins=pins)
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
    running = main.desk.work(experiment)
    main.start(lambda: running)  # so that a failure is told
    main.desk.last_findings = findings
    await findings()


async def again(main: Main) -> None:
    if not main.desk.last_findings:
        raise InputError("There are no findings yet. s takes samples, and W asks why.")
    await main.desk.last_findings()


async def _require_reply(desk: Desk) -> None:
    if not desk.timeline.trail.replies:
        raise InputError("The model has not replied on this branch yet.")
    await asyncio.to_thread(has_price, desk.bench.model)  # the estimate needs prices, which are slow to load


async def samples(main: Main) -> None:
    desk, start = main.desk, main.desk.picked_step
    await _require_reply(desk)
    if not await stops.agent_accepted(main) or not await stops.tools_ready(main):
        return

    def plan(count: str, query: str, model: str) -> Sampling:
        if model and (missing := missing_credentials(model, desk.bench.agent.environment)):
            raise InputError(missing)
        with desk.trying_model(model):
            return Sampling(desk.session, desk.bench, start, count_of(count), Query.parse(query) if query else None)

    blanks = [
        Blank("samples a side", _SAMPLES),
        Blank("count a query", placeholder="optional: without one, doing as this branch did"),
        Blank("new side's model", placeholder=desk.bench.model),
    ]
    if not (sampling := await main.ask(Form("Samples: was it luck?", blanks, plan, samples_plan, QUERY_HELP))):
        return

    async def take() -> None:
        try:
            await sampling.run(lambda _: desk.on_change())
        finally:
            desk.session.flush(sync=True)

    async def open_group(group: list[Sample]) -> None:
        if len(group) == 1:
            desk.session.switch(group[0].branch)
        elif not await finding.pick_branch(main, "Open a sample", [sample.branch for sample in group]):
            await findings()

    async def findings() -> None:
        pins = desk.session.branch is sampling.recorded
        await show(main, "Samples", lambda: samples_report(sampling), "open a sample", open_group, pins=pins)

    desk.make_writable()
    await conduct(main, take, findings)


async def why(main: Main) -> None:
    desk, picked = main.desk, main.desk.picked_step
    await _require_reply(desk)
    if exchange := desk.timeline.exchange(picked):
        picked = exchange.call.reply

    def plan(budget: str, words: str) -> Why:
        query = Query.parse(words) if words else None
        reply = picked if isinstance(picked, Reply) else reply_to_explain(desk.session, query)
        return Why(desk.session, desk.bench, reply, Budget.parse(budget), query)

    blanks = [Blank("budget", DEFAULT_WHY_BUDGET), Blank("explain a query", placeholder="optional")]
    help = [[paragraph((BUDGET_HELP, MUTED))], *QUERY_HELP]
    if not (asked := await main.ask(Form("Why: what made it do that?", blanks, plan, why_plan, help))):
        return
    branch = desk.session.branch

    async def open_piece(piece: Piece) -> None:
        if piece.file:
            await agent.open_at(main, piece.file, piece.line)
        elif piece.step:
            desk.session.switch(branch)
            desk.show_step(desk.session.numbered(piece.step))
        else:
            raise InputError("This piece comes from no file here. The inspector's Request tab has it.")

    async def findings() -> None:
        await show(main, "Why", lambda: why_report(asked, finished=not desk.busy), "open it there", open_piece)

    await conduct(main, lambda: asked.run(desk.on_change), findings)
