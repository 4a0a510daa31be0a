"""Files as people write them for Claude Code, and the text that it makes of them. The wording here is our own."""

import pytest

from workbench.session.spans import spliced
from workbench.sources.files import SourceFiles
from workbench.sources.splicing import SourceTexts, splices_for
from workbench.sources.wrappers import wrapped_spans

SKILL, AGENT, RULE = ".claude/skills/a/SKILL.md", ".claude/agents/b.md", ".claude/rules/c.md"
LOAD = "Base directory for this skill: ROOT/.claude/skills/a\n\n"
SKILLS = "These skills are available:\n\n- bare\n- a: "
AGENTS = "Available agent types:\n- first: One.\n\nTwo. (Tools: *)\n- b: "
RULES = f"Contents of ROOT/{RULE} (ours):\n\n"

# The file, its text, and what is sent for it. Each holds the word "old", and a skill is called with `p q`.
CASES = {
    "crlf skill": (
        SKILL,
        "---\r\nname: a\r\n---\r\nUse $0.\r\nold\r\nUse $0.\r\n",
        LOAD + "Use p.\r\nold\r\nUse p.\r\n",
    ),
    "crlf with arguments": (SKILL, "One.\r\nold\r\n", LOAD + "One.\r\nold\r\n\n\nARGUMENTS: p q"),
    "crlf rule": (RULE, "One.\r\nold\r\n", RULES + "One.\r\nold"),
    "named arguments": (SKILL, "---\narguments: [x, y, z]\n---\nold $y $x $z.\n", LOAD + "old q p .\n"),
    "escaped argument": (SKILL, "old \\$1 $1 $5.00\n", LOAD + "old $1 q $5.00\n"),
    "project folder": (SKILL, "old $0 ${CLAUDE_PROJECT_DIR}\n", LOAD + "old p ROOT\n"),
    "lines of a description": (
        SKILL,
        "---\ndescription: |\n  When:\n\n  - old <b>\n---\n",
        SKILLS + "When: - old &lt;b&gt;",
    ),
    "paragraphs": (AGENT, "---\nname: b\ndescription: For:\\n\\nold\n---\n", AGENTS + "For:\n\nold (Tools: All tools)"),
    "comments": (
        RULE,
        "<!-- a --> b\n\n- one\n  <!-- c -->\n- the old way\n",
        RULES + " b\n\n- one\n  <!-- c -->\n- the old way",
    ),
}


def save(folder, file, content):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_bytes(content.encode())


def splices_after(folder, file, recorded, today, sent, *, saved_first):
    """Find the spans of `sent`, before or after the file is saved, and return their splices."""
    files = SourceFiles(folder)
    save(folder, file, today if saved_first else recorded)
    spans = list(wrapped_spans(files, sent, "message", {"a": "p q"}))
    assert [span.file for span in spans] == [file]
    save(folder, file, today)
    return splices_for(spans, SourceTexts(files={file: SourceFiles(folder).read(file)}))


@pytest.mark.parametrize("saved_first", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_only_an_edit_changes_the_text(tmp_path, case, saved_first):
    file, content, sent = CASES[case]
    recorded = sent.replace("ROOT", str(tmp_path))
    assert splices_after(tmp_path, file, content, content, recorded, saved_first=saved_first) == ()
    splices = splices_after(tmp_path, file, content, content.replace("old", "new"), recorded, saved_first=saved_first)
    assert spliced(recorded, splices, set()) == sent.replace("old", "new").replace("ROOT", str(tmp_path))


@pytest.mark.parametrize(
    ("file", "sent", "field", "saved_first"),
    [
        (AGENT, AGENTS + "Text. (Tools: All tools)", "tools: Bash", False),
        (AGENT, AGENTS + "Text. (Tools: All tools)", "tools: Bash", True),
        (SKILL, SKILLS + "Text.", "disable-model-invocation: true", False),
        (SKILL, SKILLS + "Text.", "disable-model-invocation: true", True),
        (SKILL, LOAD + "p", "context: fork", False),
        (RULE, RULES + "$0", "paths: src/**", False),
    ],
)
def test_a_setting_that_only_the_program_can_apply_is_named(tmp_path, file, sent, field, saved_first):
    content = "---\nname: b\ndescription: Text.\n---\n$0"
    sent = sent.replace("ROOT", str(tmp_path))
    harmless = content.replace("name:", "license: MIT\nname:")
    assert splices_after(tmp_path, file, content, harmless, sent, saved_first=saved_first) == ()
    today = content.replace("name:", f"{field}\nname:")
    [splice] = splices_after(tmp_path, file, content, today, sent, saved_first=saved_first)
    assert f"{file} has changed `{field.partition(':')[0]}`" in splice.problem


def test_a_new_variable_is_not_sent_unfilled(tmp_path):
    sent = LOAD.replace("ROOT", str(tmp_path)) + "Log p."
    [splice] = splices_after(tmp_path, SKILL, "Log $0.", "Log $0 to ${CLAUDE_SESSION_ID}.", sent, saved_first=False)
    assert "${CLAUDE_SESSION_ID}" in splice.problem
