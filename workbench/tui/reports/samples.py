"""Samples of the old setup against the new on screen: their estimated cost, and their results."""

from rich.style import Style
from textual.strip import Strip

from workbench.debugger.findings import Sample, Sampling, SamplingSide
from workbench.tui.dialogs.findings import FindingsReport
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import (
    BLANK,
    Block,
    Section,
    StyledText,
    StyledTexts,
    bar,
    hanging,
    heading,
    line,
    paragraph,
    wrap,
)
from workbench.tui.theme import ACCENT, BAD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_SIDE_STYLES = {"old": MODEL, "new": ACCENT}
_RATE_BAR_CELLS = 20
_COUNT_BAR_CELLS = 6
_COUNT_COLUMN_CELLS = _COUNT_BAR_CELLS + 6  # a count, its bar and the spaces around that
_OUTCOME_CHARS = 600
_OUTCOME_HEADING = "what the agent did (≠ marks the difference)"


def samples_plan(sampling: Sampling) -> Section:
    """Describe what sampling would run and cost, before it starts."""
    amount = f"{sampling.count} of the old setup and {sampling.count} of the new"
    if sampling.count is None:
        amount = f"Old and new in pairs until it can tell ({sampling.most} at most)"
    runs = f"{amount}, from step {sampling.start.number}"
    return [
        paragraph((f"Estimated cost: {sampling.cost_in_words}", WARN + STRONG)),
        paragraph(f"{runs}, on {_model_names(sampling)}. {sampling.changes}"),
        paragraph(("Recorded results are reused. Other calls run only if the tool is read-only.", MUTED)),
    ]


def samples_report(sampling: Sampling) -> FindingsReport[list[Sample]]:
    """Report the results so far: the old and new rates, and a row for each outcome with the samples that had it."""
    rows = []
    outcomes = sampling.outcomes()
    for outcome, old, new in outcomes:
        words = _outcome_words(outcome, (new + old)[0], [(first + second)[0] for _, first, second in outcomes])
        rows.append((new + old, _outcome_row(sampling, old, new, words)))
    failed = sampling.new.errors + sampling.old.errors
    if failed:
        error = f"API error, not counted: {one_line(failed[0].error, _OUTCOME_CHARS)}"
        rows.append((failed, _outcome_row(sampling, sampling.old.errors, sampling.new.errors, [(error, BAD)])))
    total = 2 * sampling.most
    at_most = "" if sampling.count else "at most "
    progress = (sampling.finished, total, f"{sampling.finished} of {at_most}{total} samples")
    return FindingsReport(_summary(sampling, total), rows, progress)


def _outcome_words(outcome: str, sample: Sample, one_of_each_row: list[Sample]) -> StyledTexts:
    """What a row's samples did. What sets it apart from the other rows is marked, and the rest is dim."""
    parts = list(sample.parts)
    parts[-1] += outcome.removeprefix(sample.outcome)  # the answer, where that is what differs
    spans: list[StyledText] = []
    for part in parts:
        is_shared = len(one_of_each_row) == 1 or all(part in other.parts for other in one_of_each_row)
        text = one_line(part, _OUTCOME_CHARS)
        spans.append((text, MUTED) if is_shared else (f"≠ {text}", WARN + STRONG))
    return joined(spans, (" → ", MUTED))


def _summary(sampling: Sampling, total: int) -> Section:
    spend = sampling.spend
    facts = [
        f"From step {sampling.start.number}",
        _model_names(sampling),
        counted(spend.model_calls, "call"),
        spend.dollars,
    ]
    if sampling.count and sampling.finished < total:
        facts.append(f"{sampling.finished} of {total} finished")
    return [
        paragraph((sampling.question, TOOL), (f": {sampling.old.rate} → {sampling.new.rate}", STRONG)),
        _rate_line(sampling.old),
        _rate_line(sampling.new),
        BLANK,
        paragraph((sampling.verdict, WARN + STRONG if sampling.inconclusive else STRONG)),
        paragraph((sampling.changes, MUTED)),
        paragraph(*joined([(fact, MUTED) for fact in facts])),
        heading("old".ljust(_COUNT_COLUMN_CELLS) + "new".ljust(_COUNT_COLUMN_CELLS) + _OUTCOME_HEADING),
    ]


def _model_names(sampling: Sampling) -> str:
    if sampling.old.model == sampling.new.model:
        return sampling.old.model
    return f"{sampling.old.model} and {sampling.new.model}"


def _rate_line(side: SamplingSide) -> Block:
    rate = side.rate
    style = _SIDE_STYLES[side.label]
    rate_bar = bar(rate.share, _RATE_BAR_CELLS, style)
    notes: list[StyledText] = [(f"  95% interval {rate.range}", MUTED)]
    if unjudged := side.tally.unjudged:
        notes.append((f"  {len(unjudged)} not judged", WARN))
    return line((f"{side.label} ", style), *rate_bar, f" {rate!s:>7}", *notes)


def _outcome_row(sampling: Sampling, old: list[Sample], new: list[Sample], outcome: StyledTexts) -> Section:
    """Show how many old and new samples had an outcome, with the outcome wrapped beside the counts."""

    most = sampling.count or max(len(side.samples) for side in sampling.sides)

    def count_column(samples: list[Sample], style: Style) -> StyledTexts:
        return [f"{len(samples):>3} ", *bar(len(samples) / most, _COUNT_BAR_CELLS, style), "  "]

    counts = [*count_column(old, _SIDE_STYLES["old"]), *count_column(new, _SIDE_STYLES["new"])]

    def layout(width: int) -> list[Strip]:
        room = max(width - 2 * _COUNT_COLUMN_CELLS, 10)
        return hanging(counts, wrap(outcome, room))

    return [Block(layout)]
