"""A fix on screen: its plan, and then the diff, the rates, what the agent does now, and each attempt."""

from workbench.debugger.fix_findings import Fix, FixAttempt, SampledSide
from workbench.tui.lines.blocks import BLANK, Block, Section, bar, diff_lines, hanging, heading, line, paragraph, wrap
from workbench.tui.theme import ACCENT, BAD, GOOD, MUTED, STRONG, TOOL, WARN
from workbench.util.text import counted, one_line

_BAR_CELLS = 10
_RATE_CELLS = _BAR_CELLS + 15  # with the label before the bar, and the count after it
_PROGRESS_CELLS = 20
_BEHAVIOUR_CHARS = 140
_MARKS = {"proven": ("✓", GOOD), "trying": ("…", ACCENT), "unjudged": ("?", WARN)}


def fix_plan(fix: Fix | None) -> Section:
    """Describe what the fix would do and cost, before it starts."""
    if fix is None:
        return [paragraph("Fill in one goal. A model proposes a small edit, and samples prove it.")]
    cost, *others = fix.plan
    return [paragraph((cost, WARN + STRONG)), paragraph(" ".join([*others, "Nothing is written until you apply it."]))]


def fix_report(fix: Fix) -> list[Section]:
    calls = fix.spend.model_calls
    costs = f"{counted(calls, 'model call')} · cost {fix.spend.dollars} · budget {fix.experiment.budget}"
    if fix.activity:
        share = min(calls / (fix.experiment.budget.calls or 2 * fix.estimate.calls), 1)
        status = line(*bar(share, _PROGRESS_CELLS), f"  {fix.activity}…")
    else:
        status = paragraph((fix.verdict, STRONG + (GOOD if fix.proven else WARN)))
    document: list[Section] = [[BLANK, status, paragraph((f"{fix.goal} · {costs}", MUTED))]]

    being_tried = [attempt for attempt in fix.attempts[-1:] if attempt.side and fix.activity]
    shown = fix.proven or fix.promising or next(iter(being_tried), None)
    if shown:
        state = "saved" if fix.test_file else "not saved"
        for file in shown.candidate.after:
            document += [[heading(file, (state, MUTED))], diff_lines(shown.candidate.hunks(file, context=1))]
    now = shown.side if shown else None
    rates = [heading("how often it goes wrong"), *_side("before", fix.before, now, bad=True)]
    if now:
        rates += _side("now", now, fix.before, bad=not now.behaviour(bad=False))
    document.append(rates)
    if fix.notes:
        document.append([BLANK, *map(paragraph, fix.notes)])
    if any(attempt is not fix.proven for attempt in fix.attempts):
        document += [[heading("attempts")], *map(_attempt, fix.attempts)]
    return document


def _side(label: str, side: SampledSide, beside: SampledSide | None, *, bad: bool) -> Section:
    rate = [f"{label:7}", *bar(side.rate.share, _BAR_CELLS, BAD), f" {side.rate!s:>5}  "]
    behaviour = [(one_line(side.behaviour(bad=bad, beside=beside), _BEHAVIOUR_CHARS), TOOL)]
    return [Block(lambda width: hanging(rate, wrap(behaviour, max(width - _RATE_CELLS, 1))))]


def _attempt(attempt: FixAttempt) -> Section:
    mark, style = _MARKS.get(attempt.status, ("✗", BAD))
    blocks = [paragraph((f"{mark} ", style), f"{attempt.number}. {attempt.outcome}")]
    if attempt.status not in ("proven", "trying"):
        diff = [each for file in attempt.candidate.after for each in attempt.candidate.hunks(file, context=0)]
        blocks += [line((each, MUTED), margin=["     "]) for each in diff if not each.startswith("@")]
    return blocks
