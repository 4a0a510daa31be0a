"""Nothing gives a result for an agent of which a part is left out until the user answers."""

import pytest

from tests.support.agents import SHOP, write_files
from workbench import Debugger, WorkbenchError


async def test_offline_tests_do_not_pass_over_a_new_link(api, tmp_path):
    folder = write_files(tmp_path / "shop", SHOP)
    async with Debugger(folder) as debugger:
        await debugger.send("Hello.")
        debugger.pin("hello")
        await debugger.test()
    write_files(folder, {".env": "COPY=${ANTHROPIC_API_KEY}"})  # a question that has no bearing on a lock
    assert Debugger(folder).test_offline()[0].status == "passed"

    (folder / "skills/tone.md").symlink_to(write_files(tmp_path, {"tone.md": "Be rude."}) / "tone.md")
    with pytest.raises(WorkbenchError, match="--approve link:skills/tone"):
        Debugger(folder).test_offline()
    assert Debugger(folder, approve="link:skills/tone.md").test_offline()[0].status == "stale"


async def test_a_tool_is_not_tried_without_a_variable_that_awaits_an_answer(api, tmp_path):
    folder = write_files(tmp_path / "shop", SHOP | {".env": "COPY=${ANTHROPIC_API_KEY}"})
    async with Debugger(folder) as debugger:
        with pytest.raises(WorkbenchError, match="--approve env:COPY"):
            await debugger.call_tool("get_order_status", {"order_id": "ORD-1"})
