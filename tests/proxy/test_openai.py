"""Programs that speak Chat Completions or Responses, through the proxy. The wording here is our own."""

import asyncio
import json
import sys

import pytest

from tests.importers.checks import write_lines
from tests.importers.test_agent_logs import row
from tests.proxy.rig import KEY, Rig, body, kinds, until
from tests.sources.test_programs import edit
from tests.support.agents import write_files
from tests.support.api import Raw, call
from tests.support.openai_api import OpenAIApi
from tests.support.openai_programs import results_of
from workbench import Debugger
from workbench.errors import InputError
from workbench.providers.formats import FORMATS
from workbench.proxy.codex import CodexSetup
from workbench.proxy.environment import PLACEHOLDER_KEY, variables_for
from workbench.proxy.routes import CHATGPT, OPENAI, Routes
from workbench.session.edits import edit_arguments
from workbench.session.steps import Reply
from workbench.sources.codex import codex_spans
from workbench.sources.files import SourceFiles

PROMPT = "You look after parcels.\nRefund at once."
LOOK = {"name": "look", "description": "Looks up an order.", "parameters": {"type": "object"}}
STYLES = ["chat", "responses", "chained"]
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}


@pytest.fixture
def server(monkeypatch, tmp_path, clean_environment):
    """Asks for orders 1 and 2, and then repeats what it saw."""
    api = OpenAIApi("deepseek")

    def model(body):
        results = results_of(api, body)
        return call("look", n=len(results) + 1) if len(results) < 2 else " and ".join(results)

    api.model = model
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("CODEX_HOME", raising=False)
    monkeypatch.chdir(tmp_path)
    yield api
    api.stop()
    assert api.rejections == []


async def ask(rig, name, request):
    wire_format = FORMATS[name]
    async with rig.post(request, path=f"openai/v1{wire_format.path}") as response:
        data = await response.read()
    assert response.status == 200, data
    accumulator = wire_format.accumulator(response.content_type)
    accumulator.feed(data)
    return accumulator.response()


