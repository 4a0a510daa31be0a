"""Tool folders as people lay them out, and what is said of a file that gives no tool."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.toolbox import hinted
from tests.toolbox.harness import agent_of
from workbench.lab.lint import lint
from workbench.session.spec import Tool
from workbench.toolbox.checks import check_arguments
from workbench.toolbox.worker import signatures
from workbench.toolbox.worker.hints import UnknownHint
from workbench.toolbox.worker.schemas import legal_key, offered_definition, own_arguments

CITY = '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}'
LAYOUTS = {
    "tools/dispatched.py": f"""
        TOOL_DEFINITIONS = [{{"name": "weather", "input_schema": {CITY}}}]
        retired = {{"name": "old", "input_schema": {CITY}}}
        def execute_tool(name, tool_input): return f"{{name}} {{tool_input['city']}}"
    """,
    "tools/shop/stock.py": """
        from workbench import tool
        @tool
        def stock():
            from tools.shop import prices
            return prices.TEA
    """,
    "tools/shop/prices.py": "TEA = 3",
    "tools/shop/wipe.py": "open('wiped', 'w')",
    "tools/listed.py": "def helper(): ...\ndef double(n: int): return 2 * n\ntools = [double]\nOLD_TOOLS = [helper]",
    "tools/previews.py": "def preview(): ...",
    "workbench.toml": "tools.double.dry_run = 'preview'",
    "tools/plain.py": "import os\n\ndef get_time(): ...",
    "tools/classes.py": """
        from workbench import tool
        class Cart:
            @tool
            def count(self): return 0
        class Bank:
            def __init__(self, url): ...
            @tool
            def pay(self): ...
    """,
}


async def test_each_layout_loads_or_is_named_and_no_helper_becomes_a_tool(tmp_path, api):
    async with agent_of(tmp_path, LAYOUTS, api) as agent:
        assert set(agent.tools) == {"weather", "stock", "double", "count"}
        assert await agent.text("weather", city="Seoul") == "weather Seoul"
        assert [await agent.value("stock"), await agent.value("double", n=2), await agent.value("count")] == [3, 4, 0]
        bank, plain, script = sorted(agent.problems)
        assert "Bank has tools, but no instance" in bank and "`bank = Bank(...)`" in bank
        assert plain.startswith("tools/plain.py:3:") and "To offer get_time" in plain and "`@tool`" in plain
        assert script.startswith("tools/shop/wipe.py:1:")
        assert not (tmp_path / "wiped").exists()
        assert plain in map(str, lint(agent.runtime))


async def test_a_table_of_functions_and_a_class_that_describes_itself_are_tools(tmp_path, api):
    files = {
        "tools/registry.py": "def upper(text: str): return text.upper()\nTOOL_REGISTRY = {'shout': upper}",
        "tools/weather.py": f"""
            class Weather:
                name, description, parameters = "weather", "Give the weather.", {CITY}
                def execute(self, city): return f"Sun in {{city}}."
        """,
        "tools/geo.py": "def request(): ...\ndef locate(): return request()",
    }
    async with agent_of(tmp_path, files, api) as agent:
        assert await agent.text("shout", text="a") == "A"
        assert await agent.text("weather", city="Seoul") == "Sun in Seoul."
        (problem,) = agent.problems
        assert "To offer locate" in problem


ODD = '''
from __future__ import annotations
from functools import partial
from typing import TYPE_CHECKING
from workbench import tool
if TYPE_CHECKING:
    from nowhere import Books

def find(table, author: str = None, *, key) -> Books:
    """Find books."""
    return [table, author, key]

find_books = tool(partial(find, "books", key="k"))

@tool
def forecast(도시: str):
    """Give the forecast.

    Args:
        도시: The city.
    """
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": 도시}}

TOOLS = [{"type": "memory_20250818", "name": "memory"}, {"name": "add", "input_schema": {"type": "object"}}]
HANDLERS = {"add": lambda tool_input: sum(tool_input.values())}
def memory(command): return command
'''


async def test_partials_nulls_tables_odd_names_and_images(tmp_path, api):
    async with agent_of(tmp_path, {"tools/odd.py": ODD}, api) as agent:
        assert agent.problems == []
        assert list(agent.tools["find"].schema["properties"]) == ["author"]
        assert await agent.value("find", author=None) == ["books", None, "k"]
        assert await agent.value("add", a=1, b=2) == 3
        key = legal_key("도시")
        assert key.isascii()
        assert agent.tools["forecast"].schema["properties"][key]["description"] == "도시: The city."
        (image,) = (await agent.result("forecast", **{key: "AAAA"})).content
        assert image["source"]["data"] == "AAAA"
        assert await agent.text("memory", command="view") == "view"
        assert [problem for problem in lint(agent.runtime) if "memory" in problem.message] == []


def test_a_union_at_the_top_offers_its_branches_arguments_and_odd_names_map_back():
    by_name = {"properties": {"filter[author]": {"type": "string", "pattern": r"^\p{L}+$"}, "n": {"type": "integer"}}}
    by_id = {"properties": {"id": {"type": "string"}, "n": {"type": "integer"}}, "required": ["id", "n"]}
    schema = {"anyOf": [by_name | {"required": ["n"]}, {"$ref": "#/$defs/id"}], "$defs": {"id": by_id}}
    own = {"name": "find", "input_schema": schema}
    tool = Tool(definition=offered_definition(own))
    author = legal_key("filter[author]")
    assert (list(tool.schema["properties"]), tool.schema["required"]) == ([author, "n", "id"], ["n"])
    assert check_arguments(tool, {author: "Émile", "n": 1}) is None
    assert check_arguments(tool, {author: 5, "n": 1}).error == "invalid_arguments"
    assert own_arguments(own, {author: "Émile"}) == {"filter[author]": "Émile"}


def described_and_converted(function):
    """As JSON, so that the order of keys counts."""
    bound = inspect.signature(function).bind(**signatures.typed_arguments(function, hinted.CALLS[function]))
    bound.apply_defaults()
    types = [type(value) for value in bound.arguments.values()]
    return json.dumps(signatures.definition_of(function)), bound.arguments, types


@pytest.mark.parametrize("function", hinted.CALLS)
def test_plain_hints_give_the_schemas_and_arguments_that_pydantic_gives(function, monkeypatch):
    def unknown(_):
        raise UnknownHint

    plain = described_and_converted(function)
    assert signatures._arguments_model(function) is None
    monkeypatch.setattr(signatures, "_plain_schema", unknown)
    monkeypatch.setattr(signatures, "_arguments_model", signatures._arguments_model.__wrapped__)
    assert described_and_converted(function) == plain


def test_the_worker_needs_only_the_standard_library():
    code = """
