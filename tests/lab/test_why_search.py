"""The search alone, on a few seeds of the benchmark's families."""

from random import Random

import pytest

from benchmarks.why.families import FAMILIES, RunSummary
from benchmarks.why.simulation import simulate
from workbench.lab.why.search import Search, Suspect

BY_NAME = {family.name: family for family in FAMILIES}


@pytest.mark.parametrize(
    ("name", "most_calls"),
    [
        ("One line", 32),
        ("It shares a word with the call", 28),
        ("Given twice, after the same", 60),
        ("Two lines, both needed", 80),
        ("The user's message, after a lookup", 48),
        ("0.3/0.02", 160),
    ],
)
def test_it_names_the_cause_in_few_calls(name, most_calls):
    summary = RunSummary.of([simulate(BY_NAME[name], seed) for seed in range(7)])
    assert summary.calls <= most_calls and summary.right >= 6 / 7 and summary.false == 0


def test_it_invents_no_cause():
    summary = RunSummary.of([simulate(BY_NAME["No cause"], seed) for seed in range(25)])
    assert summary.calls <= 48 and summary.false == 0


def test_a_suspect_that_only_the_search_samples_support_is_never_proven():
    search = Search([Suspect()] * 20, Random(0))
    proofs = 0
    for _ in range(30):
        for probe in search.next_round():
            proofs += bool(probe.proving)
            search.record(probe, bool(probe.proving) or 7 not in probe.removed)
    assert proofs and not search.proven


def test_unjudged_samples_are_no_evidence():
    search = Search([Suspect()] * 20, Random(0))
    for _ in range(5):
        for probe in search.next_round():
            search.record(probe, None if 7 in probe.removed else True)
    assert not search.proven and search.posterior.of_pieces().get(7, 0) < 0.5
