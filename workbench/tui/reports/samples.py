"""Samples: what they would cost, and what they showed."""

from workbench.lab.samples import Sample, Sampling, Side
from workbench.session.spend import dollars
from workbench.tui.dialogs.findings import Report
from workbench.tui.labels import joined
from workbench.tui.lines.blocks import BLANK, Block, Section, Span, Spans, bar, hanging, heading, line, paragraph, wrap
from workbench.tui.theme import ACCENT, BAD, MODEL, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_STYLES = {"old": MODEL, "new": ACCENT}
_RATE_CELLS, _COUNT_CELLS = 20, 6
_OUTCOME_CHARS = 600


def _models(sampling: Sampling) -> str:
    return " and ".join(dict.fromkeys(side.model for side in sampling.sides))


def samples_plan(sampling: Sampling) -> Section:
    what = f"{sampling.count} of the old setup and {sampling.count} of the new, from step {sampling.start.number}"
    return [
        paragraph((f"Estimated cost: {dollars(sampling.estimated_cost())}", WARN + STRONG)),
        paragraph(f"{what}, on {_models(sampling)}. {sampling.changes}"),
        paragraph(("Recorded results are reused. A new read runs, and a new write never does.", MUTED)),
    ]


def samples_report(sampling: Sampling) -> Report[list[Sample]]:
    spend, total = sampling.spend, 2 * sampling.count
    old, new = (side.rate for side in sampling.sides)
    facts = [f"From step {sampling.start.number}", _models(sampling), counted(spend.model_calls, "call"), spend.dollars]
    if sampling.finished < total:
        facts.append(f"{sampling.finished} of {total} finished")
    summary = [
        paragraph((sampling.question, TOOL), (f": {old} → {new}", STRONG)),
        *map(_rate, sampling.sides),
        BLANK,
        paragraph((sampling.verdict, STRONG)),
        paragraph((sampling.changes, MUTED)),
        paragraph(*joined([(fact, MUTED) for fact in facts])),
        heading(f"{'old':{_COUNT_CELLS + 6}}{'new':{_COUNT_CELLS + 6}}what the agent did"),
    ]
    rows = [
        (new + old, _row(sampling, old, new, one_line(did, _OUTCOME_CHARS))) for did, old, new in sampling.outcomes()
    ]
    if failed := sampling.new.errors + sampling.old.errors:
        error = f"API error, not counted: {one_line(failed[0].error, _OUTCOME_CHARS)}"
        rows.append((failed, _row(sampling, sampling.old.errors, sampling.new.errors, (error, BAD))))
    return Report(summary, rows, (sampling.finished, total, f"{sampling.finished} of {total} samples"))


def _rate(side: Side) -> Block:
    rate, style = side.rate, _STYLES[side.label]
    interval = f"  95% interval {rate.range}"
    return line((f"{side.label} ", style), *bar(rate.share, _RATE_CELLS, style), f" {rate!s:>7}", (interval, MUTED))


def _row(sampling: Sampling, old: list[Sample], new: list[Sample], what: Span) -> Section:
    def count(samples: list[Sample], side: str) -> Spans:
        return [f"{len(samples):>3} ", *bar(len(samples) / sampling.count, _COUNT_CELLS, _STYLES[side]), "  "]

    counts, taken = [*count(old, "old"), *count(new, "new")], 2 * (_COUNT_CELLS + 6)
    return [Block(lambda width: hanging(counts, wrap([what], max(width - taken, 10))))]
