from contextlib import nullcontext

import pytest

from tests.support.agents import SHOP, write_files


@pytest.fixture
def shop(tmp_path):
    return write_files(tmp_path / "shop", SHOP)


@pytest.fixture
def bare(tmp_path):
    """An agent with no tools, so that it starts no process."""
    return write_files(tmp_path / "bare", {name: text for name, text in SHOP.items() if not name.endswith(".py")})


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """The file in which $EDITOR notes its arguments. A headless screen has no terminal to give up to it."""
    monkeypatch.setattr("textual.app.App.suspend", lambda app: nullcontext())
    monkeypatch.setenv("EDITOR", f"sh -c 'echo \"$@\" >> {tmp_path}/opened' editor")
    return tmp_path / "opened"


@pytest.fixture(autouse=True)
def no_system_clipboard(monkeypatch):
    """A test run leaves the desktop's clipboard alone."""
    monkeypatch.setattr("pyperclip.copy", lambda text: None)
