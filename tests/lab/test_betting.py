import random
from statistics import median

import pytest

from workbench.lab.betting import BettingTest


def race(old, new, runs):
    """The share of runs that found a difference, and their median number of calls."""
    rng, found, calls = random.Random(7), 0, []
    for _ in range(runs):
        test = BettingTest()
        while pairs := test.pairs_to_take:
            test.old += [rng.random() < old for _ in range(pairs)]
            test.new += [rng.random() < new for _ in range(pairs)]
        found += test.differs
        calls.append(2 * test.pairs)
    return found / runs, median(calls)


@pytest.mark.parametrize("rates", [(0.9, 0.1), (0.1, 0.9)])
def test_a_clear_difference_takes_twelve_calls_at_most(rates):
    found, calls = race(*rates, runs=100)
    assert found >= 0.98 and calls <= 12


@pytest.mark.parametrize("rate", [0.5, 0.9])
def test_false_alarms_stay_under_one_in_twenty(rate):
    assert race(rate, rate, runs=120)[0] <= 0.05


def test_it_gives_up_early_where_the_sides_never_differ():
    found, calls = race(1, 1, runs=1)
    assert not found and calls <= 40
