"""Untouched traffic, and who may send it."""

import asyncio
import gzip
import json
import threading

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.proxy.rig import HEADERS, KEY, body, kinds, until
from tests.support.api import Raw, Say, error, text
from tests.support.corpus import CORPUS, expected, needs_corpus
from workbench.errors import InputError
from workbench.proxy.environment import variables_for
from workbench.proxy.routes import upstream_of
from workbench.session.request import RequestBuilder
from workbench.session.steps import Reply, Stop
from workbench.session.tree import Session
from workbench.session.wire import MAX_BODY_BYTES, wire_of


@needs_corpus
@pytest.mark.parametrize("name", expected("wire"))
async def test_the_wire_corpus_passes_byte_for_byte_and_replays(name, api, attach):
    exchanges = json.loads((CORPUS / name).read_text(encoding="utf-8"))["exchanges"]
    requests = [json.dumps(each["request"] or body("Hi", stream=True)).encode() for each in exchanges]
    answers = [Raw(each["response"], each["status"], each["content_type"]) for each in exchanges]
    received = []
    api.answer = lambda path, headers, raw, body: received.append(raw) or answers[len(received) - 1]
    wanted = [(answer.status, answer.body.encode()) for answer in answers]

    rig = await attach()
    assert [await rig.exchange(request) for request in requests] == wanted
    assert received == requests
    await rig.close()

    session = Session.read(rig.session.file)
    steps = [step for step in session.steps.values() if wire_of(step)]
    for step, request, facts in zip(steps, requests, expected("wire")[name]["exchanges"], strict=True):
        assert isinstance(step, Reply if facts["status"] == 200 else Stop)
        if isinstance(step, Reply):
            assert RequestBuilder(session).sent_for(step).body == request
            assert (step.stop_reason, step.text) == (facts["stop_reason"], facts["final_text"])
    if "-multi-turn" in name or name.startswith(("wire/tool-", "wire/thinking-", "wire/pause", "wire/server-")):
        assert len(session.branches) == 1

    replay = await attach(replay=rig.session.file)
    assert [await replay.exchange(request) for request in requests] == wanted
    assert received == requests


async def test_headers_and_the_query_pass_both_ways(api, attach):
    api.say(error(429, "rate_limit_error", "Slow down.", retry_after="7", request_id="req_1", set_cookie="a=b"))
    rig = await attach()
    sent = {"x-api-key": "another-dummy-key", "anthropic-beta": "one,two", "x-custom": "kept"}
    async with rig.post(body("Hi"), sent, "v1/messages?beta=true") as seen:
        await seen.read()
    async with rig.post(body("Hi"), sent, "v1/messages?beta=true") as again:
        await again.read()
    assert (seen.status, seen.headers["retry-after"], seen.headers["request-id"]) == (429, "7", "req_1")
    path, headers, _ = api.raw_requests[-1]
    assert path == "/v1/messages?beta=true"
    assert {name: headers[name] for name in HEADERS | sent} == HEADERS | sent
    assert "cookie" not in headers
    assert RequestBuilder(rig.session).sent_for(rig.session.path()[-1]).betas == ("one", "two")


