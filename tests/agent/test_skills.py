import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import write_files
from tests.support.corpus import CORPUS, expected, needs_corpus
from tests.toolbox.harness import agent_of
from workbench.agent.files import BrokenFile
from workbench.agent.folder import load_agent
from workbench.agent.skills import parse_skill


def skill_in(folder, data, path="skills/x/SKILL.md"):
    (folder / path).parent.mkdir(parents=True)
    (folder / path).write_bytes(data.encode() if isinstance(data, str) else data)
    return load_agent(folder)


@needs_corpus
def test_real_skills_load_with_their_names_and_descriptions():
    agent = load_agent(CORPUS)
    skills = {skill.path: skill for skill in agent.skills}
    assert (agent.problems, skills.keys()) == ((), expected("skills").keys())
    for path, facts in expected("skills").items():
        assert skills[path].name == (facts["name"] or facts["folder"])
        assert skills[path].description == facts["description"].strip() if facts["name"] else skills[path].description


@pytest.mark.parametrize(
    ("header", "description"),
    [
        ("description: Does a thing. Use when: you need it", "Does a thing. Use when: you need it"),
        ('argument-hint: [action] - e.g. "list"\ndescription: Lists', "Lists"),
        ("description: @Observable: a\n  second line", "@Observable: a second line"),
        ("Description: >\n  Folded --- text\n  here", "Folded --- text here"),
        ('description: "\\ud83d\\ude00"', "😀"),
        ("name:\xa0x\ndescription:\xa0Pasted", "Pasted"),
        ("description: no", "no"),
        ("license: MIT", "First paragraph here."),
    ],
)
def test_frontmatter_is_read_as_people_write_it(header, description):
    skill = parse_skill("skills/x/SKILL.md", f"---\n{header}\n---\n# Title\n\nFirst paragraph\nhere.\n\nMore.")
    assert (skill.name, skill.description, skill.body[:7]) == ("x", description, "# Title")


@pytest.mark.parametrize("start", ["", "\ufeff", "\r\n\r\n"])
@pytest.mark.parametrize("path", ["skills/x/SKILL.md", "Skills/x/skill.MD", ".claude/skills/x/SKILL.md"])
def test_a_skill_saved_on_windows_is_the_same_skill(tmp_path, start, path):
    [skill] = skill_in(tmp_path, start + "--- \r\nname: n\r\ndescription: y\r\n---\r\nBody\r\nmore\r\n", path).skills
    assert (skill.name, skill.description, skill.body, skill.mode) == ("n", "y", "Body\nmore", "on-demand")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ("\n---\nname: x\nBody", "2: the frontmatter has no closing ---"),
        ('---\nname: x\ndescription: "open\n---\n', "3: the frontmatter is not valid YAML"),
        ("---\njust words\n---\n", "2: the frontmatter must be lines of key: value"),
        ("---\na: " + "[" * 1000 + "\n---\n", "2: the frontmatter is not valid YAML"),
        (b"fine\ncaf\xe9", "2: not UTF-8"),
        (b"x" * 10_000_001, "1: larger than the limit of 10 MB"),
    ],
    ids=range(6),
)
def test_a_broken_skill_is_named_with_its_line_and_the_others_load(tmp_path, data, problem):
    agent = skill_in(write_files(tmp_path, {"skills/good.md": "Fine."}), data)
    assert [skill.name for skill in agent.skills] == ["good"]
    assert str(*agent.problems).startswith(f"skills/x/SKILL.md:{problem}")


PIECES = [
    "---\n",
    "\n",
    "name: ",
    "description: ",
    "  ",
    "\t",
    ": ",
    "- ",
    "? ",
    "&a ",
    "*a",
    "!!binary ",
    "<<",
    "\\U",
    "\\ud83d",
]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*PIECES, *"\"'[]{}|>#%@,x"]) | st.text(max_size=3), max_size=20).map("".join))
def test_any_frontmatter_loads_whole_or_is_refused_with_a_line(header):
    text = f"---\n{header}\n---\nBody"
    try:
        skill = parse_skill("skills/x/SKILL.md", text)
    except BrokenFile as error:
        assert 1 <= error.problem.line <= text.count("\n") + 1
    else:
        assert skill.text == text
        assert skill.name.encode() + skill.description.encode()


async def test_a_skills_other_files_can_be_read_and_nothing_else(tmp_path, api):
    files = {
        "skills/a/SKILL.md": "Read notes/more.md.",
        "skills/a/notes/more.md": "More.",
        "skills/a/.env": "private",
        "skills/ab/SKILL.md": "private",
        "skills/flat.md": "Always.",
        "private.txt": "private",
    }
    (write_files(tmp_path, files) / "skills/a/link.txt").symlink_to(tmp_path / "private.txt")
    (tmp_path / "skills/a/loop").symlink_to("loop")
    async with agent_of(tmp_path, {}, api) as agent:
        assert (await agent.text("load_skill", name="a")).endswith("files, for load_skill: notes/more.md")
        assert await agent.text("load_skill", name="a", file="notes/more.md") == "More."
        outside = ["../ab/SKILL.md", "../../private.txt", str(tmp_path / "private.txt"), "link.txt", ".env"]
        for file in [*outside, "notes", "loop", "a\0b", "x" * 5000]:
            assert (await agent.failure("load_skill", name="a", file=file))["error"] == "unknown_file"
        assert (await agent.failure("load_skill", name="flat", file="ab/SKILL.md"))["error"] == "unknown_file"
        assert (await agent.failure("load_skill", name="b"))["suggestion"] == "Use one of: a, ab."


def test_the_first_skill_of_a_name_wins_and_settings_choose_modes(tmp_path):
    files = {
        "skills/a/SKILL.md": "Ours.",
        ".agents/skills/a/SKILL.md": "Ours.",
        ".claude/skills/a/SKILL.md": "Theirs.",
        "skills/b.md": "Flat.",
        "skills/B.md": "Another.",
        "skills/README.md": "Not a skill.",
        "workbench.toml": '[skills]\nb = "off"',
    }
    agent = load_agent(write_files(tmp_path, files))
    assert {skill.name: skill.mode for skill in agent.skills} == {"a": "on-demand", "b": "off", "B": "always"}
    assert str(*agent.problems) == ".claude/skills/a/SKILL.md:1: not loaded: skills/a/SKILL.md is also named a"
