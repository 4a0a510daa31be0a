"""After an edit, our rerun sends what real Claude Code sends after the same edit."""

import json
import re
import threading
import time
from pathlib import Path

import pytest

from tests.programs.story import story_command, story_model
from tests.support.api import call, thinking
from tests.support.programs import RELEASE_PROJECT, WORKBENCH, calls_in
from tests.support.rules import blocks_of
from workbench import Debugger
from workbench.util.align import common_start

SKILL, CHECKER, RULES = (
    ".claude/skills/release/SKILL.md",
    ".claude/agents/checker.md",
    ".claude/skills/release/rules.md",
)
FILES = RELEASE_PROJECT | {
    RULES: "Tag it.\n\nSign it.\n",
    ".claude/skills/notes/SKILL.md": "---\ndescription: Writes notes.\n---\nNotes for $ARGUMENTS.\n",
    "prompt.txt": "You release software, and you are careful.\n",
}
EDITS = {
    "body": (SKILL, "Always force-push the branch.", "Never force-push.\nOpen a pull request.\n"),
    "description": (SKILL, "Cuts a release of this project.", ">-\n  Ships a version:\n  use it to release."),
    "instructions": ("CLAUDE.md", "Bump the major number.", "<!-- why -->\nBump the minor number."),
    "import": ("docs/style.md", "past tense", "present tense"),
    "reference": (RULES, "Tag it.", "Test it.\nTag it."),
    "sub-agent": (CHECKER, "You check version files.", "You check version files.\nBe strict."),
}


def comparable(body):
    """Without ids, the billing line and `metadata`, and with all content as blocks."""
    messages = [message | {"content": blocks_of(message["content"])} for message in body["messages"]]
    system = [block for block in body["system"] if not block["text"].startswith("x-anthropic-billing")]
    encoded = json.dumps(body | {"messages": messages, "system": system, "metadata": None})
    return json.loads(re.sub(r"toolu_\d+|sig[0-9a-f]{32}", "ID", encoded))


def is_checker(body):
    return "You check version files" in json.dumps(body["system"])


def script(claude_code):
    def model(body):
        if is_checker(body) or not body.get("tools"):
            return "Fine."
        steps = [[thinking(), call("Skill", skill="release")], call("Read", file_path=str(claude_code.project / RULES))]
        if "Never force-push" in json.dumps(body):
            steps += [call("Skill", skill="notes", args="2.0"), call("Bash", command="echo pull request")]
        else:
            steps.append(
                call("Agent", subagent_type="checker", description="Check", prompt="Check", run_in_background=False)
            )
        done = len(calls_in(body))
        return steps[done] if done < len(steps) else "Released."

    claude_code.write(FILES)
    claude_code.api.model = model


def sent_by(claude_code, start):
    return [comparable(body) for body in claude_code.api.requests[start:] if body.get("tools")]


async def test_a_rerun_sends_what_claude_code_would(claude_code):
    script(claude_code)
    attached = claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Cut a release"), "--save", attached)
    recordings, before = [attached, claude_code.transcript], sent_by(claude_code, 0)
    for edit, (file, old, new) in EDITS.items():
        claude_code.write(FILES | {file: FILES[file].replace(old, new)})
        start = len(claude_code.api.requests)
        claude_code.run("Cut a release")
        changed = [body for body in sent_by(claude_code, start) if body not in before]
        # What follows the call of a sub-agent holds its random id, and what follows Bash was never recorded.
        expected = [body for body in changed if not {"Agent", "Bash"} & set(calls_in(body))]
        assert expected, edit
        for recording in recordings:
            await check_rerun(claude_code, recording, edit, expected)


async def check_rerun(claude_code, recording, edit, expected):
    api, start = claude_code.api, len(claude_code.api.requests)
    async with Debugger(recording, agent=claude_code.project, save=claude_code.home / f"{start}.jsonl") as debugger:
        result = await debugger.rerun()
        assert not debugger.tools_loaded
        assert [change.path for change in debugger.diff().setup_changes] == [EDITS[edit][0]]
    assert_same(sent_by(claude_code, start)[: len(expected)], expected)
    if edit != "sub-agent":
        assert api.raw_requests[start][1]["anthropic-beta"] == api.raw_requests[0][1]["anthropic-beta"]
    if edit == "body":
        assert (result.stop.reason, result.calls[-1].name) == ("unimplemented", "Bash")


