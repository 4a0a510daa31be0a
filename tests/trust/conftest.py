import pytest

from tests.support.openai_api import OpenAIApi


@pytest.fixture
def servers(api, monkeypatch):
    """A strict server for each wire format, with the environment pointing at them."""
    openai = OpenAIApi()
    openai.handle_error = api.handle_error  # a cancelled run hangs up
    monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-for-tests")
    yield {"messages": api, "chat": openai, "responses": openai}
    openai.stop()
    assert openai.rejections == []
