"""Every way to declare a tool."""

import shutil
from typing import Annotated

import pytest

from tests.support.api import call
from tests.support.corpus import PLAIN_AGENT, needs_corpus
from tests.toolbox.harness import agent_of
from workbench import tool
from workbench.toolbox.docstrings import with_argument_notes
from workbench.toolbox.worker.signatures import definition_of

TYPED = '''
import asyncio, enum, functools
from datetime import date
from typing import Annotated, Literal
from pydantic import BaseModel, Field, field_validator
from workbench import tool

class Seat(enum.Enum):
    AISLE = "aisle"
    WINDOW = "window"

class Guest(BaseModel):
    title: str

    @field_validator("title")
    def short(cls, title):
        assert len(title) < 5, "too long"
        return title

@tool(read_only=True)
def book(day: date, seat: Seat, guest: Guest, bags: Annotated[int, Field(le=2)] = 0, json: Literal["a", "b"] = "a"):
    """Book a flight.

    Args:
        day: When it
            leaves.
    """
    return f"{day:%A} {seat.name} {guest.title} {bags} {json}"

@tool
async def loop_id(note: str | None = None):
    """Name the loop.

    :param note: Anything.
    """
    await asyncio.sleep(0)
    return id(asyncio.get_running_loop())

@functools.cache
@tool
def square(n: int):
    return n * n
'''


async def test_hints_and_docstrings_become_schemas_and_arguments_come_typed(tmp_path, api):
    async with agent_of(tmp_path, {"tools/typed.py": TYPED}, api) as agent:
        guest = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
        assert agent.tools["book"].definition == {
            "name": "book",
            "description": "Book a flight.",
            "input_schema": {
                "type": "object",
                "additionalProperties": False,
                "required": ["day", "seat", "guest"],
                "properties": {
                    "day": {"type": "string", "format": "date", "description": "When it leaves."},
                    "seat": {"type": "string", "enum": ["aisle", "window"]},
                    "guest": guest,
                    "bags": {"type": "integer", "maximum": 2, "default": 0},
                    "json": {"type": "string", "enum": ["a", "b"], "default": "a"},
                },
            },
        }
        assert agent.tools["loop_id"].schema["properties"]["note"]["description"] == "Anything."
        assert [each.writes for each in agent.tools.values()] == [False, True, True]
        booking = {"day": "2030-01-01", "seat": "aisle"}
        assert await agent.text("book", **booking, guest={"title": "Dr"}) == "Tuesday AISLE Dr 0 a"
        failure = await agent.failure("book", **booking, guest={"title": "Professor"})
        assert (failure["error"], failure["message"][:12]) == ("invalid_arguments", "guest.title:")
        assert await agent.text("loop_id") == await agent.go_on("loop_id", note=None)
        assert await agent.value("square", n=3) == 9


def test_a_tool_stays_a_function_and_a_wrong_option_is_named():
    assert tool(read_only=True)(lambda n: n + 1)(1) == 2
    with pytest.raises(TypeError, match="no option 'readonly'"):
        tool(readonly=True)
    with pytest.raises(TypeError, match="only keyword options"):
        tool("name")


@needs_corpus
async def test_a_plain_agent_opens_unchanged(tmp_path, api):
    folder = shutil.copytree(PLAIN_AGENT, tmp_path / "plain")
    async with agent_of(folder, {}, api, approve=["get_order_status"]) as agent:
        assert agent.problems == []
        result = await agent.result("get_order_status", order_id="ORD-1042")
        assert (agent.sent, result.output) == ('{"order_id": "ORD-1042", "status": "lost"}', "looking up ORD-1042\n")
        for file in folder.rglob("*.md"):
            assert file.read_text(encoding="utf-8").strip() in api.requests[-1]["system"]
        assert (await agent.run(call("issue_refund", order_id="ORD-1042"))).reason == "approval"
        assert not (folder / "ledger.txt").exists()


async def test_a_list_of_definitions_finds_its_functions_and_files_import_each_other(tmp_path, api):
    files = {
        "tools/definitions.py": """
            TOOLS = [
                {"name": "count", "description": "See also 'total'.", "input_schema": {"type": "object"}},
                {"type": "function", "function": {"name": "total", "parameters": {"type": "object"}}},
                {"name": "absent", "input_schema": {"type": "object"}},
            ]""",
        "tools/count.py": "import state, project\ndef count(): state.seen.append(project.ONE)",
        "tools/state.py": "import count\nseen = []",
        "tools/calendar.py": "import calendar\nfrom .state import seen\ndef total(): return [*seen, calendar.mdays[1]]",
        "tools/test_count.py": "raise SystemExit",
        "project.py": "ONE = 1",
    }
    async with agent_of(tmp_path, files, api) as agent:
        await agent.text("count")
        assert await agent.go_on("total") == "[1, 31]"
        assert agent.tools["total"].line == 4
        assert agent.problems == [
            "tools/definitions.py:5: absent is defined, but no file in tools/ has a function of that name"
        ]
        assert (await agent.run(call("absent"))).reason == "unimplemented"


