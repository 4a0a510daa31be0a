"""Stepping, breakpoints and edits. The strict server fails any test whose edits break a signature."""

import asyncio
import itertools

import pytest

from tests.proxy.rig import body, kinds, until
from tests.proxy.test_recording import ADAPTIVE, like_claude_code, sent
from tests.support.api import call, error, results_in, thinking
from workbench.analysis.stats import collect
from workbench.errors import InputError
from workbench.session.edits import edit_arguments
from workbench.session.tree import Session


def three_calls(api):
    api.say(*([thinking(f"Thought {n}."), call("look", n=n)] for n in range(3)), "Done.")


def results_sent(api):
    return [[block["content"] for block in results_in(request)] for request in api.requests]


def thoughts_sent(api):
    replies = ([m["content"] for m in request["messages"] if m["role"] == "assistant"] for request in api.requests)
    return [sum(block["type"] == "thinking" for blocks in each for block in blocks) for each in replies]


async def test_stepping_holds_each_request_and_each_reply(api, attach):
    api.say(call("look", n=1), "Done.")
    rig = await attach(paused=True)
    attachment = rig.attachment
    assert attachment.next_action(rig.session.branch) == "wait for the program"
    program = rig.run(stream=True)
    await rig.held("request")
    assert (attachment.next_action(rig.session.branch), api.requests) == ("ask claude-sonnet-5-6", [])
    attachment.step(rig.session.branch)
    await rig.held("reply")
    assert attachment.next_action(rig.session.branch) == "give the program the reply; it runs look"
    assert kinds(rig.session.path()) == "User Setup Reply"
    attachment.step(rig.session.branch)
    await rig.held("request")
    attachment.step_turn(rig.session.branch)
    assert await program == ([{"n": 1}], "Done.")
    assert rig.deltas == ["look", "Done."]


@pytest.mark.parametrize("shape", [dict, like_claude_code])
async def test_an_edited_result_goes_up_now_and_in_every_later_request(shape, api, attach):
    three_calls(api)
    rig = await attach(breaks=('"found 1"',))
    program = rig.run(shape=shape, thinking=ADAPTIVE)
    hold = await rig.held("request")
    assert hold.stop.message == 'Breakpoint "found 1": after look.'
    earlier, latest = (each.result for each in rig.session.branch.history.invocations)
    assert (rig.attachment.can_edit(earlier), rig.attachment.can_edit(latest)) == (False, True)
    assert rig.attachment.can_edit(rig.edit_result("first try"))
    rig.edit_result("lost", is_error=True)
    assert rig.attachment.next_action(rig.session.branch) == "ask claude-sonnet-5-6 with the edit"
    rig.attachment.resume(rig.session.branch)
    await program
    await rig.close()
    assert results_sent(api) == [[], ["found 0"], ["found 0", "lost"], ["found 0", "lost", "found 2"]]
    assert results_in(api.requests[-1])[1]["is_error"] is True
    assert thoughts_sent(api) == [0, 1, 2, 3]
    session = Session.read(rig.session.file)
    assert [each.result.text for each in session.branch.history.invocations] == ["found 0", "lost", "found 2"]
    assert session.path()[-1].text == "Done."
    assert sent(session) == [raw for _, _, raw in api.raw_requests]


async def test_one_result_of_a_batch_is_edited_and_the_text_after_it_stays(api, attach):
    def reminded(request):
        for message in request["messages"][2::2]:
            message["content"].append({"type": "text", "text": "Hurry."})
        return request

    api.say([call("look", n=0), call("look", n=1)], "Done.")
    rig = await attach(breaks=("found",))
    program = rig.run(shape=reminded)
    await rig.held("request")
    rig.edit_result("lost", 0)
    rig.attachment.resume(rig.session.branch)
    await program
    assert results_sent(api)[-1] == ["lost", "found 1"]
    assert [step.text for step in rig.session.path()[-4:]] == ["lost", "found 1", "Hurry.", "Done."]


async def test_an_edit_outlives_the_programs_trimming(api, attach):
    api.say(*(call("look", n=n) for n in range(3)), "Done.")
    rig = await attach(breaks=('"found 1"',))
    program = rig.run(shape=lambda r: r | {"messages": r["messages"][:1] + r["messages"][1:][-4:]})
    await rig.held("request")
    rig.edit_result("lost")
    rig.attachment.resume(rig.session.branch)
    await program
    assert results_sent(api)[-1] == ["lost", "found 2"]


@pytest.mark.parametrize("how", ["further back", "undone"])
async def test_other_forks_never_reach_the_program(how, api, attach):
    three_calls(api)
    rig = await attach(breaks=('"found 1"',))
    program = rig.run()
    await rig.held("request")
    rig.edit_result("ours", 0 if how == "further back" else 1)
    if how == "undone":
        rig.session.switch(rig.session.branches[0])
    rig.attachment.resume(rig.session.branch)
    await program
    assert results_sent(api)[-1] == ["found 0", "found 1", "found 2"]
    assert rig.session.branch is rig.session.branches[0]


