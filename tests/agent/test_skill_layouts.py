"""A skill by itself, and repositories of skills and plugins."""

import pytest

from tests.support.agents import write_files
from tests.toolbox.harness import agent_of
from workbench import Debugger
from workbench.agent.folder import load_agent
from workbench.lab.lint import lint

EVERY_TOOL = ("bash", "read", "write", "edit")


@pytest.mark.parametrize(
    ("paths", "names", "builtin_tools"),
    [
        (["SKILL.md", "examples/other/SKILL.md"], ["pdf"], EVERY_TOOL),
        (["skills/billing/gift-cards/SKILL.md", "skills/billing/notes.md"], ["gift-cards"], ()),
        (["skills/a/SKILL.md", "skills/a/scripts/run.py", "skills/a/inner/SKILL.md"], ["a"], EVERY_TOOL),
        (["skills/a/SKILL.md", "skills/a/scripts/run.py", "prompts/system.md", "b/SKILL.md"], ["a"], ()),
        (["plugins/x/skills/a/SKILL.md", "plugins/y/skills/b/skill.md"], ["a", "b"], EVERY_TOOL),
        (["a/SKILL.md", "b/SKILL.md", "README.md"], ["a", "b"], EVERY_TOOL),
        ([".claude/skills/a/SKILL.md", ".claude/skills/a/scripts/run.py"], ["a"], ()),
    ],
)
def test_a_layouts_skills_and_builtin_tools(tmp_path, paths, names, builtin_tools):
    agent = load_agent(write_files(tmp_path / "pdf", {path: f"About {path}." for path in paths}))
    assert ([skill.name for skill in agent.skills], agent.settings.builtin_tools) == (names, builtin_tools)


def test_a_skill_opens_by_its_file_and_can_do_without_the_builtin_tools(tmp_path):
    folder = write_files(tmp_path / "pdf", {"SKILL.md": "Fill forms.", "workbench.toml": "builtin_tools = []"})
    debugger = Debugger(folder / "SKILL.md")
    assert (debugger.folder, debugger.agent.settings.builtin_tools) == (folder, ())


@pytest.mark.parametrize(("place", "folder"), [("", "."), ("plugins/x/skills/pdf/", "plugins/x/skills/pdf")])
async def test_the_model_learns_when_to_use_a_skill_and_where_its_scripts_are(tmp_path, api, place, folder):
    text = "---\nname: pdf\ndescription: Fill forms.\nwhen_to_use: Given a form.\n---\n${CLAUDE_SKILL_DIR}/scripts/f.py"
    files = {f"{place}SKILL.md": text, f"{place}scripts/f.py": "print()", "evals/answers.txt": "42"}
    async with agent_of(tmp_path / "pdf", files, api) as agent:
        assert await agent.text("load_skill", name="pdf") == (
            f"Base directory for this skill: {folder}\n\n{folder}/scripts/f.py\n\n"
            "This skill's files, for load_skill: scripts/f.py"
        )
        assert "- pdf: Fill forms. - Given a form." in api.requests[-1]["system"]
        assert [each for each in lint(agent.runtime) if "sandbox" not in each.message] == []  # macOS has none


def test_a_file_that_its_name_keeps_from_being_used_is_named_at_every_load(tmp_path):
    advice = {
        ".claude/skills/style.markdown": "name it .claude/skills/NAME.md",
        "mcp.json": "name it .mcp.json",
        "prompts/system.txt": "name it prompts/system.md",
        "skills/billing/gifts/SKILL.md.txt": "name it skills/billing/gifts/SKILL.md",
        "skills/cards/cards.md": "name it skills/cards/SKILL.md",
        "skills/pdf.zip": "unzip it here",
        "skills/tone.txt": "name it skills/NAME.md",
        "tools/shop.py.txt": "name it tools/shop.py",
        "workbench.toml.txt": "name it workbench.toml",
    }
    fine = ["skills/README.txt", "skills/refunds/SKILL.md", "skills/refunds/notes.txt", "skills/terms.txt"]
    agent = load_agent(write_files(tmp_path, dict.fromkeys([*advice, *fine], "Follow terms.txt.")))
    assert {each.path: each.message.partition("To use it, ")[2] for each in agent.problems} == advice
