"""Every way that editors save is noticed, and reaches the next request."""

import asyncio
import os
import shutil
from contextlib import aclosing

import pytest

from tests.support.agents import write_files
from tests.support.api import call
from tests.toolbox.harness import agent_of
from workbench.agent import files as agent_files
from workbench.agent.files import FolderScan
from workbench.agent.watch import file_events, saves
from workbench.session.steps import Reply

SKILL = "skills/a/SKILL.md"
LINKS = ["link:skills/a", f"link:{SKILL}"]


def in_place(file, text):
    file.write_text(text)


def by_rename(file, text):
    file.with_name("x.tmp").write_text(text)
    file.with_name("x.tmp").replace(file)


def as_vim_does(file, text):
    backup = file.rename(f"{file}~")
    file.write_text(text)
    backup.unlink()


def keeping_its_time(file, text):
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text(text)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def with_a_new_folder(file, text):
    shutil.rmtree(file.parent)
    write_files(file.parent, {file.name: text})


def with_a_new_agent_folder(file, text):
    shutil.rmtree(file.parents[2])
    write_files(file.parent, {file.name: text})


def behind_a_linked_file(file, text):
    target = file.parents[3] / "elsewhere" / "text.md"
    by_rename(target, text)
    if not file.is_symlink():
        file.unlink()
        file.symlink_to(target)


def behind_a_linked_folder(file, text):
    target = file.parents[3] / "elsewhere"
    by_rename(target / file.name, text)
    if not file.parent.is_symlink():
        shutil.rmtree(file.parent)
        file.parent.symlink_to(target)


WAYS = [
    in_place,
    by_rename,
    as_vim_does,
    keeping_its_time,
    with_a_new_folder,
    with_a_new_agent_folder,
    behind_a_linked_file,
    behind_a_linked_folder,
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return write_files(tmp_path / "agent", {SKILL: "Version 00."})


@pytest.mark.parametrize("save", WAYS)
async def test_the_watcher_tells_of_each_save(folder, save):
    async with agent_of(folder, {}) as agent, aclosing(saves(folder)) as watching, asyncio.timeout(20):
        await anext(watching)
        for text in ("Version 1.", "Version 2!!", "Version 3..."):
            asyncio.get_running_loop().call_later(0.03, save, folder / SKILL, text)
            await anext(watching)
            assert await agent.runtime.refresh() == [SKILL]
            agent.runtime.approve(LINKS)
            assert agent.runtime.agent.skills[0].body == text


@pytest.mark.parametrize("save", WAYS)
def test_a_folder_long_at_rest_still_shows_each_change(folder, save, monkeypatch):
    monkeypatch.setattr(agent_files, "_CLOCK_TICK_NS", -1)
    for text in ("Version 1.", "Version 2!!"):
        scan = FolderScan(folder)
        (folder / "notes.txt").write_text(text)
        assert scan.is_current()
        save(folder / SKILL, text)
        assert not scan.is_current()


def test_a_link_whose_target_comes_later_is_a_change(folder, monkeypatch):
    monkeypatch.setattr(agent_files, "_CLOCK_TICK_NS", -1)
    (folder / "skills/b").symlink_to(folder.parent / "later")
    scan = FolderScan(folder)
    write_files(folder.parent, {"later/SKILL.md": "Here."})
    assert not scan.is_current()


async def test_the_next_request_has_the_new_text_and_past_ones_keep_theirs(folder, api):
    async with agent_of(folder, {SKILL: "---\ndescription: D\n---\nVersion 00."}, api) as agent:
        await agent.run(call("load_skill", name="a"))
        past = next(step for step in reversed(agent.session.path()) if isinstance(step, Reply))
        for n, save in enumerate(WAYS, 1):
            save(folder / SKILL, f"---\ndescription: D\n---\nVersion {n:02}.")
            agent.runtime.reread()
            agent.runtime.approve(LINKS)
            agent.runner.send("Again.")
            await agent.runner.run()
            assert agent.sent == f"Version {n:02}."
        (folder / SKILL).unlink()
        agent.runner.send("Again.")
        await agent.runner.run()
        assert "Version" not in str(api.requests[-1])
        assert agent.runner.requests.sent_for(past).data == api.requests[1]


async def test_the_last_good_version_stays_in_force(folder, api):
    good = {"skills/b.md": "---\nname: b\n---\nGood.", "workbench.toml": "max_tokens = 99", ".env": "A=1"}
    async with agent_of(folder, good, api) as agent:
        for attempt in ("x", "xx"):
            await agent.save({"skills/b.md": f"---\n{attempt}", "workbench.toml": attempt, ".env": f"{attempt} y"})
            await agent.run()
            assert (api.requests[-1]["system"][:5], api.requests[-1]["max_tokens"]) == ("Good.", 99)
            assert (agent.runtime.agent.environment["A"], len(agent.problems)) == ("1", 3)
        await agent.save(good)
        assert agent.problems == []


async def test_a_cancelled_watch_does_not_wait_for_its_timeout(tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.agent.watch._RECHECK_MS", 3_600_000)
    events = file_events(tmp_path)
    stirred = asyncio.ensure_future(anext(events))
    while not stirred.done():
        (tmp_path / "note").touch()
        await asyncio.wait([stirred], timeout=0.2)
    waiting = asyncio.ensure_future(anext(events))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.get_running_loop().shutdown_default_executor()  # as leaving the program does
    assert waiting.cancelled()
