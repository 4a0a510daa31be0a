"""Many runs as one table: rows, filters, differences and twins."""

import json
import random

import pytest

from tests.support.agents import workbench
from tests.support.run_logs import bookings, record, saved
from workbench import Debugger, read_runs
from workbench.analysis.differences import find_differences
from workbench.analysis.query import Query
from workbench.analysis.run_query import clauses_of
from workbench.analysis.stats import collect
from workbench.cli.narration import narrate
from workbench.debugger.runs import holds_runs, search_runs
from workbench.errors import InputError
from workbench.exporters import export
from workbench.importers.reading import read_session
from workbench.session.cassette import Cassette
from workbench.tui import labels
from workbench.tui.timeline import Timeline

LONG_PROMPT = "Be brief. " * 400  # makes a file large enough to be read record by record


def summary(table):
    return [(row.branch, row.message, row.calls, row.errors, dict(row.meta)) for row in table.rows]


@pytest.fixture
def log(tmp_path):
    return saved(tmp_path / "log.json", bookings(LONG_PROMPT))


@pytest.mark.parametrize("name", ["list.json", "lines.jsonl"])
def test_a_large_file_gives_the_rows_of_a_small_one_however_it_is_saved(tmp_path, name):
    def records(prompt):
        odd = record(99, float("nan"), ("note", {"text": "half \ud83d"}, "İ"), greeting="안녕", prompt=prompt)
        return [*bookings(prompt), *([odd] if name.endswith("l") else [])]

    small = read_runs(saved(tmp_path / f"small-{name}", records("Be brief.")))
    large = saved(tmp_path / name, records(LONG_PROMPT))
    large.write_bytes(b"\xef\xbb\xbf" + large.read_bytes().replace(b"\n", b"\r\n\r\n"))
    table = read_runs(large)
    assert summary(table) == summary(small) and table.problems == []
    assert summary(table)[1] == (2, "Hi, I am customer 1.", 2, 1, {"task_id": 1, "reward": 0.0, "trial": 0})
    for each in (table, small):
        session = each.rows[21].load()
        assert len(session.branches) == 1 and session.title == "Hello, I am customer 1."


def test_a_damaged_line_is_named_and_a_changed_file_is_not_misread(tmp_path):
    file = saved(tmp_path / "log.jsonl", bookings(LONG_PROMPT))
    file.write_text(file.read_text() + '\n{"task_id": 3, "tr')
    table = read_runs(file)
    assert len(table.rows) == 40 and "line 41" in table.problems[0]
    file.write_text(file.read_text().replace("Gold", "Lead"))
    with pytest.raises(InputError, match="has changed"):
        table.rows[0].load()


def test_requests_that_continue_one_another_are_one_run(tmp_path):
    whole = [each["traj"] for each in bookings(LONG_PROMPT)]
    requests = [{"messages": messages[:length]} for length in (2, 4, 6) for messages in whole]
    table = read_runs(saved(tmp_path / "requests.jsonl", requests))
    assert [row.calls for row in table.rows] == [2] * 40


@pytest.mark.parametrize(
    "query",
    [
        "tool:send_*",
        "input.cabin:business",
        "tool:book input.id:u1",
        "SEATS",
        "tool:get_user seats",
        "tool:book -error",
        "user*1*gold",
        "booked*cabin",
        "said:goodbye",
        "said:thanks",
        "customer -said:customer 3",
        "meta.trial:1 tool:send_receipt",
        "meta.task_id:>=18 gold",
        "is:write repeat:1",
    ],
)
def test_the_table_finds_the_runs_in_which_a_search_finds_a_step(log, query):
    session = read_session(log)
    searched = [n for n, branch in enumerate(session.branches, 1) if Query.parse(query).search(session, branch.history)]
    assert [row.branch for row in read_runs(log).matching(query)] == searched


def test_negated_words_alone_are_about_the_whole_run(log):
    table = read_runs(log)
    assert len(table.matching("-tool:send_receipt")) == 26
    assert len(table.matching("-tool:send_receipt -is:error meta.trial:0")) == 4


def test_a_planted_difference_comes_first_with_the_rates_that_its_query_gives(log):
    table = read_runs(log, failed="meta.reward:0")
    found = table.differences().found
    assert (found[0].query, found[0].failed_rate, found[0].other_rate, found[0].inferred) == ("is:error", 1, 0, True)
    assert not any("reward" in each.query for each in found)
    for each in found:
        matching = table.matching(each.query)
        assert [table.has_failed(row) for row in matching].count(True) == each.failed
        assert len(matching) == each.failed + each.other


