import os

import pytest

from tests.support.agents import SHOP
from tests.support.api import Api
from tests.support.rig import Rig

# Many containers turn bytecode off, and then each of the hundreds of processes that tests start compiles the SDK anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test sees the machine's credentials, proxies or home folder."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "CLAUDE", "XDG_", "OTEL_", "TAVILY_", "SLACK_")) or (
            name.lower().endswith("_proxy") or name in ("EDITOR", "VISUAL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")


@pytest.fixture
def api(monkeypatch, clean_environment):
    """The strict test server, with the environment pointing at it. Any 400 that it had to give fails the test."""
    server = Api()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key-for-tests")
    yield server
    server.stop()
    assert server.rejections == []


@pytest.fixture
async def shop(api, tmp_path):
    """Makes the shop agent with more files laid over it, ready to run against `api`."""
    rigs = []

    async def make(files=None, approve=()):
        rigs.append(Rig(tmp_path / f"agent{len(rigs)}", SHOP | (files or {}), approve))
        await rigs[-1].runtime.refresh()
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.session.close()
        await rig.runtime.close()