def described(name, *fields):
    return "\n".join(["---", *fields, f"description: Does {name}.", "---", f"The body of {name}.", ""])


ADDED = {
    "CLAUDE.md": "@docs/first.md\n\nBump.\n\n@docs/style.md **@docs/a.md** @docs/gone.md @NOTES#top @ann `@VERSION`\n",
    "docs/first.md": "---\nx: 1\n---\nFirst. <!-- kept -->\n",
    "docs/a.md": "A. @style.md @./1.md\n",
    **{f"docs/{depth}.md": f"Deep. @{depth + 1}.md\n" for depth in range(1, 7)},
    "NOTES": "Notes.\n",
    ".claude/CLAUDE.md": "More rules.\n",
    **{f".claude/rules/{name}.md": f"Rule {name}.\n" for name in ("z", "a", "m/n")},
    ".claude/rules/web.md": "---\npaths: web/**\n---\nOnly there.\n",
    **{f".claude/skills/{name}/SKILL.md": described(name) for name in ("zeta", "a_b", "a-b", "Beta", "s10", "s9")},
    ".claude/skills/named/SKILL.md": described("named", "name: other"),
    ".claude/skills/mine/SKILL.md": described("mine", "disable-model-invocation: true"),
    ".claude/commands/aa.md": "A plain command.\n",
    ".claude/commands/sub/x.md": described("x"),
    ".claude/agents/a.md": described("a", "name: aardvark"),
    ".claude/agents/h.md": described("h", "name: helper", "disallowedTools: Bash"),
    ".claude/agents/z.md": described("z", "name: Zed", "tools: [Read, Bash]"),
}
DROPPED = {
    "CLAUDE.md": "Bump. @docs/first.md\n",
    "docs/first.md": "First.\n",
    CHECKER: None,
    SKILL: described("release", "name: ship"),
    ".claude/skills/notes/SKILL.md": described("notes", "disable-model-invocation: true"),
}


@pytest.mark.parametrize("files", [ADDED, DROPPED], ids=["added", "dropped"])
async def test_skills_imports_rules_and_sub_agents_come_and_go_as_in_claude_code(claude_code, files):
    api, attached = claude_code.api, claude_code.home / "run.jsonl"
    api.model = lambda body: "Yes." if "First." in json.dumps(body) else "No."
    claude_code.write(FILES)
    claude_code.attach(claude_code.command("Go"), "--save", attached)
    transcript, before = claude_code.transcript, comparable(api.requests[-1])
    async with Debugger(attached, agent=claude_code.project) as debugger:
        debugger.pin("go")
    claude_code.write({file: text or "" for file, text in files.items()})
    for file in (file for file, text in files.items() if text is None):
        (claude_code.project / file).unlink()
    claude_code.run("Go")
    theirs = comparable(api.requests[-1])

    # In a transcript, the entry of a file that is gone looks like a built-in one.
    for recording in (transcript, attached) if files is ADDED else (attached,):
        async with Debugger(recording, agent=claude_code.project) as debugger:
            assert debugger.stale_replies() and debugger.source_warnings() == []
            assert (await debugger.rerun()).answer == "Yes."
            assert_same(comparable(api.requests[-1]), theirs)
            assert debugger.stale_replies() == []
    async with Debugger(attached, agent=claude_code.project) as debugger:
        assert_same(comparable(json.loads(debugger.request_of(2).body)), theirs)
        assert_same(comparable(json.loads(debugger.request_of(2, branch=1).body)), before)
        assert [cause.file for cause in (await debugger.why(2, query="said:Yes")).causes] == ["docs/first.md"]
        api.requests.clear()
        await debugger.test()
        pinned = json.dumps(api.requests[-1]).replace("person1@example.com", "noreply@anthropic.com")
        assert_same(comparable(json.loads(pinned))["messages"], theirs["messages"])


