"""Running a fix while telling how it goes, and printing what came of it."""

import asyncio
from contextlib import suppress

from workbench.cli.headless import OutageNotices
from workbench.cli.output import emit_json, say, show
from workbench.debugger import Debugger
from workbench.debugger.fix_findings import Fix, FixAttempt, SampledSide
from workbench.errors import WorkbenchError
from workbench.util.json_fields import Json
from workbench.util.text import counted

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


async def run_fix(debugger: Debugger, fix: Fix, *, apply: bool, as_json: bool) -> int:
    """Return the exit status. Ctrl+C keeps what has been found, and applies nothing."""
    for sentence in fix.plan:
        say(sentence)
    debugger.observer = OutageNotices()
    narrator = _FixNarrator(fix)
    is_finished = False
    with suppress(asyncio.CancelledError):
        await debugger.run_fix(fix, narrator.catch_up)
        is_finished = True
    narrator.catch_up()

    refusal = ""
    if apply and fix.proven and is_finished:
        try:
            await debugger.apply_fix(fix)
        except WorkbenchError as error:  # the diff has been paid for, so it is still shown
            refusal = str(error)
    elif apply and fix.proven:
        refusal = "It was cancelled, so nothing was written."

    if as_json:
        emit_json(_fix_json(debugger, fix, refusal))
    else:
        _show_fix(debugger, fix, apply=apply)
    if refusal:
        say(f"Error: {refusal}", fg="red")
    say(f"{counted(fix.spend.model_calls, 'model call')} · cost {fix.spend.dollars}", dim=True)
    return 0 if fix.proven and not refusal else 1


class _FixNarrator:
    """Says each stage as it begins, and each attempt as it ends."""

    def __init__(self, fix: Fix) -> None:
        self._fix = fix
        self._activity = ""
        self._attempts_told = 0

    def catch_up(self) -> None:
        fix = self._fix
        for attempt in fix.attempts[self._attempts_told :]:
            if attempt.status != "trying" or not fix.activity:
                self._attempts_told += 1
                say(f"Edit {attempt.number}: {attempt.outcome}")
        if fix.activity and fix.activity != self._activity:
            self._activity = fix.activity
            say(f"{fix.activity}…", dim=True)


def _show_fix(debugger: Debugger, fix: Fix, *, apply: bool) -> None:
    shown = fix.proven or fix.promising
    if shown and shown.side:
        show()
        for line in shown.candidate.diff():
            show(line, fg=_DIFF_COLOURS.get(line[:1]))
        show(f"\nBefore: {fix.before.behaviour(bad=True, beside=shown.side)}")
        show(f"Now:    {shown.side.behaviour(bad=False, beside=fix.before)}")
    show(f"\n{fix.verdict}", bold=True)
    for note in fix.notes:
        show(note)
    if fix.proven and fix.test_file:
        show(
            f"Wrote {', '.join(fix.proven.candidate.after)} and {fix.test_file.relative_to(debugger.folder)}.",
            fg="green",
        )
    elif fix.proven and not apply:
        show("Nothing was written. With --apply, fix saves the edit that it proves, and the test.")


def _fix_json(debugger: Debugger, fix: Fix, refusal: str) -> Json:
    proven = fix.proven
    return {
        "finding": fix.finding,
        "verdict": fix.verdict,
        "edits": _edits_json(proven) if proven else [],
        "diff": "".join(f"{line}\n" for line in proven.candidate.diff()) if proven else "",
        "before": _side_json(fix.before, bad=True),
        "after": _side_json(proven.side, bad=False) if proven and proven.side else None,
        "applied": fix.test_file is not None,
        "test": fix.test_file.relative_to(debugger.folder).as_posix() if fix.test_file else None,
        "error": refusal or None,
        "goal": {fix.goal.kind: fix.goal.text},
        "step": fix.start.number,
        "attempts": [_attempt_json(attempt) for attempt in fix.attempts],
        "notes": fix.notes,
        "stopped": fix.experiment.stopped or None,
        "model_calls": fix.spend.model_calls,
        "cost": None if fix.spend.unpriced else fix.spend.cost,
    }


def _edits_json(attempt: FixAttempt) -> list[Json]:
    return [{"file": edit.file, "old": edit.old, "new": edit.new} for edit in attempt.candidate.edits]


def _side_json(side: SampledSide, *, bad: bool) -> Json:
    rate = side.rate
    return {
        "wrong": rate.hits,
        "total": rate.total,
        "unjudged": len(side.tally.unjudged),
        "does": side.behaviour(bad=bad),
    }


def _attempt_json(attempt: FixAttempt) -> Json:
    return {
        "status": attempt.status,
        "outcome": attempt.outcome,
        "edits": _edits_json(attempt),
        "proposed": attempt.candidate.proposed,
        "broken_tests": attempt.broken_tests,
    }
