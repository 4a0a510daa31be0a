"""Answering from a recording."""

import asyncio
import json

import pytest

from tests.proxy.rig import body
from tests.proxy.test_recording import like_claude_code, loops
from tests.support.api import call
from workbench.errors import InputError
from workbench.session.tree import Session


@pytest.fixture
async def recording(api, attach):
    api.model = loops(2)
    rig = await attach()
    await rig.run()
    await rig.close()
    api.stop()
    return rig.session.file


async def test_a_replay_is_free_and_says_first_that_tools_run(recording, attach):
    before = recording.read_bytes()
    replay = await attach(replay=recording)
    assert "own tools do run" in replay.notices[0]
    assert await replay.run(stream=True) == ([{"n": 0}, {"n": 1}], "Done.")
    assert (replay.divergences, replay.attachment.replay.unused) == ([], [])
    assert replay.session.branch.history.spend.model_calls == 0
    assert (replay.session.file, recording.read_bytes()) == (None, before)


async def test_concurrent_conversations_replay_in_another_order(api, attach):
    api.model = loops(2)
    rig = await attach()
    outcomes = await asyncio.gather(*(rig.run(name, shape=like_claude_code) for name in "AB"))
    replay = await attach(replay=rig.session.file)
    assert [await replay.run(name, shape=like_claude_code) for name in "BA"] == outcomes[::-1]


def other_result(request):
    return json.loads(json.dumps(request).replace("found 1", "missing 1"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shape": other_result}, ["request 3", "step 6", "message 5 differs", "found 1", "missing 1"]),
        ({"system": "Be long."}, ["request 1", "`system` differs", "Be brief.", "Be long."]),
        ({"max_tokens": 9}, ["`max_tokens` differs", "500", "9"]),
    ],
)
async def test_the_first_divergence_is_named(change, words, recording, attach):
    replay = await attach(replay=recording)
    with pytest.raises(AssertionError, match="diverged"):
        await replay.run(**change)
    await replay.exchange(body("Something else"))
    (message,) = replay.divergences
    assert [word for word in words if word not in message] == []

    lenient = await attach(replay=recording, keep_going=True)
    assert await lenient.run(**change) == ([{"n": 0}, {"n": 1}], "Done.")
    assert lenient.divergences == [message]


async def test_a_request_past_the_end_or_outside_the_recording_is_refused(recording, attach):
    replay = await attach(replay=recording)
    await replay.run()
    assert (await replay.exchange(body("More")))[0] == 400
    assert "no more replies" in replay.divergences[0]
    assert (await replay.client.get("v1/models")).status == 404


async def test_a_held_request_of_a_replay_cannot_be_edited(recording, attach):
    replay = await attach(replay=recording, breaks=('"found 0"',))
    program = replay.run()
    await replay.held("request")
    assert not replay.attachment.can_edit(replay.session.branch.history.invocations[0].result)
    assert (replay.attachment.system_prompt, replay.attachment.next_action(replay.session.branch)) == (
        [],
        "reuse the recorded reply",
    )
    replay.attachment.resume(replay.session.branch)
    await program


async def test_a_transcript_can_be_replayed(attach, tmp_path):
    look = call("look", n=1)
    result = {"type": "tool_result", "tool_use_id": look["id"], "content": "found 1"}
    turns = [("user", "Where is it?"), ("assistant", [look]), ("user", [result]), ("assistant", "Here.")]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": role, "content": said} for role, said in turns]))
    replay = await attach(replay=tmp_path / "chat.json")
    assert await replay.run() == ([{"n": 1}], "Here.")


async def test_a_recording_with_no_reply_is_refused(recording, attach, tmp_path):
    (tmp_path / "cut.jsonl").write_bytes(b"".join(recording.read_bytes().splitlines(keepends=True)[:2]))
    assert Session.read(tmp_path / "cut.jsonl").steps
    with pytest.raises(InputError, match="nothing to replay"):
        await attach(replay=tmp_path / "cut.jsonl")
