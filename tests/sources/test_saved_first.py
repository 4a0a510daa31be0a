"""A file is saved, and only then is Claude Code's transcript opened. The wording here is our own."""

import pytest

from tests.support.agents import write_files
from workbench.session.spec import AgentSpec
from workbench.session.steps import Notice, Setup, User, text_blocks
from workbench.session.tree import Session
from workbench.sources.files import SourceFiles
from workbench.sources.finder import SpanFinder
from workbench.sources.splicing import SourceTexts, splices_for

SKILL, AGENT, RULE = ".claude/skills/a/SKILL.md", ".claude/agents/b.md", ".claude/rules/c.md"


@pytest.mark.parametrize(
    ("file", "field", "is_change"),
    [
        (SKILL, "context: fork", True),
        (SKILL, "paths: src/**", True),
        (RULE, "paths:\n  - src/**", True),
        (AGENT, "model: haiku", True),
        (AGENT, "model: opus", False),
        (SKILL, "license: MIT", False),
    ],
)
def test_a_setting_that_the_recording_rules_out_counts_as_a_change(tmp_path, file, field, is_change):
    write_files(tmp_path, {file: f"---\ndescription: Does it.\n{field}\n---\nText.\n"})
    session, tip = Session(), 0
    sent = {
        SKILL: ["These skills are available:\n\n- a: Does it.", "Base directory for this skill: ROOT/a\n\nText."],
        RULE: [f"Contents of {tmp_path}/{RULE} (ours):\n\nText."],
    }
    spec = AgentSpec(model="claude-opus-5-6", prompt="Text.\n\nNotes:\n- Be brief.", external=True)
    notices = [text.replace("ROOT", f"{tmp_path}/.claude/skills") for text in sent.get(file, [])]
    steps = [Setup(spec=spec, at=1), User(content=text_blocks("Go."), at=1)]
    for step in steps + [Notice(content=text_blocks(text), at=1) for text in notices]:
        tip = session.add(step, tip).id
    files = SourceFiles(tmp_path)
    SpanFinder.of(session, files).catch_up()
    assert list(session.source_files) == [file]
    problems = [
        each.problem for each in splices_for(session.steps_by_span, SourceTexts(files={file: files.read(file)}))
    ]
    name = field.partition(":")[0]
    assert [f"has changed `{name}`" in problem for problem in problems] == ([True] if is_change else [])
