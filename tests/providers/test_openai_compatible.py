import json

import pytest

from tests.support.api import Raw, Say, call, text, thinking
from tests.support.openai_api import OpenAIApi, chunk, stream
from workbench import Debugger
from workbench.analysis.context import breakdown, request_changes
from workbench.analysis.diff import diff
from workbench.lab.rerun import fork_to_rerun
from workbench.providers.endpoints import endpoint_for
from workbench.session.edits import edit_arguments
from workbench.session.paths import answer_of
from workbench.session.steps import Reply

CHAT = {"workbench.toml": 'model = "openai:m"'}
SERVERS = [("plain", "openai:m"), ("deepseek", "openai:m"), ("gemini", "openai:m"), ("plain", "openai-responses:m")]


@pytest.fixture
def serve(monkeypatch, api):
    servers = []

    def start(kind="plain"):
        servers.append(OpenAIApi(kind))
        monkeypatch.setenv("OPENAI_BASE_URL", servers[-1].url)
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def look(order="ORD-1"):
    return call("get_order_status", order_id=order)


@pytest.mark.parametrize(("kind", "model"), SERVERS)
async def test_a_loop_and_its_edit_keep_the_servers_rules_and_are_shown_as_sent(kind, model, serve, shop):
    server = serve(kind)
    rig = await shop({"workbench.toml": f'model = "{model}"'})
    server.say(["Looking.", look(), look("ORD-2")], "It is lost.", "It is not.")
    assert await rig.ask() is None
    assert answer_of(rig.history.steps) == "It is lost." and len(rig.results) == 2
    replies = [step for step in rig.history.steps if isinstance(step, Reply)]

    edit_arguments(rig.session, rig.session.branch, replies[0].calls[0], {"order_id": "ORD-9"})
    assert await rig.run() is None
    assert "ORD-9" in json.dumps(server.requests[2]) and server.rejections == []

    rig.session.close()
    debugger = Debugger(rig.session.file, agent=rig.folder)
    shown = [debugger.request_of(reply) for reply in replies]
    assert [request.body for request in shown] == [raw for _, _, raw in server.raw_requests[:2]]
    assert debugger.recorded_next_request().request.format == shown[0].format
    changes = request_changes(*shown)
    assert changes.appended >= 3 and not changes.changes
    parts = {(part.kind, part.name) for part in breakdown(shown[1], rig.history.spec())}
    assert {("tool", "get_order_status"), ("results", "get_order_status"), ("prompt", "")} <= parts


@pytest.mark.parametrize(("kind", "model"), SERVERS[1:])
async def test_what_a_server_added_goes_to_no_other(kind, model, serve, api, shop):
    server = serve(kind)
    rig = await shop({"workbench.toml": f'model = "{model}"'})
    server.say(look(), "Lost.")
    await rig.ask()
    other = serve()
    await rig.save({"workbench.toml": f'model = "{model}"\napi_retries = 1'})
    assert await rig.ask() is None
    rig.runtime.use_model("claude-sonnet-5-6")
    assert await rig.ask() is None
    own, elsewhere = json.dumps(server.requests), json.dumps(other.requests + api.requests)
    assert "private thought" in own or "sealed" in own
    assert "private thought" not in elsewhere and "sealed" not in elsewhere and other.rejections == []


@pytest.mark.parametrize("kind", ["deepseek", "gemini"])
async def test_a_server_that_wants_its_reasoning_takes_over_from_claude(kind, serve, api, shop):
    server = serve(kind)
    rig = await shop()
    api.say([thinking(), look()], "It is lost.")
    await rig.ask()
    before = rig.history
    server.say("It is lost.")
    rig.runtime.use_model("openai:m")
    fork_to_rerun(rig.session, rig.session.branch, rig.session.branch.numbered(4))
    assert await rig.run() is None
    assert not diff(before, rig.history).differs
    assert await rig.ask() is None and len(server.rejections) == 1
    assert all("dummy-key-for-tests" not in str(headers) for _, headers, _ in server.raw_requests)


