"""Whatever a tool returns or raises, and the checks before it runs."""

import json
import random

import pytest

from tests.support.agents import lines_of
from tests.support.api import call
from tests.toolbox.harness import IMPORTS, agent_of
from workbench.session.history import History
from workbench.session.spec import Tool
from workbench.session.tree import Session
from workbench.toolbox.checks import check_arguments
from workbench.toolbox.provider import CallContext
from workbench.toolbox.run_state import RunState

EVALUATE = f"""{IMPORTS}
import dataclasses, datetime, decimal, enum, pathlib, sqlite3, urllib.request, httpx2

Point = dataclasses.make_dataclass("Point", ["x"])
Colour = enum.Enum("Colour", {{"RED": "red"}})
unused = __import__("socket").socket()
unused.bind(("127.0.0.1", 0))
CLOSED = "http://127.0.0.1:%d" % unused.getsockname()[1]
cycle = []
cycle.append(cycle)

class Odd:
    def __repr__(self):
        return "<odd>"

class Order:
    def __init__(self):
        self.id, self._cache = 7, None

def rows():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("select 1 as n").fetchall()

def halfway():
    yield 1
    raise ValueError("row 2")

async def streamed():
    yield 1

class Unprintable:
    def __repr__(self):
        raise RuntimeError("no repr")

def fail(error):
    raise error

@tool(read_only=True, retries=0)
def evaluate(code: str):
    return eval(code)
"""
FILES = {"tools/evaluate.py": EVALUATE}

TEXTS = [
    "plain",
    "",
    " \n",
    "한글 👩‍👩‍👧",
    "\x00\x1b[2J\r\n\u2028",
    "[/etc/x] <b>",
    '{"error": "only text"}',
    "\ufeffx",
]
VALUES = {
    "None": "null",
    "{'error': None, '말': [1.5, True]}": '{"error": null, "말": [1.5, true]}',
    "float('nan')": "NaN",
    "2**70": str(2**70),
    "{3}": "[3]",
    "(n for n in range(2))": "[0, 1]",
    "b'\\xff'": json.dumps("b'\\xff'"),
    "[Point(1), Colour.RED, decimal.Decimal('0.10'), pathlib.Path('a')]": '[{"x": 1}, "red", "0.10", "a"]',
    "{datetime.date(2030, 1, 31): datetime.time(9)}": '{"2030-01-31": "09:00:00"}',
    "[Odd()]": '["<odd>"]',
    "cycle": '"[[...]]"',
    "streamed()": "[1]",
    "[rows(), Order()]": '[[{"n": 1}], {"id": 7}]',
}


async def test_any_text_or_value_is_sent_and_stored_as_it_is(tmp_path, api):
    async with agent_of(tmp_path, FILES, api) as agent:
        for n, (code, text) in enumerate(({ascii(text): text for text in TEXTS} | VALUES).items()):
            assert await agent.text("evaluate", code=code) == text
            assert agent.sent == (text if text.strip() else "")
            agent.session.save_to(tmp_path / f"{n}.jsonl")
            agent.session.flush()
            agent.session.close()
            assert Session.read(tmp_path / f"{n}.jsonl").path() == agent.session.path()
        assert await agent.text("evaluate", code="'a\\udcffb'") == agent.sent == "a\\udcffb"
        assert len(await agent.text("evaluate", code="'x' * 3_000_000")) == 3_000_000
        assert agent.sent.endswith("[Shortened: the first 100000 of 3000000 characters.]")


