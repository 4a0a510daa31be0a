import pytest

from tests.support.agents import workbench, write_files
from workbench.agent.example import copy_example
from workbench.errors import InputError


def test_copying_the_example_never_overwrites(tmp_path):
    write_files(tmp_path, {"prompts/system.md": "Mine.", "tools/mine.py": ""})
    (tmp_path / "tools/orders.py").symlink_to(tmp_path / "nowhere")
    written, kept = copy_example(tmp_path)
    assert kept == ["prompts/system.md", "tools/orders.py"]
    assert {"skills/refunds/SKILL.md", "tools/data/orders.json"} <= set(written)
    assert (tmp_path / "prompts/system.md").read_text() == "Mine."
    assert not (tmp_path / "nowhere").exists()
    assert copy_example(tmp_path)[0] == []


def test_a_file_in_the_way_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Cannot write .*skills/"):
        copy_example(write_files(tmp_path, {"skills": ""}))


def test_a_folder_with_no_agent_asks_the_bare_model_and_says_so(tmp_path, api):
    ended = workbench(tmp_path, "run", "Hello")
    assert ended.stdout == "Done.\n" and "There is no agent in" in ended.stderr
