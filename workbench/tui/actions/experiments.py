"""Asking the model many times: samples and why."""

import shlex
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.session.steps import Reply
from workbench.tui.actions import agent, approvals, branches, checks, fix
from workbench.tui.actions.findings import run_and_show, show_findings
from workbench.tui.screen import MainScreen

if TYPE_CHECKING:
    from workbench.debugger.findings import Piece, Sample, Sampling, Why

_AUTO = "auto"


async def last_findings(screen: MainScreen) -> None:
    if not screen.state.last_findings:
        raise InputError("There are no findings yet. s takes samples, and W asks why.")
    await screen.state.last_findings()


def _require_reply(screen: MainScreen) -> None:
    if not screen.state.timeline.history.replies:
        raise InputError("The model has not replied on this branch yet.")


async def samples(screen: MainScreen) -> None:
    from workbench.tui.dialogs.form import Form, FormField, budget_field, parse_count, parse_step_number
    from workbench.tui.reports.samples import samples_plan

    state, debugger = screen.state, screen.debugger
    branch = state.branch
    _require_reply(screen)
    await debugger.preload_prices()
    if not await approvals.prepare_rerun(screen):
        return

    def plan(count: str, query: str, model: str, budget: str, step: str) -> "Sampling":
        start = parse_step_number(step) if step else None
        number = None if count.lower() in (_AUTO, "") else parse_count(count)
        return debugger.plan_samples(
            number, query=query, model=model, start=start, budget=budget or None, branch=branch
        )

    blanks = [
        FormField("runs of each", placeholder="as many as it takes to tell"),
        FormField("count runs that", placeholder="do as this branch did. Or a query: tool:NAME, said:TEXT"),
        FormField("new side's model", placeholder=debugger.model),
        budget_field(),
        FormField("start at step", placeholder="the first that the change affects"),
    ]
    sampling = await screen.ask(Form("Samples: was it luck?", blanks, plan, samples_plan))
    if sampling:
        await run_and_show(
            screen, lambda: debugger.run_samples(sampling, state.on_change), lambda: _show_samples(screen, sampling)
        )


async def _show_samples(screen: MainScreen, sampling: "Sampling") -> None:
    from workbench.tui.dialogs.findings import FollowUp
    from workbench.tui.reports.samples import samples_report

    async def open_group(group: list["Sample"]) -> None:
        if len(group) == 1:
            screen.debugger.switch(group[0].branch)
        elif not await branches.pick_among(screen, "Open a sample", [sample.branch for sample in group]):
            await _show_samples(screen, sampling)

    pin = None
    if screen.state.branch is sampling.recorded:
        pin = FollowUp("T", "keep as a test", lambda: checks.pin(screen))
    await show_findings(screen, "Samples", lambda: samples_report(sampling), "open a sample", open_group, follow_up=pin)


async def why(screen: MainScreen) -> None:
    """Look for the cause of a reply. It asks only the model, so none of the folder's code is loaded."""
    from workbench.debugger.findings import DEFAULT_WHY_BUDGET
    from workbench.tui.dialogs.findings import FollowUp
    from workbench.tui.dialogs.form import Form, FormField, budget_field
    from workbench.tui.reports.why import why_plan, why_report

    state, debugger = screen.state, screen.debugger
    branch, picked = state.branch, state.picked_step
    step = picked if isinstance(picked, Reply) or state.timeline.invocation(picked) else None
    _require_reply(screen)
    await debugger.preload_prices()
    if not await approvals.ask_trust_requests(screen, needs_tools=False):
        return

    def plan(budget: str, query: str, vendor_prompt: str = "") -> "Why":
        with_vendors = vendor_prompt.lower().startswith("y")
        return debugger.plan_why(step, query=query, budget=budget, vendor_prompt=with_vendors, branch=branch)

    blanks = [
        budget_field(DEFAULT_WHY_BUDGET),
        FormField("explain", placeholder="this reply, or tool:NAME. To ask why not: -skill:NAME"),
    ]
    if debugger.session.external:
        blanks.append(FormField("vendor's prompt", placeholder="no; type yes to try that too"))
    search = await screen.ask(Form("Why: what made it do that?", blanks, plan, why_plan))
    if not search:
        return

    async def open_piece(piece: "Piece") -> None:
        if piece.file:
            await agent.open_at(screen, piece.file, search.located(piece).line)
        elif piece.step:
            debugger.switch(branch)
            state.show_step(branch.numbered(piece.step))
        else:
            raise InputError("This piece comes from no file here. The inspector's Request tab has it.")

    async def fix_it() -> None:
        if state.branch is not branch:  # F brings the findings back on any branch
            debugger.switch(branch)
        want = shlex.join(search.behaviour.missing)
        never = "" if want else search.behaviour.query
        await fix.ask_and_fix(screen, search.reply, never=never, want=want)

    async def show() -> None:
        await show_findings(
            screen,
            "Why",
            lambda: why_report(search, finished=not state.busy),
            "open it there",
            open_piece,
            follow_up=FollowUp("X", "fix it", fix_it),
        )

    await run_and_show(screen, lambda: debugger.run_why(search, state.on_change), show)
