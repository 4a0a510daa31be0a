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
    "Replace some text in one of the agent's instructions.",
    {
        "file": {"type": "string", "description": "The file, as `instructions` names it."},
        "old": {"type": "string", "description": "Text that it has exactly once, copied exactly."},
        "new": {"type": "string", "description": "What takes its place. Empty to delete it."},
    },
    ["file", "old", "new"],
)
_TASK = """\
An agent did something wrong. Propose the smallest edit to its `instructions` that makes it meet `goal`.

- `run` shows what it did. The edit is tried by running the part `went_wrong` again, many times.
- Prefer correcting or deleting the line that misled it. Add a sentence only where an instruction is missing: \
quote the line before in `old`, and give that line and yours in `new`.
- If a skill or a tool was not chosen when it should have been, or the reverse, edit its description.
- Write a general rule. Never copy ids, names, numbers or the user's words from this run.
- Keep all else that the agent does. Its other tests must still pass.
- `earlier_attempts` failed. Learn from their `outcome`, and do not repeat one.
- `cause`, if it is there, was found by removing lines and asking again. Edit those lines.

Answer by calling propose_edit. Call it more than once only if the fix needs several places: all your calls are \
applied together."""
_QUERY_WORDS = (
    "In a query, tool:NAME is a call of that tool, input.NAME:VALUE is an argument, skill:NAME is loading that skill, "
    "said:TEXT is in a reply, repeat:>N is the same call made more than N times, and a leading - negates a word."
)
_MOST_CHARS = 300_000  # of all the instructions together
_CHARS_OF_THE_REST = 1500  # enough for a skill's description


def goal_as_material(goal: FixGoal) -> str:
    if goal.kind == "should":
        return f"What is expected of the agent: {goal.text}"
    demand = "must never match" if goal.kind == "never" else "must match"
    return f"The agent's run {demand} the query `{goal.text}`. {_QUERY_WORDS}"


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
        return await self.helper.consult(_TASK, self.material, [PROPOSE_EDIT])
