"""Versions of an agent side by side: how each did on the same tests, and what changed from one to another."""

from collections.abc import Iterable, Sequence
from math import comb
from statistics import fmean

from msgspec import Struct

from workbench.lab.evals.verdicts import Verdict
from workbench.lab.rates import SIGNIFICANCE, Rate, fisher_p_value
from workbench.session.spend import dollars


class VersionResult(Struct):
    """How one version did."""

    version: str
    model: str
    passed: Rate  # of its tests
    pass_k: dict[int, float]  # by k: the chance that k runs of a test all pass, averaged over the tests
    cost: float | None  # of the agent's own calls. None if unknown
    seconds_per_run: float
    flaky: list[str]  # the tests that passed in some runs and failed in others
    tests: list[Verdict]

    @classmethod
    def of(cls, version: str, model: str, verdicts: list[Verdict], samples: int) -> "VersionResult":
        pass_k = {}
        for k in range(1, samples + 1):
            if rates := [verdict.rate for verdict in verdicts if verdict.rate.total >= k]:
                pass_k[k] = fmean(comb(rate.hits, k) / comb(rate.total, k) for rate in rates)
        costs = [verdict.cost for verdict in verdicts]
        runs = sum(verdict.rate.total + verdict.unjudged + len(verdict.errors) for verdict in verdicts)
        return cls(
            version=version,
            model=model,
            passed=Rate(len([verdict for verdict in verdicts if verdict.status == "passed"]), len(verdicts)),
            pass_k=pass_k,
            cost=None if None in costs else sum(filter(None, costs)),
            seconds_per_run=sum(verdict.seconds for verdict in verdicts) / max(runs, 1),
            flaky=[verdict.name for verdict in verdicts if _is_flaky(verdict)],
            tests=verdicts,
        )


class VersionChange(Struct):
    """What changed from one version to another. No test is in two of the lists."""

    old: str
    new: str
    fixed: list[str] = []
    broken: list[str] = []
    flaky: list[str] = []  # its runs disagree within a version, and the versions are not shown to differ on it
    not_compared: list[str] = []  # it neither passed nor failed in one of the versions
    obstacle: str = ""  # why, for the first of those
    p_value: float = 1
    better: str | None = None  # the version that passes more often, if that is more than luck

    @classmethod
    def of(cls, old: VersionResult, new: VersionResult) -> "VersionChange":
        change = cls(old.version, new.version)
        pairs = []
        for before, after in zip(old.tests, new.tests, strict=True):
            if {before.status, after.status} <= {"passed", "failed"}:
                change._classify(before, after)
                pairs.append((before.rate, after.rate))
            else:
                change.not_compared.append(after.name)
                change.obstacle = change.obstacle or _obstacle(before) or _obstacle(after)
        chance_of_worse, chance_of_better = _tail_chances(pairs)
        change.p_value = min(1, 2 * min(chance_of_worse, chance_of_better))
        if change.p_value <= SIGNIFICANCE:
            change.better = new.version if chance_of_better < chance_of_worse else old.version
        return change

    def _classify(self, before: Verdict, after: Verdict) -> None:
        is_flaky = _is_flaky(before) or _is_flaky(after)
        changed = before.status != after.status
        if changed and (not is_flaky or fisher_p_value(before.rate, after.rate) <= SIGNIFICANCE):
            (self.fixed if after.status == "passed" else self.broken).append(after.name)
        elif is_flaky:
            self.flaky.append(after.name)

    @property
    def lists(self) -> dict[str, list[str]]:
        """The lists that are not empty, by their titles, with the worst news first."""
        lists = {"broken": self.broken, "fixed": self.fixed, "flaky": self.flaky, "not compared": self.not_compared}
        return {title: names for title, names in lists.items() if names}

    @property
    def conclusion(self) -> str:
        """Whether the difference is more than luck, and what kept any test from being compared."""
        return f"{self._finding} Not compared: {self.obstacle}" if self.obstacle else self._finding

    @property
    def _finding(self) -> str:
        p_value = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.2g}"
        if self.better:
            direction = "better" if self.better == self.new else "worse"
            return f"{self.new} does {direction} than {self.old}, by more than luck ({p_value})."
        if self.fixed or self.broken or self.flaky:
            return f"The difference between {self.old} and {self.new} could be luck ({p_value}). More samples may tell."
        if self.not_compared:
            return f"{self.old} and {self.new} could not be compared on every test."
        return f"No difference was seen between {self.old} and {self.new}."