FRAMEWORKS = '''
from anthropic import beta_async_tool, beta_tool
from langchain_core.tools import tool
import workbench

@tool
@workbench.tool(read_only=True)
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b

@tool("shout", parse_docstring=True)
async def loud(text: str) -> str:
    """Say it loudly.

    Args:
        text: What to say.
    """
    return text.upper()

@beta_tool
def blocks(city: str):
    """Give the weather."""
    return [{"type": "text", "text": f"Sun in {city}."}]

@beta_async_tool
async def records():
    """List people."""
    return [{"type": "person"}]
'''


async def test_langchain_and_anthropic_tools_work_as_they_are(tmp_path, api):
    files = {"tools/theirs.py": FRAMEWORKS, "tools/all.py": "from tools.theirs import multiply"}
    async with agent_of(tmp_path, files, api) as agent:
        assert agent.problems == []
        assert {name: (each.path, each.line, each.writes) for name, each in agent.tools.items()} == {
            "multiply": ("tools/theirs.py", 6, False),
            "shout": ("tools/theirs.py", 12, True),
            "blocks": ("tools/theirs.py", 21, True),
            "records": ("tools/theirs.py", 26, True),
        }
        assert agent.tools["shout"].schema["properties"] == {"text": {"description": "What to say.", "type": "string"}}
        assert await agent.value("multiply", a=6, b=7) == 42
        assert await agent.text("shout", text="hi") == "HI"
        assert (await agent.result("blocks", city="Seoul")).content == [{"type": "text", "text": "Sun in Seoul."}]
        assert await agent.value("records") == [{"type": "person"}]
        assert (await agent.failure("multiply", a="six", b=7))["error"] == "invalid_arguments"


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    n: How\n        many.",
        "Args: \n    n: How many. ",
        ":param n: How many.\n:type n: int",
        "Parameters\n----------\nn : int\n    How many.",
    ],
)
def test_all_of_a_docstring_reaches_the_model(notes):
    def pay(n: int, cents: Annotated[int, "The price."]): ...

    rest = "Returns\n-------\nint" if "---" in notes else "Returns:\n    Cents.\n\nIMPORTANT: ask first."
    pay.__doc__ = f"Pay.\n\n{notes}\n\n{rest}"
    definition = with_argument_notes(definition_of(pay))
    assert definition["description"] == f"Pay.\n\n{rest}"
    assert [each["description"] for each in definition["input_schema"]["properties"].values()] == [
        "How many.",
        "The price.",
    ]


OBJECTS = """
from langchain_core.tools import BaseTool, StructuredTool
from workbench import tool

def preview(order: str):
    return f"Would pay {order}."

class Shop:
    @tool(dry_run=preview)
    def pay(self, order: str, amount: int = 1):
        return f"{order} {amount}"

class Ping(BaseTool):
    name: str = "ping"
    description: str = "Ping."

    def _run(self):
        raise NotImplementedError

    async def _arun(self):
        return "pong"

def inc(n: int):
    "Add one."
    return n + 1

shop = Shop()
TOOLS = [StructuredTool.from_function(inc), Ping()]
"""


async def test_methods_and_listed_objects_are_tools(tmp_path, api):
    async with agent_of(tmp_path, {"tools/objects.py": OBJECTS}, api) as agent:
        assert await agent.text("pay", order="A", amount=3) == "A 3"
        assert (await agent.value("inc", n=1), await agent.text("ping"), agent.problems) == (2, "pong", [])


async def test_a_definition_is_not_matched_to_one_of_two_functions_by_chance(tmp_path, api):
    listed = 'TOOLS = [{"name": "refund", "input_schema": {"type": "object"}}]'
    files = {f"tools/{name}.py": f"def refund(): return '{name}'" for name in ("api", "handlers")}
    async with agent_of(tmp_path, files | {"tools/definitions.py": listed}, api) as agent:
        assert "tools/api.py and tools/handlers.py each have a function refund" in agent.problems[0]
        assert (await agent.run(call("refund"))).reason == "unimplemented"
        await agent.save({"tools/definitions.py": f"from handlers import refund\n{listed}"})
        assert await agent.text("refund") == "handlers"