async def test_no_credential_is_added(api, attach, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password dummy\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    rig = await attach()
    await (await rig.client.post("v1/messages", json=body("Hi"))).read()
    assert not {"authorization", "x-api-key"} & {name.lower() for name in api.raw_requests[0][1]}


async def test_a_key_is_never_stored_even_where_it_is_quoted(api, attach):
    api.say(error(401, "authentication_error", f"{KEY} is wrong."), f"Your key, as you said, is {KEY}.")
    rig = await attach()
    request = body(f"My key is {KEY}", system=f"Know {KEY}.", stream=True)
    assert KEY.encode() in (await rig.exchange(request))[1]
    assert KEY in (await rig.ask(request))["content"][0]["text"]
    assert api.requests == [request, request]
    assert KEY not in rig.session.file.read_text()
    replay = await attach(replay=rig.session.file)
    assert KEY.encode() not in (await replay.exchange(request))[1]
    assert (await replay.ask(request))["content"][0]["text"] == "Your key, as you said, is [masked: API key]."


async def test_a_stream_passes_as_it_arrives(api, attach):
    gate = threading.Event()
    api.say(Say([text("Early words.")], gate=gate))
    rig = await attach()
    async with rig.post(body("Hi", stream=True)) as response:
        await response.content.readuntil(b"Early words.")
        assert rig.deltas == ["Early words."]
        assert kinds(Session.read(rig.session.file).path()) == "User Setup"
        gate.set()
        await response.read()
    assert kinds(Session.read(rig.session.file).path()) == "User Setup Reply"


@pytest.mark.parametrize("cut", ["eof", "error", "drop"])
async def test_a_broken_stream_stays_broken_and_is_no_reply(cut, api, attach):
    api.say(Say([text("Half a")], cut=cut))
    rig = await attach()

    async def check(rig):
        (outcome,) = await asyncio.gather(rig.exchange(body("Hi", stream=True)), return_exceptions=True)
        assert isinstance(outcome, aiohttp.ClientPayloadError) == (cut == "drop")
        stop = rig.session.path()[-1]
        assert (stop.failed, stop.partial) == (True, "Half a")

    await check(rig)
    await check(await attach(replay=rig.session.file))


async def test_hanging_up_mid_stream_is_passed_on(api, attach):
    gate = threading.Event()
    api.say(Say([text("Half a")], gate=gate))
    rig = await attach()
    async with rig.post(body("Hi", stream=True)) as response:
        await response.content.readuntil(b"Half a")
        response.close()
    await until(lambda: isinstance(rig.session.path()[-1], Stop))
    gate.set()
    assert (rig.session.path()[-1].reason, rig.session.path()[-1].partial) == ("cancelled", "Half a")


async def test_a_compressed_response_passes_as_it_is_and_is_read(api, attach):
    packed = gzip.compress(json.dumps({"content": [text("Packed.")], "stop_reason": "end_turn"}).encode())
    api.say(Raw(packed, headers={"content-encoding": "gzip"}))
    rig = await attach()
    assert await rig.exchange(body("Hi"), {"accept-encoding": "gzip, deflate, br, zstd"}) == (200, packed)
    assert api.raw_requests[0][1]["accept-encoding"] == "gzip, deflate"
    assert rig.session.path()[-1].text == "Packed."


async def test_other_requests_pass_unrecorded(attach, monkeypatch):
    async def echo(request):
        said = f"{request.method} {request.raw_path} {await request.text()}"
        return web.Response(status=307, text=said, headers={"location": "/elsewhere"})

    async with RawTestServer(echo) as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{server.make_url('/gateway/')}")
        rig = await attach()
        for method, path, data in [
            ("GET", "/v1/models?limit=1", ""),
            ("POST", "/v1/messages/count_tokens", json.dumps(body("Hi"))),
            ("POST", "/v1/messages", "not JSON"),
            ("POST", "/v1/messages", '{"messages": 5}'),
            ("POST", "/v1/messages", json.dumps(body("Half an emoji: \ud83d"))),
            ("HEAD", "/api/hello", ""),
        ]:
            async with rig.client.request(method, path[1:], data=data or None, allow_redirects=False) as response:
                assert response.status == 307
                assert await response.text() == ("" if method == "HEAD" else f"{method} /gateway{path} {data}")
        await rig.close()
    assert not rig.session.steps
    assert len(rig.notices) == 1


@pytest.mark.parametrize(
    "request_",
    [
        {"messages": [5, None, {"role": []}, {"role": "user", "content": [7, {"type": []}]}], "system": 3, "tools": {}},
        {"messages": [{"role": "assistant", "content": [{"type": "tool_use"}]}], "model": ["x"]},
    ],
)
async def test_an_odd_request_is_the_servers_to_refuse(request_, api, attach):
    api.answer = lambda *_: Raw("No.", 400, "text/plain")
    rig = await attach()
    assert await rig.exchange(json.dumps(request_).encode()) == (400, b"No.")
    assert "400" in Session.read(rig.session.file).path()[-1].message


async def test_an_unreachable_upstream_is_an_error_that_names_it(api, attach):
    rig = await attach()
    api.stop()
    status, answer = await rig.exchange(body("Hi"))
    assert (status, api.url in answer.decode(), rig.session.path()[-1].failed) == (502, True, True)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://example.com"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"host": "rebound.example.com:80"}, 403),
        ({"host": "LOCALHOST:1", "sec-fetch-mode": "cors"}, 200),
    ],
)
async def test_web_pages_are_refused_and_node_is_not(headers, status, api, attach):
    rig = await attach()
    assert (await rig.exchange(body("Hi"), headers))[0] == status
    assert len(api.requests) == (status == 200)


async def test_an_oversized_request_is_refused_before_it_is_read(api, attach):
    rig = await attach()
    reader, writer = await asyncio.open_connection("127.0.0.1", int(rig.attachment.url.rpartition(":")[2]))
    path = rig.attachment.base_url.removeprefix(rig.attachment.url) + "/v1/messages"
    writer.write(f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
    assert (await reader.readuntil(b"64 MiB")).startswith(b"HTTP/1.1 413")
    writer.close()
    assert not api.requests


async def test_a_port_in_use_or_our_own_address_is_refused(attach, monkeypatch):
    rig = await attach()
    port = int(rig.attachment.url.rpartition(":")[2])
    with pytest.raises(InputError, match="already in use"):
        await attach(port=port)
    await rig.close()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", rig.attachment.url)
    with pytest.raises(InputError, match="the proxy itself"):
        await attach(port=port)


def test_the_upstream_is_the_base_url_or_anthropic():
    assert upstream_of({}) == upstream_of({"ANTHROPIC_BASE_URL": " "}) == "https://api.anthropic.com"
    assert upstream_of({"ANTHROPIC_BASE_URL": "http://gateway:8/a/"}) == "http://gateway:8/a"
    for url in ("gateway:8", "ftp://gateway", "http://", "http://a:b", "http://[", "http://me:secret@gateway"):
        with pytest.raises(InputError, match="ANTHROPIC_BASE_URL") as refused:
            upstream_of({"ANTHROPIC_BASE_URL": url})
        assert "secret" not in str(refused.value)
    with pytest.raises(InputError, match="ANTHROPIC_API_URL"):
        upstream_of({"ANTHROPIC_API_URL": "http://gateway"})
    with pytest.raises(InputError, match="ANTHROPIC_API_URL"):
        upstream_of({"ANTHROPIC_API_URL": "http://gateway", "ANTHROPIC_BASE_URL": "http://another"})


def test_loopback_is_kept_out_of_an_http_proxy():
    assert "NO_PROXY" not in variables_for("URL", {})
    variables = variables_for("URL", {"HTTP_PROXY": "http://proxy", "NO_PROXY": "a, b", "no_proxy": "a"})
    assert variables["NO_PROXY"] == variables["no_proxy"] == "a,b,127.0.0.1"
    assert variables["ANTHROPIC_API_URL"] == variables["ANTHROPIC_BASE_URL"] == "URL"
    assert variables_for("URL", {"all_proxy": "http://proxy", "NO_PROXY": "*"})["no_proxy"] == "*"
