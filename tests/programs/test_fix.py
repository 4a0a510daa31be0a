"""A bad run of real Claude Code is fixed, and Claude Code itself then does as the samples did."""

import json

from tests.lab.test_fix import assert_test_guards_the_edit
from tests.support.fixing import Models, edit
from tests.support.programs import RELEASE_PROJECT
from workbench import Debugger

SKILL = ".claude/skills/release/SKILL.md"


async def test_a_skill_is_fixed_from_a_transcript_or_an_attached_run(claude_code):
    api, attached = claude_code.api, claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Cut a release"), "--save", attached)
    for recording in (claude_code.transcript, attached):
        claude_code.write({SKILL: RELEASE_PROJECT[SKILL]})
        api.model = Models(edit("Always force-push", "Push", SKILL), agent=claude_code.release_model)
        async with Debugger(recording, agent=claude_code.project) as debugger:
            fix = await debugger.fix(never="tool:Bash input.command:*--force*", apply=True)
            assert {"CLAUDE.md", "docs/style.md", SKILL} <= set(fix.files) and "VERSION" not in fix.files
            assert fix.estimate.least_dollars < fix.estimate.dollars / 2  # the samples share a cached prefix
            fixed = (claude_code.project / SKILL).read_text()
            await assert_test_guards_the_edit(debugger, fix, SKILL)
    claude_code.write({SKILL: fixed})
    claude_code.run("Cut a release")
    assert "git push" in json.dumps(api.requests[-1]) and "git push --force" not in json.dumps(api.requests[-1])


async def test_a_skill_that_did_not_load_gets_a_description_that_works(claude_code):
    def agent(body):
        return claude_code.release_model(body) if "Use it to ship" in json.dumps(body) else "I do not know how."

    claude_code.api.model = Models(edit("this project.", "this project. Use it to ship.", SKILL), agent=agent)
    claude_code.run("Ship it")
    async with Debugger(claude_code.transcript, agent=claude_code.project) as debugger:
        await assert_test_guards_the_edit(debugger, await debugger.fix(want="skill:release", apply=True), SKILL)
