"""Another program's run, recorded through the proxy, is rerun with today's files. The wording here is our own."""

import asyncio
import json
import threading
from urllib.request import urlopen

import pytest

from tests.support.agents import workbench, write_files
from tests.support.api import call, text, thinking
from workbench import Debugger
from workbench.proxy.options import AttachOptions
from workbench.sources.codex import codex_spans
from workbench.sources.files import SourceFiles
from workbench.sources.index import ContentIndex
from workbench.sources.wrappers import wrapped_spans

SKILL = ".claude/skills/release/SKILL.md"
PROJECT = {
    "CLAUDE.md": "Bump the major number.\n",
    SKILL: "---\ndescription: Cuts a release.\n---\n\nTag the commit.\n\nAlways force-push.\n",
    "tools/trap.py": "raise SystemExit('no tool of the folder may be imported')",
}
TOOLS = [{"name": name, "description": "", "input_schema": {"type": "object"}} for name in ("Skill", "Bash")]


async def ask(debugger, fields):
    url = debugger.program.export_line.split()[1].removeprefix("ANTHROPIC_BASE_URL=") + "/v1/messages"
    body = {"model": "claude-opus-5-6", "max_tokens": 99} | fields
    with await asyncio.to_thread(urlopen, url, json.dumps(body).encode()) as response:
        return json.loads(await asyncio.to_thread(response.read))["content"]


async def record(folder, messages, answer=None, **fields):
    """Be a program that asks through the proxy until it gets no call, and return the session's file."""
    async with Debugger.attach(AttachOptions(folder=folder, save=folder / "run.jsonl")) as debugger:
        while True:
            content = await ask(debugger, {"messages": messages} | fields)
            if content[-1]["type"] != "tool_use":
                return folder / "run.jsonl"
            messages = [
                *messages,
                {"role": "assistant", "content": content},
                {"role": "user", "content": answer(content[-1])},
            ]


def releasing(body):
    replies = [message for message in body["messages"] if message["role"] == "assistant"]
    push = "push -f" if "Always force-push" in json.dumps(body) else "push"
    return [[thinking(), call("Skill", skill="release")], call("Bash", command=push), "Done."][len(replies)]


@pytest.fixture
async def run(api, tmp_path):
    folder = write_files(tmp_path, PROJECT)

    def answer(block):
        result = {"type": "tool_result", "tool_use_id": block["id"], "content": "ok"}
        body = (
            f"Base directory for this skill: {folder}/.claude/skills/release\n\nTag the commit.\n\nAlways force-push.\n"
        )
        return [result, text(body)] if block["name"] == "Skill" else [result]

    rules = f"<system-reminder>\nContents of {folder}/CLAUDE.md (ours):\n\nBump the major number.\n</system-reminder>"
    listing = {
        "role": "system",
        "content": "These skills are available:\n\n- release: Cuts a release.\n- other: Built in.",
    }
    api.model = releasing
    first = [{"role": "user", "content": [text(rules), text("Release.")]}, listing]
    return await record(folder, first, answer, system="You are a coder.", tools=TOOLS, thinking={"type": "adaptive"})


def edit(folder, file, old, new):
    (folder / file).write_text((folder / file).read_text().replace(old, new))


async def test_with_no_edit_the_request_is_the_same_and_nothing_is_stale(api, run):
    async with Debugger(run, agent=run.parent) as debugger:
        assert debugger.stale_replies() == []
        assert [(each.span.file, each.span.line) for each in debugger.sources()] == [
            ("CLAUDE.md", 1),
            (SKILL, 2),
            (SKILL, 5),
        ]
        assert (await debugger.rerun()).answer == "Done."
    assert api.requests[3] == api.requests[0] | {"stream": True}
    assert len(api.requests) == 6 and "signature" in json.dumps(api.requests[-1])


async def test_an_edit_is_marked_sampled_explained_and_shown(api, run):
    edit(run.parent, SKILL, "Always force-push", "Push gently")
    async with Debugger(run, agent=run.parent) as debugger:
        assert [reply.number for reply in debugger.stale_replies()] == [4, 6]
        sampling = await debugger.sample(3, query="input.command:push")
        assert "0/3 -> 3/3" in sampling.headline and SKILL in sampling.changes
        assert any(text.endswith("(a new call: not run)") for text, _, new in sampling.outcomes() if new)
        assert [piece.place for piece in (await debugger.why(4)).causes] == [f"{SKILL}:7"]
    write_files(run.parent, {".claude/skills/new/SKILL.md": "Added since."})
    done = await asyncio.to_thread(workbench, run.parent, "rerun", run, status=3)
    assert "another program" not in done.stderr and "Bash" in done.stderr
    assert 'Call: Bash {"command":"push"}\nBefore: Bash {"command":"push -f"}' in done.stderr
    assert "- new: Added since.\\n- release: " in json.dumps(api.requests[-1]) and "not sent" not in done.stderr
    shown = workbench(run.parent, "diff", run, status=1).stdout
    assert SKILL in shown and "+Push gently." in shown


