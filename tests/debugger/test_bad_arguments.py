"""What a script can get wrong is refused with the reason, and leaves the session as it was."""

import inspect

import pytest

from tests.support.agents import SHOP, write_files
from tests.support.api import call
from workbench import Debugger, WorkbenchError


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "shop", SHOP)


async def test_a_bad_argument_is_named_and_changes_nothing(api, folder):
    api.say(call("get_order_status", order_id="ORD-1"))
    async with Debugger(folder) as debugger, Debugger(folder) as other:
        run = await debugger.send("Where is it?")
        other.add_message("Hello.")
        debugger.pin("kept")
        stored, asked = run.file.read_bytes(), len(api.requests)
        mistakes = {
            "A message is a string": lambda: debugger.send(None),
            "no mode 'step'": lambda: debugger.send("Hello.", mode="step"),
            "no mode 'one'": lambda: debugger.run(mode="one"),
            "not a RunResult": lambda: debugger.run(branch=run),
            "another session": lambda: debugger.fork(1, branch=other.branch),
            "json.dumps": lambda: debugger.edit_result(3, {"status": "found"}),
            "no format 'pdf'": lambda: debugger.export("pdf"),
            "from 1 up, not 0": lambda: debugger.sample(0),
            "from 1 up, not -1": lambda: debugger.test(samples=-1),
            "at most 1, not 80": lambda: debugger.test(pass_rate=80),
        }
        for reason, mistake in mistakes.items():
            with pytest.raises(WorkbenchError, match=reason):
                outcome = mistake()
                if inspect.isawaitable(outcome):
                    await outcome
        assert (run.file.read_bytes(), len(api.requests)) == (stored, asked)

        assert debugger.diff(run.branch, other.branch).differs
        edited = debugger.edit_result(run.calls[0], "found")
        assert debugger.result(branch=edited).calls[0].result == "found"


async def test_a_closed_debugger_can_be_read_but_not_run(api, folder):
    async with Debugger(folder) as debugger:
        await debugger.send("Hello.")
    with pytest.raises(WorkbenchError, match="is closed"):
        await debugger.send("Again.")
    with pytest.raises(WorkbenchError, match="is closed"):
        debugger.edit_text(1, "Goodbye.")
    assert debugger.result().answer == "Done."
