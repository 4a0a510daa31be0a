"""`why` on screen: its estimated cost, and the request's lines, each shaded by its probability of being the cause."""

from workbench.debugger.findings import Piece, Why, why_wording
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.lines.blocks import Block, Section, hanging, heading, line, paragraph, wrap
from workbench.tui.theme import ACCENT, BAD, INVERTED, KEY, MUTED, PLAIN, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_LINE_CHARS = 400
_MARGIN_CELLS = 13
_WORTH_SCROLLING_TO = 0.05  # a line's probability
# From which probability on a line gets which mark and style. The marks tell them apart without colour too.
_SHADES = [
    (0.6, "█", WARN + INVERTED),
    (0.2, "▓", WARN + STRONG),
    (0.05, "▒", WARN),
    (0.004, "░", PLAIN),
    (0, " ", MUTED),
]


def why_plan(why: Why) -> Section:
    """Describe what the experiment would ask and cost, before it starts."""
    return [
        paragraph((f"Estimated cost: {why_wording.cost_in_words(why)}", WARN + STRONG)),
        _behaviour(why),
        paragraph(
            f"It is asked again with some of {counted(len(why.pieces), 'line')} left out, about "
            f"{counted(why.expected_calls, 'time')}. No tool runs."
        ),
    ]


def why_report(why: Why, *, finished: bool) -> FindingsReport[Piece]:
    """Report the search so far, with a row for each piece. The verdict waits for `finished`."""
    spent = why.budget.spent
    summary = [_behaviour(why)]
    if finished:
        summary.append(paragraph((why.verdict, STRONG)))
        summary += [paragraph(remark) for remark in why_wording.remarks_on(why)]
        if why.behaviour.missing:
            summary.append(paragraph(("X", KEY), " looks for an edit that makes it happen."))
        summary.append(paragraph((f"Not tried: {'; '.join(why_wording.not_tried(why))}.", MUTED)))
    costs = f"{counted(spent.model_calls, 'model call')} · cost {spent.dollars} · budget {why.budget}"
    summary += [paragraph((costs, MUTED)), heading("how likely each line is to be the cause")]

    probabilities = why.probabilities()
    blamed = {number for cure in why.search.causes for number in cure}
    searched = why.search.searched
    rows: list[tuple[Piece | None, Section]] = []
    row_of = {}
    for number, piece in enumerate(why.pieces):
        if not number or _heading(piece) != _heading(why.pieces[number - 1]):
            note = "" if number in searched else "  held fixed"
            rows.append((None, [line((_heading(piece), ACCENT + STRONG), (note, MUTED))]))
        row_of[number] = len(rows)
        rows.append((piece, [_row(piece, probabilities.get(number, 0), is_cause=number in blamed)]))
    likeliest = min(blamed) if blamed else max(probabilities, key=lambda n: probabilities[n], default=0)
    is_worth_showing = bool(blamed) or probabilities.get(likeliest, 0) >= _WORTH_SCROLLING_TO

    done, expected = spent.model_calls, why.expected_calls
    progress = (done, expected, f"{done} of about {expected} model calls")
    return FindingsReport(summary, rows, progress, row_of[likeliest] if is_worth_showing else None)


def _behaviour(why: Why) -> Block:
    return paragraph(f"At step {why.reply.number} the model ", (why.behaviour.description, TOOL), ".")


def _heading(piece: Piece) -> str:
    return f"step {piece.step}: {piece.title}" if piece.step else piece.title


def _row(piece: Piece, probability: float, *, is_cause: bool) -> Block:
    mark, style = next((mark, style) for least, mark, style in _SHADES if probability >= least)
    share = f"{min(probability, 1):.0%}" if probability >= 0.005 else ""
    number = str(piece.line) if piece.title == piece.file else ""  # a tool's exact line is looked up when it is opened
    margin = [("▶" if is_cause else " ", BAD), (f"{share:>4} ", STRONG), (mark, WARN), (f"{number:>4}  ", MUTED)]
    text = one_line(piece.text, _LINE_CHARS)
    if is_cause:
        return Block(lambda width: hanging(margin, wrap([(text, BAD + INVERTED)], width - _MARGIN_CELLS)))
    return line((text, style), margin=margin)
