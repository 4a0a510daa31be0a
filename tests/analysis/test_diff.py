import random
import re

import pytest
from msgspec.structs import replace

from tests.support.api import call, text
from tests.support.story import SHOP, Story, skill, tool
from workbench.analysis.changes import spec_changes, text_diff
from workbench.analysis.diff import diff
from workbench.session.edits import edit_arguments, edit_result
from workbench.session.history import History
from workbench.session.steps import Setup, Stop
from workbench.util.align import gaps


def run(*calls, answer="It ships."):
    story = Story()
    for name in calls:
        story.invocation(name)
    story.reply(answer)
    return story


def differences(left, right):
    return [row.difference for row in diff(left, right).rows]


def test_runs_that_behaved_alike_have_no_differences():
    left, right = Story(), Story()
    left.reply("Let me look.", call("status", id=1), call("status", id=2))
    left.result("one", 0, seconds=3)
    left.result("two", 1)
    left.reply("Both ship.")
    right.add(Stop(reason="api_error", message="Overloaded", failed=True))
    right.reply("One mom", stop_reason="max_tokens")
    right.reply("One moment.", call("status", id=1), call("status", id=2))
    right.result([text("two")], 1)
    right.result("one", 0)
    right.reply("Both ", stop_reason="pause_turn")
    right.reply("ship.")
    found = diff(left.history, right.history)
    assert [row.difference for row in found.rows] == ["same"] * 4
    assert not found.differs


def test_a_recorded_rerun_is_alike_though_its_sub_agent_did_not_run():
    story = Story()
    story.reply(call("billing"))
    story.user("Find it", scope="/0")
    story.invocation("ledger", scope="/0")
    story.result("Paid")
    story.reply("It is paid.")
    old = story.history
    story.rerun_recorded()
    found = diff(old, story.history)
    assert not found.differs
    assert found.summary == "steps 7 → 4 · tokens 360 → 0 · cost $0.030 → $0.00"


def test_rows_are_aligned_on_calls():
    left, right = run("a", "b", "c", "x"), run("a", "c", "new", "x", answer="Lost.")
    assert differences(left.history, right.history) == [
        "same",
        "same",
        "left only",
        "same",
        "right only",
        "same",
        "text",
    ]
    assert differences(run("a").history, run("b").history) == ["same", "tool", "same"]
    assert differences(History(), run().history) == ["right only", "right only"]
    assert diff(History(), History()).rows == []


def test_the_divergence_is_what_the_model_did_after_the_edit():
    story = run("status")
    old = story.history
    edit = edit_result(story, story.branch, old.invocations[0], "lost")
    story.invocation("refund")
    story.reply("It ships.")
    found = diff(old, story.history)
    assert found.rows[found.divergence].right.title == "refund {}"
    assert [(row.edit, row.left.body, row.right.body) for row in found.edits] == [(edit, "ok", "lost")]


def test_an_edit_that_changed_nothing_else_is_itself_the_divergence():
    story = run("status")
    old = story.history
    edit_arguments(story, story.branch, old.invocations[0].call, {"id": 9})
    story.result("ok")
    story.reply("It ships.")
    found = diff(old, story.history)
    assert (found.rows[found.divergence].difference, found.edits) == ("arguments", [])


def test_the_setup_change_before_the_divergence_is_named_and_a_later_one_is_not():
    story = run("status")
    old = story.history
    story.fork_after(old.messages[0])
    fixed = replace(SHOP, skills=(skill("refunds", "Never refund."),))
    story.add(Setup(spec=fixed))
    story.invocation("refund")
    story.add(Setup(spec=replace(fixed, model="other")))
    story.add(Stop(reason="repeats", message="Looping"))
    found = diff(old, story.history)
    assert [change.title for change in found.setup_changes] == ["skill refunds changed"]
    assert found.rows[-1].right.body == "repeats"


