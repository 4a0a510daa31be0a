"""What sets failed runs apart from the others, and which passing run is most like a failed one. No model is asked.

Every trait that some run has is tried with Fisher's exact test. Thousands are tried, so some would look strong by
luck; a trait is reported only if it stands after a correction for their number. Tries of one task resemble each
other, so they count for less than runs of different tasks do.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import Struct

from workbench.analysis.query import as_text, word_for
from workbench.analysis.run_fields import is_task_field
from workbench.analysis.runs import RunRow
from workbench.session.loads import skills_loaded
from workbench.session.steps import Result, Stop, User
from workbench.session.wrappers import command_name
from workbench.util.text import counted

FALSE_ALARM_RATE = 0.05  # the most that the chance of reporting anything can be, where failures are random
_MOST_REPORTED = 20
_LONGEST_VALUE = 60


class Trait(NamedTuple):
    """Something that a run has or lacks, as the key and value of a query word."""

    key: str
    value: str
    also: str = ""  # a second word, which holds on the same call

    @property
    def query(self) -> str:
        return f"{word_for(self.key, self.value)} {self.also}".strip()


class RunDifference(Struct, frozen=True):
    """A query that more of the failed runs match than of the others. That does not make it a cause."""

    query: str
    failed: int  # how many failed runs match
    failed_rate: float
    other: int
    other_rate: float
    p: float  # corrected for the number of traits that were tried
    inferred: bool  # it rests on errors that were inferred from a result's text


class RunDifferences(Struct, frozen=True):
    """The outcome of comparing failed runs with the others."""

    found: list[RunDifference]  # the strongest first
    failed: int
    others: int
    tried: int

    @property
    def summary(self) -> str:
        """What was compared and what came of it, in a sentence."""
        if not self.failed:
            return "No run is known to have failed."
        if not self.others:
            return "No run is known to have passed, so there is nothing to compare."
        compared = f"{self.failed:,} failed against {counted(self.others, 'other')}"
        if not self.found:
            return f"{compared}: none of {self.tried:,} tried is beyond luck."
        return f"{compared}, {self.tried:,} tried. These are not causes."


class _Try(NamedTuple):
    """One query, and how many runs match it."""

    trait: Trait
    negated: bool
    matching: int
    failed_matching: int
    effect: float  # the design effect


class _TaskGroups:
    """Which runs are tries of one task. Runs are known by their position, with the failed ones first."""

    def __init__(self, tasks: list[str], failed: int) -> None:
        self._tasks = tasks
        self._sizes = Counter(tasks)
        self._pairs = sum(size * (size - 1) for size in self._sizes.values())
        self._failure_correlation = min(1, self._likeness(range(failed)) / self._pairs) if self._pairs else 0

    def design_effect(self, positions: Sequence[int]) -> float:
        """How many runs are worth one independent run, for a trait that these runs have.

        It is 1 unless both the trait and failure go by task, and the number of tries if both do so entirely.
        """
        if not self._failure_correlation:
            return 1
        return 1 + self._failure_correlation * self._likeness(positions) / len(self._tasks)

    def _likeness(self, positions: Sequence[int]) -> float:
        """The correlation in being among these runs, summed over the ordered pairs of tries of one task."""
        share = len(positions) / len(self._tasks)
        covariance = share**2 * self._pairs
        for task, count in Counter(self._tasks[position] for position in positions).items():
            covariance += count * (count - 1) - 2 * share * count * (self._sizes[task] - 1)
        return max(0, covariance / (share * (1 - share)))


def find_differences(failed: Sequence[RunRow], others: Sequence[RunRow], named: Collection[str] = ()) -> RunDifferences:
    """Rank what sets `failed` apart. `named` has the words that define failure, which would only repeat themselves."""
    total = len(failed) + len(others)
    if not failed or not others:
        return RunDifferences([], len(failed), len(others), 0)
    runs_with: dict[Trait, list[int]] = {}  # positions, with the failed runs first
    for position, row in enumerate([*failed, *others]):
        for trait in traits_of(row):
            runs_with.setdefault(trait, []).append(position)

    # Traits that the very same runs have are one finding and one try, told by the simplest of them.
    simplest: dict[tuple[int, ...], Trait] = {}
    for trait in sorted(runs_with, key=_simplicity):
        if len(runs_with[trait]) < total and not _is_named(trait, named):
            simplest.setdefault(tuple(runs_with[trait]), trait)

    @cache
    def chance(matching: int, failed_matching: int, effect: float) -> float:
        return _fisher(total / effect, len(failed) / effect, matching / effect, failed_matching / effect)

    tasks = _TaskGroups([task_of(row) for row in [*failed, *others]], len(failed))
    tries = []
    for positions, trait in simplest.items():
        in_failed = len([position for position in positions if position < len(failed)])
        effect = tasks.design_effect(positions)
        tries.append(_Try(trait, False, len(positions), in_failed, effect))
        if not trait.also:  # two words on one call have no negation
            tries.append(_Try(trait, True, total - len(positions), len(failed) - in_failed, effect))
    factor = _correction([chance(each.matching, min(each.matching, len(failed)), each.effect) for each in tries])

    has_inferred = any(row.inferred_errors for row in [*failed, *others])
    found = []
    for trait, negated, matching, in_failed, effect in tries:
        p = chance(matching, in_failed, effect) * factor
        if p <= FALSE_ALARM_RATE:
            query = f"-{trait.query}" if negated else trait.query
            in_others = matching - in_failed
            inferred = has_inferred and "is:error" in trait.query
            rates = in_failed / len(failed), in_others / len(others)
            found.append(RunDifference(query, in_failed, rates[0], in_others, rates[1], p, inferred))
    found.sort(key=lambda each: (each.p, each.other_rate - each.failed_rate))
    return RunDifferences(found[:_MOST_REPORTED], len(failed), len(others), len(tries))


def traits_of(row: RunRow) -> set[Trait]:
    """Return a run's tools, errors, repeats, skills, and the short values of its arguments and fields."""
    traits = {Trait(f"meta.{name}", text) for name, text in _short_values(row.meta)}
    for subject in row.index.distinct:
        step, invocation = subject.step, subject.invocation
        is_error = (isinstance(step, Result) and step.is_error) or (isinstance(step, Stop) and step.failed)
        if is_error:
            traits.add(Trait("is", "error"))
        if isinstance(step, User) and command_name(step.text):
            traits.add(Trait("skill", command_name(step.text)))
        if invocation is None or not invocation.call.name:
            continue
        call = invocation.call
        traits.add(Trait("tool", call.name))
        if is_error:
            traits.add(Trait("tool", call.name, "is:error"))
        if invocation.repeat > 1:
            traits.update([Trait("repeat", ">1"), Trait("tool", call.name, "repeat:>1")])
        for skill in skills_loaded(call, invocation.result, invocation.spec):
            traits.add(Trait("skill", skill))
        if isinstance(call.input, dict):
            traits.update(Trait(f"input.{name}", text) for name, text in _short_values(call.input))
    return traits


