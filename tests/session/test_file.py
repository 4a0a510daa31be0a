import json
import stat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import workbench_json
from tests.support.api import text
from tests.support.story import Story, skill
from workbench.analysis.stats import collect
from workbench.errors import InputError
from workbench.importers.reading import read_session
from workbench.session.edits import edit_result
from workbench.session.request import RequestBuilder
from workbench.session.spec import AgentSpec
from workbench.session.steps import Setup, User
from workbench.session.store import new_session_path, saved_sessions
from workbench.session.tree import Session


def saved(path):
    story = Story()
    story.save_to(path)
    story.invocation("status", "lost", id="ORD-7")
    story.reply("It is lost.")
    edit_result(story, story.branch, story.history.invocations[0], "shipping")
    story.close()
    return story


def writable(path):
    session = Session.read(path)
    session.take_over()
    return session


def test_a_session_reopens_as_it_was(tmp_path):
    story = saved(tmp_path / "s.jsonl")
    again = Session.read(tmp_path / "s.jsonl")
    assert (again.steps, again.head, again.problems) == (story.steps, story.head, [])


def test_a_file_that_an_editor_has_saved_opens_like_a_clean_one(tmp_path):
    story = saved(path := tmp_path / "s.jsonl")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    again = read_session(path)
    assert (again.steps, again.problems) == (story.steps, [])


def test_a_stop_with_an_unlisted_reason_opens_whole_and_keeps_its_name(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text(
        '{"format":"workbench-session","version":1}\n'
        '{"kind":"user","id":1,"number":1,"at":1700000000,"content":[{"type":"text","text":"Hello"}]}\n'
        '{"kind":"stop","id":2,"parent":1,"number":1,"at":1700000001,"reason":"content_filter",'
        '"message":"The gateway blocked it.","failed":true,"partial":"Hel"}\n'
    )
    session = Session.read(path)
    stop = session.steps[2]
    assert (len(session.steps), session.problems) == (2, [])
    assert (stop.reason, stop.detail, stop.failed, stop.partial) == ("other", "content_filter", True, "Hel")

    shown = workbench_json(tmp_path, "replay", path)
    assert shown["stop"] == "content_filter"
    assert shown["reason"] == "content_filter: The gateway blocked it."


def test_a_torn_last_line_loses_only_itself(tmp_path):
    saved(path := tmp_path / "s.jsonl")
    lines = len(path.read_text().splitlines())
    with path.open("a") as file:
        file.write('{"id":"partial","text":"tor')
    writable(path).add(User(content=[text("Next.")]))
    again = Session.read(path)
    assert again.path()[-1].text == "Next."
    assert len(again.problems) == 1 and f"line {lines + 1}" in again.problems[0]


def test_a_newer_format_is_refused_by_name(tmp_path):
    (path := tmp_path / "s.jsonl").write_text(json.dumps({"format": "workbench-session", "version": 99}) + "\n")
    with pytest.raises(InputError, match="format 99"):
        read_session(path)


def test_a_second_opener_follows_read_only_and_takes_over_later(tmp_path):
    saved(path := tmp_path / "s.jsonl")
    first, second = writable(path), Session.read(path)
    with pytest.raises(InputError, match="another workbench"):
        second.take_over()
    with pytest.raises(InputError, match="read-only"):
        second.add(User(content=[text("B1")]))
    first.add(User(content=[text("A1")]))
    second.refresh()
    assert second.path()[-1].text == "A1"
    first.add(User(content=[text("A2")]))
    first.close()
    second.take_over()
    second.add(User(content=[text("B2")]))
    assert [step.text for step in Session.read(path).path()[-3:]] == ["A1", "A2", "B2"]


def test_a_session_is_never_saved_over_another_file(tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        Session().save_to(path)


def test_two_new_sessions_cannot_share_one_file(tmp_path):
    first, second = Session(), Session()
    for session in (first, second):
        session.save_to(tmp_path / "s.jsonl")
    first.add(User(content=[text("First.")]))
    first.close()
    with pytest.raises(InputError, match="already exists"):
        second.add(User(content=[text("Second.")]))
    assert Session.read(tmp_path / "s.jsonl").problems == []


def test_large_repeated_text_is_stored_once(tmp_path):
    session = Session()
    session.save_to(path := tmp_path / "s.jsonl")
    for n in range(10):
        session.add(Setup(spec=AgentSpec(prompt="p" * 9000, skills=(skill("big", "b" * 9000), skill("n", str(n))))))
    assert path.stat().st_size < 25_000
    assert Session.read(path).steps == session.steps


def test_sessions_are_private_ignored_by_git_and_listed_by_first_message(tmp_path):
    saved(path := new_session_path(tmp_path))
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]
    assert (tmp_path / ".workbench/.gitignore").read_text() == "*\n"
    assert [each.title for each in saved_sessions(tmp_path)] == ["Where is ORD-7?"]


def test_a_lone_surrogate_is_spelled_out(tmp_path):
    assert Session().add(User(content=[text("a\udc80b")])).text == "a\\udc80b"


@settings(max_examples=150, deadline=None, derandomize=True)
@given(data=st.data())
def test_any_damage_is_a_clear_error_or_a_session_that_works(tmp_path_factory, data):
    saved(path := tmp_path_factory.mktemp("fuzz") / "s.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    junk = st.sampled_from(
        [None, -1, 0, 3, 99, 1e308, "", "/0", "x", [], [{}], [{"type": 1}], [{"type": "tool_use"}], {}]
    )
    for _ in range(data.draw(st.integers(1, 3))):
        record = data.draw(st.sampled_from(records))
        record[data.draw(st.sampled_from([*record, "index", "scope", "source", "left", "options"]))] = data.draw(junk)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    try:
        session = read_session(path)
    except InputError as error:
        assert "s.jsonl" in str(error)
        return
    for branch in session.branches:
        assert "messages" in RequestBuilder(session).build(branch.history.steps).data
    assert collect([session]).sessions == 1