FAILURES = {
    "1 / 0": {"error": "exception", "message": "ZeroDivisionError: division by zero", "retry": False},
    "halfway()": {"error": "exception", "message": "ValueError: row 2"},
    "{'rows': halfway()}": {"error": "bad_result"},
    "urllib.request.urlopen(CLOSED)": {"error": "unavailable", "retry": True},
    "httpx2.get(CLOSED)": {"error": "unavailable", "retry": True},
    "sys.exit(3)": {"error": "exception", "message": "SystemExit: 3"},
    "fail(ConnectionResetError('reset'))": {"error": "unavailable", "retry": True},
    "fail(ToolError('No.', code='no', suggestion='Ask.'))": {"error": "no", "message": "No.", "suggestion": "Ask."},
    "fail(ToolError('Wait.', retry_after_seconds=90))": {"retry": True, "retry_after_seconds": 90},
    "fail(ToolError('Wait.', retry_after_seconds='soon'))": {"message": "Wait.", "retry": True},
    "{'error': 'It broke.', 'id': 7}": {"error": "tool_error", "message": "It broke.", "id": 7},
    "{'error': 'gone', 'message': 'Gone.', 'at': cycle}": {"error": "gone", "message": "Gone.", "at": "[[...]]"},
    "{'error': {'code': 404, 'error': 'x', 'message': 'No.'}}": {"error": "404", "message": "No.", "cause": "x"},
    "{'error': 'a\\udcff b'}": {"error": "tool_error"},
    "Unprintable()": {"error": "bad_result"},
    "'x' * 50_000_001": {"error": "result_too_large"},
    "__import__('itertools').repeat('x' * 1_000_000)": {"error": "result_too_large"},
    "{'error': 'deep', 'at': __import__('json').loads('[' * 600 + ']' * 600)}": {"error": "bad_result"},
    "__import__('no_such_package')": {"error": "missing_package"},
}


async def test_every_failure_reaches_the_model_in_one_shape(tmp_path, api):
    async with agent_of(tmp_path, FILES, api) as agent:
        for code, expected in FAILURES.items():
            failure = await agent.failure("evaluate", code=code)
            assert failure | expected == failure == json.loads(agent.sent), code
        assert "pip install" in failure["suggestion"]
        assert 'evaluate.py", line' in agent.results[-1].traceback
        assert "calling.py" not in agent.results[-1].traceback
        assert "evaluate" in (await agent.failure("evaluat"))["suggestion"]
        stop = await agent.run(call("evaluate", code="fail(ToolError('No access.', unrecoverable=True))"))
        assert (stop.reason, "No access." in stop.message) == ("unrecoverable", True)