def test_noise_gives_nothing_and_a_weak_difference_is_found_in_it(tmp_path):
    rng = random.Random(7)

    def call():
        return f"tool{rng.randrange(15)}", {f"arg{rng.randrange(5)}": rng.randrange(8)}, rng.choice(["ok", "Error"])

    records = [record(task, 1, *(call() for _ in range(6)), greeting=f"Task {task}.") for task in range(150)]
    table = read_runs(saved(tmp_path / "noise.json", records))
    planted = set(table.matching("tool:tool3"))

    def differences(chance_with_tool, chance_without):
        fails = {row: rng.random() < (chance_with_tool if row in planted else chance_without) for row in table.rows}
        return find_differences([row for row in fails if fails[row]], [row for row in fails if not fails[row]])

    noise = [differences(0.4, 0.4) for _ in range(100)]
    assert noise[0].tried > 100 and len([each for each in noise if each.found]) <= 5
    firsts = [each.query for _ in range(20) for each in differences(0.75, 0.25).found[:1]]
    assert firsts.count("tool:tool3") >= 18


def test_what_only_marks_a_hard_task_is_no_difference_and_what_decides_a_try_is(tmp_path):
    rng = random.Random(3)
    records = []
    for task in range(20):
        habits = [(f"tool{number}", {}, "ok") for number in rng.sample(range(12), 5)]
        records += [record(task, 1, *habits, *[("guess", {}, "ok")] * (trial % 2)) for trial in range(8)]
    table = read_runs(saved(tmp_path / "tries.json", records))
    guessing = set(table.matching("tool:guess"))

    def queries(harm_of_guessing):
        is_hard = [rng.random() < 0.5 for _ in range(20)]
        chances = {row: 0.1 + 0.7 * is_hard[row.meta["task_id"]] for row in table.rows}
        fails = {row: rng.random() < chances[row] + harm_of_guessing * (row in guessing) for row in table.rows}
        found = find_differences([row for row in fails if fails[row]], [row for row in fails if not fails[row]]).found
        return [each.query for each in found]

    assert len([found for _ in range(60) if (found := queries(0))]) <= 3
    assert [queries(0.7)[:1] for _ in range(5)] == [["tool:guess"]] * 5


def test_a_run_without_the_field_has_not_passed(tmp_path):
    unscored = {"traj": record(1, 1)["traj"]}
    table = read_runs(saved(tmp_path / "log.json", [record(1, 0), record(1, 1), unscored]), failed="meta.reward:0")
    assert [table.outcome(row) for row in table.rows] == ["failed", "passed", "unknown"]


def test_a_twin_and_a_diff_begin_at_the_first_call_that_differs(log):
    table = read_runs(log, failed="meta.reward:0")
    comparison = table.twin(table.rows[4])
    assert (
        comparison.twin.branch == 25
        and comparison.step_at(comparison.diff.divergence).text == "Error: not enough seats"
    )
    for found in (comparison.diff, Debugger(log).diff(5, 25)):
        assert found.rows[found.divergence].left.title == 'book {"cabin":"business"}'
        assert found.setup_changes == []


def test_stats_count_runs_and_inferred_errors(log):
    stats = collect([read_session(log)])
    assert (stats.runs, stats.turns, stats.tools["book"].errors, stats.tools["book"].inferred_errors) == (
        40,
        80,
        12,
        12,
    )


