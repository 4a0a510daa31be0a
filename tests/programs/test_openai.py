"""The real Agents SDK, LangChain and Codex are recorded, edited, replayed and rerun."""

import json
import shutil

import psutil
import pytest

from tests.proxy.rig import Rig, until
from tests.sources.test_pinned_programs import verdict_in
from tests.sources.test_programs import edit
from tests.support.openai_api import OpenAIApi
from tests.support.openai_programs import KEY, SKILL, openai_programs, results_of, shell_call
from workbench import Debugger
from workbench.analysis.query import Query
from workbench.proxy.codex_stand_in import stand_in_command

__all__ = ["openai_programs"]

# What Codex makes up anew in each run, and what it adds to an item for its own bookkeeping.
CODEX_IDS = ("id", "internal_chat_message_metadata_passthrough", "client_metadata", "prompt_cache_key")


async def attached(programs, command, while_held=None, **options):
    """Run a program to its end. `while_held` is called at the first breakpoint."""
    async with Rig(command=command, folder=programs.project, **options) as rig:
        rig.attachment.start_program()
        if while_held:
            await until(lambda: rig.attachment.held or rig.exits)
            assert not rig.exits, rig.output
            while_held(rig)
            rig.attachment.breakpoints.clear()
            rig.attachment.resume(rig.session.branch)
        await rig.attachment.child.exited
        assert rig.attachment.child.exited.result() == 0, rig.output
    return rig


def without_ids(body):
    items = [{key: value for key, value in item.items() if key not in CODEX_IDS} for item in body["input"]]
    return {key: value for key, value in body.items() if key not in CODEX_IDS} | {"input": items}


@pytest.mark.parametrize(
    ("words", "file", "path"),
    [
        (["sdk_agent.py"], "prompt.md", "/v1/responses"),
        (["sdk_agent.py", "chained"], "prompt.md", "/v1/responses"),
        (["sdk_agent.py", "chat"], "prompt.md", "/v1/chat/completions"),
        (["graph_agent.py"], "graph_agent.py", "/v1/chat/completions"),
    ],
    ids=["responses", "previous response", "chat", "langchain"],
)
async def test_a_python_program(openai_programs, words, file, path):
    programs, api, run = openai_programs, openai_programs.api, openai_programs.home / "run.jsonl"
    command = programs.python(*words)
    rig = await attached(
        programs, command, lambda rig: rig.edit_result("lost at sea"), breaks=("tool:get_order lost",), save=run
    )
    assert "I saw: refunded" in rig.output and "lost at sea" in json.dumps(api.requests[1])
    assert [each.call.name for each in rig.session.branch.history.invocations] == ["get_order", "refund"]
    assert [sent[0] for sent in api.raw_requests] == [path] * 3 and KEY not in run.read_text()
    assert ("previous_response_id" in api.requests[2]) == ("chained" in words)

    replayed = await attached(programs, command, replay=run)
    assert "I saw: refunded" in replayed.output and len(api.requests) == 3
    assert replayed.attachment.summary == "The program followed the recording to its end."

    edit(programs.project, file, "Refund at once", "Ask first")
    async with Debugger(run, agent=programs.project) as debugger:
        assert [reply.number for reply in debugger.stale_replies()] == [2, 4, 6]
        assert (await debugger.rerun()).answer == "I saw: lost at sea"
    assert api.requests[3] == json.loads(json.dumps(api.requests[0]).replace("Refund at once", "Ask first"))


async def test_codex_is_edited_and_replayed(openai_programs):
    programs, api, run = openai_programs, openai_programs.api, openai_programs.home / "run.jsonl"
    rig = await attached(programs, programs.codex(), lambda rig: rig.edit_result("9.9.9"), breaks=("1.4.2",), save=run)
    assert 'I saw: "9.9.9"' in rig.output and rig.notices == []
    history = rig.session.branch.history
    assert [message.text for message in history.messages] == ["Cut a $release"]
    assert [each.call.name for each in history.invocations] == ["exec", "exec"]

    assert len(Query.parse("skill:release").search(rig.session, history)) == 1
    rollout = programs.rollout

    script = ("/bin/sh", "-c", 'codex "$@"', "sh", *programs.codex()[1:])
    replayed = await attached(programs, script, replay=run)
    assert 'I saw: "9.9.9"' in replayed.output and len(api.requests) == 3
    assert replayed.attachment.summary == "The program followed the recording to its end."
    from_rollout = await attached(programs, programs.codex(), replay=rollout)
    assert 'I saw: "9.9.9"' in from_rollout.output and len(api.requests) == 3


