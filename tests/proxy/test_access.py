"""Only a program that has the whole base URL is answered."""

import socket
import stat

import anthropic
import pytest

from tests.proxy.rig import KEY, body
from workbench.errors import InputError
from workbench.proxy.access import url_secret
from workbench.session.tree import Session
from workbench.session.wire import request_body, wire_of
from workbench.util.state import state_folder


def secret_of(rig):
    return rig.attachment.base_url.removeprefix(f"{rig.attachment.url}/")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def ask_with_sdk(base_url):
    async with anthropic.AsyncAnthropic(base_url=base_url, api_key=KEY) as client:
        return (await client.messages.create(**body("Hi"))).content[0].text


async def test_a_request_without_the_secret_is_neither_forwarded_nor_recorded(api, attach):
    rig = await attach()
    url, secret = rig.attachment.url, secret_of(rig)
    for path in ("", f"/{secret[:-1]}", f"/{secret}0", f"/{url_secret(0)}", f"/v1/{secret}", "/한"):
        status, answer = await rig.exchange(body("Hi"), path=f"{url}{path}/v1/messages")
        assert (status, secret.encode() in answer) == (403, False)
    assert (await rig.client.get(f"{url}/v1/models")).status == 403
    assert (api.raw_requests, rig.session.steps) == ([], {})
    (notice,) = rig.notices
    assert "export line" in notice


async def test_a_probe_without_the_secret_is_refused_with_no_notice(api, attach):
    rig = await attach()
    assert (await rig.client.head(f"{rig.attachment.url}/api/hello")).status == 403
    assert rig.notices == []


async def test_a_replay_shows_its_recording_only_to_the_program(api, attach):
    api.say("The recorded answer.")
    rig = await attach()
    assert await ask_with_sdk(rig.attachment.base_url) == "The recorded answer."
    assert api.raw_requests[0][0] == "/v1/messages"
    replay = await attach(replay=rig.session.file, keep_going=True)
    with pytest.raises(anthropic.PermissionDeniedError, match="whole ANTHROPIC_BASE_URL") as refused:
        await ask_with_sdk(replay.attachment.url)
    assert "recorded answer" not in str(refused.value)
    assert await ask_with_sdk(replay.attachment.base_url) == "The recorded answer."
    assert replay.divergences == []


async def test_the_export_line_of_a_port_stays_valid_for_its_user_alone(api, attach, monkeypatch, tmp_path):
    port = free_port()
    first = await attach(port=port)
    await first.close()
    second = await attach(port=port)
    assert second.attachment.export_line == first.attachment.export_line
    assert await ask_with_sdk(first.attachment.base_url) == "Done."
    assert stat.S_IMODE((state_folder() / "attach.key").stat().st_mode) == 0o600
    assert url_secret(port + 1) != secret_of(first)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    assert url_secret(port) != secret_of(first)


def test_without_a_port_the_secret_is_new_each_time_and_needs_no_file():
    assert url_secret(0) != url_secret(0)
    assert not state_folder().exists()


def test_an_empty_key_file_is_replaced_and_an_unsafe_one_is_refused(monkeypatch):
    key_file = state_folder() / "attach.key"
    before = url_secret(4000)
    key_file.write_bytes(b"")
    assert url_secret(4000) == url_secret(4000) != before
    assert len(key_file.read_bytes()) == 32
    key_file.chmod(0o644)
    with pytest.raises(InputError, match="open to other users"):
        url_secret(4000)
    monkeypatch.setenv("XDG_STATE_HOME", str(key_file))
    with pytest.raises(InputError, match="Leave out --port"):
        url_secret(4000)


async def test_the_secret_is_never_stored_even_where_it_is_quoted(api, attach):
    rig = await attach()
    secret = secret_of(rig)
    api.say(f"You use {secret}.")
    await rig.ask(body(rig.attachment.export_line, system=f"Know {secret}.", stream=True))
    session = Session.read(rig.session.file)
    reply = session.path()[-1]
    assert reply.text == "You use [masked: proxy secret]."
    stored = rig.session.file.read_bytes() + request_body(session.steps, reply.id) + wire_of(reply).response.body
    assert secret.encode() not in stored


async def test_the_secret_of_an_earlier_export_line_is_not_stored_as_the_upstream(attach, monkeypatch):
    earlier = await attach()
    await earlier.close()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", earlier.attachment.base_url)
    rig = await attach()
    assert (await rig.exchange(body("Hi")))[0] == 502
    assert secret_of(earlier) not in rig.session.file.read_text()
