"""The Responses API refuses reasoning that is not followed by the item which it led to."""

import pytest

from tests.support.agents import SHOP, write_files
from tests.support.api import call
from tests.support.openai_api import OpenAIApi
from workbench import Debugger


@pytest.mark.parametrize(("said", "edit"), [(["\n\n"], None), (["Looking."], ""), ([], "Looking.")])
async def test_a_reply_goes_back_when_text_beside_its_call_is_blank_removed_or_added(tmp_path, monkeypatch, said, edit):
    server = OpenAIApi()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.say([*said, call("get_order_status", order_id="ORD-1")])
    async with Debugger(write_files(tmp_path, SHOP), model="openai-responses:small") as debugger:
        await debugger.send("Where is it?", mode="action")
        if edit is not None:
            debugger.edit_text(2, edit)
        answer = (await debugger.run()).answer
    server.stop()
    assert (answer, server.rejections) == ("Done.", [])