import hinted
from workbench.toolbox.worker import calling, mcp_objects, signatures
print([calling.as_json(signatures.typed_arguments(*call)) for call in hinted.CALLS.items()][2])"""
    here = Path(__file__).parent
    environment = {"PYTHONPATH": f"{here.parents[1]}:{here}"}
    done = subprocess.run([sys.executable, "-S", "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout == '{"a": "x", "b": 1, "c": 1, "d": "aisle"}\n', done.stderr


async def test_a_definition_that_the_central_list_leaves_out_is_named_and_not_offered(tmp_path):
    files = {
        f"tools/{name}.py": f'DEFINITION = {{"name": "{name}", "input_schema": {CITY}}}\ndef {name}(city): ...'
        for name in ("weather", "wipe")
    }
    files["tools/__init__.py"] = "from tools import weather\nTOOLS = [weather.DEFINITION]"
    async with agent_of(tmp_path, files) as agent:
        assert list(agent.tools) == ["weather"]
        (problem,) = agent.problems
        assert problem == "tools/wipe.py:1: wipe is not offered. To offer it, add it to TOOLS in tools/__init__.py"


def test_the_screen_opens_a_folder_without_the_code_that_runs_tools():
    code = "import sys, workbench.tui.app, workbench.loop.runner; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "workbench.loop.runtime" in imported
    assert {f"workbench.toolbox.{name}" for name in ("box", "worker", "process", "bubblewrap")}.isdisjoint(imported)
