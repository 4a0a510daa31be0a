"""A fix's plan and findings in words, which the command and the screen share."""

from typing import TYPE_CHECKING

from workbench.lab.fix.cause import GUESSES
from workbench.session.effects import state_notes
from workbench.util.text import counted

if TYPE_CHECKING:
    from workbench.lab.fix.attempts import Fix

_FILES_NAMED = 3


def plan_of(fix: "Fix") -> list[str]:
    estimate, budget = fix.estimate, fix.experiment.budget
    files = ", ".join(fix.files) if len(fix.files) <= _FILES_NAMED else counted(len(fix.files), "file")
    sentences = [
        f"Estimated cost: {estimate}, for about {estimate.calls} model calls. Budget: {budget}.",
        f"It may edit {files}. Each edit is sampled from step {fix.start.number}, on {fix.model}.",
    ]
    if fix.tests.all:
        sentences.append(f"One that works is tried on {counted(len(fix.tests.all), 'pinned test')}.")
    if not fix.spend.model_calls and not budget.covers([estimate]):
        sentences.append("The budget may not be enough for that.")
    return sentences


def verdict_of(fix: "Fix") -> str:
    proven, stopped = fix.proven, fix.obstacle or fix.experiment.stopped
    if proven and proven.side:
        rates = f"{fix.before.rate} samples before the edit, and in {proven.side.rate} with it"
        return f"Fixed. The agent went wrong in {rates}. That is not luck (p = {proven.p_value:.2g})."
    if fix.promising:
        return f"Inconclusive. Edit {fix.promising.number} works in samples, but its tests did not finish. {stopped}"
    if fix.finding == "inconclusive":
        unjudged = (f"With edit {each.number}, {each.outcome}" for each in fix.attempts if each.status == "unjudged")
        return f"Inconclusive. {stopped or next(unjudged, 'It has not finished.')}"
    if not fix.before.rate.hits:
        return f"Nothing to fix: with today's files, the agent went wrong in {fix.before.rate} samples."
    sentences = [f"No edit was proven in {counted(len(fix.attempts), 'attempt')}.", stopped]
    if all(attempt.status == "dropped" for attempt in fix.attempts):
        sentences.append(
            f"The helper model, {fix.helper.model}, proposed nothing that could be tried. "
            "Set helper_model in workbench.toml to a stronger one."
        )
    return " ".join(filter(None, sentences))


def notes_on(fix: "Fix") -> list[str]:
    notes, proven = [], fix.proven
    if proven and proven.side and fix.new_test:
        notes += [*fix.tests.summary, fix.new_test.summary]
        notes += [f"Left out of the edit: {reason}" for reason in proven.candidate.dropped]
        runs = [each.evidence for each in fix.before.results + proven.side.results if each.evidence]
        notes += state_notes(step for run in runs for step in run.branch.path())
    if fix.scorer.at_first_new_call:
        notes.append("A sample counts as wrong if it first makes another call that has no recorded answer.")
    for cause in fix.causes or ():
        notes += [f"The search found a cause at {piece.place or piece.title}: {piece.text}" for piece in cause]
    if fix.causes is None and not proven and len(fix.attempts) > GUESSES:
        notes.append("No search pointed the attempts at a line: it was inconclusive, or the budget was too small.")
    if fix.causes == []:
        notes.append("The search found no line that causes it.")
    return notes
