import base64
import json
import ssl
import struct
import subprocess

import pytest

from tests.support.api import Api, Raw, Say, call, error, events_of, sse, text, thinking
from workbench.agent.settings import Settings
from workbench.providers.client import ModelClient
from workbench.providers.prices import cost_of
from workbench.session.api_rules.images import with_sendable_images
from workbench.session.api_rules.options import with_accepted_effort
from workbench.session.edits import shorten_oldest_results
from workbench.session.request import Request
from workbench.session.spend import spend_of
from workbench.session.steps import Reply, Result

HELLO = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}], "stream": True}


def image(height, size=0):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 800, height) + bytes(40 + size)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(header).decode()}
    return {"type": "image", "source": source}


async def test_an_overload_inside_a_stream_is_retried(api, shop):
    rig = await shop()
    api.say(Say([text("Half a")], cut="error"), "Whole.")
    assert await rig.ask() is None
    assert rig.history.steps[-1].text == "Whole." and "overloaded" in rig.history.steps[-1].retries[0]


async def test_thinking_with_a_signature_from_elsewhere_is_dropped(api, shop):
    rig = await shop()
    api.say([thinking(), "One."], error(400, "invalid_request_error", "Invalid `signature` in `thinking` block"))
    await rig.ask()
    assert await rig.ask() is None
    assert ["signature" in json.dumps(body) for body in api.requests] == [False, True, False]


async def test_thinking_goes_back_only_to_the_server_that_signed_it(api, shop, monkeypatch):
    rig, other = await shop(), Api()
    api.say([thinking("Mine."), "One."])
    await rig.ask()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", other.url)
    await rig.save({"workbench.toml": "api_retries = 1"})
    other.say([thinking("Theirs."), "Two."])
    assert await rig.ask() is None and await rig.ask() is None
    other.stop()
    last = json.dumps(other.requests[-1])
    assert "Theirs." in last and "Mine." not in last and other.rejections == []


async def test_an_expired_container_is_let_go_and_a_missing_call_is_no_answer(api, shop):
    rig = await shop()
    message = {"content": [text("Ran.")], "stop_reason": "end_turn", "usage": {}, "container": {"id": "box"}}
    api.say(Raw(b"".join(map(sse, events_of(message))), content_type="text/event-stream"))
    api.say(error(400, "invalid_request_error", "Container box has expired."), Say([text("I will look.")], "tool_use"))
    await rig.ask()
    assert (await rig.ask()).code == "missing_tool_call"
    assert await rig.run() is None
    assert [body.get("container") for body in api.requests] == [None, "box", None, None]


async def test_a_lasting_500_is_tried_without_the_container_which_is_kept_if_that_fails_too(api, shop):
    rig = await shop({"workbench.toml": "api_retries = 0"})
    message = {"content": [text("Ran.")], "stop_reason": "end_turn", "usage": {}, "container": {"id": "box"}}
    api.say(Raw(b"".join(map(sse, events_of(message))), content_type="text/event-stream"))
    api.say(*[error(500, "api_error", "Internal server error")] * 3)
    await rig.ask()
    assert (await rig.ask()).code == "api_error"
    assert await rig.run() is None
    assert [body.get("container") for body in api.requests] == [None, "box", None, "box", None]


async def test_an_image_that_is_too_tall_becomes_a_note_and_shortening_takes_the_others(api, shop):
    rig = await shop()
    api.say(call("get_order_status", order_id="A"))
    await rig.ask(mode="action")
    rig.session.add(Result(content=[image(9000), image(600)]))
    assert await rig.run() is None
    note, kept = api.requests[-1]["messages"][-1]["content"][0]["content"]
    assert "9000 pixels" in note["text"] and kept == image(600)
    shorten_oldest_results(rig.session, rig.session.branch)
    await rig.ask()
    assert "base64" not in json.dumps(api.requests[-1])


@pytest.mark.parametrize(
    ("block", "count", "kept"), [(image(9, 2**21), 13, 5), (image(2500), 21, 11), (image(9), 101, 51)]
)
def test_the_older_images_go_when_there_are_too_many(block, count, kept):
    steps, _ = with_sendable_images([Result(number=n + 1, content=[block]) for n in range(count)], 0)
    assert [step.content[0]["type"] for step in steps] == ["text"] * (count - kept) + ["image"] * kept


@pytest.mark.parametrize(
    ("model", "sent"),
    [("claude-haiku-4-5-20251001", None), ("claude-sonnet-4-6", "high"), ("claude-opus-4-7", "xhigh")],
)
def test_effort_is_sent_as_far_as_the_model_takes_it(model, sent):
    options = with_accepted_effort({"output_config": {"effort": "xhigh"}}, model, [])
    assert options.get("output_config", {}).get("effort") == sent


def test_a_compactions_tokens_are_counted():
    own = {"input_tokens": 1000, "output_tokens": 0}
    usage = own | {"iterations": [{"type": "compaction", "input_tokens": 99_000}, own | {"type": "message"}]}
    assert spend_of([Reply(content=[], stop_reason="end_turn", usage=usage)]).tokens == 100_000
    assert cost_of("claude-sonnet-5-6", usage) == pytest.approx(0.2)


async def ask_with(**variables):
    client = ModelClient(variables, Settings(api_retries=0))
    try:
        return await client.ask(Request("m", json.dumps(HELLO).encode()))
    finally:
        await client.close()


async def test_headers_and_a_proxy_that_the_process_lacks_are_used(api):
    variables = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_CUSTOM_HEADERS": "X-Team: a:b", "HTTP_PROXY": api.url}
    await ask_with(**variables, ANTHROPIC_BASE_URL="http://127.0.0.1:9")
    await ask_with(**variables, ANTHROPIC_BASE_URL=api.url, NO_PROXY="127.0.0.1")
    assert [path for path, _, _ in api.raw_requests] == ["http://127.0.0.1:9/v1/messages", "/v1/messages"]
    assert api.raw_requests[0][1]["x-team"] == "a:b"


async def test_a_profile_that_the_process_lacks_is_used(api, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    files = {"configs": {"authentication": {"type": "user_oauth"}}, "credentials": {"access_token": "of-the-profile"}}
    for folder, content in files.items():
        (tmp_path / folder).mkdir(mode=0o700)
        (tmp_path / folder / "work.json").touch(mode=0o600)
        (tmp_path / folder / "work.json").write_text(json.dumps(content))
    await ask_with(ANTHROPIC_BASE_URL=api.url, ANTHROPIC_PROFILE="work", ANTHROPIC_CONFIG_DIR=str(tmp_path))
    assert api.raw_requests[0][1]["authorization"] == "Bearer of-the-profile"


async def test_a_certificate_authority_that_the_process_lacks_is_used(api, tmp_path):
    pem = tmp_path / "own.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    arguments = ["subjectAltName=IP:127.0.0.1", "-keyout", tmp_path / "key", "-out", pem]
    subprocess.run([*command.split(), *arguments], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem, tmp_path / "key")
    api.socket = context.wrap_socket(api.socket, server_side=True)
    variables = {"ANTHROPIC_API_KEY": "k", "ANTHROPIC_BASE_URL": api.url.replace("http:", "https:")}
    with pytest.raises(Exception, match="certificate"):
        await ask_with(**variables)
    assert (await ask_with(**variables, SSL_CERT_FILE=str(pem))).text == "Done."
