"""An edit of a file is carried over to text that changed on its way to the model."""

import json

import pytest

from workbench.sources.patch import merged, patched
from workbench.sources.templates import CannotPatch

OLD = 'Check the "order" first.\n\nPay at once, in €.\nThen say sorry.\nClose the ticket.'
EDITS = [
    OLD.replace("Pay at once", "Never pay"),
    OLD.replace("Then say sorry.\n", ""),
    OLD.replace("Then", 'Ask "why".\n\nThen'),
    f"Be quick.\n{OLD}\nBe kind.",
]


def numbered(pattern):
    return lambda text: "\n".join(pattern.format(*each) for each in enumerate(text.split("\n"), 1))


LAYOUTS = {
    "plain": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "tabs": numbered("{}\t{}"),
    "padded": numbered("{:>4} | {}"),
    "json": lambda text: json.dumps({"text": text}),
    "json with numbers": lambda text: json.dumps({"text": numbered("{}: {}")(text)}, ensure_ascii=False),
    "list": lambda text: json.dumps(text.split("\n")),
    "indented list": lambda text: json.dumps({"lines": text.split("\n")}, indent=2),
}


@pytest.mark.parametrize("new", EDITS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_result_is_what_the_tool_would_give_today(layout, new):
    assert patched(LAYOUTS[layout](OLD), OLD, new) == LAYOUTS[layout](new)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_code_with_backslashes_and_quotes_does_not_split_a_line(layout):
    old = 'Run this first:\nprint("a\\nb",\n      "C:\\new")\nThen stop there.'
    new = old.replace("C:", "D:") + "\nAnd report it."
    assert patched(LAYOUTS[layout](old), old, new) == LAYOUTS[layout](new)


def test_a_file_is_found_by_its_first_line_where_it_is_cut_in_the_second():
    old = "Be kind to all.\nPay at once, and close the ticket."
    cut = json.dumps({"text": old})[:40]
    assert patched(cut, old, old.replace("kind", "fair")) == cut.replace("kind", "fair")


def test_only_what_came_before_a_cut_changes():
    assert patched(OLD[:50], OLD, OLD.replace("Close", "Keep")) == OLD[:50]
    assert patched(OLD[:50], OLD, OLD.replace("Pay at", "Pay up")) == OLD.replace("Pay at", "Pay up")[:50]


def test_variables_keep_their_values_and_a_new_one_is_refused():
    template, text = "You help {name} today.\nOrders:\n{orders}", "You help Ann today.\nOrders:\n1\n2"
    assert patched(text, template, "Orders:\n{orders}\nGreet {name}.") == "Orders:\n1\n2\nGreet Ann."
    with pytest.raises(CannotPatch, match=r"\{city\}"):
        patched(text, template, template + " {city}")


def test_an_edit_of_a_line_that_the_text_lacks_is_refused():
    with pytest.raises(CannotPatch):
        patched(OLD.replace("Pay at once", "PAY AT ONCE"), OLD, EDITS[0])


def test_an_edit_by_hand_follows_a_drift_in_the_same_line():
    old = "It is 10:00 now, so be brief and be very kind."
    assert (
        merged(old.replace("10:00", "10:01"), old, old.replace("brief", "full"))
        == "It is 10:01 now, so be full and be very kind."
    )
    assert merged("Write a title.", old, "New.") is None
