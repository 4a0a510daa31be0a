"""A server that silently cuts a long prompt, and servers that only look as if they did."""

import pytest

from tests.support.api import Say, text
from tests.support.openai_api import OpenAIApi, chunk, stream
from workbench.session.steps import Reply

OLLAMA = {"system_fingerprint": "fp_ollama"}
WINDOW = 4096


def tokens_of(messages):
    return sum(4 + len(str(message["content"]).split()) * 13 // 10 for message in messages)


def answer(usage, **fields):
    ending = chunk({}, choices=[], usage=usage | {"completion_tokens": 2}, **fields)
    return stream(chunk({"role": "assistant", "content": "Done."}, **fields), chunk({}, "stop", **fields), ending)


def cutting(**fields):
    """As Ollama does: drop the oldest messages until the rest fits, and then cut what is still too long."""

    def model(body):
        system, *kept = body["messages"]
        while len(kept) > 1 and tokens_of([system, *kept]) > WINDOW:
            del kept[0]
        return answer({"prompt_tokens": min(WINDOW, tokens_of([system, *kept]))}, **fields)

    return model


@pytest.fixture
def server(monkeypatch, api):
    server = OpenAIApi("plain")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    yield server
    server.stop()


def agent(settings=""):
    return {"workbench.toml": f'model = "openai:m"\n{settings}'}


@pytest.mark.parametrize("fields", [OLLAMA, {}], ids=["Ollama", "behind a gateway"])
async def test_the_reply_to_a_cut_prompt_is_not_used(server, shop, fields):
    server.model = cutting(**fields)
    rig = await shop(agent())
    stop = await rig.ask("some words " * 5000)
    assert (stop.reason, stop.failed, len(server.requests)) == ("prompt_too_long", True, 1)
    assert "read 4,096 tokens" in stop.message and not any(isinstance(step, Reply) for step in rig.history.steps)
    await rig.save(agent("detect_truncation = false"))
    assert await rig.run() is None


async def test_the_first_message_that_ollama_drops_is_noticed(server, shop):
    server.model = cutting(**OLLAMA)
    rig = await shop(agent())
    stops = [await rig.ask("some words " * 350) for _ in range(5)]
    assert [tokens_of(body["messages"]) > WINDOW for body in server.requests] == [False] * 4 + [True]
    assert [stop is not None for stop in stops] == [False] * 4 + [True]


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 6000, "prompt_tokens_details": {"cached_tokens": 6000}},
        {"prompt_tokens": 2000, "prompt_tokens_details": {"cached_tokens": 11_000}},
        {"prompt_tokens": 2000, "cache_read_input_tokens": 11_000},
        {"prompt_tokens": 2000, "cache_creation_input_tokens": 11_000},
        {"prompt_tokens": 100},
        {},
    ],
)
async def test_a_count_that_leaves_out_the_cache_or_is_made_up_is_no_alarm(server, shop, usage):
    server.model = lambda body: answer(usage)
    assert await (await shop(agent())).ask("some words " * 5000) is None


async def test_a_messages_server_is_checked_too_and_blank_space_is_not_text(api, shop):
    api.model = lambda body: Say([text("Done.")], usage={"input_tokens": WINDOW, "output_tokens": 2})
    rig = await shop({"workbench.toml": 'model = "qwen"'})
    assert await rig.ask("a" + " " * 50_000 + "=" * 50_000) is None
    assert (await rig.ask("some words " * 5000)).reason == "prompt_too_long"