@pytest.mark.parametrize(
    ("field", "value", "rule", "valid_form"),
    [
        ({"enum": ["a", "b"]}, "c", "enum", '["a", "b"]'),
        ({"type": "string", "pattern": "^ORD-[0-9]{4}$"}, "1042", "pattern", '"ORD-1111"'),
        ({"type": "string", "format": "date"}, "31/01/2030", "format", '"2030-01-31"'),
        ({"type": "string", "format": "date-time"}, "tomorrow", "format", '"2030-01-31T09:30:00Z"'),
        ({"type": "integer", "maximum": 10}, 11, "maximum", "at most 10"),
        ({"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 5}]}, 1, "minimum", "at least 5"),
        ({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}, {}, "required", '{"n": 1}'),
    ],
)
def test_a_schema_error_names_the_argument_the_rule_and_a_valid_form(field, value, rule, valid_form):
    tool = Tool(definition={"name": "t", "input_schema": {"type": "object", "properties": {"size": field}}})
    failure = check_arguments(tool, {"size": value})
    assert "size" in failure.message
    assert f"(rule: {rule})" in failure.message
    assert valid_form in failure.suggestion


FLAKY = f"""{IMPORTS}
def attempt(name, failures, **options):
    with open(name, "a+") as log:
        print("tried", file=log)
        log.seek(0)
        if len(log.readlines()) <= failures:
            raise ToolError("Busy.", **options)
    return "ok"

@tool(read_only=True)
def read(name: str, failures: int, options: dict):
    return attempt(name, failures, **options)

@tool
def write(name: str, failures: int, options: dict):
    return attempt(name, failures, **options)
"""


async def test_only_temporary_failures_of_reads_are_retried(tmp_path, api):
    soon = {"retry_after_seconds": 0}
    cases = [  # the tool, how often it fails and how; then how often it ran, and whether it ended in an error
        ("read", 1, {"retry": True}, 2, False),
        ("read", 9, soon, 3, True),
        ("read", 9, {}, 1, True),
        ("read", 9, {"retry_after_seconds": 3600}, 1, True),
        ("write", 9, soon, 1, True),
    ]
    async with agent_of(tmp_path, {"tools/flaky.py": FLAKY}, api) as agent:
        for n, (name, failures, options, runs, is_error) in enumerate(cases):
            result = await agent.result(name, name=f"log{n}", failures=failures, options=options)
            assert (len(lines_of(tmp_path / f"log{n}")), len(result.retries) + 1) == (runs, runs)
            assert result.is_error == is_error


async def test_a_retry_leaves_the_global_random_generator_alone(tmp_path):
    async with agent_of(tmp_path, {"tools/flaky.py": FLAKY}) as agent:
        before = random.getstate()
        arguments = {"name": "log", "failures": 1, "options": {"retry": True}}
        output = await agent.runtime.toolboxes[""].call(
            agent.tools["read"], arguments, CallContext(agent.runtime.specs[""], History(), RunState())
        )
        assert len(output.retries) == 1
        assert random.getstate() == before


PAYING = f"""{IMPORTS}
def preview(amount: int):
    return {{"error": "over_limit"}} if amount > 100 else f"Pays {{amount}}."

@tool
def pay(amount: int):
    open("paid", "a").write(f"{{amount}}\\n")

@tool
def wipe():
    open("wiped", "w")
"""


async def test_a_dry_run_previews_or_turns_down_and_the_allow_list_holds(tmp_path, api):
    files = {"tools/pay.py": PAYING, "workbench.toml": 'allow_tools = ["p*"]\n[tools.pay]\ndry_run = "preview"'}
    async with agent_of(tmp_path, files, api, approve=()) as agent:
        stop = await agent.run(call("pay", amount=5))
        assert (stop.reason, stop.partial) == ("approval", "Pays 5.")
        assert (await agent.failure("pay", amount=500))["error"] == "over_limit"
        agent.runtime.consent.approved.add("all")
        assert (await agent.failure("pay", amount=500))["error"] == "over_limit"
        await agent.text("pay", amount=6)
        assert lines_of(tmp_path / "paid") == ["6"]
        assert (await agent.failure("wipe"))["error"] == "unknown_tool"
        assert [tool["name"] for tool in api.requests[-1]["tools"]] == ["pay"]
        assert not (tmp_path / "wiped").exists()


async def test_tools_see_the_environment_but_not_the_api_key_and_secrets_are_masked(tmp_path, api, monkeypatch):
    monkeypatch.setenv("REGION", "from the shell")
    files = FILES | {".env": "REGION=from the file\nSHOP_TOKEN=s3cr3t-value-1\n"}
    variables = "[os.getenv(name) for name in ('REGION', 'SHOP_TOKEN', 'ANTHROPIC_API_KEY')]"
    async with agent_of(tmp_path, files, api) as agent:
        assert await agent.value("evaluate", code=variables) == ["from the shell", "[masked: SHOP_TOKEN]", None]
        leak = "print(os.environ['SHOP_TOKEN']) or fail(ValueError(os.environ['SHOP_TOKEN']))"
        result = await agent.result("evaluate", code=leak)
        assert all("[masked: SHOP_TOKEN]" in text for text in (result.text, result.output, result.traceback))
        assert "s3cr3t" not in repr(agent.session.path()) + repr(api.requests)
        await agent.save({"workbench.toml": 'pass_env = ["ANTHROPIC_API_KEY"]\nmask_secrets = false'})
        agent.runtime.approve(["pass_env:ANTHROPIC_API_KEY"])
        assert (await agent.value("evaluate", code=variables))[1:] == ["s3cr3t-value-1", "dummy-key-for-tests"]
