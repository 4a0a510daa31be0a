"""The tools of agent libraries, on the real libraries. Those that are not installed are skipped."""

import importlib.util

import pytest

from tests.toolbox.harness import agent_of

BODY = '''(a: int, b: int = 2) -> float:
    """Divide two numbers.

    Args:
        a: The numerator.
        b: The denominator.
    """
    return a / b
'''
DECLARATIONS = {
    "langchain_core": "from langchain_core.tools import tool\n@tool",
    "anthropic": "from anthropic import beta_tool\n@beta_tool",
    "agents": "from agents import function_tool\n@function_tool(strict_mode=False)",
    "pydantic_ai": "from pydantic_ai import Agent\nagent = Agent()\n@agent.tool_plain",
    "smolagents": "from smolagents import tool\n@tool",
    "strands": "from strands import tool\n@tool",
    "mcp": "from mcp.server.mcpserver import MCPServer\napp = MCPServer('sums')\n@app.tool()",
    "fastmcp": "from fastmcp import FastMCP\napp = FastMCP('sums')\n@app.tool",
}


def needs(library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed")


@pytest.mark.parametrize("library", DECLARATIONS)
async def test_a_librarys_tool_is_described_and_called_and_its_error_is_an_error(library, tmp_path, api):
    needs(library)
    async with agent_of(tmp_path, {"tools/maths/sums.py": f"{DECLARATIONS[library]}\ndef divide{BODY}"}, api) as agent:
        assert (agent.problems, list(agent.tools)) == ([], ["divide"])
        tool = agent.tools["divide"]
        assert (tool.path, list(tool.schema["properties"])) == ("tools/maths/sums.py", ["a", "b"])
        assert "Divide two numbers." in tool.description
        assert await agent.value("divide", a=3) == 1.5
        assert (await agent.result("divide", a=3, b=0)).is_error
        assert await agent.value("divide", a=1, b=4) == 0.25


INJECTED = '''
from typing import Annotated
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, ToolException, tool
from langchain_core.utils.function_calling import convert_to_openai_tool

@tool
def receipt(item: str, call: Annotated[str, InjectedToolCallId]):
    """Give a receipt."""
    return f"{item} {call}"

@tool
def whose(user: Annotated[str, InjectedToolArg]):
    """Name the user."""

@tool
def closed():
    """Fail."""
    raise ToolException("We are closed.")

closed.handle_tool_error = True
SCHEMAS = [convert_to_openai_tool(receipt)]
'''


async def test_langchains_injected_arguments_and_handled_errors(tmp_path, api):
    async with agent_of(tmp_path, {"tools/shop.py": INJECTED}, api) as agent:
        assert await agent.text("receipt", item="tea") == f"tea {agent.session.branch.history.invocations[0].call.id}"
        assert (await agent.failure("closed"))["message"] == "We are closed."
        (problem,) = agent.problems
        assert "whose cannot run here: it needs the injected argument user" in problem


@pytest.mark.parametrize(
    ("library", "source"),
    [
        ("langchain", "from langchain.tools import ToolRuntime as C, tool\n@tool"),
        ("agents", "from agents import RunContextWrapper as C, function_tool\n@function_tool"),
        ("pydantic_ai", "from pydantic_ai import Agent, RunContext as C\nagent = Agent()\n@agent.tool"),
    ],
)
async def test_a_tool_that_needs_its_librarys_run_is_named(library, source, tmp_path):
    needs(library)
    function = 'def who(runtime: C):\n    "Name the user."\n    return runtime.context or runtime.deps'
    async with agent_of(tmp_path, {"tools/who.py": f"{source}\n{function}"}) as agent:
        (problem,) = agent.problems
        assert "who cannot run here" in problem


async def test_every_cell_of_a_data_frame_is_sent(tmp_path, api):
    needs("pandas")
    source = """
        import pandas, workbench
        @workbench.tool
        def table():
            return pandas.DataFrame({"n": range(80), "note": "x" * 200, "day": pandas.Timestamp("2030-01-31")})"""
    async with agent_of(tmp_path, {"tools/table.py": source}, api) as agent:
        table = await agent.value("table")
        assert table["columns"] == ["n", "note", "day"]
        assert table["data"] == [[n, "x" * 200, "2030-01-31T00:00:00"] for n in range(80)]


@pytest.mark.parametrize("library", ["strands", "mcp", "fastmcp"])
async def test_a_library_that_prints_a_data_frame_prints_every_cell(library, tmp_path, api):
    needs("pandas")
    needs(library)
    source = f"""{DECLARATIONS[library]}
def table():
    "List them."
    import pandas
    return pandas.DataFrame({{"name": [f"row{{n}}-" + "x" * 90 for n in range(80)], "price": 0.123456789}})
"""
    async with agent_of(tmp_path, {"tools/table.py": source}, api) as agent:
        text = await agent.text("table")
        assert [n for n in range(80) if f"row{n}-" + "x" * 90 not in text] == []
        assert "0.123456789" in text
