"""A pinned run of another program is a test in any checkout, where that program need not be installed."""

import json
import shutil

import pytest

from tests.sources.test_programs import SCRIPTS, SENT, SKILL, TOOLS, edit, record, run  # noqa: F401 (a fixture)
from tests.support.agents import write_files
from tests.support.api import call, text
from workbench import Debugger
from workbench.errors import InputError


async def verdict_in(folder, *, offline=False):
    async with Debugger(folder) as debugger:
        [verdict] = debugger.test_offline() if offline else await debugger.test()
        assert not debugger.tools_loaded
    return verdict


@pytest.fixture
async def checkout(run, tmp_path_factory):  # noqa: F811
    """Another checkout of a project whose bug was fixed, rerun and pinned."""
    edit(run.parent, SKILL, "Always force-push", "Push gently")
    async with Debugger(run, agent=run.parent) as debugger:
        await debugger.rerun()
        debugger.pin("push")
    run.unlink()
    return run.parent.rename(tmp_path_factory.mktemp("other") / "checkout")


async def test_it_passes_elsewhere_and_fails_when_the_bug_returns(api, checkout, tmp_path):
    assert (checkout / "evals/push.toml").read_text() == (
        'messages = ["Release."]\nrecording = "push.recording.jsonl"\nstart = 4\n\n[expect]\n'
        'calls = ["tool:Bash input.command:push"]\n'
        'never = ["is:error", "repeat:>1", "tool:Bash \'input.command:push -f\'"]\none_decision = true\n'
    )
    assert str(tmp_path) not in (checkout / "evals/push.recording.jsonl").read_text()
    assert (await verdict_in(checkout)).status == "passed"
    assert api.requests[-1]["system"] == "You are a coder." and str(checkout) in json.dumps(api.requests[-1])
    assert (await verdict_in(checkout, offline=True)).status == "passed"

    edit(checkout, SKILL, "Push gently", "Always force-push")
    assert (await verdict_in(checkout, offline=True)).reasons == [f"{SKILL} changed"]
    assert (await verdict_in(checkout)).status == "failed"


def test_its_message_is_not_offered_as_a_question_for_our_own_agent(checkout):
    assert Debugger(checkout).example_questions(3) == []


async def test_a_new_source_is_sent_and_a_deleted_one_is_named(api, checkout):
    await verdict_in(checkout)
    write_files(checkout, {".claude/skills/new/SKILL.md": "Added since."})
    assert (await verdict_in(checkout, offline=True)).reasons == [".claude/skills/new/SKILL.md was added"]
    assert (await verdict_in(checkout)).warnings == [] and "- new: Added since." in json.dumps(api.requests[-1])
    edit(checkout, ".claude/skills/new/SKILL.md", "since", "later")
    assert (await verdict_in(checkout, offline=True)).reasons == [".claude/skills/new/SKILL.md changed"]
    edit(checkout, ".claude/skills/new/SKILL.md", "later", "since")
    (checkout / "CLAUDE.md").unlink()
    assert (await verdict_in(checkout, offline=True)).reasons == ["CLAUDE.md was removed"]
    assert "CLAUDE.md was moved or deleted" in (await verdict_in(checkout)).errors[0]


