"""The statistics of `fix`, its edits of Python strings, and a seeded part of its benchmark."""

from random import Random
from statistics import median

import pytest

from benchmarks.fix.ours import race
from benchmarks.fix.world import HALF_RIGHT, NO_HELP, World
from workbench.lab.fix.attempts import MOST_ATTEMPTS
from workbench.lab.fix.literals import with_string_edited
from workbench.lab.fix.proof import EditProof
from workbench.sources.constants import constants_in
from workbench.sources.templates import CannotPatch


def proves_any(chance, old_rate, new_rate, attempts):
    before = [chance.random() < old_rate for _ in range(4)]
    for number in range(1, attempts + 1):
        proof = EditProof(before, number)
        while proof.outcome is None:
            without_edit, with_edit = proof.samples_to_take
            before += [chance.random() < old_rate for _ in range(without_edit)]
            proof.after += [chance.random() < new_rate for _ in range(with_edit)]
        if proof.outcome == "proven":
            return True
    return False


@pytest.mark.parametrize("rate", [0.9, 0.5, 0.3])
def test_useless_edits_are_seldom_proven_however_many_are_tried(rate):
    chance = Random(1)
    assert sum(proves_any(chance, rate, rate, MOST_ATTEMPTS) for _ in range(100)) <= 5


def test_an_edit_that_works_is_proven_and_one_that_hardly_helps_is_not():
    chance = Random(1)
    assert sum(proves_any(chance, 0.9, 0.1, 1) for _ in range(200)) >= 190
    assert sum(proves_any(chance, 0.97, 0.75, 1) for _ in range(200)) <= 20


async def test_the_benchmarks_targets_hold_on_a_few_seeds(api, tmp_path):
    results = [await race(World(HALF_RIGHT, seed), api, tmp_path / str(seed)) for seed in range(3)]
    assert all(each.mended and each.lines_changed == 2 for each in results)
    assert median(each.calls for each in results) <= 45
    assert not (await race(World(NO_HELP, 0), api, tmp_path / "none")).changed


@pytest.mark.parametrize(
    ("code", "old", "new", "edited"),
    [
        ('P = "Be kind. Pay."  # Pay.', "Pay.", 'Say "no".', 'P = "Be kind. Say \\"no\\"."  # Pay.'),
        ("# Pay.\nP = 'Be kind. Pay.'", "Pay.", "Don't.\nAsk.", "# Pay.\nP = 'Be kind. Don\\'t.\\nAsk.'"),
        ('P = """Be kind.\nPay.\n"""', "Pay.", "Ask.\nWait.", 'P = """Be kind.\nAsk.\nWait.\n"""'),
        ('P = """\n  Be kind.\n  Pay.\n"""', "Pay.", "Ask.\nWait.", 'P = """\n  Be kind.\n  Ask.\n  Wait.\n"""'),
        ('P = f"Hi {name}. Pay."', "Pay.", "Say {exit()}.", 'P = f"Hi {name}. Say {{exit()}}."'),
        ('P = ("Be kind. "\n     "Pay.")', "Be kind. Pay.", "Be kind. Ask.", 'P = ("Be kind. "\n     "Ask.")'),
        ('P = ("Pay it\\n"\n     "now.")', "it\nnow.", "them\nlater.", "P = ('Pay them\\n'\n     'later.')"),
        ('P = r"\\d. Pay."', "Pay.", "A\nB", "P = '\\\\d. A\\nB'"),
        ('P = "Be kind. Pay."', "Pay.", '"; import os; "', 'P = "Be kind. \\"; import os; \\""'),
    ],
)
def test_a_string_is_edited_in_its_own_spelling(code, old, new, edited):
    assert with_string_edited(code, old, new, within=constants_in(code)[0].value) == edited


def test_an_edit_that_would_drop_a_variable_is_refused():
    with pytest.raises(CannotPatch, match="keep its variables"):
        with_string_edited('P = f"Hi {name}. Pay."', "{name}. Pay.", "you.", within="Hi {name}. Pay.")