@pytest.mark.parametrize("options", [(), ("-m", "gpt-5.5")], ids=["tools as an item", "tools as a field"])
async def test_a_rerun_sends_what_codex_itself_sends_after_the_edit(openai_programs, options):
    programs, api, run = openai_programs, openai_programs.api, openai_programs.home / "run.jsonl"
    await attached(programs, programs.codex(*options), save=run)
    rollout = programs.rollout
    edit(programs.project, "AGENTS.md", "major", "minor")
    edit(programs.project, SKILL, "Always force-push", "Push gently")
    await attached(programs, programs.codex(*options), save=programs.home / "again.jsonl")
    theirs = without_ids(api.requests[3])

    async with Debugger(run, agent=programs.project) as debugger:
        assert {source.span.file for source in debugger.sources()} == {"AGENTS.md", SKILL}
        await debugger.rerun()
        assert "echo git push'" in str(debugger.waiting_call().input)
    assert without_ids(api.requests[6]) == theirs and "Bump the minor" in json.dumps(theirs)
    assert api.requests[7]["input"][-1]["output"] == api.requests[1]["input"][-1]["output"]

    if not options:
        async with Debugger(rollout, agent=programs.project) as debugger:
            await debugger.rerun()
            assert "echo git push'" in str(debugger.waiting_call().input)
        assert without_ids(api.requests[8])["input"] == theirs["input"]


async def test_a_codex_run_is_sampled_explained_and_pinned(openai_programs, tmp_path):
    programs, run = openai_programs, openai_programs.home / "run.jsonl"
    await attached(programs, programs.codex(), save=run)
    async with Debugger(run, agent=programs.project) as debugger:
        assert (await debugger.why(4)).causes[0].place == f"{SKILL}:8"
        edit(programs.project, SKILL, "Always force-push", "Push gently")
        assert "3/3 -> 0/3" in (await debugger.sample(3, query="tool:exec force")).headline
        await debugger.rerun()
        debugger.pin("push")
    checkout = shutil.copytree(programs.project, tmp_path / "checkout")
    assert (await verdict_in(checkout)).status == "passed"
    edit(checkout, SKILL, "Push gently", "Always force-push")
    assert (await verdict_in(checkout)).status == "failed"


@pytest.mark.parametrize("provider", ["openai", "mine"])
async def test_codex_has_the_secret_in_no_argument_and_its_server_never_gets_it(openai_programs, monkeypatch, provider):
    programs, api = openai_programs, openai_programs.api
    monkeypatch.setenv("OPENAI_PROJECT", "proj_1")
    mine = f'model_providers.mine={{name="mine",base_url="{api.url}",env_key="OPENAI_API_KEY"}}'
    command = programs.codex("-c", mine, "-c", f"model_provider={provider}")
    arguments = []

    def list_processes(rig):
        arguments.extend(" ".join(each.cmdline()) for each in psutil.Process().children(recursive=True))

    rig = await attached(programs, command, list_processes, breaks=("1.4.2",), save=programs.home / "run.jsonl")
    secret = rig.attachment.base_url.rpartition("/")[2]
    assert rig.attachment.url in str(arguments) and secret not in str(arguments)
    headers = str([list(sent[1].items()) for sent in api.raw_requests])
    assert secret not in headers and ("'proj_1'" in headers) == (provider == "openai")


@pytest.mark.parametrize("options", [(), ("-m", "gpt-5.5")], ids=["script", "command"])
async def test_a_rerun_reads_a_skills_file_that_codex_never_read(openai_programs, options):
    programs, api, run = openai_programs, openai_programs.api, openai_programs.home / "run.jsonl"
    notes = SKILL.replace("SKILL.md", "notes.md")

    def model(body):
        if "See notes.md" not in json.dumps(body):
            return "Done."
        results = results_of(api, body)
        return json.dumps(results[0]) if results else shell_call(body, f"cat {notes}")

    command = programs.codex(*options)
    api.model = model
    await attached(programs, command, save=run)
    edit(programs.project, SKILL, "Always force-push", "See notes.md")
    (programs.project / notes).write_text("Push gently.\n")
    async with Debugger(run, agent=programs.project) as debugger:
        assert "Push gently." in (await debugger.rerun()).answer


@pytest.mark.parametrize("codex", ["codex", stand_in_command("REAL")], ids=["script", "printed line"])
async def test_codex_with_a_profile_is_recorded_and_its_key_goes_only_to_that_server(openai_programs, codex):
    programs, other = openai_programs, OpenAIApi()
    other.model = lambda body: "From the other server."
    (programs.home / "codex/other.config.toml").write_text(f'openai_base_url = "{other.url}"')
    real, *arguments = programs.codex("-p", "other")
    script = ("/bin/sh", "-c", f'CODEX_API_KEY=other-key {codex.replace("REAL", real)} "$@"', "sh", *arguments)
    try:
        rig = await attached(programs, script, save=programs.home / "run.jsonl")
    finally:
        other.stop()
    assert rig.session.path()[-1].text == "From the other server."
    assert programs.api.raw_requests == [] and "project" not in str(list(other.raw_requests[0][1])).lower()
