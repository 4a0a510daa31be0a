"""Which calls count as the same, and which of another program's tools write."""

import pytest
from click.testing import CliRunner

from workbench.analysis.audit import writes
from workbench.analysis.query import Query
from workbench.cli import main
from workbench.session.cassette import Cassette
from workbench.session.spec import AgentSpec, Tool
from workbench.session.steps import Fork, Reply, Result, Setup, User, text_blocks
from workbench.session.tree import Session

LIMIT = {"properties": {"limit": {"default": 5}, "deep": {"default": False}}}
NESTED = {"properties": {"rows": {"items": LIMIT}}}


def setup(schemas, kind="external"):
    tools = tuple(Tool(definition={"name": name, "input_schema": each}, kind=kind) for name, each in schemas.items())
    return Setup(spec=AgentSpec(tools=tools, external=kind == "external"))


def calling(name, arguments):
    block = {"type": "tool_use", "id": f"id-{name}", "name": name, "input": arguments}
    return Reply(content=[block], stop_reason="tool_use")


def rerun(name, old, new, schema, new_schema=None):
    """A cassette for a fork that makes the call `new` where the recording made `old`, and that call."""
    session = Session()
    session.add(setup({name: schema}, "python"))
    question = session.add(User(content=text_blocks("Go")))
    session.add(calling(name, old))
    recorded = session.add(Result(content="recorded"))
    session.switch(session.branch_of(session.add(Fork(left=recorded.id), question.id).id))
    session.add(setup({name: new_schema or schema}, "python"))
    reply = session.add(calling(name, new))
    return Cassette(session, session.branch.history), reply.calls[0]


@pytest.mark.parametrize(
    ("name", "old", "new", "schema", "matches"),
    [
        ("Bash", {"command": "ls", "description": "List"}, {"command": "ls", "description": "Look"}, {}, True),
        ("Bash", {"command": "ls", "description": "List"}, {"command": "ls"}, {}, True),
        ("Bash", {"command": "ls", "description": "List"}, {"command": "rm", "description": "List"}, {}, False),
        ("Bash", {"command": "ls"}, {"command": "ls", "run_in_background": True}, {}, False),
        ("Edit", {"file_path": "a", "replace_all": False}, {"file_path": "a"}, {}, True),
        ("Edit", {"file_path": "a", "replace_all": True}, {"file_path": "a"}, {}, False),
        ("add_job", {"command": "a", "description": "x"}, {"command": "a", "description": "y"}, {}, False),
        ("task", {"description": "Buy milk"}, {"description": "Buy eggs"}, {}, False),
        ("find", {}, {"limit": 5.0}, LIMIT, True),
        ("find", {"limit": 5}, {"deep": False}, LIMIT, True),
        ("find", {}, {"limit": 6}, LIMIT, False),
        ("find", {}, {"deep": 0}, LIMIT, False),
        ("find", {"rows": [{"limit": 5}]}, {"rows": [{}]}, NESTED, True),
    ],
)
def test_only_arguments_that_matter_decide_a_match(name, old, new, schema, matches):
    cassette, call = rerun(name, old, new, schema)
    assert (cassette.answer(call, "") is not None) == matches
    assert (cassette.divergence is None) == matches


@pytest.mark.parametrize(("old", "new"), [({}, {"limit": 9}), ({"limit": 5}, {})])
def test_a_default_that_has_changed_is_a_difference(old, new):
    cassette, call = rerun("find", old, new, LIMIT, {"properties": {"limit": {"default": 9}}})
    assert cassette.answer(call, "") is None


def test_a_recorded_answer_is_used_once_however_the_call_is_worded():
    cassette, _ = rerun("Bash", {"command": "ls"}, {"command": "ls", "description": "List"}, {})
    cassette.session.add(Result(content="recorded", origin="recorded"))
    again = cassette.session.add(calling("Bash", {"command": "ls", "description": "Again"}))
    assert cassette.answer(again.calls[0], "") is None


def test_search_and_the_audit_know_claude_codes_tools(tmp_path):
    calls = {"Skill": {"skill": "release"}, "Read": {}, "Grep": {}, "Edit": {}, "mcp__db__run": {}, "Bash": {}}
    session = Session()
    session.save_to(tmp_path / "run.jsonl")
    session.add(setup({name: {} for name in calls}))
    typed = session.add(User(content=text_blocks("<command-name>/release</command-name>")))
    for name, arguments in calls.items():
        session.add(calling(name, arguments))
        if name != "Bash":
            session.add(Result(content=name))
    session.close()
    history = session.branch.history

    assert [step.text for step in Query.parse("skill:release").search(session, history)] == [typed.text, "Skill"]
    found = Query.parse("is:write").calls(session, history)
    assert [each.call.name for each in found] == ["Edit", "mcp__db__run", "Bash"]
    assert [(run.tool, run.status, run.known_write) for run in writes(session)] == [
        ("Edit", "done", True),
        ("mcp__db__run", "done", False),
        ("Bash", "may have run", True),
    ]
    for arguments in (["audit", str(session.file)], ["search", str(session.file), "is:write"]):
        assert "not known whether mcp__db__run writes" in CliRunner().invoke(main, arguments).output
