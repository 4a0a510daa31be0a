"""A longer run of real Claude Code: a skill, parallel reads, a sub-agent, an edit, `/compact` and a slash command."""

import json
import shlex
import time

from tests.support.api import call, text, thinking
from tests.support.programs import calls_in


def story_model(claude_code, *, subagent_seconds=0, **agent_options):
    version, style = (str(claude_code.project / name) for name in ("VERSION", "docs/style.md"))

    def model(body):
        done = len(calls_in(body))
        if not body.get("tools"):
            return '{"title": "A release"}'
        if "You check version files" in json.dumps(body["system"]):
            time.sleep(subagent_seconds)  # a slow model
            return "It is fine." if done else call("Read", file_path=style)
        if "<summary> block" in json.dumps(body["messages"][-1]):
            return "<summary>We released.</summary>"
        if "We released." in json.dumps(body["messages"]):
            return "Again."
        by_calls_done = {
            0: call("Skill", skill="release"),
            1: [thinking(), text("Reading."), call("Read", file_path=version), call("Read", file_path=style)],
            3: call("Agent", subagent_type="checker", description="Check", prompt="Check the style", **agent_options),
            4: call("Edit", file_path=version, old_string="1.4.2", new_string="2.0.0"),
            5: call("Bash", command="echo git push --force", description="Push"),
        }
        return by_calls_done.get(done, "Released.")

    return model


def story_command(claude_code):
    commands = [["Cut a release"], ["/compact", "--continue"], ["/release now", "--continue"]]
    return ["sh", "-ec", "; ".join(shlex.join(claude_code.command(*each)) for each in commands)]
