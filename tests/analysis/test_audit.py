from tests.support.api import call
from tests.support.story import Story
from workbench.analysis.audit import earlier_runs, writes
from workbench.session.edits import edit_result
from workbench.session.steps import Start


def test_writes_of_every_branch_are_listed_with_what_the_tool_said():
    story = Story()
    story.reply(call("status"), call("refund", id=7))
    start = story.add(Start(index=1, consent="--approve refund"))
    story.result("shipping", 0)
    story.result("Refunded", 1)
    story.rerun_recorded()
    edit_result(story, story.branch, story.history.invocations[1], "Declined")
    story.reply(call("refund", id=8))
    story.add(Start(consent="once"))
    story.result("No such order", is_error=True)
    assert [(w.tool, w.input, w.consent, w.status, w.result, w.branch) for w in writes(story)] == [
        ("refund", {"id": 7}, "--approve refund", "done", "Refunded", 0),
        ("refund", {"id": 8}, "once", "failed", "No such order", 2),
    ]
    assert writes(story)[0].at == start.at


def test_a_start_that_the_tool_never_answered_may_have_run():
    story = Story()
    story.reply(call("refund"))
    story.add(Start(consent="once"))
    story.add(Start(consent="once"))
    story.result("Refunded")
    story.reply(call("refund"))
    story.add(Start(consent="once"))
    story.result("Interrupted", is_error=True, outcome="interrupted")
    edit_result(story, story.branch, story.history.invocations[1], "It went through")
    assert [(w.status, w.result) for w in writes(story)] == [
        ("may have run", None),
        ("done", "Refunded"),
        ("may have run", None),
    ]


def test_earlier_runs_include_those_of_a_transcript_but_no_denial():
    story = Story()
    story.invocation("status")
    story.invocation("refund", "Refunded", id=7)
    story.fork_after(story.history.messages[0])
    story.reply(call("refund", id=8))
    story.result("Denied", is_error=True, outcome="denied")
    assert [(run.input, run.result, run.consent) for run in earlier_runs(story, "refund")] == [
        ({"id": 7}, "Refunded", "")
    ]
    assert writes(story) == []