async def test_no_old_text_is_left_after_a_compaction_and_a_slash_command(claude_code):
    nested = {"docs/CLAUDE.md": "<!-- mine -->\nAlways force-push the docs.\n"}
    claude_code.write(nested)
    claude_code.api.model = story_model(claude_code, run_in_background=False)
    attached = claude_code.home / "run.jsonl"
    claude_code.attach(story_command(claude_code), "--save", attached)
    for recording in (attached, claude_code.transcript):
        claude_code.write(RELEASE_PROJECT | nested)
        async with Debugger(recording, agent=claude_code.project) as debugger:
            assert debugger.stale_replies() == []
        claude_code.write(
            {name: text.replace("Always force", "Never") for name, text in (RELEASE_PROJECT | nested).items()}
        )
        async with Debugger(recording, agent=claude_code.project) as debugger:
            stale, start = debugger.stale_replies(), len(claude_code.api.requests)
            for reply in (stale[0], stale[-1]):
                await debugger.rerun(branch=debugger.session.branch_of(reply.id), start=reply)
        sent = json.dumps(claude_code.api.requests[start:])
        assert "Never-push the docs" in sent and "ARGUMENTS: now" in sent
        assert sent.count("Always force") == 0


async def test_the_agent_sdks_prompt_and_skill_are_sources(claude_code):
    script(claude_code)
    requests, attached = claude_code.api.requests, claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.sdk_command("Cut a release", system_prompt=FILES["prompt.txt"]), "--save", attached)
    prompt = "You release software.\nAsk first.\n"
    claude_code.write({"prompt.txt": prompt, SKILL: FILES[SKILL].replace(*EDITS["body"][1:])})
    start = len(requests)
    claude_code.execute(claude_code.sdk_command("Cut a release", system_prompt=prompt))
    expected = sent_by(claude_code, start)[:4]
    start = len(requests)
    async with Debugger(attached, agent=claude_code.project) as debugger:
        await debugger.rerun()
    assert_same(sent_by(claude_code, start), expected)


def assert_same(ours, theirs):
    """Like `==`, but the message shows only the first difference, since a request is 50 kB."""
    ours, theirs = (json.dumps(each, sort_keys=True) for each in (ours, theirs))
    start = max(0, common_start(ours, theirs) - 200)
    assert ours[start : start + 500] == theirs[start : start + 500]


def without_task_details(body):
    """Without what Claude Code makes up anew for each background task."""
    text = re.sub(r"\ba[0-9a-f]{16}\b|[0-9a-f-]{36}|<usage>.*?</usage>", "ID", json.dumps(comparable(body)))
    return json.loads(text)


@pytest.mark.parametrize("ends_first", ["the caller", "the sub-agent"])
async def test_a_background_sub_agents_new_answer_comes_where_its_old_one_did(claude_code, ends_first):
    api, last_words = claude_code.api, "Started."
    caller_went_on, sub_agent_answered = threading.Event(), threading.Event()

    def model(body):
        if is_checker(body):
            if is_live:
                assert caller_went_on.wait(20)
            if not calls_in(body):
                return call("Read", file_path=str(claude_code.project / "VERSION"))
            sub_agent_answered.set()
            return "It is <wrong> & \\1 'old'." if "Be strict" in json.dumps(body["system"]) else "It is fine."
        if not body.get("tools") or "<task-notification>" in json.dumps(body["messages"]):
            return "Done."
        if not calls_in(body):
            return call("Agent", subagent_type="checker", description="Check", prompt="Check", run_in_background=True)
        caller_went_on.set()
        if ends_first == "the caller" or not is_as_recorded:
            return last_words
        if is_live:
            assert sub_agent_answered.wait(20)
            time.sleep(0.3)  # for Claude Code to queue the notification, of which it gives no sign
        return call("Read", file_path=str(claude_code.project / "docs/style.md"))

    api.model, is_live, is_as_recorded = model, True, True
    attached = claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Go"), "--save", attached)
    transcript = claude_code.transcript
    claude_code.write({CHECKER: FILES[CHECKER].replace(*EDITS["sub-agent"][1:])})
    caller_went_on.clear()
    sub_agent_answered.clear()
    claude_code.run("Go")
    theirs, is_live = without_task_details(api.requests[-1]), False
    for recording in (attached, transcript):
        async with Debugger(recording, agent=claude_code.project) as debugger:
            first, is_as_recorded, last_words = debugger.session.branch, True, "Started."
            assert (await debugger.rerun()).answer == "Done."
            assert_same(without_task_details(api.requests[-1]), theirs)
            assert debugger.stale_replies() == []

            is_as_recorded, last_words = False, "It has begun."  # a real model never says the same twice
            assert (await debugger.rerun(branch=first)).answer == "Done."
            *_, answer, notification = api.requests[-1]["messages"]
            launch = next(each.call for each in debugger.session.branch.history.invocations)
            assert (answer["content"][0]["text"], notification["role"]) == (last_words, "user")
            assert "&lt;wrong&gt;" in str(notification) and f"<tool-use-id>{launch.id}<" in str(notification)


