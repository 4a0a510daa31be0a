import pytest

from tests.support.agents import SHOP, write_files


@pytest.fixture
def shop(tmp_path):
    return write_files(tmp_path / "shop", SHOP)


@pytest.fixture
def bare(tmp_path):
    """An agent with no tools, so that it starts no process."""
    return write_files(tmp_path / "bare", {name: text for name, text in SHOP.items() if not name.endswith(".py")})


@pytest.fixture(autouse=True)
def no_system_clipboard(monkeypatch):
    """A test run leaves the desktop's clipboard alone."""
    monkeypatch.setattr("pyperclip.copy", lambda text: None)
