"""The branch that an operation names decides which version of a held request or reply is sent."""

import asyncio
import json
from urllib.request import urlopen

import pytest

from tests.proxy.rig import TOOLS, body, until
from tests.proxy.test_holding import results_sent
from tests.support.api import call, results_in
from workbench.debugger import Debugger
from workbench.errors import InputError
from workbench.proxy.options import AttachOptions
from workbench.session.edits import edit_arguments, edit_message, edit_result, fork, reused
from workbench.session.steps import Fork


def edit_last_result(session, branch, content):
    """Returns the branch of the edit."""
    return session.branch_of(edit_result(session, branch, branch.history.invocations[-1], content).id)


@pytest.mark.parametrize(("named", "in_view"), [("found 0", "newer"), ("older", "newer"), ("newer", "found 0")])
async def test_a_request_is_sent_as_the_named_branch_has_it(named, in_view, api, attach):
    api.say(call("look", n=0), "Done.")
    rig = await attach(breaks=("found",))
    program = rig.run()
    original = (await rig.held("request")).original_branch
    branches = {"found 0": original} | {
        text: edit_last_result(rig.session, original, text) for text in ("older", "newer")
    }
    rig.session.switch(branches[in_view])
    assert rig.attachment.next_action(branches[named]).endswith("with the edit") == (named != "found 0")
    preview = rig.attachment.held_request(branches[named])
    rig.attachment.resume(branches[named])
    rig.session.switch(branches[in_view])
    await program
    assert results_sent(api)[-1] == [named]
    assert api.raw_requests[-1][2] == preview
    assert branches[named].steps[-1].text == "Done."


@pytest.mark.parametrize(("named", "in_view"), [(0, 2), (1, 2), (2, 0)])
async def test_a_reply_is_delivered_as_the_named_branch_has_it(named, in_view, api, attach):
    api.say(call("look", n=0), "Done.")
    rig = await attach(breaks=("input.n:0",))
    program = rig.run()
    held = await rig.held("reply")
    for n in (1, 2):
        edit_arguments(rig.session, held.original_branch, held.reply.calls[0], {"n": n})
    rig.attachment.breakpoints.clear()
    rig.session.switch(rig.session.branches[in_view])
    assert ("edited reply" in rig.attachment.next_action(rig.session.branches[named])) == (named != 0)
    rig.attachment.resume(rig.session.branches[named])
    assert await program == ([{"n": named}], "Done.")


async def test_other_conversations_go_on_with_their_newest_edit_or_their_original(api, attach):
    api.model = lambda request: "Done." if results_in(request) else call("look", n=request["messages"][0]["content"])
    rig = await attach()
    session, programs = rig.session, []
    rig.attachment.step_turn(session.branch)
    for name in "ABC":
        programs.append(rig.run(name))
        await until(lambda: len(rig.attachment.holds) == len(programs))
    for _ in programs:  # each goes on to the request that has its result
        rig.attachment.step_turn(session.branch)
        await until(lambda: len(rig.attachment.holds) == len(programs))
    a, b, _ = (held.original_branch for held in rig.attachment.holds)
    edit_last_result(session, a, "undone A")
    older = edit_last_result(session, b, "older B")
    edit_last_result(session, b, "newer B")
    edited = older.history.invocations[-1].result
    session.add(reused(edited), fork(session, older, edited.parent, Fork(label="rerun")).tip)  # a copy is no edit
    rig.attachment.resume(a)
    await asyncio.gather(*programs)
    assert sorted(results_sent(api)[3:]) == [["found A"], ["found C"], ["newer B"]]


async def test_the_debugger_passes_its_branch_to_the_program(api, tmp_path):
    look = call("look", n=0)
    result = {"type": "tool_result", "tool_use_id": look["id"], "content": "found 0"}
    request = body("Hi", {"role": "assistant", "content": [look]}, {"role": "user", "content": [result]}, tools=TOOLS)
    async with Debugger.attach(AttachOptions(paused=True, folder=tmp_path)) as debugger:
        session, target = debugger.session, debugger.program
        url = target.export_line.split()[1].removeprefix("ANTHROPIC_BASE_URL=") + "/v1/messages"
        assert url.startswith(f"{target.name}/")
        assert len(target.name.split("/")) == 3  # no path, so no secret
        program = asyncio.create_task(asyncio.to_thread(urlopen, url, json.dumps(request).encode()))
        await until(lambda: target.status(session.branch).state == "held")
        original = session.branch
        older, newer = (edit_last_result(session, original, text) for text in ("older", "newer"))
        edit_message(session, original, original.history.messages[0], "Further back")
        with pytest.raises(InputError, match="never sees"):
            debugger.edit_system_prompt("Be rude.")
        debugger.edit_system_prompt("Be kind.", branch=older)
        assert [branch.history.spec().prompt != original.history.spec().prompt for branch in (older, newer)] == [
            True,
            False,
        ]
        assert results_in(debugger.next_request(branch=older).request.data)[0]["content"] == "older"
        await debugger.target(branch=older).advance(older, "end")
        (await program).close()
        assert (results_sent(api), api.requests[0]["system"]) == ([["older"]], "Be kind.")
        assert (target.owns(older), target.owns(newer)) == (True, False)
