"""The splice, from finding a file in a tool's result to the text that is sent after an edit."""

import json

import pytest

from tests.fuzz.seeded import fuzz, randoms
from tests.sources.test_patch import LAYOUTS
from workbench.session.spans import Span, spliced
from workbench.sources.reads import _located
from workbench.sources.splicing import SourceTexts, splices_for

FILE = "skills/a/SKILL.md"
WRAPPERS = ["{}", "<file>\n{}\n</file>", "Here it is:\n{}\n\nThat was all."]
PHRASES = ['say "sorry"', "pay in €", "use C:\\new\\table", "wait", "fill {name} in", "add $PRICE"]
FILLERS = ["", "", "---", "```", "- a", '"a",', "Never guess a number."]  # these may occur more than once


def a_line(random, number):
    if random.random() < 0.25:
        return random.choice(FILLERS)
    return random.choice(["", "", "- ", "  - ", "1. ", "## "]) + f"Rule {number} is to {random.choice(PHRASES)}."


def a_file_and_its_edit(random):
    """Both begin and end with words, since a program may trim a file."""
    numbers = iter(range(100, 200))
    old = [a_line(random, next(numbers)) for _ in range(random.randint(0, 6))]
    old = ["The first rule is to listen.", *old, "The last rule is to thank them."]
    new = list(old)
    for _ in range(random.randint(1, 3)):
        start = random.randint(0, len(new))
        added = [a_line(random, next(numbers)) for _ in range(random.randint(0, 2))]
        new[start : start + random.randint(0, 2)] = added
    return "\n".join(old), "\n".join(new).strip() or "Nothing is left."


def sent_after(result, old, new):
    """What is sent for a result once its file is `new`. None if the run would stop and name the file."""
    span = _located(Span(file=FILE, place="result", text="", source=old), result)
    assert span, "the file was not found in the result"
    assert splices_for([span], SourceTexts(files={FILE: old})) == ()
    splices = splices_for([span], SourceTexts(files={FILE: new}))
    if any(FILE in splice.problem for splice in splices):
        return None
    return spliced(result, splices, set())


@pytest.mark.parametrize("layout", LAYOUTS)
@fuzz(60, random=randoms)
def test_the_text_is_what_the_tool_would_give_today(layout, random):
    old, new = a_file_and_its_edit(random)
    wrapper = random.choice(WRAPPERS)
    recorded, today = (wrapper.format(LAYOUTS[layout](each)) for each in (old, new))
    sent = sent_after(recorded, old, new)
    if sent is None:
        assert "{name}" in new or "$PRICE" in new  # it may be a variable, whose value is not known
    else:
        # A recording with no such character does not show whether its tool would escape one.
        assert sent.replace("\\u20ac", "€") == today.replace("\\u20ac", "€")


@pytest.mark.parametrize("layout", ["plain", "tabs", "json"])
@fuzz(100, random=randoms)
def test_a_result_that_was_cut_short_keeps_no_line_that_is_gone(layout, random):
    old, new = a_file_and_its_edit(random)
    whole = LAYOUTS[layout](old)
    recorded = whole[: random.randint(whole.index("listen.") + 7, len(whole))] + "[cut]"
    sent = sent_after(recorded, old, new)
    if sent is not None:
        gone = [line for line in old.split("\n") if line not in new and "ule " in line]
        assert not any(line in sent or json.dumps(line)[1:-1] in sent for line in gone)
        assert sent.endswith("[cut]")
