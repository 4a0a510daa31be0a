"""Fixing the run in view: one sentence, a proof, and a key that applies it."""

from functools import partial
from typing import TYPE_CHECKING

from workbench.analysis.query import word_for
from workbench.errors import InputError
from workbench.providers.backend import OFFLINE
from workbench.session.steps import Step
from workbench.session.tree import Branch
from workbench.tui.actions import approvals
from workbench.tui.actions.findings import run_and_show
from workbench.tui.screen import MainScreen
from workbench.tui.view_state import ViewState

if TYPE_CHECKING:
    from workbench.debugger.fix_findings import Fix


async def fix(screen: MainScreen) -> None:
    await ask_and_fix(screen, screen.state.picked_step)


async def ask_and_fix(screen: MainScreen, step: Step | None, *, never: str = "", want: str = "") -> None:
    """Show the form, with these queries filled in, and run the fix from `step`."""
    from workbench.debugger.fixing import DEFAULT_FIX_BUDGET
    from workbench.tui.dialogs.form import Form, FormField, budget_field
    from workbench.tui.reports.fix import fix_plan

    state, debugger = screen.state, screen.debugger
    branch = state.branch
    if not state.timeline.history.replies:
        raise InputError("The model has not replied on this branch yet.")
    await debugger.preload_prices()
    if not await approvals.prepare_rerun(screen, runs_tools=debugger.fix_runs_tools(branch=branch)):
        return

    def plan(should: str, never: str, want: str, budget: str) -> "Fix | None":
        if not (should or never or want):
            return None
        if should[:1].islower() and "should" not in should.split():  # it continues the field's label
            should = f"It should {should}"
        return debugger.plan_fix(should=should, never=never, want=want, step=step, budget=budget, branch=branch)

    blanks = [
        FormField("it should", placeholder="in a sentence, such as: ask before it refunds"),
        FormField("or never", never, placeholder="a query, such as tool:issue_refund or said:sorry"),
        FormField("or I want", want, placeholder="a query, such as skill:refunds"),
        budget_field(DEFAULT_FIX_BUDGET),
    ]
    form: Form[Fix | None]
    if state.model == OFFLINE:  # it understands no sentence, so a query is begun for it
        begun = never if never or want else _query_for_call(state)
        queries = [FormField("never", begun), *blanks[2:]]
        form = Form("Fix: what should it never do?", queries, partial(plan, ""), fix_plan)
    else:
        form = Form("Fix: what should it have done?", blanks, plan, fix_plan)
    planned = await screen.ask(form)
    if planned:
        await run_and_show(
            screen, lambda: debugger.run_fix(planned, state.on_change), lambda: _show(screen, planned, branch)
        )


def _query_for_call(state: ViewState) -> str:
    """The query for the tool of the selected call or reply, or else for the last one that was called."""
    history, step = state.timeline.history, state.selected_step
    selected = history.by_step.get(step.id) if step else None
    invocations = selected or history.invocations
    return word_for("tool", invocations[-1].call.name) if invocations else ""


async def _show(screen: MainScreen, fix: "Fix", branch: Branch) -> None:
    from workbench.tui.dialogs.fix import FixDialog

    dialog = FixDialog(screen.state, fix)
    screen.repaint_dialog = dialog.update
    try:
        applies = await screen.ask(dialog)
    finally:
        screen.repaint_dialog = lambda: None
    if applies and fix.proven:
        test = await screen.debugger.apply_fix(fix)
        screen.state.note_test_of(branch)
        screen.tell(f"Wrote {', '.join(fix.proven.candidate.after)} and {test.relative_to(screen.debugger.folder)}.")
