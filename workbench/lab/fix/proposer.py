"""Asking the helper model for an edit."""

from dataclasses import dataclass

from workbench.lab.budget import CostEstimate
from workbench.lab.fix.candidates import CandidateEdit, ProposalReader
from workbench.lab.fix.cause import Cause, cause_as_material
from workbench.lab.fix.checks import CannotTell
from workbench.lab.fix.editable import EditableText
from workbench.lab.fix.goal import FixGoal
from workbench.lab.fix.proving import FixAttempt
from workbench.lab.helper import HelperModel, arguments_of
from workbench.lab.scores import Score
from workbench.lab.trials import Experiment
from workbench.session.steps import Reply
from workbench.toolbox.builtin import definition
from workbench.util.json_fields import Json
from workbench.util.text import one_line

PROPOSE_EDIT = definition(
    "propose_edit",
    "Replace some text of the agent's instructions.",
    {
        "file": {"type": "string", "description": "The file that has the text."},
        "old": {"type": "string", "description": "The text to replace, copied exactly from `instructions`."},
        "new": {"type": "string", "description": "The corrected text. Empty to delete it."},
    },
    ["file", "old", "new"],
)
_TASK = """\
An agent went wrong in `run`. Find the sentence of its `instructions` that misled it, and correct or delete that \
sentence, so that the agent meets `goal`.

- Make the smallest edit. Keep all else that the agent does, since its other tests must still pass.
- If an instruction is missing, quote the line before its place in `old`, and give that line and yours in `new`.
- If a skill or a tool was not chosen when it should have been, or the reverse, its description may be at fault.
- Write a general rule. Never copy ids, names, numbers or the user's words from the run."""
# A small model is led astray by advice about material that is not there.
_ADVICE_ON = {
    "earlier_attempts": "- `earlier_attempts` failed. Learn from their `outcome`, and do not repeat one.",
    "cause": "- `cause` has the sentences that misled it, found by experiment. Edit those.",
}
_HOW_TO_ANSWER = (
    "Answer by calling propose_edit. Call it more than once only if the fix needs several places: all your calls are "
    "applied together."
)
_QUERY_WORDS = {
    "tool:": "tool:NAME is a call of that tool",
    "input.": "input.NAME:VALUE is an argument",
    "skill:": "skill:NAME is loading that skill",
    "said:": "said:TEXT is in a reply",
    "repeat:": "repeat:>N is the same call made more than N times",
    "-": "a leading - negates a word",
}
_SHOWN_CHARS = 160
_MOST_CHARS = 300_000  # of all the instructions together
_CHARS_OF_THE_REST = 1500  # enough for a skill's description


class Proposer:
    """Shows the helper model one bad run and the texts that it may edit, and reads what it proposes."""

    def __init__(
        self,
        experiment: Experiment,
        helper: HelperModel,
        reader: ProposalReader,
        run: Json,
        texts: list[EditableText],
        goal: FixGoal,
    ) -> None:
        self._experiment = experiment
        self._helper = helper
        self._reader = reader
        self._material: Json = {"run": run, "instructions": _texts_as_material(texts), "goal": _goal_as_material(goal)}

    @property
    def estimate(self) -> CostEstimate:
        """What the first proposal takes."""
        return self._helper.estimate(self._material)

    async def propose(self, attempts: list[FixAttempt], causes: list[Cause]) -> CandidateEdit:
        """Ask for an edit. Raises `CannotTell` if the experiment has ended, or the helper model failed."""
        material = dict(self._material)
        if attempts:
            material["earlier_attempts"] = [_attempt_as_material(attempt) for attempt in attempts]
        if causes:
            material["cause"] = [line for cause in causes for line in cause_as_material(cause)]
        variant = _ProposalVariant(self._helper, material, self._helper.estimate(material))
        results = await self._experiment.run([variant], lambda _: Score("hit"))
        if not results:
            raise CannotTell(self._experiment.stopped)
        reply = results[0].evidence
        if reply is None:
            raise CannotTell(f"The helper model, {self._helper.model}, failed. {results[0].score.explanation}")
        candidate = self._reader.read(arguments_of(reply, PROPOSE_EDIT))
        if not candidate.proposed:
            candidate.dropped.append(_why_no_edit(reply))
        return candidate


@dataclass(eq=False)
class _ProposalVariant:
    """One request for an edit. It is a trial, so that the budget and the handling of outages hold for it."""

    helper: HelperModel
    material: Json
    estimate: CostEstimate

    async def perform(self, experiment: Experiment) -> Reply:
        advice = [line for name, line in _ADVICE_ON.items() if name in self.material]
        task = "\n".join([_TASK, *advice, "", _HOW_TO_ANSWER])
        return await self.helper.consult(task, self.material, [PROPOSE_EDIT])


def _goal_as_material(goal: FixGoal) -> str:
    if goal.kind == "should":
        return f"What is expected of the agent: {goal.text}"
    demand = "must never match" if goal.kind == "never" else "must match"
    sentence = f"The agent's run {demand} the query `{goal.text}`."
    meanings = [meaning for mark, meaning in _QUERY_WORDS.items() if mark in goal.text]
    return f"{sentence} In a query, {', '.join(meanings)}." if meanings else sentence


def _texts_as_material(texts: list[EditableText]) -> list[Json]:
    """If there is too much, the longest texts are cut to their beginning."""
    whole: set[EditableText] = set()
    room = _MOST_CHARS
    for each in sorted(texts, key=lambda each: len(each.text)):
        room -= len(each.text)
        if room >= 0:
            whole.add(each)
    return [
        {"file": each.file, "is": each.role, "text": each.text if each in whole else each.text[:_CHARS_OF_THE_REST]}
        for each in texts
    ]


def _attempt_as_material(attempt: FixAttempt) -> Json:
    material: Json = {"edits": attempt.candidate.proposed, "outcome": attempt.outcome}
    if attempt.side and attempt.side.rate.hits:
        material["the_agent_then_did"] = attempt.side.behaviour(bad=True)
    return material


def _why_no_edit(reply: Reply) -> str:
    """The helper reads this at its next attempt, so it names the tool."""
    if not reply.complete:
        return "The helper model's reply was cut off."
    said = f' It said: "{one_line(reply.text, _SHOWN_CHARS)}"' if reply.text.strip() else ""
    return f"The helper model proposed no edit: it did not call propose_edit.{said}"
