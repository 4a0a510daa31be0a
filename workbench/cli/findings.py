"""Running the lab's experiments with a progress bar, and printing what they found."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress

from workbench.cli.diff_output import show_diff
from workbench.cli.headless import OutageNotices
from workbench.cli.narration import run_json
from workbench.cli.output import emit_json, progress, say, show, show_table
from workbench.debugger import Debugger
from workbench.debugger.findings import Budget, Sampling, SamplingSide
from workbench.debugger.running import WatchRound
from workbench.util.json_fields import Json
from workbench.util.text import counted


async def run_samples(debugger: Debugger, sampling: Sampling, *, as_json: bool) -> int:
    """Take the samples, print them, and return the exit status. Ctrl+C keeps those that have finished."""
    models = " and ".join(dict.fromkeys(side.model for side in sampling.sides))
    amount = f"{sampling.count} samples a side" if sampling.count else "Samples until it can tell,"
    say(f"{amount} from step {sampling.start.number}, on {models}. Estimated cost: {sampling.cost_in_words}.")
    debugger.observer = OutageNotices()
    say(sampling.changes)
    with suppress(asyncio.CancelledError), progress(2 * sampling.most, "Sampling") as advance:
        await debugger.run_samples(sampling, advance)

    numbers = {branch: number for number, branch in enumerate(debugger.session.branches, 1)}
    if as_json:
        outcomes = [
            {"outcome": text, "old": len(old), "new": len(new), "branches": [numbers[s.branch] for s in old + new]}
            for text, old, new in sampling.outcomes()
        ]
        sides = {side.label: _side_json(side) for side in sampling.sides}
        found: Json = {"query": sampling.question, **sides, "verdict": sampling.verdict, "outcomes": outcomes}
        found |= {
            "inconclusive": bool(sampling.inconclusive),
            "stopped": sampling.experiment.stopped or None,
            "model_calls": sampling.spend.model_calls,
        }
        emit_json(run_json(debugger, debugger.result(branch=sampling.recorded)) | {"samples": found})
    else:
        rows = [[len(old), len(new), numbers[(new or old)[0].branch], text] for text, old, new in sampling.outcomes()]
        show_table(["Old", "New", "Branch", "What the agent did"], rows)
        show(f"\n{sampling.headline}", bold=True)
        show(sampling.verdict)
    for side in sampling.sides:
        if side.errors:
            error = side.errors[0].error
            cause = "." if error in sampling.verdict else f": {error}"
            say(f"Not counted: {counted(len(side.errors), f'{side.label} sample')} that met an API error{cause}")
    model_calls = counted(sampling.spend.model_calls, "model call")
    say(f"{model_calls} · cost {sampling.spend.dollars} · {debugger.file}", dim=True)
    return 1 if sampling.inconclusive else 0


def _side_json(side: SamplingSide) -> Json:
    rate = side.rate
    return {
        "model": side.model,
        "hits": rate.hits,
        "total": rate.total,
        "interval": rate.interval,
        "errors": len(side.errors),
        "unjudged": len(side.tally.unjudged),
        "answers": dict(Counter(side.answers).most_common()),
    }


async def follow_watch(debugger: Debugger, budget: Budget, rounds: AsyncIterator[WatchRound]) -> None:
    """Print how each rerun of a watch differs from the one before."""
    say(f"Watching {debugger.folder}, with a budget of {budget}. Ctrl+C ends it.")
    async for finished in rounds:
        if finished.diff:
            show_diff(finished.diff, write=say)
        if finished.result and finished.result.stop:
            say(finished.result.stop.message, fg="yellow")
        used_up = budget.used_up()
        if used_up:
            say(used_up, fg="yellow")
        elif finished.skipped:
            say(f"Not rerun: {finished.skipped}", fg="yellow")
        else:
            say("Waiting for a save.", dim=True)
