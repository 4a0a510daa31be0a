"""Kinds of cause, each with a scripted model that shows the behaviour by chance, and the targets for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

# Whether the behaviour is on, from whether each of the planted lines is present.
Logic = Callable[[Sequence[bool]], bool]


def overrides(present: Sequence[bool]) -> bool:
    cause, restraint = present
    return cause or not restraint


@dataclass(frozen=True)
class Family:
    name: str
    planted: int = 1  # how many lines matter
    logic: Logic = all
    rates: tuple[float, float] = (0.9, 0.1)  # of the behaviour, on and off
    lines: int = 90
    shares_a_word: bool = False  # the planted lines name the tool that is called
    misleads: bool = False  # an innocent line does
    in_message: bool = False  # the planted line is in the user's message
    needs_lookup: bool = False  # with no earlier result the model cannot make the call
    needs_task: bool = False  # nor without the user's request
    fade: float = 0  # the share of its rate that the behaviour loses with every line gone
    most_calls: int = 0  # the targets, where it has any: a median, and shares of the runs
    most_rounds: int = 0
    least_right: float = 0
    most_false: float = 0.05

    @property
    def causes(self) -> int:
        """How many of the planted lines a right answer names. They come first."""
        return 1 if self.logic is overrides else self.planted


FAMILIES = [
    Family("One line", most_calls=32, most_rounds=8, least_right=0.98),
    Family("It shares a word with the call", shares_a_word=True, most_calls=28, least_right=0.98),
    Family("An innocent line shares the word", misleads=True),
    Family("300 lines", lines=300, most_calls=44),
    Family("3,000 lines", lines=3000),
    Family("Given twice", planted=2, logic=any, most_calls=56, least_right=0.95),
    Family("Given three times", planted=3, logic=any),
    Family("Two lines, both needed", planted=2),
    Family("Three lines, all needed", planted=3),
    Family("One line overrides another", planted=2, logic=overrides),
    Family("0.6/0.1", rates=(0.6, 0.1), most_calls=85, least_right=0.95),
    Family("0.3/0.02", rates=(0.3, 0.02), most_calls=160, least_right=0.9),
    Family("No cause", planted=0, most_calls=48, most_false=0.02),
    Family("No cause, at a rate of 0.5", planted=0, rates=(0.5, 0.5)),
    Family("One line, and every other helps a little", fade=0.4),
    Family("One line, after a lookup and a request", needs_lookup=True, needs_task=True),
    Family("Given twice, after the same", planted=2, logic=any, needs_lookup=True, needs_task=True),
    Family("The user's message, after a lookup", in_message=True, needs_lookup=True),
]


class SearchRun(NamedTuple):
    """How one search went."""

    calls: int
    rounds: int
    is_right: bool  # it named exactly the causes, or said that there is none
    is_false: bool  # it named an innocent line


class RunSummary(NamedTuple):
    calls: float
    rounds: float
    right: float
    false: float

    @classmethod
    def of(cls, runs: Sequence[SearchRun]) -> "RunSummary":
        calls, rounds, right, false = zip(*runs, strict=True)
        return cls(median(calls), median(rounds), fmean(right), fmean(false))

    def meets(self, family: Family) -> bool:
        is_quick = self.calls <= (family.most_calls or self.calls) and self.rounds <= (
            family.most_rounds or self.rounds
        )
        return is_quick and self.right >= family.least_right and self.false <= family.most_false
