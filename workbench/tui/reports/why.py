"""Why: what it would cost, and the pieces of context in order of their effect."""

from workbench.lab.pieces import Piece
from workbench.lab.why import Trial, Why
from workbench.session.spend import dollars
from workbench.tui.dialogs.findings import Report
from workbench.tui.lines.blocks import BLANK, Section, bar, heading, line, paragraph
from workbench.tui.theme import ACCENT, BAD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_BAR_CELLS = 10
_QUOTED_CHARS = 400


def why_plan(why: Why) -> Section:
    return [
        paragraph((f"Estimated cost: {dollars(why.estimated_cost())}", WARN + STRONG)),
        paragraph(f"At step {why.reply.number} the model: ", (why.decision.description, TOOL)),
        paragraph(
            f"It is asked again about {why.expected_calls} times, each time without one of "
            f"{counted(len(why.trials), 'piece')} of its context. No tool runs."
        ),
    ]


def why_report(why: Why, *, finished: bool) -> Report[Piece]:
    spent, cause = why.budget.spent, why.cause
    facts = f"{counted(spent.model_calls, 'model call')} · cost {spent.dollars} · budget {why.budget}"
    summary = [
        paragraph(f"At step {why.reply.number} the model: ", (why.decision.description, TOOL)),
        paragraph(f"With nothing removed it did that {why.baseline.rate} times."),
        BLANK,
        *[paragraph((why.verdict, STRONG))] * finished,
        paragraph((facts, MUTED)),
        heading("how often it still did that, without this piece"),
    ]
    ranking = why.ranking
    trials = [cause, *ranking] if cause and all(cause is not each for each in ranking) else ranking
    pieces = [(trial, why.located(trial.piece) if finished else trial.piece) for trial in trials if trial.piece]
    rows = [(piece, _row(trial, piece, is_cause=trial is cause)) for trial, piece in pieces]
    done, expected = spent.model_calls, why.expected_calls
    return Report(summary, rows, (done, expected, f"{done} of about {expected} model calls"))


def _row(trial: Trial, piece: Piece, *, is_cause: bool) -> Section:
    rate, style = trial.rate, BAD if trial.stands_out else ACCENT
    figures = [("▶ " if trial.stands_out else "  ", BAD), *bar(rate.share, _BAR_CELLS, style)]
    title = (one_line(piece.title), STRONG) if trial.stands_out else one_line(piece.title)
    row = line(*figures, f" {str(rate) if rate.total else '-':>5}  ", title, right=[(piece.place, MUTED)])
    quote = paragraph((one_line(piece.text, _QUOTED_CHARS), WARN), margin=[" " * (_BAR_CELLS + 10), ("│ ", MUTED)])
    return [row, quote] if is_cause else [row]
