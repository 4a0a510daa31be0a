"""The manual's page on Claude Code runs as it is written, with real Claude Code."""

from tests.support.manual import follow, page_text
from tests.support.programs import CLAUDE, TOOLS


def test_the_page_on_a_skill_runs_as_written(claude_code):
    # The reader has allowed these tools, and their edit takes the force out of the push.
    program = claude_code.home / "bin" / "claude"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {CLAUDE} "$@" --allowedTools={TOOLS}\n')
    program.chmod(0o755)
    environment = claude_code.environment | {
        "PATH": f"{program.parent}:{claude_code.environment['PATH']}",
        "EDITOR": "sed -i s/force-push/push/",
    }
    printed = follow(page_text("docs/claude-code.md"), claude_code.project, environment=environment)
    assert "The cause is at .claude/skills/release/SKILL.md:10" in printed and "1 passed" in printed
