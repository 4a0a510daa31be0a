"""Running `why` with a progress bar, and printing what it found."""

import asyncio
import shlex
from contextlib import suppress

from workbench.cli.headless import OutageNotices
from workbench.cli.output import emit_json, progress, say, show
from workbench.debugger import Debugger
from workbench.debugger.findings import Piece, Why, why_wording
from workbench.util.editor import open_in_editor
from workbench.util.json_fields import Json
from workbench.util.text import counted, one_line

_QUOTED_CHARS = 400


async def run_why(debugger: Debugger, why: Why, same_run: list[str], *, in_editor: bool, as_json: bool) -> int:
    """Search for the cause, print it, and return the exit status. Ctrl+C keeps what has been found.

    `same_run` has the arguments that lead `fix` to this session, folder, branch, step and model.
    """
    say(
        f"Step {why.reply.number} has {counted(len(why.pieces), 'piece')}, on {why.model}. Budget: {why.budget}. "
        f"Estimated cost: {why_wording.cost_in_words(why)}."
    )
    debugger.observer = OutageNotices()
    with suppress(asyncio.CancelledError), progress(why.expected_calls, "Sampling") as advance:
        await debugger.run_why(why, advance)

    options = why_wording.fix_options(why)
    fix_command = f"workbench fix {shlex.join(same_run)} {options}" if options else None
    if as_json:
        emit_json(_why_json(why) | {"fix": fix_command})
    else:
        _show_findings(why)
        if fix_command:
            show(f"To change it: {fix_command}")
    spent = why.budget.spent
    say(f"{counted(spent.model_calls, 'model call')} · cost {spent.dollars}", dim=True)
    in_files = [piece for piece in why.causes if piece.file]
    if in_editor and in_files:
        await open_in_editor(debugger.folder, in_files[0].file, in_files[0].line)
    return 1 if why.finding == "inconclusive" else 0


def _show_findings(why: Why) -> None:
    show(f"At step {why.reply.number} the model {why.behaviour.description}.\n")
    show(why.verdict, bold=True)
    for piece in why.causes:
        show(f"  {piece.place or piece.title} │ {one_line(piece.text, _QUOTED_CHARS)}", fg="yellow")
    show()
    for remark in why_wording.remarks_on(why):
        show(remark)
    show(f"Not tried: {'; '.join(why_wording.not_tried(why))}.")


def _why_json(why: Why) -> Json:
    probabilities = why.probabilities()
    causes = [
        _piece_json(piece) | {"without": cause.without, "stands_out": True, "group": group}
        for group, cause in enumerate(why.proven, 1)
        for piece in cause.pieces
    ]
    blamed = {number for cure in why.search.causes for number in cure}
    pieces = []
    for number in sorted(range(len(why.pieces)), key=lambda n: (n not in blamed, -probabilities.get(n, 0))):
        piece = why.located(why.pieces[number]) if number in probabilities else why.pieces[number]
        found = {"without": why.rate_without(number), "stands_out": number in blamed}
        pieces.append(_piece_json(piece) | found | {"probability": round(probabilities.get(number, 0), 3)})
    return {
        "finding": why.finding,
        "causes": causes,
        "verdict": why.verdict,
        "instead": why_wording.instead_of(why) or None,
        "won": why_wording.what_won(why) or None,
        "prerequisites": [each._asdict() for each in why.split.prerequisites],
        "not_tried": why_wording.not_tried(why),
        "stopped": why.experiment.stopped or None,
        "model_calls": why.budget.spent.model_calls,
        "step": why.reply.number,
        "decision": why.behaviour.description,
        "baseline": why.baseline,
        "cause": causes[0] if causes else None,
        "pieces": pieces,
    }


def _piece_json(piece: Piece) -> Json:
    where = {"file": piece.file or None, "line": piece.line if piece.file else None, "step": piece.step or None}
    return {"title": piece.title, **where, "text": piece.text}