async def program(rig, style, **fields):
    """An ordinary tool loop. Returns its answer."""
    history = [{"role": "system", "content": PROMPT}, {"role": "user", "content": "Where is it?"}]
    fields = {"model": "gpt-5", "temperature": 0.5} | fields
    while style == "chat":
        request = fields | {"messages": history, "tools": [{"type": "function", "function": LOOK}]}
        message = (await ask(rig, "chat", request))["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        history = [*history, message]
        for each in message["tool_calls"]:
            history.append({"role": "tool", "tool_call_id": each["id"], "content": found(each["function"])})
    while True:
        response = await ask(rig, "responses", fields | {"input": history, "tools": [LOOK | {"type": "function"}]})
        last = response["output"][-1]
        if last["type"] == "message":
            return last["content"][0]["text"]
        result = {"type": "function_call_output", "call_id": last["call_id"], "output": found(last)}
        if style == "chained":
            history, fields = [result], fields | {"previous_response_id": response["id"]}
        else:
            history = [*history, *response["output"], result]


def found(function):
    return f"found {json.loads(function['arguments'])['n']}"


def go_on(rig):
    rig.attachment.breakpoints.clear()
    rig.attachment.resume(rig.session.branch)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("style", STYLES)
async def test_a_run_is_one_branch_and_is_replayed_with_no_server(attach, server, tmp_path, style, stream):
    rig = await attach(save=tmp_path / "run.jsonl")
    assert await program(rig, style, stream=stream) == "found 1 and found 2"
    assert kinds(rig.session.path()) == "User Setup Reply Result Reply Result Reply"
    assert rig.session.branch.history.spec().prompt == PROMPT
    async with Debugger(rig.session) as debugger:
        assert debugger.request_of(6).body == server.raw_requests[-1][2]

    replay = await attach(replay=tmp_path / "run.jsonl")
    assert await program(replay, style, stream=not stream) == "found 1 and found 2"
    assert (await replay.exchange(HELLO, path="langchain/v1/chat/completions"))[0] == 400
    assert (await replay.exchange({"input": "a"}, path="openai/v1/embeddings"))[0] == 404
    assert len(server.requests) == 3


@pytest.mark.parametrize("style", STYLES)
async def test_edits_of_a_result_and_of_the_prompt_last_and_can_be_replayed(attach, server, tmp_path, style):
    rig = await attach(paused=True, breaks=("tool:look found",), save=tmp_path / "run.jsonl")
    running = asyncio.create_task(program(rig, style))
    await rig.held("request")
    rig.attachment.edit_system_prompt(rig.session.branch, "Be kind.")
    rig.attachment.resume(rig.session.branch)
    await rig.held("request")
    rig.edit_result("nothing")
    go_on(rig)
    assert await running == "nothing and found 2"
    seen = server.requests[-1].get("messages") or server._history(server.requests[-1])
    assert seen[0] == {"role": "system", "content": "Be kind."}
    assert await program(await attach(replay=tmp_path / "run.jsonl"), style) == "nothing and found 2"


@pytest.mark.parametrize("style", STYLES)
async def test_the_model_sees_an_edited_call_even_if_its_server_keeps_the_original(attach, server, style):
    rig = await attach(breaks=("tool:look",))
    running = asyncio.create_task(program(rig, style, stream=True))
    await rig.held("reply")
    edit_arguments(rig.session, rig.session.branch, rig.session.branch.history.invocations[0].call, {"n": 7}, tell=True)
    go_on(rig)
    assert await running == "found 7 and found 2"
    seen = json.dumps(server.requests[-1].get("messages") or server._history(server.requests[-1]))
    assert r'"{\"n\": 7}"' in seen and r'"{\"n\":1}"' not in seen and "[Note]" in seen


async def test_an_edit_reaches_only_its_own_result_where_a_server_repeats_call_ids(attach, server):
    function = {"name": "look", "arguments": '{"n": 1}'}
    said = {"role": "assistant", "reasoning_content": "", "tool_calls": [{"id": "call_0", "function": function}]}
    server.say(*[Raw(json.dumps({"choices": [{"message": said, "finish_reason": "tool_calls"}]}))] * 2)
    rig = await attach(breaks=("tool:look found",))
    running = asyncio.create_task(program(rig, "chat"))
    await rig.held("request")
    rig.edit_result("nothing")
    go_on(rig)
    assert await running == "nothing and found 1"


@pytest.mark.parametrize("style", STYLES)
async def test_a_rerun_sends_the_programs_own_request_with_todays_text(server, tmp_path, style):
    write_files(tmp_path, {"prompt.txt": PROMPT})
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await program(rig, style)
    whole = (
        server.requests[1] if style == "chat" else server.requests[0] | {"input": server._history(server.requests[1])}
    )
    edit(tmp_path, "prompt.txt", "Refund at once", "Ask first")
    async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
        assert (await debugger.rerun(start=4)).answer == "found 1 and found 2"
        last = [step for step in debugger.session.path() if isinstance(step, Reply)][-1]
        assert debugger.request_of(last).body == server.raw_requests[-1][2]
    assert server.requests[3] == json.loads(json.dumps(whole).replace("Refund at once", "Ask first"))


@pytest.mark.parametrize("style", STYLES)
async def test_why_names_the_line_of_the_programs_file(server, tmp_path, style):
    write_files(tmp_path, {"prompt.txt": PROMPT})
    usual = server.model
    server.model = lambda body: usual(body) if "Refund" in str(body) or "previous_response_id" in body else "No."
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await program(rig, style)
    async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
        assert (await debugger.why(4)).causes[0].place == "prompt.txt:2"
    assert all(request["temperature"] == 0.5 for request in server.requests)


async def test_a_fork_that_the_program_never_sees_goes_on_with_its_model(server, tmp_path):
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await program(rig, "chat")
    async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
        debugger.edit_result(5, "nothing")
        assert (await debugger.run()).answer == "found 1 and nothing"
    assert server.requests[-1]["model"] == "gpt-5"


async def test_a_rerun_on_another_server_leaves_out_the_reasoning(server, tmp_path, monkeypatch):
    async with Rig(folder=tmp_path, save=tmp_path / "run.jsonl") as rig:
        await program(rig, "responses")
    other = OpenAIApi()
    monkeypatch.setenv("OPENAI_BASE_URL", other.url)
    try:
        async with Debugger(tmp_path / "run.jsonl", agent=tmp_path) as debugger:
            assert (await debugger.rerun(start=6)).answer == "Done."
    finally:
        other.stop()
    assert "found 2" in str(other.requests) and "reasoning" not in str(other.requests)


async def test_a_rollout_is_rerun_with_its_own_items_and_its_freeform_tool(server, tmp_path):
    rules = f"# AGENTS.md instructions for {tmp_path}\n\n<INSTRUCTIONS>\nBe terse.\n</INSTRUCTIONS>"
    items = [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]},
        *({"role": "user", "content": [{"type": "input_text", "text": text}]} for text in (rules, "Tidy up.")),
        {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "42"},
        {"type": "custom_tool_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "Ran."}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "Tidied."}]},
    ]
    rows = [row("turn_context", model="gpt-6"), *(row("response_item", **item) for item in items)]
    rollout = write_lines(tmp_path / "rollout.jsonl", rows)
    write_files(tmp_path, {"AGENTS.md": "Be chatty.\n"})
    server.say(call("exec") | {"input": "42"}, "Tidied, at length.")
    async with Debugger(rollout, agent=tmp_path) as debugger:
        assert (await debugger.rerun()).answer == "Tidied, at length."
    assert server.requests[0]["input"] == json.loads(json.dumps(items[:3]).replace("terse", "chatty"))
    assert server.requests[1]["input"][-1]["output"] == items[4]["output"]