def test_stats_words_a_count_of_one_in_the_singular(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps([{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]))
    assert "1 session · 1 run · 1 turn · 0% aborted\n1 model call · " in workbench(tmp_path, "stats", path).stdout


def test_the_commands_cover_a_folder(log):
    (log.parent / "package.json").write_text("{}")

    def output(*arguments):
        return json.loads(workbench(log.parent, *arguments, "--json").stdout)

    listed = output("runs", ".", "--query", "meta.trial:0", "--failed", "meta.reward:0", "--sort", "-meta.task_id")
    expected = {"file": "log.json", "branch": 20, "calls": 2, "errors": 0, "outcome": "passed"}
    assert len(listed["runs"]) == 20 and listed["runs"][0].items() >= expected.items()
    assert listed["differences"][0]["query"] == "is:error"
    assert [step["branch"] for step in output("search", "log.json", "seats")["steps"]] == list(range(1, 13))


def test_a_slash_command_counts_as_loading_its_skill(tmp_path):
    command = "<command-name>/refunds</command-name>"
    records = [record(task, task % 2, greeting="Hi" if task % 2 else command) for task in range(20)]
    table = read_runs(saved(tmp_path / "log.json", records), failed="meta.reward:0")
    assert len(table.matching("skill:refunds")) == 10
    assert table.differences().found[0].query == "skill:refunds"


def test_a_search_finds_and_marks_the_errors_that_the_table_infers_but_a_breakpoint_does_not(log):
    session = read_session(log)
    query = Query.parse("is:error")
    found = [step for match in search_runs(session, query) for step in match.steps]
    assert len(found) == sum(row.inferred_errors for row in read_runs(log).rows) > 0
    assert all("~✗" in narrate(session, step) and "inferred" in narrate(session, step) for step in found)
    assert export(session, "html", raw=True).count("inferred error") == len(found)

    branch = session.branch_of(found[0].id)
    timeline = Timeline(session, None, {}, branch)
    assert labels.title(timeline, found[0])[0][0] == "~✗"
    assert [text for text, _ in labels.marks(timeline, found[0])] == ["inferred error"]
    assert not query.stops_after(timeline.invocation(found[0]), Cassette(session, branch.history))
    assert not clauses_of(query)[0].matches(session, branch.history)
    assert labels.branch_name(session, session.branches[0]) == "#1 first run"


def test_a_folder_of_only_folders_stands_for_the_logs_in_them(tmp_path):
    for day in ("2026/01/02", "2026/02/01"):
        (tmp_path / day).mkdir(parents=True)
        saved(tmp_path / day / "log.jsonl", bookings("Be brief.")[:1])
    assert [row.file.parent.name for row in read_runs(tmp_path).rows] == ["02", "01"]
    assert holds_runs(tmp_path)
    (tmp_path / "main.py").touch()  # a project, whose JSON files are not logs
    assert read_runs(tmp_path).rows == []


def with_fields(tmp_path, fields_of):
    """A table of the bookings, with other fields in place of each one's reward."""
    records = [{"traj": each["traj"]} | fields_of(each["reward"]) for each in bookings("Be brief.")]
    return read_runs(saved(tmp_path / "nested.json", {"simulations": records}))


@pytest.mark.parametrize(
    ("fields_of", "guess"),
    [
        (lambda reward: {"reward_info": {"reward": reward, "db": {"score": 1}}}, "meta.reward_info.reward:0"),
        (lambda reward: {"test": {"report": {"resolved": bool(reward)}}}, "meta.test.report.resolved:false"),
        (lambda reward: {"metadata": {"eval": {"score": reward}}}, "meta.eval.score:0"),
        (lambda reward: {"reward": reward, "info": {"reward": reward}}, "meta.reward:0"),
    ],
)
def test_a_nested_verdict_says_which_runs_failed(tmp_path, log, fields_of, guess):
    table = with_fields(tmp_path, fields_of)
    assert table.guess_failed() == guess and len(table.fields()) == 1
    failed = [row.branch for row in read_runs(log).matching("meta.reward:0")]
    assert failed and [row.branch for row in table.matching(guess)] == failed


def test_one_check_of_several_is_not_taken_for_the_verdict(tmp_path):
    table = with_fields(tmp_path, lambda reward: {"lint": {"passed": True}, "tests": {"passed": bool(reward)}})
    assert table.fields() == ["lint.passed", "tests.passed"] and table.guess_failed() == ""
    table.set_failed("meta.reward:0")
    assert table.differences().summary == "No run is known to have failed."


def test_uuids_and_timestamps_do_not_crowd_out_the_other_fields(tmp_path):
    fields = {"id": "5d0b93c0-6a17-4cf2-8812-ce749d8f3796", "at": "2025-10-05T22:26:54.6", "trial": 0, "task_id": 7}
    table = with_fields(tmp_path, lambda reward: fields | {"reward": reward})
    assert table.fields() == ["task_id", "reward", "trial", "id", "at"]


@pytest.mark.parametrize("kind", ["markdown", "html", "otlp"])
def test_the_export_of_one_run_has_no_other_run_and_invents_no_model(tmp_path, kind):
    file = saved(tmp_path / "log.json", bookings("Be brief.")[:3])
    report = Debugger(file).export(kind, branch=2)
    assert "customer 1." in report and "customer 0." not in report and "customer 2." not in report
    assert "claude" not in report
