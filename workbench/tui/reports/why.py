"""The `why` experiment on screen: its estimated cost, and the pieces of context ranked by their effect."""

from workbench.debugger.findings import Piece, Trial, Why
from workbench.session.spend import dollars
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.lines.blocks import BLANK, Block, Section, StyledText, bar, heading, line, paragraph
from workbench.tui.theme import ACCENT, BAD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_BAR_CELLS = 10
_TITLE_COLUMN = _BAR_CELLS + 10  # after the marker, the bar and the rate
_QUOTED_CHARS = 400


def why_plan(why: Why) -> Section:
    """Describe what the experiment would ask and cost, before it starts."""
    return [
        paragraph((f"Estimated cost: {dollars(why.estimated_cost())}", WARN + STRONG)),
        _decision(why),
        paragraph(
            f"The model will be asked about {why.expected_calls} more times, each time without one of "
            f"{counted(len(why.trials), 'piece')} of its context. No tool runs."
        ),
    ]


def why_report(why: Why, *, finished: bool) -> FindingsReport[Piece]:
    """Report the results so far, with a row for each piece that was removed. The verdict waits for `finished`."""
    spent = why.budget.spent
    summary = [_decision(why), paragraph(f"With its whole context, it did that {why.baseline.rate} times."), BLANK]
    if finished:
        summary.append(paragraph((why.verdict, STRONG)))
    costs = f"{counted(spent.model_calls, 'model call')} · cost {spent.dollars} · budget {why.budget}"
    summary.append(paragraph((costs, MUTED)))
    summary.append(heading("how often it still did that, without this piece"))

    cause = why.cause
    trials = why.ranking
    if cause and not any(trial is cause for trial in trials):
        trials = [cause, *trials]
    rows = []
    for trial in trials:
        if trial.piece:
            piece = why.located(trial.piece) if finished else trial.piece
            rows.append((piece, _trial_row(trial, piece, is_cause=trial is cause)))

    done = spent.model_calls
    expected = why.expected_calls
    return FindingsReport(summary, rows, (done, expected, f"{done} of about {expected} model calls"))


def _decision(why: Why) -> Block:
    return paragraph(f"At step {why.reply.number} the model: ", (why.decision.description, TOOL))


def _trial_row(trial: Trial, piece: Piece, *, is_cause: bool) -> Section:
    """Show how often the model did the same without `piece`. The cause also has its text quoted."""
    title: StyledText
    if trial.stands_out:
        marker = "▶ "
        bar_style = BAD
        title = (one_line(piece.title), STRONG)
    else:
        marker = "  "
        bar_style = ACCENT
        title = one_line(piece.title)
    rate_bar = bar(trial.rate.share, _BAR_CELLS, bar_style)
    rate = str(trial.rate) if trial.rate.total else "-"
    blocks = [line((marker, BAD), *rate_bar, f" {rate:>5}  ", title, right=[(piece.place, MUTED)])]
    if is_cause:
        quote = one_line(piece.text, _QUOTED_CHARS)
        blocks.append(paragraph((quote, WARN), margin=[" " * _TITLE_COLUMN, ("│ ", MUTED)]))
    return blocks