class SuiteResult(Struct):
    """A suite's versions and the changes between them. The three lists gather those of all the changes."""

    versions: list[VersionResult]
    changes: list[VersionChange]

    @property
    def fixed(self) -> list[str]:
        return _merged(change.fixed for change in self.changes)

    @property
    def broken(self) -> list[str]:
        return _merged(change.broken for change in self.changes)

    @property
    def flaky(self) -> list[str]:
        return _merged(each.flaky for each in self.changes or self.versions)

    @property
    def table(self) -> list[list[str]]:
        """The versions' figures as text, under a header. With several samples, it has the first and the last pass^k."""
        most_runs = max(max(version.pass_k, default=1) for version in self.versions)
        ks = [1, most_runs] if most_runs > 1 else []
        rows = [["version", "passed", *(f"pass^{k}" for k in ks), "cost", "time a run"]]
        for each in self.versions:
            chances = [f"{each.pass_k[k]:.0%}" if k in each.pass_k else "" for k in ks]
            name = each.version or each.model
            rows.append([name, str(each.passed), *chances, dollars(each.cost), f"{each.seconds_per_run:.1f} s"])
        return rows


def trigger_totals(verdicts: Iterable[Verdict]) -> list[str]:
    """A line for each trigger set, which counts its prompts by how they went."""
    sets: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.trigger and verdict.status in ("passed", "failed"):
            version = f" ({verdict.version})" if verdict.version else ""
            sets.setdefault(f"{verdict.path}{version}, skill {verdict.trigger.skill}", []).append(verdict)
    lines = []
    for title, judged in sets.items():
        kinds = [(bool(each.trigger and each.trigger.should_trigger), each.status) for each in judged]
        lines.append(
            f"{title}: hits {kinds.count((True, 'passed'))}, misses {kinds.count((True, 'failed'))}, "
            f"false triggers {kinds.count((False, 'failed'))}, rightly left alone {kinds.count((False, 'passed'))}"
        )
    return lines


def _merged(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))


def _obstacle(verdict: Verdict) -> str:
    if verdict.status in ("passed", "failed"):
        return ""
    return f"{verdict.name} in {verdict.version}: {[*verdict.errors, *verdict.reasons][0]}"


def _is_flaky(verdict: Verdict) -> bool:
    return 0 < verdict.rate.hits < verdict.rate.total


def _tail_chances(pairs: Sequence[tuple[Rate, Rate]]) -> tuple[float, float]:
    """If the versions were the same, the chances that the new one would get so few passes, and so many.

    Each test's passes are dealt out between the versions at random, so a hard test and an easy one are never mixed.
    That is the exact Cochran-Mantel-Haenszel test, and with one run of each it is McNemar's.
    """
    chances = [1.0]  # of each number of passes above the fewest possible
    seen = 0
    for old, new in pairs:
        hits = old.hits + new.hits
        possible = range(max(0, hits - old.total), min(hits, new.total) + 1)
        if len(possible) == 1:
            continue
        seen += new.hits - possible.start
        deals = comb(old.total + new.total, hits)
        combined = [0.0] * (len(chances) + len(possible) - 1)
        for extra, new_hits in enumerate(possible):
            chance = comb(new.total, new_hits) * comb(old.total, hits - new_hits) / deals
            for so_far, earlier in enumerate(chances):
                combined[so_far + extra] += earlier * chance
        chances = combined
    return sum(chances[: seen + 1]), sum(chances[seen:])