async def test_a_key_goes_only_to_the_server_of_the_base_url_that_was_used(attach, api, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-for-openai")
    openai_key = {"authorization": "Bearer the-key-for-openai"}
    rig = await attach()
    await rig.exchange({"input": "a"}, openai_key, "openai/v1/embeddings")
    await rig.exchange({"input": "a"}, openai_key, "openai/other")
    assert [sent[0] for sent in server.raw_requests] == ["/v1/embeddings", "/other"]
    server.rejections.clear()  # it has neither route
    for key, path in [({}, "v1/chat/completions"), (openai_key, "v1/embeddings"), ({}, "openai/v1/messages")]:
        status, answer = await rig.exchange(HELLO, key, path)
        assert status == 400 and b"was not sent" in answer
    assert api.raw_requests == [] and len(server.raw_requests) == 2


def test_a_server_that_only_the_folder_names_is_neither_used_nor_replaced(tmp_path):
    (tmp_path / ".env").write_bytes("\ufeffOPENAI_BASE_URL=http://a.test/v1\r\n".encode())
    routes = Routes("", {}, tmp_path)
    with pytest.raises(InputError, match="a folder cannot choose where your key goes"):
        routes.destination("/openai/v1/responses", {})


def test_each_program_is_forwarded_to_where_it_would_have_gone(tmp_path):
    environment = {"OPENAI_BASE_URL": "http://a.test/v1", "OPENAI_API_BASE": "http://b.test/x", "OPENAI_API_KEY": "k"}

    def url(route, codex_server="", **headers):
        routes = Routes("http://c.test", environment, tmp_path)
        return "".join(routes.destination(f"/{route}/v1/responses", headers, codex_server))

    assert (url("openai"), url("langchain")) == ("http://a.test/v1/responses", "http://b.test/x/responses")
    assert url("codex", authorization="Bearer k") == "http://a.test/v1/responses"
    assert url("codex", authorization="Bearer its own") == f"{OPENAI}/responses"
    assert url("codex", **{"chatgpt-account-id": "1"}) == f"{CHATGPT}/responses"

    (tmp_path / "config.toml").write_text('model_provider = "mine"\nmodel_providers.mine.base_url = "http://d.test"')
    command = ["codex", "exec", "-c", "model_providers.mine.base_url=http://e.test", "Go."]
    assert url("codex", CodexSetup.read([], {"CODEX_HOME": str(tmp_path)}).url) == "http://d.test/responses"
    codex = CodexSetup.read(command, {"CODEX_HOME": str(tmp_path)})
    assert url("codex", codex.url) == "http://e.test/responses"
    redirected, _ = codex.redirected(command, variables_for("http://ours/secret", {}))
    assert redirected[-2:] == ['model_providers.mine.base_url="http://ours/codex/v1"', "Go."]


async def test_a_secret_in_a_header_is_needed_and_is_not_forwarded(attach, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    rig = await attach()
    secret = rig.attachment.base_url.rpartition("/")[2]
    url = f"{rig.attachment.url}/codex/v1/chat/completions"
    given = [{}, {"openai-project": "wrong/"}, {"other": secret}]
    given += [{"x-workbench-secret": secret}, {"openai-project": f"{secret}/"}, {"openai-project": f"{secret}/mine"}]
    assert [(await rig.exchange(HELLO, headers, url))[0] for headers in given] == [403] * 3 + [200] * 3
    sent = [{name.lower(): value for name, value in each[1].items()} for each in server.raw_requests]
    assert [headers.get("openai-project") for headers in sent] == [None, None, "mine"]
    assert secret not in str(sent)


async def test_a_replayed_program_gets_no_real_key_and_a_recorded_one_does(attach, monkeypatch, tmp_path):
    monkeypatch.chdir(write_files(tmp_path, {".env": "not a variable\nexport GROQ_API_KEY=real\n"}))
    monkeypatch.setenv("OPENAI_API_KEY", "real")
    monkeypatch.setenv("SHOP_API_KEY", "for-a-tool")
    command = ("/bin/sh", "-c", "echo $OPENAI_API_KEY,$GROQ_API_KEY,$DEEPSEEK_API_KEY,$SHOP_API_KEY")
    recorded = await attach(command=command, save=tmp_path / "run.jsonl")
    await recorded.ask(body("Hi"))
    recorded.session.flush()
    replayed = await attach(command=command, replay=tmp_path / "run.jsonl")
    for rig in (recorded, replayed):
        rig.attachment.start_program()
        await rig.attachment.child.exited
    assert recorded.output == "real,,,for-a-tool\n"
    assert replayed.output == f"{PLACEHOLDER_KEY},{PLACEHOLDER_KEY},,for-a-tool\n"
    assert "no model" not in replayed.notices[0] and "past the proxy" in replayed.attachment.summary


def test_tracing_is_off_unless_the_user_asks_for_it_and_always_in_a_replay():
    wanted = {"OPENAI_AGENTS_DISABLE_TRACING": "0", "LANGSMITH_TRACING": "true"}
    assert variables_for("http://u", {})["OPENAI_AGENTS_DISABLE_TRACING"] == "1"
    assert wanted.keys().isdisjoint(variables_for("http://u", wanted))
    assert [variables_for("http://u", wanted, replaying=True)[name] for name in wanted] == ["1", "false"]


async def test_a_websocket_is_told_to_use_http(attach, server):
    rig = await attach()
    async with rig.client.get("codex/v1/responses", headers={"upgrade": "websocket"}) as response:
        assert response.status == 426


async def test_a_program_that_sends_nothing_is_reported_while_it_runs(attach, monkeypatch):
    monkeypatch.setattr("workbench.proxy.attachment.SILENCE_SECONDS", 0.01)
    rig = await attach(command=(sys.executable, "-c", "import signal; signal.pause()"))
    rig.attachment.start_program()
    await until(lambda: rig.notices)
    assert "No request has come" in rig.notices[0] and not rig.exits


def test_each_of_the_files_that_codex_joins_is_a_source_of_its_own(tmp_path):
    skill = "---\ndescription: Does it.\n---\n"
    project = {"AGENTS.md": "Be terse.\n", "web/AGENTS.md": "Use spaces.\n", "skills/a/SKILL.md": skill}
    files = SourceFiles(write_files(tmp_path, project))
    joined = "Mine.\n\n--- project-doc ---\n\nBe terse.\n\n\nUse tabs.\n"
    sent = f"# AGENTS.md instructions for {tmp_path}/web\n\n<INSTRUCTIONS>\n{joined}\n</INSTRUCTIONS>\n"
    sent += f"- `r1` = `{tmp_path}/skills`\n- a: Does it. (file: r1/a/SKILL.md)"
    assert [(span.file, span.text, span.inferred) for span in codex_spans(files, sent, "message")] == [
        ("AGENTS.md", "Be terse.", False),
        ("web/AGENTS.md", "Use tabs.", True),
        ("skills/a/SKILL.md", "Does it.", False),
    ]
