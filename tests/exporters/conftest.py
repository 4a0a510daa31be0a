import pytest
from msgspec.structs import replace

from tests.support.api import call, thinking
from tests.support.story import SHOP, Story, skill
from workbench.session.edits import edit_result
from workbench.session.steps import Setup, Start


@pytest.fixture
def story():
    """A lookup; then a branch where its result is edited, a skill changes, a sub-agent fails and a refund is paid."""
    story = Story()
    story.reply(thinking("Look it up."), call("status", order="ORD-7"), seconds=2)
    story.result('{"status":"shipping"}')
    story.reply("It **ships**.")
    edit_result(story, story.branch, story.history.invocations[0], '{"status":"lost"}')
    story.add(Setup(spec=replace(SHOP, skills=(skill("refunds", "Check the order.\nAsk billing."),))))
    story.reply(call("billing"))
    story.user("Was it paid?", scope="/0")
    story.reply(call("ledger"), scope="/0")
    story.result("Timed out", scope="/0", is_error=True)
    story.result("Probably.")
    story.reply(call("refund", order="ORD-7"))
    story.add(Start(consent="the user"))
    story.result("Refunded")
    story.reply("I refunded it.", cost=None)
    return story