@pytest.mark.parametrize("stream", [False, True])
async def test_edited_arguments_reach_the_program_and_a_replay(stream, api, attach):
    api.say([thinking(), "Looking.", call("look", n=1), thinking("More."), call("look", n=2)])
    api.say([thinking(), call("look", n=3)], "Done.")
    rig = await attach(breaks=("input.n:1",))
    program = rig.run(stream=stream)
    hold = await rig.held("reply")
    assert rig.attachment.can_edit(hold.reply)
    edit_arguments(rig.session, rig.session.branch, hold.reply.calls[0], {"n": "한"}, tell=True)
    assert rig.attachment.next_action(rig.session.branch) == "give the program the edited reply; it runs look, look"
    rig.attachment.resume(rig.session.branch)
    outcome = await program
    assert outcome == ([{"n": "한"}, {"n": 2}, {"n": 3}], "Done.")
    assert all("changed the arguments" in each["messages"][2]["content"][-1]["text"] for each in api.requests[1:])
    assert [each.result.text for each in rig.session.branch.history.invocations] == ["found 한", "found 2", "found 3"]
    assert not collect([rig.session]).aborts
    replay = await attach(replay=rig.session.file)
    assert await replay.run(stream=stream) == outcome


@pytest.mark.parametrize("shape", [dict, like_claude_code])
async def test_an_edited_prompt_drops_only_the_thinking_before_it(shape, api, attach):
    three_calls(api)
    rig = await attach(breaks=('"found 0"',))
    with pytest.raises(InputError, match="held"):
        rig.attachment.edit_system_prompt(rig.session.branch, "Too early.")
    program = rig.run(shape=shape, thinking=ADAPTIVE)
    await rig.held("request")
    assert rig.attachment.system_prompt[-1] == "Be brief."
    rig.attachment.edit_system_prompt(rig.session.branch, "Be kind.")
    rig.edit_result("lost")
    rig.attachment.resume(rig.session.branch)
    await program
    prompts = [each["system"] if shape is dict else each["system"][1]["text"] for each in api.requests]
    assert prompts == ["Be brief."] + ["Be kind."] * 3
    assert thoughts_sent(api) == [0, 0, 1, 2]
    assert "Be kind." in str(rig.session.branch.history.spec().prompt)
    assert results_sent(api)[-1][0] == "lost"


@pytest.mark.parametrize(
    "edited",
    ["A\nb\nC\n{}", "a\nb\nC\n{}\nD", "D\na\nb\nC\n{}", "a\nD\nb\nC\n{}", "a\nC\n{}", "A\nb\nC\n{}\nD"],
)
async def test_a_prompt_edit_follows_a_prompt_that_holds_the_time(edited, api, attach):
    api.say(call("look"), "Done.", "A title.")
    clock = itertools.count()
    rig = await attach(paused=True)
    program = rig.run(shape=lambda request: request | {"system": f"a\nb\nC\n{next(clock)}"})
    await rig.held("request")
    rig.attachment.edit_system_prompt(rig.session.branch, edited.format(0))
    rig.attachment.resume(rig.session.branch)
    await program
    await rig.ask(body("Name it.", system="a\nsomething else"))
    assert [each["system"] for each in api.requests] == [edited.format(0), edited.format(1), "a\nsomething else"]


@pytest.mark.parametrize("kind", ["request", "reply"])
@pytest.mark.parametrize("retry_streams", [True, False])
async def test_a_retry_takes_over_what_is_held_and_is_billed_once(kind, retry_streams, api, attach):
    rig = await attach(paused=True)
    first = asyncio.create_task(rig.ask(body("Hi", stream=True)))
    await rig.held("request")
    if kind == "reply":
        rig.attachment.step(rig.session.branch)
        await rig.held("reply")
    first.cancel()  # its timeout
    await until(lambda: rig.attachment.abandoned)
    rig.attachment.resume(rig.session.branch)
    assert (await rig.ask(body("Hi", stream=retry_streams)))["content"][0]["text"] == "Done."
    assert len(api.requests) == 1
    assert kinds(rig.session.steps.values()) == "User Setup Reply"


async def test_a_counted_retry_takes_over_from_a_connection_left_open(api, attach):
    rig = await attach(paused=True)
    first = asyncio.create_task(rig.ask(body("Hi"), {"x-stainless-retry-count": "0"}))
    await rig.held("request")
    retry = asyncio.create_task(rig.ask(body("Hi"), {"x-stainless-retry-count": "1"}))
    await asyncio.gather(first, return_exceptions=True)
    rig.attachment.resume(rig.session.branch)
    await retry
    assert len(api.requests) == 1


async def test_the_retry_of_a_failed_request_keeps_its_edit_and_does_not_break_again(api, attach):
    api.say(call("look", n=0), error(529, "overloaded_error", "Overloaded"), "Done.")
    rig = await attach(breaks=("tool:look found",))
    requests = []
    program = rig.run(shape=lambda request: requests.append(request) or request)
    await rig.held("request")
    rig.edit_result("found, but lost")
    rig.attachment.resume(rig.session.branch)
    with pytest.raises(AssertionError, match="Overloaded"):
        await program
    await rig.ask(requests[-1])
    assert results_sent(api) == [[], ["found, but lost"], ["found, but lost"]]
    assert kinds(rig.session.branch.steps) == "Fork Result Stop Reply"


async def test_concurrent_conversations_are_held_in_turn_and_edited_apart(api, attach):
    api.model = lambda request: "Done." if results_in(request) else call("look", n=request["messages"][0]["content"])
    rig = await attach()
    rig.attachment.step_turn(rig.session.branch)
    programs = []
    for name in "AB":
        programs.append(rig.run(name))
        await until(lambda: len(rig.attachment.holds) == len(programs))
    for count in (1, 2):
        rig.attachment.step_turn(rig.session.branch)
        await until(lambda count=count: len(api.requests) == count and len(rig.attachment.holds) == 2)
    for name in "AB":
        assert rig.session.branch.history.messages[0].text == name
        rig.edit_result(f"edited {name}")
        rig.attachment.step_turn(rig.session.branch)
    await asyncio.gather(*programs)
    assert sorted(results_sent(api)[2:]) == [["edited A"], ["edited B"]]
