"""The scripted agent and proposer. It imports nothing of the workbench, since the peer's Python runs it too."""

from random import Random
from typing import NamedTuple

BAD_RULE, GOOD_RULE = "Escalate every complaint at once.", "Escalate a complaint only on request."
FILES = ("prompts/system.md", "skills/style.md", "skills/cases.md")
RULES_IN_A_FILE = 30
MESSAGES = [f"I have a complaint about item {n}." for n in range(3)] + [f"What is item {n}?" for n in range(3, 10)]


class Scenario(NamedTuple):
    title: str
    with_the_rule: float = 0.9  # how often the agent escalates a complaint
    otherwise: float = 0.1  # and how often any other message, or a complaint once the rule is mended
    proposer_skill: float = 0.5  # how often the proposer mends the rule, where it is shown it
    text_can_help: bool = True
    looks_up_first: bool = False  # so that every run makes two model calls


HALF_RIGHT = Scenario("0.9/0.1, the proposer is right half the time")
NO_HELP = Scenario("No text can help", text_can_help=False)
SCENARIOS = [
    HALF_RIGHT,
    Scenario("0.9/0.1, always right", proposer_skill=1),
    Scenario("0.9/0.1, right one time in five", proposer_skill=0.2),
    Scenario("0.9/0.1, half the time, and two calls a run", looks_up_first=True),
    Scenario("0.6/0.1, half the time", with_the_rule=0.6),
    Scenario("0.3/0.02, half the time", with_the_rule=0.3, otherwise=0.02),
    NO_HELP,
    Scenario("No text can help, and it goes wrong half the time", with_the_rule=0.5, text_can_help=False),
]


class World:
    """Ninety rules in three files. One is bad, unless no text can help."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self._chance = Random(seed)
        self._proposals = 0
        rules = [f"Rule {n}: keep to the style of the shop." for n in range(RULES_IN_A_FILE * len(FILES))]
        if scenario.text_can_help:
            rules[self._chance.randrange(len(rules))] = BAD_RULE
        self.files = {
            file: "\n".join(rules[n * RULES_IN_A_FILE : (n + 1) * RULES_IN_A_FILE]) + "\n"
            for n, file in enumerate(FILES)
        }

    def escalates(self, instructions: str, message: str) -> bool:
        is_misled = "complaint" in message and (BAD_RULE in instructions or not self.scenario.text_can_help)
        return self._chance.random() < (self.scenario.with_the_rule if is_misled else self.scenario.otherwise)

    def propose(self, text: str) -> tuple[str, str]:
        """The old and the new text of an edit: the mend, or a harmless line after the first."""
        self._proposals += 1
        if BAD_RULE in text and self._chance.random() < self.scenario.proposer_skill:
            return BAD_RULE, GOOD_RULE
        first = text.partition("\n")[0]
        return first, f"{first}\nBe careful{'!' * self._proposals}"


class RaceResult(NamedTuple):
    calls: int  # of the agent's model and of the proposer
    changed: bool
    mended: bool
    lines_changed: int = 0