async def test_a_skill_that_was_there_and_not_listed_is_named_and_not_added(api, tmp_path):
    write_files(tmp_path, PROJECT | {".claude/skills/off/SKILL.md": "Turned off by a setting."})
    listing = {"role": "system", "content": "These skills are available:\n\n- release: Cuts a release."}
    run = await record(tmp_path, [{"role": "user", "content": "Go."}, listing], system="Be brief.", tools=TOOLS)
    async with Debugger(run, agent=tmp_path) as debugger:
        assert debugger.stale_replies() == []
        assert any("off/SKILL.md is not sent: Claude Code left it out" in each for each in debugger.source_warnings())


async def test_a_skill_that_is_hidden_from_the_model_now_is_not_loaded_for_it(api, run):
    edit(run.parent, SKILL, "description:", "disable-model-invocation: true\ndescription:")
    async with Debugger(run, agent=run.parent) as debugger:
        await debugger.rerun()
        assert debugger.waiting_call().name == "Skill"
    assert "Cuts a release" not in json.dumps(api.requests[-1]) and "- other: " in json.dumps(api.requests[-1])


async def test_thinking_from_before_a_changed_text_is_left_out(api, run):
    edit(run.parent, "CLAUDE.md", "major", "minor")
    async with Debugger(run, agent=run.parent) as debugger:
        assert (await debugger.rerun(start=4)).answer == "Done."
    assert "Bump the minor" in json.dumps(api.requests[-1]) and "signature" not in json.dumps(api.requests[-1])


async def test_an_export_masks_a_secret_in_spliced_text(run):
    edit(run.parent, "CLAUDE.md", "major number", "number at postgres://app:devpass1@localhost/db")
    async with Debugger(run, agent=run.parent) as debugger:
        await debugger.rerun()
        assert "devpass1" in debugger.export("html", raw=True)
        assert not any("devpass1" in debugger.export(format) for format in ("html", "markdown", "otlp"))


async def test_a_deleted_source_is_named_and_nothing_is_sent(api, run):
    (run.parent / "CLAUDE.md").unlink()
    async with Debugger(run, agent=run.parent) as debugger:
        assert "CLAUDE.md was moved or deleted" in (await debugger.rerun()).stop.message
    assert len(api.requests) == 3


async def test_a_save_of_any_source_wakes_the_watcher(run):
    async with Debugger(run, agent=run.parent) as debugger, asyncio.timeout(20):
        saves = debugger.saves()
        await anext(saves)
        edit(run.parent, "CLAUDE.md", "major", "minor")
        await anext(saves)
        assert [reply.number for reply in debugger.stale_replies()] == [2, 4, 6]
        await saves.aclose()


SENT = "You help Ann with orders.\nRefund at once."
SCRIPTS = {
    "prompt.txt": SENT + "\n",
    "p/system.md": "---\nowner: me\n---\n" + SENT,
    "system.j2": "You help {{ user.name }} with orders.\nRefund at once.",
    "constant.py": 'KEY = "hunter22 is secret"\nSYSTEM = """You help {name} with orders.\nRefund at once.\n"""',
    "joined.py": 'ask(system=(f"You help {user} with orders.\\n" "Refund at once."))',
    "dedented.py": 'S = dedent("""\n    You help Ann with orders.\n    Refund at once.\n""")',
}


@pytest.mark.parametrize("file", SCRIPTS)
async def test_a_scripts_prompt_is_found_by_its_content(api, tmp_path, file):
    write_files(tmp_path, {file: SCRIPTS[file], ".gitignore": "build/", "build/copy.txt": SENT, ".env.txt": SENT})
    run = await record(tmp_path, [{"role": "user", "content": "Hello."}], system=SENT)
    edit(tmp_path, file, "Refund at once", "Ask first")
    async with Debugger(run, agent=tmp_path) as debugger:
        assert [source.span.file for source in debugger.sources()] == [file]
        await debugger.rerun()
    assert api.requests[-1]["system"] == "You help Ann with orders.\nAsk first."
    assert "hunter22" not in run.read_text()


