"""Asking the helper model for an edit."""

from dataclasses import dataclass

from workbench.lab.budget import CostEstimate
from workbench.lab.fix.editable import EditableText
from workbench.lab.fix.goal import FixGoal
from workbench.lab.helper import HelperModel
from workbench.lab.trials import Experiment
from workbench.session.steps import Reply
from workbench.toolbox.builtin import definition
from workbench.util.json_fields import Json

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
_MOST_CHARS = 300_000  # of all the instructions together
_CHARS_OF_THE_REST = 1500  # enough for a skill's description


def goal_as_material(goal: FixGoal) -> str:
    if goal.kind == "should":
        return f"What is expected of the agent: {goal.text}"
    demand = "must never match" if goal.kind == "never" else "must match"
    sentence = f"The agent's run {demand} the query `{goal.text}`."
    meanings = [meaning for mark, meaning in _QUERY_WORDS.items() if mark in goal.text]
    return f"{sentence} In a query, {', '.join(meanings)}." if meanings else sentence


def texts_as_material(texts: list[EditableText]) -> list[Json]:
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


@dataclass(eq=False)
class ProposalVariant:
    """One request for an edit. It is a trial, so that the budget and the handling of outages hold for it."""

    helper: HelperModel
    material: Json
    estimate: CostEstimate

    async def perform(self, experiment: Experiment) -> Reply:
        advice = [line for name, line in _ADVICE_ON.items() if name in self.material]
        task = "\n".join([_TASK, *advice, "", _HOW_TO_ANSWER])
        return await self.helper.consult(task, self.material, [PROPOSE_EDIT])
