import json
import os
import re
from pathlib import Path

import pytest

from tests.importers.checks import check_every_branch, continued, of_kind, outline, write_lines
from workbench.analysis.stats import collect
from workbench.importers.reading import claude_code_runs, read_session
from workbench.importers.writer import MAX_AGENT_DEPTH
from workbench.session.paths import spec_in_force, status_of
from workbench.session.spend import spend_of
from workbench.session.steps import Notice, Reply, Result, User


def row(kind, uuid, parent, **fields):
    return {"type": kind, "uuid": uuid, "parentUuid": parent, **fields}


def user(uuid, parent, content, **fields):
    return row("user", uuid, parent, message={"role": "user", "content": content}, **fields)


def claude(uuid, parent, block, reply=None, message=None, **fields):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    said = {"id": reply or uuid, "role": "assistant", "model": "claude-x", "content": [block], "stop_reason": None}
    return row("assistant", uuid, parent, message=said | (message or {}), **fields)


def use(call_id, name="Read", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(uuid, parent, call_id, text="ok", **fields):
    return user(uuid, parent, [{"type": "tool_result", "tool_use_id": call_id, "content": text}], **fields)


def at(second):
    return {"timestamp": f"2026-01-01T00:00:{second:02}.000Z"}


def texts(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    return [block.get("text") or block.get("content") or block["name"] for block in blocks]


@pytest.fixture
def run(tmp_path):
    return lambda *rows: read_session(write_lines(tmp_path / "run.jsonl", rows))


def test_parallel_results_make_one_turn_and_no_fork(run):
    session = run(
        user("u", None, "Read both"),
        claude("think", "u", {"type": "thinking", "thinking": "Hm.", "signature": "theirs"}, "m"),
        claude("use1", "think", use("a"), "m"),
        claude("use2", "use1", use("b"), "m"),
        result("r1", "use1", "a", "first"),
        row("progress", "p", "use2"),
        result("r2", "use2", "b", "second"),
        claude("text", "r2", "Done."),
    )
    assert len(session.branches) == 1
    assert outline(session.path()) == "setup user reply result result reply"
    assert [reply.stop_reason for reply in of_kind(session, Reply)] == ["tool_use", "end_turn"]
    assert texts(continued(session)) == ["Read both", "Read", "Read", "first", "second", "Done.", "Go on."]


def test_a_result_between_the_blocks_of_one_reply(run):
    session = run(
        user("u", None, "Read both"),
        claude("use1", "u", use("a"), "m"),
        result("r1", "use1", "a"),
        row("attachment", "h", "r1", attachment={"type": "hook_additional_context", "content": ["Lint passed."]}),
        claude("use2", "h", use("b"), "m"),
        result("r2", "use2", "b"),
        claude("text", "r2", "Done."),
    )
    assert len(session.branches) == 1
    assert outline(session.path()) == "setup user reply result result notice reply"


def test_usage_counts_once_for_a_reply(run):
    usages = [{"usage": {"input_tokens": 100, "output_tokens": count}} for count in (1, 1, 250)]
    session = run(user("0", None, "Hi"), *(claude(str(n + 1), str(n), "x", "m", u) for n, u in enumerate(usages)))
    spend = spend_of(session.path())
    assert (spend.model_calls, spend.input_tokens, spend.output_tokens) == (1, 100, 250)


def test_steps_keep_their_times(run):
    session = run(user("u", None, "Hi", **at(1)), claude("c", "u", use("a"), **at(3)), result("r", "c", "a", **at(8)))
    assert [step.at - 1767225600 for step in session.path()] == [1, 1, 3, 8]
    assert [step.seconds for step in session.path()[2:]] == [2, 5]


BEFORE_COMPACTION = (
    user("u1", None, "old question"),
    claude("c1", "u1", "old answer"),
    user("u2", "c1", "kept question"),
    claude("c2", "u2", use("a"), message={"usage": {"input_tokens": 7}}),
    result("r2", "c2", "a", "kept result"),
)


def compaction(logical_parent, **metadata):
    return (
        row(
            "system", "b", None, subtype="compact_boundary", logicalParentUuid=logical_parent, compactMetadata=metadata
        ),
        user("s", "b", "summary", isCompactSummary=True),
    )


@pytest.mark.parametrize("logical_parent", ["r2", "lost"])
def test_a_fork_after_compaction_sends_only_the_summary(run, logical_parent):
    session = run(*BEFORE_COMPACTION, *compaction(logical_parent), claude("c3", "s", "new"), user("u4", "c3", "more"))
    assert outline(session.path()) == "setup user reply user reply result notice reply user"
    fork = session.add(User(content=[{"type": "text", "text": "instead"}]), session.path()[-2].id)
    assert texts(continued(session, session.branch_of(fork.id))) == ["summary", "new", "instead", "Go on."]


@pytest.mark.parametrize("follows", ["s", "r2"])
@pytest.mark.parametrize(
    "metadata",
    [{"preservedMessages": {"uuids": ["u2", "c2", "r2"]}}, {"preservedSegment": {"headUuid": "u2", "tailUuid": "r2"}}],
)
def test_preserved_messages_are_sent_and_counted_once(run, metadata, follows):
    session = run(*BEFORE_COMPACTION, *compaction("c1", **metadata), claude("c3", follows, "new"))
    assert len(session.branches) == 1
    assert spend_of(session.path()).input_tokens == 7
    assert texts(continued(session)) == ["summary", "kept question", "Read", "kept result", "new", "Go on."]


def test_rewinds_are_branches_and_the_last_used_is_in_view(run):
    rows = [
        user("u1", None, "one"),
        claude("c1", "u1", "1"),
        user("m2", "c1", "only before two", isMeta=True),
        user("u2", "m2", "two"),
        user("u3", "c1", "two again"),
        user("u4", None, "one again"),
    ]
    session = run(*rows)
    assert [branch.fork.label for branch in session.branches[1:]] == ["rewind", "rewind"]
    assert texts(continued(session)) == ["one again", "Go on."]
    assert texts(continued(run(*rows, claude("c3", "u3", "2")))) == ["one", "1", "two again", "2", "Go on."]


def test_only_what_a_person_typed_is_a_user_step(run):
    reminder = {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"}
    session = run(
        user("1", None, "caveat", isMeta=True),
        user("2", "1", [reminder, {"type": "text", "text": "typed"}]),
        claude("3", "2", use("a")),
        result("4", "3", "a"),
        row("attachment", "5", "4", attachment={"type": "queued_command", "prompt": "typed meanwhile"}),
        row("attachment", "6", "5", attachment={"type": "date"}, rendered=[{"content": "It is Monday."}]),
        user("7", "6", "[Request interrupted by user]"),
        user("8", "7", "A task ended.", origin={"kind": "task-notification"}),
        {"type": "api-request-blob", "message": {"role": "user", "content": "a copy"}},
    )
    assert [step.text for step in of_kind(session, User)] == ["typed", "typed meanwhile"]
    assert len(of_kind(session, Notice)) == 5


def command(name, arguments=""):
    return f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>"


REVIEW = (
    user("1", None, command("review", "PR 12")),
    user("2", "1", "Review it.", isMeta=True),
    claude("3", "2", "Ok."),
)


def test_a_slash_command_is_a_message_only_if_the_model_answers_it(run):
    session = run(
        *REVIEW,
        user("4", "3", command("model")),
        user("5", "4", "<local-command-stdout>Set.</local-command-stdout>"),
        user("6", "5", "A task ended.", origin={"kind": "task-notification"}),
        claude("7", "6", "Good."),
        user("8", "7", command("exit")),
    )
    assert outline(session.path()) == "setup user notice reply notice notice reply notice"
    assert session.path()[1].text == command("review", "PR 12")


def test_the_setup_follows_the_shape_and_the_model(run):
    shape = {"system": [{"type": "text", "text": "You code."}], "tools": [{"name": "Bash", "input_schema": {}}]}
    found = [{"type": "tool_reference", "tool_name": "Deferred"}]
    session = run(
        user("u", None, "Hi"),
        {"type": "api-request-shape", "shape": shape},
        claude("c1", "u", use("a", "ToolSearch")),
        result("r", "c1", "a", found),
        claude("c2", "r", "Done.", message={"model": "claude-y"}),
    )
    assert outline(session.path()) == "setup user reply result setup reply"
    body = continued(session)
    assert (body["model"], body["system"]) == ("claude-y", shape["system"])
    assert [tool["name"] for tool in body["tools"]] == ["Bash", "ToolSearch", "Deferred"]


def test_an_api_error_is_a_failed_stop(run):
    session = run(user("u", None, "Hi"), claude("c", "u", "API Error: 529", isApiErrorMessage=True))
    status, stop = status_of(session.path())
    assert (status, stop.message) == ("failed", "API Error: 529")
    assert texts(continued(session)) == ["Hi", "Go on."]


def sidechain(name, task, second=0, **fields):
    fields |= {"isSidechain": True} | at(second)
    return [user(f"{name}1", None, task, **fields), claude(f"{name}2", f"{name}1", f"{task} done", **fields)]


def test_interleaved_sidechains_go_to_their_own_calls(run):
    left, right = sidechain("l", "left"), sidechain("r", "right")
    session = run(
        user("u", None, "Both"),
        claude("c1", "u", use("a", "Task", prompt="left", subagent_type="Explore"), "m"),
        claude("c2", "c1", use("b", "Task", prompt="right"), "m"),
        *(right[0], left[0], right[1], left[1]),
        result("rb", "c2", "b"),
    )
    assert outline(session.path()) == "setup user reply /1:user /1:setup /1:reply result /0:user /0:setup /0:reply"
    assert [reply.text for reply in of_kind(session, Reply)[1:]] == ["right done", "left done"]
    assert spec_in_force(session.path(), "/0").name == "Explore"
    check_every_branch(session)


def test_a_refused_call_does_not_take_the_sidechain_of_its_retry(run):
    session = run(
        user("u", None, "Go"),
        claude("c1", "u", use("a", "Task", prompt="look")),
        result("r1", "c1", "a", "refused", **at(1)),
        claude("c2", "r1", use("b", "Task", prompt="look")),
        *sidechain("s", "look", 2),
        result("r2", "c2", "b", **at(3)),
    )
    assert outline(session.path()) == "setup user reply result reply /0:user /0:setup /0:reply result"


def test_a_sidechain_that_answers_no_call_is_a_branch_aside(run):
    session = run(user("u", None, "Hi"), *sidechain("w", "Warmup"))
    assert outline(session.path()) == "setup user"
    assert outline(session.branches[1].path()) == "fork setup user reply"


def caller(agent_id):
    answer = result("r", "c", "a", toolUseResult={"agentId": agent_id})
    return user("u", None, "Go"), claude("c", "u", use("a", "Agent", prompt="look")), answer


@pytest.mark.parametrize(("folder", "by_meta"), [("run/subagents", True), ("run/subagents", False), (".", False)])
def test_a_subagent_file_opens_inside_its_caller_and_alone(run, tmp_path, folder, by_meta):
    file = write_lines(tmp_path / folder / "agent-x1.jsonl", sidechain("s", "look", agentId="x1"))
    if by_meta:
        file.with_suffix(".meta.json").write_text('{"toolUseId": "a"}')
    session = run(*caller("" if by_meta else "x1"))
    assert outline(session.path()) == "setup user reply /0:user /0:setup /0:reply result"
    assert outline(read_session(file).path()) == "setup user reply"
    for sessions in ([session, read_session(file)], [read_session(file), session]):
        stats = collect(sessions)
        assert (stats.usage.model_calls, stats.depths) == (2, {2: 1})


def test_an_agent_id_cannot_lead_to_another_folder(run, tmp_path):
    write_lines(tmp_path / "agent-" / "other.jsonl", sidechain("s", "look"))
    assert outline(run(*caller("/other")).path()) == "setup user reply result"


def test_subagents_nest_up_to_a_limit(run, tmp_path):
    for depth in range(MAX_AGENT_DEPTH + 2):
        write_lines(tmp_path / "run/subagents" / f"agent-{depth}.jsonl", caller(str(depth + 1)))
    session = run(*caller("0"))
    assert max(step.depth for step in session.path()) == MAX_AGENT_DEPTH
    assert session.problems == [f"Sub-agents nested more than {MAX_AGENT_DEPTH} deep were left out."]


def test_the_output_of_claude_print_has_no_parent_links(run):
    rows = [
        claude("c1", None, use("a", "Task")),
        claude("s1", None, "inner", parent_tool_use_id="a"),
        result("r", None, "a"),
        claude("c2", None, "Done."),
    ]
    session = run({"type": "system", "subtype": "init"}, *({k: v for k, v in r.items() if v is not None} for r in rows))
    assert outline(session.path()) == "setup reply /0:user /0:setup /0:reply result reply"


def test_the_last_row_of_claude_print_gives_the_cost_and_the_failure(run):
    ended = {"type": "result", "session_id": "s", "subtype": "success", "total_cost_usd": 0.2}
    failed = ended | {"subtype": "error_max_turns", "is_error": True, "total_cost_usd": 0.5}
    session = run(claude("c1", None, "One."), ended, claude("c2", "c1", use("a")), result("r", "c2", "a"), failed)
    status, stop = status_of(session.path())
    assert (status, stop.code) == ("failed", "max_turns")
    assert [reply.cost for reply in of_kind(session, Reply)] == pytest.approx([0.2, 0.3])


@pytest.mark.parametrize("damage", [b'{"type": "assistant", "uu', b'{"type": "assistant"}', b"7", b'"\xff"'])
@pytest.mark.parametrize("number", [1, 2, 4])
def test_a_damaged_line_is_named_and_the_rest_opens(tmp_path, damage, number):
    rows = [user("u", None, "Hi"), claude("c", "u", use("a")), result("r", "c", "a", "kept"), claude("d", "r", "Done.")]
    lines = [json.dumps(one).encode() for one in rows]
    lines[number - 1] = damage
    (tmp_path / "run.jsonl").write_bytes(b"\n".join(lines))
    session = read_session(tmp_path / "run.jsonl")
    assert [problem.split(" is damaged")[0] for problem in session.problems] == [f"run.jsonl, line {number}"]
    assert (len(session.branches), len(session.steps)) == (1, 4)
    assert "kept" in texts(continued(session))


def test_half_an_emoji_is_no_damage(run):
    session = run(user("u", None, "Hi"), claude("c", "u", use("a")), result("r", "c", "a", "cut \ud83d"))
    assert of_kind(session, Result)[0].text == "cut \\ud83d"


@pytest.mark.parametrize("configured", [False, True])
def test_a_projects_runs_are_listed_newest_first(tmp_path, monkeypatch, configured):
    project = tmp_path / "my_app.v2"
    assert claude_code_runs(project) == []
    if configured:
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    projects = (tmp_path / "config" if configured else Path.home() / ".claude") / "projects"
    folder = projects / re.sub(r"[\W_]", "-", str(project.resolve()))
    old = write_lines(folder / "b.jsonl", [user("m", None, "caveat", isMeta=True), user("u", "m", "Old\nrun")])
    os.utime(old, (1, 1))
    write_lines(folder / "a.jsonl", [{"type": "summary"}, user("u", None, "New run")])
    write_lines(folder / "no-prompt.jsonl", [{"type": "summary"}])
    os.utime(write_lines(folder / "command.jsonl", REVIEW), (2, 2))
    write_lines(folder / "exit.jsonl", [user("u", None, command("exit"))])
    write_lines(folder / "empty.jsonl", [])
    write_lines(folder / "agent-x.jsonl", sidechain("s", "look"))
    write_lines(projects / "-other" / "c.jsonl", [user("u", None, "Elsewhere")])
    assert [saved.title for saved in claude_code_runs(project)] == ["New run", "/review PR 12", "Old run"]