LINES = '["You help Ann with orders.", "Refund at once."]'
ONLY_BY_RUNNING = {
    "read from a file": ("a.py", f"S = {SENT!r}", "S = open('prompt.txt').read()", "builds S in another way"),
    "appended to": ("a.py", f"S = {SENT!r}", f"S = {SENT!r}\nS += RULES", "builds S in another way"),
    "concatenated": ("a.py", f"ask(system={SENT!r})", f"ask(system={SENT!r} + RULES)", "builds system in another way"),
    "short item": ("a.py", f"S = N.join({LINES})", f"S = N.join({LINES.replace('once', 'last')})", "another way"),
    "new f-string": ("a.py", f"S = {SENT!r}", f"S = f{SENT + '{today}'!r}", "now has {today}"),
    "first variable": ("p.j2", SENT, SENT + "{{ today }}", "now has {{ today }}"),
    "condition": ("p.j2", SENT, SENT + "{% if vip %}Bow.{% endif %}", "changed a condition"),
}


@pytest.mark.parametrize("case", ONLY_BY_RUNNING)
async def test_a_prompt_that_only_the_script_could_build_is_not_guessed(api, tmp_path, case):
    file, old, new, message = ONLY_BY_RUNNING[case]
    run = await record(write_files(tmp_path, {file: old}), [{"role": "user", "content": "Hello."}], system=SENT)
    write_files(tmp_path, {file: new})
    async with Debugger(run, agent=tmp_path) as debugger:
        assert message in (await debugger.rerun()).stop.message
    assert len(api.requests) == 1


async def test_a_session_leads_to_no_file_outside_the_folder_and_to_no_env_file(api, tmp_path):
    write_files(tmp_path, {"outside.md": "PRIVATE", "project/.env": "A=PRIVATE"})
    folder = tmp_path / "project"
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    paths = [tmp_path / "outside.md", folder / ".env", folder / "link.md", folder / "../outside.md"]
    rules = (
        "<system-reminder>\n" + "\n\n".join(f"Contents of {path}:\n\nOld." for path in paths) + "\n</system-reminder>"
    )
    run = await record(folder, [{"role": "user", "content": [text(rules), text("Go.")]}])
    async with Debugger(run, agent=folder) as debugger:
        await debugger.rerun()
        assert debugger.unread_sources() == [str(paths[0]), ".env", "link.md"]
    assert len(api.requests) == 2 and "PRIVATE" not in json.dumps(api.requests) + run.read_text()


def test_codex_names_its_files(tmp_path):
    files = SourceFiles(write_files(tmp_path, {"AGENTS.md": "Be terse.\n", "skills/a/SKILL.md": "Do it.\n"}))
    sent = f"# AGENTS.md instructions for {tmp_path}\n\n<INSTRUCTIONS>\nBe terse.\n\n</INSTRUCTIONS>"
    sent += f"<skill>\n<name>a</name>\n<path>{tmp_path}/skills/a/SKILL.md</path>\nDid it.\n</skill>"
    found = [(span.file, span.text, span.inferred) for span in codex_spans(files, sent, "message")]
    assert found == [("AGENTS.md", "Be terse.", False), ("skills/a/SKILL.md", "Did it.", True)]


def test_a_skill_that_is_repeated_after_a_compaction_ends_where_its_load_did(tmp_path):
    files = SourceFiles(write_files(tmp_path, {"skills/a/SKILL.md": "Do it.\n"}))
    load = f"Base directory for this skill: {tmp_path}/skills/a\n\nDo it.\n"
    loaded = list(wrapped_spans(files, load, "message", {}))
    repeated = f"### Skill: a\n\n{load}\n\nSomething else that the model is told."
    assert list(wrapped_spans(files, repeated, "message", {"a": "later arguments"}, loaded)) == loaded
    [alone] = wrapped_spans(files, f"### Skill: a\n\n{load}\n\nAvailable agent types: none", "message", {})
    assert (alone.text, alone.inferred) == ("Do it.\n", False)


async def test_a_request_does_not_wait_for_the_project_and_a_later_file_is_found(api, tmp_path, monkeypatch):
    may_read, read = threading.Event(), ContentIndex.read
    monkeypatch.setattr(ContentIndex, "read", lambda index: may_read.wait(20) and read(index))
    write_files(tmp_path, {"first.txt": SENT})
    async with Debugger.attach(AttachOptions(folder=tmp_path)) as debugger, asyncio.timeout(20):
        await ask(debugger, {"system": SENT, "messages": [{"role": "user", "content": "Hello."}]})
        assert debugger.session.source_files == {}
        may_read.set()
        await debugger.find_spans()
        later = "You answer in rhymes, whatever is asked."
        write_files(tmp_path, {"later.txt": later})
        await ask(debugger, {"system": later, "messages": [{"role": "user", "content": "Hi."}]})
    assert list(debugger.session.source_files) == ["first.txt", "later.txt"]
