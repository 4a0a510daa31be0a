"""A session that cannot be saved pauses, says why, and loses nothing."""

import os
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.api import call, text, thinking
from tests.support.story import Story
from workbench import Debugger
from workbench.errors import StorageError
from workbench.session.edits import edit_result
from workbench.session.paths import answer_of
from workbench.session.steps import Result, Start, User
from workbench.session.store import rescue
from workbench.session.tree import Session


@contextmanager
def files_limited_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def assert_all_saved(session):
    again = Session.read(session.file)
    assert (again.steps, again.head, again.problems, session.unsaved) == (session.steps, session.head, [], [])


async def test_the_disk_can_fill_inside_any_record(api, shop):
    rig = await shop(approve=["all"])
    rig.break_on("is:write")
    file, failed_at = rig.session.file, set()

    async def whole_run():
        api.script.clear()
        api.say([thinking(), call("get_order_status", order_id="A"), call("issue_refund", order_id="A")], "Paid.")
        await rig.ask()
        await rig.run()

    await whole_run()
    lines = file.read_bytes().splitlines(keepends=True)
    for count, line in enumerate(lines):
        rig.start_over()
        api.requests.clear()
        paid = len(rig.ledger)
        with files_limited_to(sum(map(len, lines[:count])) + len(line) // 2):
            with pytest.raises(StorageError, match=r"Cannot save .*run\.jsonl: File too large"):
                await whole_run()
            held = list(rig.session.steps)
            with pytest.raises(StorageError):
                await rig.run()
            assert list(rig.session.steps) == held
        failed_at.add(type(rig.session.unsaved[-1]).__name__)
        while stop := await rig.run():
            if stop.reason == "may_have_run":  # its start was not saved, so it did not run, but no file can say so
                assert len(rig.ledger) == paid
                rig.runtime.consent.allow_once(rig.runner.waiting_call())
        assert (answer_of(rig.history.steps), len(api.requests), len(rig.ledger)) == ("Paid.", 2, paid + 1)
        assert_all_saved(rig.session)
    assert failed_at == {"User", "Setup", "Reply", "Result", "Stop", "Start"}


def test_an_edit_that_cannot_be_saved_waits_whole(tmp_path):
    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.invocation("status")
    with files_limited_to(story.file.stat().st_size + 10), pytest.raises(StorageError):
        edit_result(story, story.branch, story.history.invocations[0], "Typed at length.")
    assert rescue(story) is None
    assert story.path()[-1].text == "Typed at length."
    assert_all_saved(story)


def refund_that_was_not_saved(path):
    """The file is padded, so that a limit which stops it leaves room for a copy."""
    story = Story()
    story.save_to(path)
    story.reply(call("refund"))
    story.add(Start(consent="user, once"))
    story.close()
    path.write_bytes(path.read_bytes() + b"\n" * 10_000)
    session = Session.read(path)
    session.take_over()
    with files_limited_to(10_000), pytest.raises(StorageError):
        session.add(Result(content="Refund R-77."))
    return session


def test_what_is_unsaved_at_exit_goes_elsewhere_and_the_old_file_stays_safe(tmp_path):
    session = refund_that_was_not_saved(path := tmp_path / "s.jsonl")
    with files_limited_to(10_000):
        place = rescue(session)
    assert (place, place.parent, place.stat().st_mode & 0o777) == (session.file, Path.home(), 0o600)
    assert_all_saved(session)
    assert Session.read(path).writes.unfinished and not Session.read(place).writes.unfinished


def test_with_no_room_anywhere_the_error_holds_the_steps(tmp_path):
    session = refund_that_was_not_saved(tmp_path / "s.jsonl")
    with files_limited_to(100), pytest.raises(StorageError, match="Refund R-77") as raised:
        rescue(session)
    assert "Where is" not in str(raised.value)
    assert list(Path.home().iterdir()) == []


@contextmanager
def read_only(folder):
    """Root may write anywhere, so it steps down meanwhile."""
    user = os.geteuid()
    folder.chmod(0o555)
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


def test_a_read_only_folder_is_named_and_can_be_tried_again(tmp_path):
    session = Session()
    with read_only(tmp_path):
        Debugger(session, agent=tmp_path).make_writable()
        with pytest.raises(StorageError, match=r"Cannot save .*sessions.*: Permission denied"):
            session.add(User(content=[text("A long prompt.")]))
    session.flush()
    assert_all_saved(session)


@pytest.mark.parametrize("replaced", [False, True])
def test_a_file_that_is_deleted_or_replaced_while_open_is_noticed(replaced, tmp_path):
    story = Story()
    story.save_to(path := tmp_path / "s.jsonl")
    story.reply("One.")
    saved = path.read_bytes()
    path.unlink()
    if replaced:
        path.write_bytes(saved)
    with pytest.raises(StorageError, match="deleted or replaced"):
        story.user("Two.")
    assert rescue(story) != path
    assert_all_saved(story)


def test_a_step_is_on_disk_before_anyone_is_told_of_it(tmp_path):
    story, on_disk = Story(), []
    story.save_to(tmp_path / "s.jsonl")
    story.listeners.append(lambda _: on_disk.append(Session.read(story.file).steps == story.steps))
    story.invocation("status")
    edit_result(story, story.branch, story.history.invocations[0], "Edited.")
    assert on_disk == [True] * 5


def test_a_follower_waits_for_the_rest_of_a_line(tmp_path):
    story = Story()
    story.save_to(tmp_path / "s.jsonl")
    story.flush()
    with files_limited_to(story.file.stat().st_size + 20), pytest.raises(StorageError):
        story.reply("Paid for.")
    follower = Session.read(story.file)
    story.flush()
    story.close()
    follower.take_over()
    assert follower.steps == story.steps
