"""A dataset gives a test for each row, and what a row holds stays text."""

import json

import pytest

from tests.support.agents import write_files
from tests.support.api import call, results_in
from workbench.agent.folder import load_agent
from workbench.errors import InputError
from workbench.lab.evals.catalog import find_tests, unused_files
from workbench.lab.evals.datasets import read_dataset
from workbench.lab.evals.suite import Suite, check_locks, run_tests

TEMPLATE = 'dataset = "rows.csv"\nmessages = ["I am {{name}}: {{ Order ID }}"]\n[expect]\nanswer = ["{{name}}"]\n'
CLEAN = 'name,Order ID\n"Lee, Ada",7\nBo,8\n'


def read(folder, files, *names):
    for name, text in files.items():
        (folder / "evals").mkdir(exist_ok=True)
        (folder / "evals" / name).write_bytes(text.encode())
    return find_tests(load_agent(folder), names)


def jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffname;Order ID\r\nLee, Ada;7\r\n;\r\n\r\nBo;8\r\n;\r\n",
        "sep=;\nname;Order ID\nLee, Ada;7\nBo;8",
        'Orders in May,,\n\nNAME , order id,\n"Lee, Ada", 7,\nBo ,8,\n',
        "name\tOrder ID\nLee, Ada\t7\nBo\t8\n",
        'name,Order ID\n,(number)\n"Lee, Ada",7\nSubtotal,7\nname,Order ID\nBo,8\nTOTAL:,"$15.00"\n',
    ],
)
def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path, text):
    tests = read(tmp_path, {"t.toml": TEMPLATE, "rows.csv": text})
    assert [(test.name, *test.case.messages) for test in tests] == [("t/1", "I am Lee, Ada: 7"), ("t/2", "I am Bo: 8")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("rows.csv", "name,order\nAda,7\n", "rows.csv:2: row 1 has no column Order ID. It has: name, order"),
        ("rows.csv", "name,Order ID\nAda,7\n\nBo\n", "rows.csv:4: row 2 has no column Order ID"),
        ("rows.csv", "name,Order ID\nLee, Ada,7\n", "rows.csv:2: this row has 3 cells"),
        ("rows.csv", 'name,Order ID\n"Ada,7\nBo,8\n', "rows.csv:2: not valid CSV"),
        ("rows.csv", "name,Order ID\n,7\n", "row 1, in evals/t.toml: it expects nothing"),
        ("rows.csv", "name,Order ID\n", "it has no rows"),
        ("rows.jsonl", jsonl({"name": "A", "Order ID": 1}, {"Order ID": 2}), "rows.jsonl:2: row 2 has no column name"),
        ("rows.jsonl", "\n{oops\n", "rows.jsonl:2: not JSON"),
    ],
)
def test_a_fault_is_named_with_its_row(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, {"t.toml": TEMPLATE.replace("rows.csv", name), name: text})


async def test_a_total_is_named_and_a_row_that_only_begins_so_is_run(shop):
    rig = await shop({"evals/t.toml": TEMPLATE, "evals/rows.csv": CLEAN + "Total,15\nTotal,ORD-1042\n"})
    suite = Suite(rig.runtime, ["t"])
    assert len(suite.tests) == 3 and suite.notices == ["evals/rows.csv:4 is a total, so it is not run as a test."]


@pytest.mark.parametrize(
    ("rows", "skipped"),
    [
        ("add;5;6 | sub;7;1 | sum;1;2", []),
        ("add;1;2 | sum;1;2", []),
        ("sum;1;2 | sum;2;3 | sum;3;5", []),
        ("add;0;0 | sub;0;0 | sum;0;0", []),
        ("add;1;2 | sub;2;3 | total;;", []),
        ("add;1;2 | sub;2;3 | total;3;6", []),
        ("add;1;x | sub;2;3 | total;3;3", []),
        ("add;-1;2 | sub;2;3 | total;3;5", []),
        ("add;-1;2 | sub;2;3 | sum;1;5", [4]),
        ("x;1.200,50 €;1 | y;0,5 €; | Summe;1.201,00 €;", [4]),
        ("x;USD 1,200.50;3 kg | y;($0.50);1 000 kg | Total;$1,200;1003 kg", [4]),
        ("x;1;1 | Subtotal;1;1 | y;2;2 | z;3;3 | Subtotal;5;5 | Grand total;6;6", [3, 6, 7]),
        (";(kg);$ | x;1;2", [2]),
        ("%;; | add;1;2", []),
        ("(none);; | add;1;2", []),
        (";[1, 2]; | add;1;2", []),
        (";(kg); | add;;2", []),
    ],
)
def test_a_row_is_skipped_only_if_the_other_rows_show_it_to_be_a_total_or_units(tmp_path, rows, skipped):
    write_files(tmp_path, {"rows.csv": "\n".join(["operation;a;b", *rows.split(" | ")])})
    kept, notices = read_dataset(tmp_path, "rows.csv", ["operation"])
    assert [row.line for row in kept] == [line for line in range(2, rows.count("|") + 3) if line not in skipped]
    assert len(notices) == len(skipped)


async def test_a_no_break_space_matches_a_plain_one(api, shop):
    api.model = lambda body: "Hello, Ada Lee."
    rig = await shop({"evals/t.toml": TEMPLATE, "evals/rows.csv": "name,Order ID\nAda\u00a0Lee,7"})
    assert (await run_tests(rig.runtime))[0].status == "passed"


