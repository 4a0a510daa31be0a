"""A key goes only to a server that the user named, or to the provider that issued it. All servers are on loopback."""

import pytest

from tests.proxy.rig import body
from tests.support.openai_api import OpenAIApi

HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello."}]}
CHAT = "v1/chat/completions"


@pytest.fixture
def provider(api, monkeypatch, tmp_path):
    """Stands where OpenAI's own server would, as `api` does for Anthropic's. No variable names either."""
    server = OpenAIApi()
    monkeypatch.setattr("workbench.proxy.routes.OPENAI", server.url)
    monkeypatch.setattr("workbench.proxy.routes.ANTHROPIC", api.url)
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    monkeypatch.chdir(tmp_path)
    yield server
    server.stop()


def bearer(key):
    return {"authorization": f"Bearer {key}"}


@pytest.mark.parametrize("key", ["sk-or-v1-dummy", "sk-" + "0" * 32, "ollama", ""])
async def test_the_key_for_a_programs_own_fallback_server_is_not_sent(attach, api, provider, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)  # people keep other providers' keys there too
    rig = await attach()
    for path, request, variable in [
        (f"openai/{CHAT}", HELLO, b"OPENAI_BASE_URL"),
        (f"langchain/{CHAT}", HELLO, b"OPENAI_API_BASE"),
        ("openai/v1/embeddings", {"input": "a"}, b"OPENAI_BASE_URL"),
    ]:
        status, answer = await rig.exchange(request, bearer(key), path)
        assert status == 400 and b"Set " + variable in answer
    status, answer = await rig.exchange(body("Hi"), bearer(key and f"{key}-2"))
    assert status == 400 and b"Set ANTHROPIC_BASE_URL" in answer
    assert provider.raw_requests == api.raw_requests == []


async def test_a_provider_gets_its_own_keys(attach, api, provider):
    rig = await attach()
    for key in ("sk-proj-dummy", "sk-dummyT3BlbkFJdummy"):
        assert (await rig.exchange(HELLO, bearer(key), f"openai/{CHAT}"))[0] == 200
    assert (await rig.exchange(body("Hi"), bearer("sk-ant-dummy")))[0] == 200
    assert (await rig.exchange(body("Hi"), bearer("another") | {"x-api-key": "sk-ant-dummy"}))[0] == 400
    assert (len(provider.raw_requests), len(api.raw_requests)) == (2, 1)


@pytest.mark.parametrize(("variable", "other_route"), [("OPENAI_BASE_URL", "langchain"), ("OPENAI_API_BASE", "openai")])
async def test_one_variable_stands_in_for_the_other_only_with_its_key(
    attach, provider, monkeypatch, tmp_path, variable, other_route
):
    monkeypatch.setenv(variable, provider.url)
    (tmp_path / ".env").write_text("OPENAI_API_KEY=for-the-gateway\n")
    rig = await attach()
    keys = ("for-the-gateway", "for-its-fallback")
    assert [(await rig.exchange(HELLO, bearer(key), f"{other_route}/{CHAT}"))[0] for key in keys] == [200, 400]
    assert len(provider.raw_requests) == 1