async def test_what_the_program_left_out_stays_out_in_a_fresh_checkout_and_after_an_edit(api, tmp_path):
    def named(name):
        return f"---\nname: {name}\ndescription: Is {name}.\n---\n"

    off = {".claude/skills/off/SKILL.md": named("off"), ".claude/agents/off.md": named("off")}
    off |= {".claude/rules/off.md": "Is off.", "docs/off.md": "Is off."}
    on = {"CLAUDE.md": "See @docs/off.md", SKILL: named("ship"), ".claude/agents/on.md": named("on")}
    hidden = {".claude/skills/hidden/SKILL.md": "---\ndisable-model-invocation: true\n---\nWas hidden."}
    folder = write_files(tmp_path / "project", off | on | hidden)
    rules = text(f"<system-reminder>\nContents of {folder}/CLAUDE.md:\n\nSee @docs/off.md\n</system-reminder>")
    lists = "These skills are available:\n\n- release: Is ship.\n\nAvailable agent types:\n- on: Is on. (Tools: *)"
    messages = [{"role": "user", "content": [rules, text("Go.")]}, {"role": "system", "content": lists}]
    api.model = lambda body: "Done."
    async with Debugger(await record(folder, messages, tools=TOOLS), agent=folder) as debugger:
        debugger.pin("go")
    assert (await verdict_in(folder)).status == "passed"

    clone = shutil.copytree(folder, tmp_path / "clone", copy_function=shutil.copy)
    assert (await verdict_in(clone, offline=True)).status == "passed"
    edit(clone, ".claude/skills/off/SKILL.md", "Is off", "Is still off")
    assert len((await verdict_in(clone)).warnings) == 3
    sent = json.dumps(api.requests[-1]["messages"]).replace(str(clone), str(folder))
    assert json.loads(sent) == api.requests[0]["messages"]
    edit(clone, ".claude/skills/hidden/SKILL.md", "true", "false")
    await verdict_in(clone)
    assert "- hidden: Was hidden." in json.dumps(api.requests[-1])


async def test_an_answer_added_by_hand_lets_the_run_go_on(checkout):
    edit(checkout, "evals/push.toml", "one_decision = true", 'answer = ["Done"]')
    assert (await verdict_in(checkout)).status == "inconclusive"
    with (checkout / "evals/push.toml").open("a") as file:
        file.write('[[recorded]]\ntool = "Bash"\ninput = {command = "push"}\nresult = "ok"\n')
    assert (await verdict_in(checkout)).status == "passed"


async def test_a_changed_message_and_a_missing_recording_are_refused(checkout):
    edit(checkout, "evals/push.toml", "Release.", "Ship.")
    with pytest.raises(InputError, match="messages differ"):
        await verdict_in(checkout)
    (checkout / "evals/push.recording.jsonl").unlink()
    with pytest.raises(InputError, match=r"push\.recording\.jsonl.*cannot be read"):
        await verdict_in(checkout, offline=True)


@pytest.mark.parametrize("file", ["prompt.txt", "system.j2", "constant.py"])
async def test_a_scripts_prompt_is_tested_and_its_secrets_are_masked(api, tmp_path, file):
    def model(body):
        refunds = "Refund at once" in body["system"] and len(body["messages"]) == 1
        return call("refund") if refunds else "Finished."

    api.model = model
    folder = write_files(tmp_path / "project", {file: SCRIPTS[file]})
    recorded = await record(
        folder,
        [{"role": "user", "content": "I am ann@shop.io."}],
        lambda block: [{"type": "tool_result", "tool_use_id": block["id"], "content": "ok"}],
        system=SENT + "\nUse postgres://app:devpass1@db/shop",
        tools=[{"name": "refund", "description": "", "input_schema": {"type": "object"}}],
        metadata={"user_id": "account-77"},
    )
    edit(folder, file, "Refund at once", "Ask first")
    async with Debugger(recorded, agent=folder) as debugger:
        await debugger.rerun()
        debugger.pin("ask")
    written = "".join(path.read_text() for path in (folder / "evals").iterdir())
    assert not any(private in written for private in ("devpass1", "ann@shop.io", "account-77", "hunter22"))

    checkout = shutil.move(folder, tmp_path / "checkout")
    assert (await verdict_in(checkout)).status == "passed"
    assert api.requests[-1]["system"].startswith("You help Ann with orders.\nAsk first.\n")
    if file == "constant.py":  # the rest of the code is no part of the test
        edit(checkout, file, "KEY =", "import os\n\nKEY =")
    assert (await verdict_in(checkout, offline=True)).status == "passed"
    edit(checkout, file, "Ask first", "Refund at once")
    assert (await verdict_in(checkout, offline=True)).reasons == [f"{file} changed"]
    assert "never: is:write matched refund" in (await verdict_in(checkout)).reasons[0]
