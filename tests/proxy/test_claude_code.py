"""Traffic in the shape of Claude Code's, in our own words."""

import asyncio
import json
import threading

import pytest

from tests.proxy.rig import TOOLS, body, until
from tests.support.api import Say, call, results_in
from workbench.errors import InputError
from workbench.importers.injected import SUMMARY_OPENING
from workbench.session.steps import Notice
from workbench.session.wrappers import SIDE_CALL_LABEL

MAIN = {"x-claude-code-session-id": "one"}
SUB = MAIN | {"x-claude-code-agent-id": "a1"}
SESSION_ID = "d3cca072-cfb5-4634-87d2-4532693ee6b1"


def marked(role, words):
    return {"role": role, "content": [{"type": "text", "text": words, "cache_control": {"type": "ephemeral"}}]}


def answered(reply, *contents):
    """The reply, and a result for each of its calls."""
    calls = zip(reply["content"], contents, strict=True)
    results = [{"type": "tool_result", "tool_use_id": each["id"], "content": content} for each, content in calls]
    return [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]


def outline(path):
    return [(step.scope, step.text) for step in path if step.numbered and step.text]


async def test_side_calls_stay_out_of_the_way_and_a_compaction_goes_on(api, attach):
    rig = await attach()
    api.say("A title", "Hello.", "A summary", "Again.")
    await rig.ask(body("Name this"), MAIN)
    await rig.ask(body(marked("user", "Hi"), tools=TOOLS), MAIN)
    await rig.ask(body("Hi", marked("assistant", "Hello."), "Sum it up", tools=TOOLS), MAIN)
    await rig.ask(body(f"{SUMMARY_OPENING}. A summary", marked("user", "More"), tools=TOOLS), MAIN)
    await rig.close()
    session = rig.session
    assert session.branch is session.branches[0]
    assert [text for _, text in outline(session.path())] == ["Hi", "Hello.", "More", "Again."]
    assert [step.restarts for step in session.path() if isinstance(step, Notice)] == [True]
    assert [branch.fork.label for branch in session.branches[1:]] == [SIDE_CALL_LABEL] * 2
    assert (session.title, bool(session.external.tools)) == ("Hi", True)


async def test_a_sub_agent_that_starts_while_its_call_still_streams_follows_that_call(api, attach):
    rig = await attach()
    gate = threading.Event()
    api.say(Say([call("Agent", prompt="Check", subagent_type="checker")], gate=gate), "Fine.")
    caller = asyncio.create_task(rig.ask(body("Go", tools=TOOLS, stream=True), MAIN))
    await until(lambda: rig.deltas)
    subagent = asyncio.create_task(rig.ask(body("Check", tools=TOOLS), SUB))
    await asyncio.wait([subagent], timeout=0.2)
    gate.set()
    await asyncio.gather(caller, subagent)
    assert outline(rig.session.path()) == [("", "Go"), ("/0", "Check"), ("/0", "Fine.")]


async def test_the_caller_goes_on_from_an_edit_inside_its_sub_agent(api, attach):
    rig = await attach(breaks=("tool:look found",))
    api.say(call("Agent", prompt="Check"), call("look", n=1), "Fine.", "Done.")
    launch = await rig.ask(body("Go", tools=TOOLS), MAIN)
    subagent = rig.run("Check", headers=SUB)
    await rig.held("request")
    rig.edit_result("edited")
    rig.attachment.resume(rig.session.branch)
    await subagent
    assert results_in(api.requests[-1])[0]["content"] == "edited"
    await rig.ask(body("Go", *answered(launch, "It said fine."), tools=TOOLS), MAIN)
    await rig.close()
    assert outline(rig.session.path()) == [
        ("", "Go"),
        ("/0", "Check"),
        ("/0", "edited"),
        ("/0", "Fine."),
        ("", "It said fine."),
        ("", "Done."),
    ]


async def test_parallel_sub_agents_each_keep_their_own_steps(api, attach):
    rig = await attach()
    api.say([call("Agent", prompt="One"), call("Agent", prompt="Two")], call("look"), "Two done.", "One done.", "Done.")
    launch = await rig.ask(body("Go", tools=TOOLS), MAIN)
    first = await rig.ask(body("One", tools=TOOLS), SUB)
    await rig.ask(body("Two", tools=TOOLS), MAIN | {"x-claude-code-agent-id": "a2"})
    await rig.ask(body("One", *answered(first, "Seen"), tools=TOOLS), SUB)
    await rig.ask(body("Go", *answered(launch, "1", "2"), tools=TOOLS), MAIN)
    trunk, second = rig.session.branches
    assert [text for scope, text in outline(trunk.path()) if scope] == ["One", "Seen", "One done."]
    assert outline(second.path()) == [("", "Go"), ("/1", "Two"), ("/1", "Two done.")]
    assert rig.session.path()[-1].text == "Done."


GIT = "# gitStatus\nThis is the git status.\n\nStatus:\n{}\n\nRecent commits:\n{} one\n\n# rules\n{}"


@pytest.mark.parametrize(
    ("recorded", "now", "matches"),
    [
        (GIT.format("(clean)", "0df58c6", "Be kind"), GIT.format("M a.py", "abcdef0", "Be kind"), True),
        (GIT.format("(clean)", "0df58c6", "Be kind"), GIT.format("(clean)", "0df58c6", "Be rude"), False),
        ("Today's date is 2027-01-02.", "Today's date is 2027-03-04.", True),
        ("It is due on 2027-01-02.", "It is due on 2027-03-04.", False),
        ("agentId: a1dc06fed4d0a8bc9", "agentId: a8881bdce8b1e372c", True),
        (f"In /tmp/x/claude-0/-p/{SESSION_ID}/tasks/a", f"In /var/y/claude-7/-p/{'0' + SESSION_ID[1:]}/tasks/b", True),
        (f"Order {SESSION_ID}", f"Order {'0' + SESSION_ID[1:]}", False),
    ],
)
async def test_a_replay_overlooks_only_what_changes_by_itself(attach, recorded, now, matches):
    recording = await attach()
    await recording.ask(body(recorded, tools=TOOLS), MAIN)
    await recording.close()
    replay = await attach(replay=recording.session.file)
    assert (await replay.exchange(body("Name this"), MAIN))[0] == 400
    status, _ = await replay.exchange(body(now, tools=TOOLS), MAIN)
    assert (status == 200, not replay.divergences) == (matches, matches)
    status, count = await replay.exchange(body("word " * 400), MAIN, path="v1/messages/count_tokens")
    assert (status, 300 < json.loads(count)["input_tokens"] < 900) == (200, True)


async def test_a_projects_settings_never_choose_the_server(attach, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".claude").mkdir()
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}})
    (tmp_path / ".claude" / "settings.local.json").write_text(settings, encoding="utf-8-sig")
    with pytest.raises(InputError, match=r"settings\.local\.json sends Claude Code to http://127\.0\.0\.1:9"):
        await attach(command=("/nowhere/claude",))
    rig = await attach()
    assert "settings.local.json sets ANTHROPIC_BASE_URL" in rig.notices[0]
    assert rig.attachment.upstream != "http://127.0.0.1:9"
