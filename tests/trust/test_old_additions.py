"""Files with what format 1 has gained since version 0.1.0: spans, splices, native replies, sandbox results, suites.

Every later version must pass with them as they are: add more, and edit none. NAME.requests is as in test_old_files.py.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.agents import write_files
from tests.support.api import call
from tests.trust.machines import MODELS, was_asked_for
from tests.trust.program import texts_in
from workbench import Debugger
from workbench.lab.evals.case import read_case

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format-1-additions"
RUNS = [
    ("own", 22, 1, 2),
    ("lists", 8, 2, 6),
    ("revised", 13, 2, 0),
    *((f"program-{name}", 14, 2, 9) for name in MODELS),
]


def content_of(path):
    """A file's steps and its spans, with each blob in place of its hash."""
    text = path.read_text()
    for record in map(json.loads, text.splitlines()):
        if record.get("kind") == "blob":
            text = text.replace(json.dumps(record["hash"]), json.dumps(record["value"]))
    records = [json.loads(line) for line in text.splitlines()]
    return [each for each in records if "id" in each], {each["step"]: each for each in records if "spans" in each}


def requests_of(name):
    return (FIXTURES / f"{name}.requests").read_bytes().splitlines()


@pytest.mark.parametrize(("name", "steps", "branches", "spans"), RUNS)
def test_a_session_opens_whole_and_gives_the_same_requests(name, steps, branches, spans):
    debugger = Debugger(FIXTURES / f"{name}.jsonl")
    session = debugger.session
    assert (len(session.steps), len(session.branches), session.problems) == (steps, branches, [])
    assert sum(map(len, session.spans.values())) == spans
    replies = filter(was_asked_for, session.steps.values())
    assert [debugger.request_of(reply).body for reply in replies] == requests_of(name)


@pytest.mark.parametrize("name", ["imported", *(run[0] for run in RUNS)])
async def test_no_field_is_dropped(name, tmp_path):
    async with Debugger(FIXTURES / f"{name}.jsonl", agent=tmp_path) as debugger:
        debugger.save(tmp_path / "copy.jsonl")
    assert content_of(tmp_path / "copy.jsonl") == content_of(FIXTURES / f"{name}.jsonl")


def test_a_records_own_fields_still_answer_a_query():
    debugger = Debugger(FIXTURES / "imported.jsonl")
    assert debugger.search("meta.task_id:t1 meta.reward:<1 meta.solved:false meta.trial:2")
    assert not debugger.search("meta.reward:1")


def test_the_sandboxs_files_and_notes_are_still_there(tmp_path):
    debugger = Debugger(FIXTURES / "own.jsonl", agent=tmp_path)
    debugger.save_files(debugger.sandbox_files(), tmp_path / "saved")
    assert (tmp_path / "saved/note.txt").read_text() == "Kept.\n"
    assert "gave another result" in debugger.state_notes()[0]


@pytest.mark.parametrize("name", MODELS)
async def test_stored_spans_take_a_new_edit(servers, tmp_path, name):
    folder = shutil.copytree(FIXTURES / "project", tmp_path / "project")
    run = shutil.copy(FIXTURES / f"program-{name}.jsonl", tmp_path)
    for file in ("app.py", "prompts/system.j2", "notes/style.md"):
        (folder / file).write_text((folder / file).read_text().replace("Rule <", "Law <"))
    async with Debugger(run, agent=folder) as debugger:
        assert (await debugger.rerun()).answer == "Done."
    recorded = texts_in(json.loads(requests_of(f"program-{name}")[-1]))[:2]
    assert texts_in(servers[name].requests[0]) == [each.replace("Rule <", "Law <") for each in recorded]


@pytest.mark.parametrize(
    ("name", "tests"),
    [("agent", ["note", "talk/ada", "talk/bo"]), ("project", ["reads"]), ("lists", ["go"]), ("reader", ["rates"])],
)
def test_pinned_tests_pass_by_their_locks(tmp_path, name, tests):
    verdicts = Debugger(shutil.copytree(FIXTURES / name, tmp_path / name)).test_offline()
    assert [(verdict.name, verdict.status) for verdict in verdicts] == [(test, "passed") for test in tests]


def test_a_lock_still_covers_what_the_tools_read(tmp_path):
    folder = shutil.copytree(FIXTURES / "reader", tmp_path / "reader")
    write_files(folder, dict.fromkeys(["units.py", "rates/eur.txt", "rates/usd.txt", "local.txt"], "# Changed."))
    [verdict] = Debugger(folder).test_offline()
    assert verdict.reasons == [f"{name} changed" for name in ("units.py", "rates", "rates/eur.txt", "local.txt")]


async def test_a_pinned_list_still_gains_and_loses_entries_and_lacks_the_omitted_one(api, tmp_path):
    api.say("Done.")
    async with Debugger(shutil.copytree(FIXTURES / "lists", tmp_path / "lists")) as debugger:
        [verdict] = await debugger.test()
    assert verdict.status == "passed" and "without the private text" in verdict.warnings[1]
    assert api.requests[0]["messages"][1]["content"].endswith(":\n\n- kept: Does kept.\n- new: Does new.")


async def test_a_programs_pinned_test_passes_live(api, tmp_path):
    api.say(call("read", path="skills/escaped/SKILL.md"))
    async with Debugger(shutil.copytree(FIXTURES / "project", tmp_path / "project")) as debugger:
        assert [verdict.status for verdict in await debugger.test()] == ["passed"]
    assert len(texts_in(api.requests[0])) == 3  # it starts after the first result


def test_the_keys_of_a_test_are_still_read():
    talk, note = (read_case(FIXTURES / "agent", f"evals/{name}.toml") for name in ("talk", "note"))
    assert (talk.dataset, talk.user, talk.max_turns) == ("rows.csv", "You are {{name}}.", 2)
    assert (talk.expect.judge, talk.expect.check) == (("It is polite.",), "checks:answered")
    assert talk.expect.one_decision and [file.name for file in note.files] == ["order.txt", "dot.png"]