async def test_a_limit_is_sent_only_if_set_and_under_the_name_that_the_server_takes(serve, shop):
    server = serve("reasoning")
    rig = await shop(CHAT)
    assert await rig.ask() is None and server.rejections == []
    await rig.save({"workbench.toml": 'model = "openai:m"\nmax_tokens = 77'})
    assert await rig.ask() is None
    assert server.requests[-1]["max_completion_tokens"] == 77
    rig.runtime.use_model("openai-responses:m")
    assert await rig.ask() is None
    assert server.requests[-1]["max_output_tokens"] == 77


async def test_a_field_that_a_server_sends_and_then_refuses_is_left_out(serve, shop):
    server = serve()
    rig = await shop(CHAT)
    server.say(stream(chunk({"content": "Hi.", "executed_tools": [{"type": "search"}]}, "stop")))
    await rig.ask()
    assert await rig.ask() is None
    assert ["executed_tools" in json.dumps(body) for body in server.requests] == [False, True, False]


async def test_cut_and_truncated_replies_are_no_answers(serve, shop):
    server = serve()
    rig = await shop(CHAT, approve=["all"])
    cut_off = Say([call("issue_refund", order_id="A")], "max_tokens")
    server.say(stream(chunk({"content": "Hal"}), done=False), cut_off, stream(chunk({}, "tool_calls")), cut_off)
    stop = await rig.ask()
    assert stop.failed and stop.partial == "Hal" and answer_of(rig.history.steps) == ""
    assert "server's own limit" in (await rig.run()).message
    assert (await rig.run()).code == "missing_tool_call"
    rig.runtime.use_model("openai-responses:m")
    assert (await rig.run()).reason == "max_tokens"
    assert rig.ledger == []


async def test_a_call_that_the_server_refused_is_shown(serve, shop):
    server = serve()
    rig = await shop(CHAT)
    error = {"error": {"message": "Failed.", "code": "tool_use_failed", "failed_generation": "<function=look{>"}}
    server.say(Raw(json.dumps(error), 400), stream(error))
    for stop in (await rig.ask(), await rig.run()):
        assert stop.failed and stop.partial == "<function=look{>" and stop.partial in stop.message


@pytest.mark.parametrize(
    ("prices", "usage", "said"),
    [
        ("", {"input_tokens": 9, "cost": 1.5}, "has cost $1.50"),
        ('[prices."openai:m"]\ninput = 1500\noutput = 0', {"input_tokens": 1000}, "has cost $1.50"),
        ("", {"input_tokens": 250_000}, "400000 tokens stands in"),
        ("[limits]\ncost = 0.0001", {"input_tokens": 0}, "20 tokens stands in"),
    ],
)
async def test_the_cost_limit_holds_for_every_model(prices, usage, said, serve, shop):
    server = serve()
    rig = await shop({"workbench.toml": f'model = "openai:m"\n{prices}'})
    server.model = lambda body: Say(
        [text("More."), look(str(len(server.requests)))], usage=usage | {"output_tokens": 0}
    )
    stop = await rig.ask()
    assert stop.reason == "cost" and said in stop.message


async def test_only_the_key_for_this_server_is_sent_and_no_redirect_is_followed(serve, api, shop, monkeypatch):
    server = serve()
    monkeypatch.delenv("OPENAI_BASE_URL")
    variables = {"OPENAI_API_BASE": server.url, "OPENAI_API_KEY": "for-this-one", "OPENAI_ADMIN_KEY": "the-admins"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("HTTPS_PROXY", api.url)  # should the variable be missed, nothing leaves the machine
    rig = await shop(CHAT)
    server.say(Raw("", 307, headers={"location": f"{api.url}/v1/messages"}))
    assert "redirects to" in (await rig.ask()).message and api.requests == []
    headers = str(server.raw_requests[0][1])
    assert "Bearer for-this-one" in headers and "the-admins" not in headers and "dummy-key" not in headers


@pytest.mark.parametrize(
    ("url", "expected"),
    [("", "responses"), ("https://eu.api.openai.com/v1/", "responses"), ("https://api.openai.com.example/v1", "chat")],
)
def test_openai_itself_is_asked_through_responses(url, expected):
    assert endpoint_for("openai:m", {"OPENAI_BASE_URL": url}).format == expected
