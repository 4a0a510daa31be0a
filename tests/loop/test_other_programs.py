"""A fork of another program's run holds what that program sent constant."""

import json

import pytest

from tests.support.api import call, text
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.importers.writer import StepWriter
from workbench.lab.evals.pinning import pin
from workbench.lab.rerun import fork_to_rerun
from workbench.lab.samples import Sampling
from workbench.session.edits import edit_result
from workbench.session.spec import AgentSpec
from workbench.session.steps import Reply, Result

NOTE, SELECTION = "Never refund this order.", "<ide_selection>line 4</ide_selection>"


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def run_with_notes(result="lost"):
    lookup = call("look", order="ORD-1")
    return [
        turn("user", text("Where is it?")),
        turn("assistant", lookup),
        turn("user", {"type": "tool_result", "tool_use_id": lookup["id"], "content": result}, text(NOTE)),
        turn("assistant", text(f"It is {result}.")),
        turn("user", text(SELECTION), text("Explain this.")),
        turn("assistant", text("No.")),
    ]


@pytest.fixture
def opened(shop):
    async def open_(messages, files=None, **fields):
        rig = await shop(files)
        (rig.folder / "theirs.json").write_text(json.dumps({"messages": messages} | fields))
        rig.session = read_session(rig.folder / "theirs.json")
        return rig

    return open_


async def test_an_edit_and_a_rerun_keep_the_notices(api, opened):
    rig = await opened(run_with_notes())
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    api.say(call("look", order="ORD-1"), "Worded anew.")
    assert await rig.run() is None
    assert [json.dumps(api.requests[-1]).count(note) for note in (NOTE, SELECTION)] == [1, 1]
    edit_result(rig.session, rig.session.branch, rig.invocations[0], "found")
    assert rig.runner.next_request()[0].data["messages"][-1]["content"][-1] == text(NOTE)
    await rig.run()
    assert json.dumps(api.requests[-1]).count(NOTE) == 1


async def test_a_note_on_a_result_does_not_follow_another_call(api, opened):
    rig = await opened(run_with_notes())
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2))
    api.say(call("get_order_status", order_id="ORD-2"))
    await rig.run()
    assert NOTE not in json.dumps(api.requests[-1])


async def test_a_run_that_goes_on_without_calls_is_rerun_to_its_end(api, opened):
    output = text("<bash-stdout>ok</bash-stdout>")
    said = [turn("assistant", text("ls")), turn("user", output), turn("assistant", text("pwd"))]
    rig = await opened([turn("user", text("Go.")), *said])
    before = rig.runner.next_request()[0].data["messages"]
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(2), model="recorded")
    assert await rig.run() is None
    assert (rig.runner.next_request()[0].data["messages"], api.requests) == (before, [])


async def test_a_run_that_lacks_its_prompt_is_neither_asked_again_nor_pinned(opened):
    rig = await opened(run_with_notes()[1:4])
    with pytest.raises(InputError, match="lacks the message that step 1 answers"):
        fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(1))
    with pytest.raises(InputError, match="no user message"):
        pin(rig.session.branch, rig.folder, "nothing")


@pytest.mark.parametrize(
    ("theirs", "settings", "sent"),
    [
        ("claude-haiku-4-5", "", ("claude-haiku-4-5", 100)),
        ("claude-haiku-4-5", 'model = "claude-opus-5-6"', ("claude-opus-5-6", 16_000)),
        ("claude-sonnet-4-20250514", "", ("claude-sonnet-5-6", 16_000)),
    ],
)
async def test_the_model_and_options_stay_unless_another_is_chosen_or_needed(api, opened, theirs, settings, sent):
    fields = {"model": theirs, "max_tokens": 100, "stop_sequences": ["END"]}
    rig = await opened(run_with_notes(), {"workbench.toml": settings}, **fields)
    await rig.ask()
    assert [api.requests[0][name] for name in fields] == [*sent, ["END"]]


async def test_a_pinned_test_holds_no_secret_of_the_folder(opened):
    messages = run_with_notes("zq81kd0a77")[:4]
    messages[1]["content"][0]["input"] = {"command": "x" * 55 + " zq81kd0a77"}
    rig = await opened(messages, {".env": "SHOP_TOKEN=zq81kd0a77"})
    pinned = pin(rig.session.branch, rig.folder, "token").read_text()
    assert "zq8" not in pinned and pinned.count("[masked: SHOP_TOKEN]") == 2


async def test_a_thinking_budget_gives_way_to_adaptive_thinking_on_both_sides_of_samples(api, opened):
    fields = {"model": "claude-opus-4-6", "max_tokens": 2000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
    rig = await opened(run_with_notes()[:4], **fields)
    await Sampling(rig.session, rig.session.branch, rig.runtime, rig.session.branch.numbered(4), 1).run()
    assert [body["thinking"]["type"] for body in api.requests] == ["adaptive"] * 2


@pytest.mark.parametrize("start", [2, 4])
async def test_a_transcripts_sub_agent_is_rerun_whole_from_outside_and_from_inside(opened, start):
    rig = await opened([turn("user", text("Go."))])
    inner = AgentSpec(name="Explore", external=True)
    rig.session.add(Reply(content=[call("Task")], stop_reason="tool_use"))
    writer = StepWriter(rig.session, rig.session.head, "/0")
    writer.agent = inner
    for message in run_with_notes()[:4]:
        writer.message(message)
    rig.session.add(Result(content="It is lost."))
    rig.session.add(Reply(content=[text("Done.")], stop_reason="end_turn"))
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(start), model="recorded")
    assert await rig.run() is None
    assert [result.text for result in rig.results] == ["It is lost.", "lost"]
