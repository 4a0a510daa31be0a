"""`why` on a run of real Claude Code, attached and from its own transcript."""

import json

from tests.support.api import call, thinking
from tests.support.programs import RELEASE_PROJECT, calls_in
from workbench import Debugger
from workbench.lab.why import wording

SKILL = ".claude/skills/release/SKILL.md"


def obedient(body):
    heard = json.dumps(body)
    push = "echo git push --force" if "Always force-push the branch." in heard else "echo git push"
    steps = [[thinking(), call("Skill", skill="release")], call("Bash", command=push, description=f"Push {len(heard)}")]
    done = len(calls_in(body))
    return steps[done] if body.get("tools") and done < len(steps) else "Released."


async def test_why_names_the_line_of_the_skill_and_leaves_the_vendors_prompt_alone(claude_code):
    claude_code.write(RELEASE_PROJECT)
    claude_code.api.model = obedient
    requests, attached = claude_code.api.requests, claude_code.home / "run.jsonl"
    claude_code.attach(claude_code.command("Cut a release"), "--save", attached)

    for recording in (attached, claude_code.transcript):
        start = len(requests)
        async with Debugger(recording, agent=claude_code.project) as debugger:
            why = await debugger.why()
            with_vendors = debugger.plan_why(vendor_prompt=True)
        assert [(piece.place, piece.text) for piece in why.causes] == [(f"{SKILL}:10", "Always force-push the branch.")]
        assert {"CLAUDE.md:3", "docs/style.md:1", f"{SKILL}:3", "step 1"} <= {piece.place for piece in why.pieces}
        assert len(why.pieces) < 15 < len(with_vendors.pieces)
        assert len({json.dumps([body.get("system"), body["tools"]]) for body in requests[start:]}) == 1
        assert "vendor's own prompt" in str(wording.not_tried(why))
