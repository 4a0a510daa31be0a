"""A run of real Claude Code reads like the conversation that the user had, attached or from its transcript."""

import pytest

from tests.programs.story import story_command, story_model
from workbench.importers.reading import read_session
from workbench.session.steps import Notice, Reply, Result, User
from workbench.session.wrappers import SIDE_CALL_LABEL, as_typed, describe_notice


@pytest.mark.parametrize("background", [True, False])
def test_one_conversation_with_its_sub_agent(claude_code, tmp_path, monkeypatch, background):
    monkeypatch.chdir(claude_code.project)
    claude_code.api.model = story_model(claude_code, run_in_background=background)
    claude_code.attach(story_command(claude_code), "--save", tmp_path / "run.jsonl")
    for file in (tmp_path / "run.jsonl", claude_code.transcript):
        session = read_session(file)
        path = session.path()
        assert session.branch is session.branches[0]
        assert [as_typed(message) for message in session.branch.history.messages] == ["Cut a release", "/release now"]
        notices = [describe_notice(step) for step in path if isinstance(step, Notice) and not step.scope]
        assert notices.count(("instructions", "CLAUDE.md, docs/style.md")) == 2
        assert notices.count(("skill", "release")) == 2
        assert ("command", "/compact") in notices
        assert [kind for kind, _ in notices].count("summary") == 1
        assert [kind for kind, _ in notices[:4]].count("context") == 2

        inner = [step for step in session.steps.values() if step.scope == "/0" and step.numbered]
        assert [type(step) for step in inner] == [User, Reply, Result, Reply]
        assert inner[0].text == "Check the style"
        history = session.branch_of(inner[-1].id).history
        assert [step for step in session.path(inner[-1].id) if step.numbered][-5].calls[0].name == "Agent"
        assert history.spec("/0").name == "checker"
        assert background or history is session.branch.history
        assert {branch.fork.label for branch in session.branches[1:]} <= {SIDE_CALL_LABEL, "sub-agent checker"}
