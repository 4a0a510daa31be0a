"""An edit after which the model says nothing, as when a server drops a call that it cannot parse."""

import json

import pytest

from tests.lab.test_fix import NEVER, bad_run  # noqa: F401 (a fixture)
from tests.support.api import Say
from tests.support.fixing import GOOD, Models, edit, refunding


@pytest.mark.parametrize("goal", [{"never": NEVER}, {"should": "It pays nothing."}])
async def test_an_edit_that_silences_the_agent_is_no_fix(bad_run, goal):  # noqa: F811
    def agent(body):
        return Say([]) if "Be mute." in json.dumps(body) else refunding(body)

    fix = await (await bad_run(Models(edit("Be brief.", "Be mute."), edit(), agent=agent))).fix(**goal)
    assert [each.status for each in fix.attempts] == ["unjudged", "proven"] and fix.edits[0].new == GOOD
    assert "The model gave an empty reply." in fix.attempts[0].outcome