def _short_values(fields: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted name and the text of each short plain value that a query word can name."""
    for name, value in fields.items():
        if ":" in name:
            continue
        if isinstance(value, dict):
            yield from _short_values(value, f"{prefix}{name}.")
        elif isinstance(value, str):
            if len(value) <= _LONGEST_VALUE:
                yield prefix + name, value
        elif not isinstance(value, list):
            yield prefix + name, as_text(value).removesuffix(".0")  # in a query, 5 equals 5.0


def _simplicity(trait: Trait) -> tuple[bool, bool, Trait]:
    return bool(trait.also), "." in trait.key, trait


def _is_named(trait: Trait, named: Collection[str]) -> bool:
    """Whether a trait is one of these words, or another value of a field that one of them names."""
    for word in named:
        key, _, value = word.removeprefix("-").partition(":")
        if trait.also == f"{key}:{value}" or (trait.key == key and (trait.value == value or "." in key)):
            return True
    return False


def _correction(best_chances: list[float]) -> int:
    """Return what to multiply each chance by, given the smallest chance that each try could possibly reach.

    This is Bonferroni's correction as Tarone refined it: a trait too rare ever to be reported is not counted.
    """
    ascending = sorted(best_chances)
    for count, next_best in enumerate(ascending[1:], 1):
        if next_best * count > FALSE_ALARM_RATE:
            return count
    return max(len(ascending), 1)


def _fisher(total: float, failed: float, matching: float, failed_matching: float) -> float:
    """The chance that at least `failed_matching` of `matching` runs that are drawn at random are failed ones.

    The counts need not be whole, since they are divided by a design effect.
    """
    if failed_matching * total <= matching * failed:
        return 1.0  # no more than expected, so nowhere near being reported
    all_draws = _log_choose(total, matching)
    chance = 0.0
    for more in range(int(min(matching, failed) - failed_matching + 1e-9) + 1):
        count = failed_matching + more
        term = math.exp(_log_choose(failed, count) + _log_choose(total - failed, matching - count) - all_draws)
        chance += term
        if term <= chance * 1e-12:
            break
    return chance


def _log_choose(total: float, chosen: float) -> float:
    return math.lgamma(total + 1) - math.lgamma(chosen + 1) - math.lgamma(total - chosen + 1)


def task_of(row: RunRow) -> str:
    """Return what a run was asked to do: the value of a field such as `task_id`, or else its first message."""
    fields = [name for name in row.meta if is_task_field(name)]
    if not fields:
        return row.message
    name = min(fields, key=lambda name: name.count("."))
    return f"{name} {as_text(row.meta[name])}"


def nearest(row: RunRow, candidates: Sequence[RunRow]) -> RunRow:
    """Return the candidate that is most like a run: of the same task if one is, and with the most traits in common.

    A rare trait, such as one customer's id, weighs more than one that most runs have.
    """
    task = task_of(row)
    pool = [each for each in candidates if task_of(each) == task] or candidates
    own = _likeness_traits(row)
    theirs = [_likeness_traits(each) for each in pool]
    counts = Counter(trait for traits in [own, *theirs] for trait in traits)
    weights = {trait: math.log(1 + len(pool) / count) for trait, count in counts.items()}

    def likeness(position: int) -> float:
        shared = math.fsum(weights[trait] for trait in own & theirs[position])
        return shared / (math.fsum(weights[trait] for trait in own | theirs[position]) or 1)

    return pool[max(range(len(pool)), key=likeness)]


def _likeness_traits(row: RunRow) -> set[Trait]:
    return traits_of(row) | {Trait("word", word) for word in row.message.casefold().split()}
