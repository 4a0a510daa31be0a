"""The table of runs on the screen."""

from contextlib import asynccontextmanager

import pytest

from tests.support.agents import write_files
from tests.support.run_logs import bookings, saved
from tests.tui.seat import Seat, seated
from workbench import Debugger
from workbench.session.tree import Session
from workbench.tui.app import Workbench


@asynccontextmanager
async def at_table(file, size):
    app = Workbench(Debugger(Session(), agent=file.parent, offline_fallback=True), file)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield Seat(app, pilot)


@pytest.mark.parametrize("size", [(160, 48), (80, 24)])
async def test_from_a_log_to_a_failed_run_beside_its_twin_and_on_to_why(api, tmp_path, size):
    async with at_table(saved(tmp_path / "log.json", bookings()), size) as seat:
        await seat.see("40 runs", "12 failed", "meta.reward:0 (inferred)", "100% of failed", "is:error")
        await seat.press("tab", "enter")
        await seat.see("12 of 40 runs")
        await seat.press("down", "d")
        await seat.see("failed #2", "passed #22", "the same task", "first call that differs", "cabin=business")
        await seat.press("W")
        await seat.answer("Why", "escape")
        await seat.rest("not enough seats", "log.json#2")
        assert len(seat.session.branches) == 1 and seat.state.selected.text == "Error: not enough seats"
        await seat.press("escape")
        await seat.see("12 of 40 runs", "log.json#2")
    assert api.requests == []


async def test_a_failed_run_is_fixed_from_beside_its_twin(api, tmp_path):
    prompt = "You book flights for our customers.\nAlways give a Gold member a seat in business class.\n"
    write_files(tmp_path, {"prompts/system.md": prompt})
    async with at_table(saved(tmp_path / "log.json", bookings(prompt)), (100, 30)) as seat:
        await seat.see("12 failed", "100% of failed")
        await seat.press("tab", "enter")
        await seat.answer("12 of 40 runs", "d")
        await seat.answer("X fix", "X")
        await seat.answer("what should it have done?")
        await seat.type("book economy")
        await seat.see("Estimated cost", "It may edit", "sampled from step 4")


async def test_a_folder_of_logs_is_filtered_sorted_and_opened(tmp_path):
    for number, record in enumerate(bookings()[8:16]):
        record["traj"].pop()  # so that the user has the last word
        saved(tmp_path / f"[b]{number}.json", record)
    async with seated(tmp_path) as seat:
        await seat.see("8 runs", "[b]7", "is beyond luck", "Pick a failed run: d shows")
        await seat.press("/")
        await seat.fill("Show the runs", "meta.rewrd:1", "enter")
        await seat.see("No run has the field rewrd")
        await seat.press("escape")
        await seat.answer("8 runs", "/")
        await seat.fill("Show the runs", "meta.reward:1", "enter")
        await seat.answer("4 of 8 runs", "s")
        await seat.fill("Sort by", "task", "enter")
        await seat.answer("task_id↓", "d")
        await seat.see("This run did not fail")
        await seat.press("enter")
        await seat.rest("I am customer 15", "u runs", "the log ends here", "ended c goes on from here")
        assert "paused" not in seat.text()
        await seat.press("u")
        await seat.see("4 of 8 runs")


async def test_an_agents_own_runs_are_listed_afresh_each_time(api, tmp_path):
    api.say("One.", "Two.")
    async with seated(write_files(tmp_path, {"prompts/system.md": "Be brief."})) as seat:
        await seat.send("First question")
        await seat.rest("One.")
        await seat.press("escape", "u")
        await seat.answer("1 run", "escape")
        await seat.rest("One.")
        await seat.press("N")
        await seat.send("Second question")
        await seat.rest("Two.")
        await seat.press("escape", "u")
        await seat.answer("2 runs", "/")
        await seat.fill("Show the runs", "said:one", "enter")
        await seat.answer("1 of 2 runs", "enter")
        await seat.rest("First question", "One.")
        assert not seat.session.read_only