def test_a_difference_inside_a_sub_agent_is_found_there():
    def delegating(name):
        story = Story()
        story.reply(call("billing"))
        story.user("Find it", scope="/0")
        story.invocation(name, scope="/0")
        story.result(f"Used {name}")
        return story.history

    found = diff(delegating("ledger"), delegating("bank"))
    row = found.rows[found.divergence]
    assert (row.difference, row.depth) == ("tool", 1)


def test_a_long_loop_diverges_where_the_other_run_left_it():
    found = diff(run("a", *["poll"] * 1500).history, run("a", *["poll"] * 1000, "refund").history)
    assert found.divergence == 1002
    assert sum(row.differs for row in found.rows) == 500


@pytest.mark.parametrize("window", [2, 5, 100])
def test_what_lies_between_gaps_is_equal_and_one_window_keeps_all_it_can(window):
    chance = random.Random(window)
    for _ in range(200):
        left, right = ([chance.choice("abc") for _ in range(chance.randrange(20))] for _ in "lr")
        patched = list(left)
        found = list(gaps(left, right, window))
        for removed, added in reversed(found):
            patched[removed.start : removed.stop] = right[added.start : added.stop]
        assert patched == right
        if window == 100:
            assert len(left) - sum(len(removed) for removed, _ in found) == longest_common(left, right)


def longest_common(left, right):
    row = [0] * (len(right) + 1)
    for item in left:
        above, row = row, [0]
        for n, other in enumerate(right):
            row.append(above[n] + 1 if item == other else max(above[n + 1], row[n]))
    return row[-1]


def test_a_text_diff_is_unified():
    before = "\n".join("abcdefghijkl")
    assert text_diff(before, before) == []
    assert text_diff("", "new") == ["@@ -0,0 +1,1 @@", "+new"]
    assert text_diff(before, before.replace("b", "B").replace("\nk", "")) == [
        *["@@ -1,5 +1,5 @@", " a", "-b", "+B", " c", " d", " e"],
        *["@@ -8,5 +8,4 @@", " h", " i", " j", "-k", " l"],
    ]


def test_json_on_one_line_is_compared_by_field():
    lines = text_diff('{"id":7,"status":"shipping"}', '{"id":7,"status":"lost"}')
    assert lines[3:5] == ['-  "status": "shipping"', '+  "status": "lost"']
    assert text_diff('{"id":7}', '{"id": 7}')[1:] == ['-{"id":7}', '+{"id": 7}']


def test_a_huge_diff_is_cut_and_says_so():
    lines = text_diff("a\n" * 300_000, "b\n" * 300_000)
    assert len(lines) < 5000
    assert lines[-1] == "… more changes follow"
    _, removed, added = text_diff(*("x" * 500_000 + word + "x" * 500_000 for word in ("old", "new")))
    assert re.fullmatch("-…x{40}oldx{,2000}…", removed)
    assert re.fullmatch(r"\+…x{40}newx{,2000}…", added)


def test_each_change_to_an_agent_comes_with_its_file():
    new = replace(
        SHOP,
        model="other",
        prompt="You help.",
        skills=(replace(SHOP.skills[0], mode="off"), skill("leave", "Count days.")),
        tools=(tool("status", "Finds it.", read_only=True, version="2"),),
        options={"max_tokens": 5},
    )
    changes = spec_changes(SHOP, new)
    assert [(change.title, change.path) for change in changes] == [
        ("model changed", "workbench.toml"),
        ("prompt changed", "prompts/system.md"),
        ("skill refunds mode changed", "workbench.toml"),
        ("skill leave added", "skills/leave.md"),
        ("tool status changed", "tools/status.py"),
        ("tool status code added", "tools/status.py"),
        ("tool refund removed", "tools/refund.py"),
        ("option max_tokens added", "workbench.toml"),
    ]
    assert changes[1].lines[1:] == ["-You help a shop.", "+You help."]
    assert spec_changes(SHOP, replace(SHOP, tools=tuple(replace(each, line=9) for each in SHOP.tools))) == []
