"""Running the lab's experiments with a progress bar, and telling what they found."""

import asyncio
from contextlib import suppress

from workbench.agent.watch import saves
from workbench.analysis.diff import diff
from workbench.cli.comparison import show_diff
from workbench.cli.narration import outcome
from workbench.cli.output import emit_json, progress, say, show, show_table
from workbench.lab.budget import Budget
from workbench.lab.rerun import AnswerSource, fork_to_rerun, starting_step
from workbench.lab.samples import Sampling, Side
from workbench.lab.watch import run_within
from workbench.lab.why import Trial, Why
from workbench.loop.runner import Runner
from workbench.session.spend import dollars
from workbench.session.steps import Step
from workbench.util.editor import open_in_editor
from workbench.util.json_fields import Json

SHOWN_PIECES = 10


async def sample(sampling: Sampling, *, as_json: bool) -> int:
    models = " and ".join(dict.fromkeys(side.model for side in sampling.sides))
    cost = dollars(sampling.estimated_cost())
    say(f"{sampling.count} samples a side from step {sampling.start.number}, on {models}. Estimated cost: {cost}.")
    say(sampling.changes)
    with suppress(asyncio.CancelledError), progress(2 * sampling.count, "Sampling") as advance:
        await sampling.run(lambda _: advance())
    session = sampling.session
    session.flush(sync=True)
    number = {branch: n for n, branch in enumerate(session.branches, 1)}
    outcomes = [
        {"outcome": text, "old": len(old), "new": len(new), "branches": [number[each.branch] for each in old + new]}
        for text, old, new in sampling.outcomes()
    ]
    if as_json:
        sides = {side.label: _side_json(side) for side in sampling.sides}
        found = {"query": sampling.question, **sides, "verdict": sampling.verdict, "outcomes": outcomes}
        emit_json(outcome(session) | {"samples": found})
    else:
        rows = [[len(old), len(new), number[(new or old)[0].branch], text] for text, old, new in sampling.outcomes()]
        show_table(["Old", "New", "Branch", "What the agent did"], rows)
        show(f"\n{sampling.headline}", bold=True)
        show(sampling.verdict)
    for side in sampling.sides:
        if side.errors:
            say(f"{len(side.errors)} {side.label} samples met an API error and are not counted: {side.errors[0].error}")
    say(f"{sampling.spend.model_calls} model calls · cost {sampling.spend.dollars} · {session.file}", dim=True)
    return 0 if all(side.rate.total for side in sampling.sides) else 1


def _side_json(side: Side) -> Json:
    rate = side.rate
    return {
        "model": side.model,
        "hits": rate.hits,
        "total": rate.total,
        "interval": rate.interval,
        "errors": len(side.errors),
    }


async def watch(runner: Runner, budget: Budget, start: Step | None, tools: AnswerSource, model: AnswerSource) -> None:
    say(f"Watching {runner.runtime.folder}, with a budget of {budget}. Ctrl+C ends it.")
    async for _ in saves(runner.runtime.folder):
        await runner.runtime.refresh()
        if broken := [problem for problem in runner.runtime.problems if problem.fatal]:
            say(f"Not rerun: {broken[0]}", fg="yellow")
            continue
        before = runner.session.branch
        first = start or starting_step(runner.session, before, runner.policy)
        runner.branch = fork_to_rerun(runner.session, before, first, tools=tools, model=model, label="watch")
        stop = await run_within(runner, budget)
        show_diff(diff(before.history, runner.session.branch.history), write=say)
        if stop:
            say(stop.message, fg="yellow")
        if reason := budget.used_up():
            return say(reason, fg="yellow")
        say("Waiting for a save.", dim=True)
    return None


async def explain(why: Why, in_editor: bool, as_json: bool) -> int:
    cost = dollars(why.estimated_cost())
    say(f"Step {why.reply.number} has {len(why.trials)} pieces. Budget: {why.budget}. Estimated cost: {cost}.")
    with suppress(asyncio.CancelledError), progress(why.expected_calls, "Sampling") as advance:
        await why.run(advance)
    cause, spent = why.cause, why.budget.spent
    piece = why.located(cause.piece) if cause and cause.piece else None
    if as_json:
        emit_json(
            {
                "step": why.reply.number,
                "decision": why.decision.description,
                "baseline": why.baseline.rate,
                "cause": _trial_json(why, cause) if cause else None,
                "pieces": [_trial_json(why, trial) for trial in why.ranking],
                "verdict": why.verdict,
                "model_calls": spent.model_calls,
            }
        )
    else:
        show(f"The model {why.decision.description}: {why.baseline.rate} with nothing removed.\n")
        ranked = [(trial, why.located(trial.piece)) for trial in why.ranking[:SHOWN_PIECES] if trial.piece]
        show_table(
            ["", "Without", "Piece", "Where"], [["▶" * t.stands_out, t.rate, p.title, p.place] for t, p in ranked]
        )
        show(f"\n{why.verdict}", bold=True)
        if piece:
            show("\n".join(f"  │ {line}" for line in piece.text.splitlines()[:20]))
    say(f"{spent.model_calls} model calls · cost {spent.dollars}", dim=True)
    if in_editor and piece and piece.file:
        await open_in_editor(why.runtime.folder, piece.file, piece.line)
    return 0


def _trial_json(why: Why, trial: Trial) -> Json:
    assert trial.piece
    piece = why.located(trial.piece)
    where = {"file": piece.file or None, "line": piece.line if piece.file else None, "step": piece.step or None}
    return {"title": piece.title, **where, "text": piece.text, "without": trial.rate, "stands_out": trial.stands_out}