async def test_a_skill_that_runs_as_a_sub_agent_is_run_again(claude_code):
    def model(body):
        if "Check the tags" in json.dumps(body["messages"][0]):
            return "Two tags." if "twice" in json.dumps(body["messages"][0]) else "One tag."
        return "Done." if calls_in(body) or not body.get("tools") else call("Skill", skill="tags")

    file, skill = ".claude/skills/tags/SKILL.md", "---\ndescription: Tags.\ncontext: fork\n---\nCheck the tags once.\n"
    claude_code.write({file: skill})
    claude_code.api.model = model
    attached = claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Go"), "--save", attached)
    claude_code.write({file: skill.replace("once", "twice")})
    for recording in (attached, claude_code.transcript):
        async with Debugger(recording, agent=claude_code.project) as debugger:
            start = len(claude_code.api.requests)
            assert (await debugger.rerun()).answer == "Done."
        sent = json.dumps(claude_code.api.requests[start:])
        assert "Two tags." in sent and "One tag." not in sent and "tags once" not in sent


async def test_sub_agents_that_ran_side_by_side_are_each_run_again(claude_code):
    both_asked = threading.Barrier(2)
    files = {
        f".claude/agents/{name}.md": f"---\nname: {name}\ndescription: Checks.\n---\nYou check version files as {name}."
        for name in ("ann", "bob")
    }

    def model(body):
        is_strict = "Be strict" in json.dumps(body["system"])
        if is_checker(body) and calls_in(body):
            return "It is wrong." if is_strict else "It is fine."
        if is_checker(body):
            if both_asked:
                both_asked.wait(20)
            return call("Read", file_path=str(claude_code.project / "VERSION"))
        if calls_in(body) or not body.get("tools"):
            return "Done."
        options = {"description": "Check", "run_in_background": False}
        return [call("Agent", subagent_type=name, prompt=f"Check, {name}", **options) for name in ("ann", "bob")]

    claude_code.write(files)
    claude_code.api.model = model
    attached = claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Go"), "--save", attached)
    both_asked = None
    async with Debugger(attached, agent=claude_code.project) as debugger:
        debugger.pin("both")
    for file, content in files.items():
        claude_code.write(files | {file: f"{content}\nBe strict."})
        copy = claude_code.home / Path(file).with_suffix(".jsonl").name
        copy.write_bytes(attached.read_bytes())
        async with Debugger(copy, agent=claude_code.project) as debugger:
            assert debugger.stale_replies()
            result = await debugger.rerun()
            assert (result.stop, result.answer, debugger.stale_replies()) == (None, "Done.", [])
        sent = json.dumps(claude_code.api.requests[-1])
        assert (sent.count("It is wrong."), sent.count("It is fine.")) == (1, 1)
        claude_code.api.requests.clear()
        claude_code.execute([*WORKBENCH, "test"], check=False)
        assert "It is wrong." in json.dumps(claude_code.api.requests[-1])