def test_nan_is_an_empty_cell(tmp_path):
    rows = jsonl({"name": "Bo", "Order ID": float("nan")})
    [test] = read(tmp_path, {"t.toml": TEMPLATE.replace(".csv", ".jsonl"), "rows.jsonl": rows})
    assert test.case.messages == ("I am Bo: ",)


def test_a_dataset_outside_the_folder_is_not_read(tmp_path):
    write_files(tmp_path, {"private.csv": CLEAN, "agent/evals/t.toml": TEMPLATE})
    (tmp_path / "agent/evals/rows.csv").symlink_to(tmp_path / "private.csv")
    with pytest.raises(InputError, match="outside the agent folder"):
        read(tmp_path / "agent", {})


def test_names_pick_files_rows_and_patterns_and_unused_files_are_named(tmp_path):
    rows = "id,name,Order ID\nlate,A,1\nlost,B,2\nok,C,3\n"
    read(tmp_path, {"t.toml": TEMPLATE, "rows.csv": rows, "old.csv": CLEAN, "notes.json": "{}"})
    write_files(tmp_path, {"evals/broken.toml": "["})
    picks = {"t": "late lost ok", "t/l*": "late lost", "t/ok": "ok", "evals/t.toml": "late lost ok"}
    for name, ids in picks.items():
        assert [test.name for test in read(tmp_path, {}, name)] == [f"t/{each}" for each in ids.split()]
    with pytest.raises(InputError, match=r"no pinned test named t/x\*"):
        read(tmp_path, {}, "t/x*")
    assert [note.split()[0] for note in unused_files(load_agent(tmp_path))] == ["evals/notes.json", "evals/old.csv"]


TEXTS = ["a*z", 'it\'s "so"', "-no", "tool:x is:error", "/etc/x", "c:\\*", "input.a:b", "{{text}}"]


@pytest.mark.parametrize("query", ["said:{{text}}", "{{text}}", "'{{text}}'", "input.order_id:{{text}}"])
async def test_a_rows_text_stays_text_in_a_query(api, shop, query):
    """Each text is matched where the agent repeats it, and nowhere else."""

    def model(body):
        message = body["messages"][0]["content"][0]["text"]
        words = message.removeprefix("Repeat ") if message.startswith("Repeat") else "a to z, c:\\d"
        return "Done." if results_in(body) else [words, call("get_order_status", order_id=words)]

    api.model = model
    rows = [{"text": text, "verb": verb} for text in TEXTS for verb in ("Repeat", "Ignore")]
    test = f'dataset = "t.jsonl"\nmessages = ["{{{{verb}}}} {{{{text}}}}"]\n[expect]\nnever = ["{query}"]'
    rig = await shop({"evals/t.toml": test, "evals/t.jsonl": jsonl(*rows)})
    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["failed", "passed"] * len(TEXTS)


async def test_lists_are_compared_as_json_and_a_miss_shows_the_argument_that_differs(api, shop):
    tool = 'from workbench import tool\n@tool(read_only=True)\ndef swap(ids: list[str], why: str):\n    "Swap."\n'
    api.model = lambda body: "Done." if results_in(body) else call("swap", ids=["a*", 'b"'], why="size")
    test = """
        dataset = "t.jsonl"
        messages = ["Swap"]
        [expect]
        calls = ['tool:swap input.why:size input.ids:{{ids}}', '-input.ids:["{{first}}", "x"]']
    """
    rows = [{"ids": ids, "first": 'a*","b\\"'} for ids in (["a*", 'b"'], '[ "a*", "b\\"" ]', ["a*"])]
    rig = await shop({"tools/swap.py": tool, "evals/t.toml": test, "evals/t.jsonl": jsonl(*rows)})
    as_list, as_text, other = await run_tests(rig.runtime)
    assert (as_list.status, as_text.status, other.status) == ("passed", "passed", "failed")
    (missed,) = other.expectations
    assert missed.got == 'swap\ninput.ids:["a*","b\\""]' and "why" not in missed.expected


async def test_one_lock_holds_the_rows_that_passed_and_the_failures_run_alone(api, shop):
    api.model = lambda body: "Hello, Lee, Ada."
    rig = await shop({"evals/t.toml": TEMPLATE, "evals/rows.csv": CLEAN})

    def offline():
        return [verdict.status for verdict in check_locks(rig.runtime)]

    assert [verdict.status for verdict in await run_tests(rig.runtime)] == ["passed", "failed"]
    assert offline() == ["passed", "stale"]
    api.model = lambda body: "Hello, Bo."
    assert [verdict.name for verdict in await Suite(rig.runtime, last_failed=True).run()] == ["t/2"]
    assert offline() == ["passed", "passed"]
    assert [file.name for file in rig.folder.glob("evals/**/*.lock")] == ["t.lock"]
    with pytest.raises(InputError, match="None of these tests failed"):
        Suite(rig.runtime, last_failed=True)

    write_files(rig.folder, {"evals/rows.csv": CLEAN.replace("8", "9")})
    assert offline() == ["passed", "stale"] and "evals/rows.csv changed" in check_locks(rig.runtime)[1].reasons[0]
    await run_tests(rig.runtime)
    assert offline() == ["stale", "passed"]
