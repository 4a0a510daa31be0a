"""The tools of agent libraries, each through that library's own schema and invocation.

A library is known by its class names, and its modules are imported only once one of its objects has been met.
"""

import inspect
import json
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from workbench.authoring import OPTIONS_ATTRIBUTE, ToolError
from workbench.toolbox.worker import Json
from workbench.toolbox.worker.declared import CALL_ID, DiscoveredTool, api_definition
from workbench.toolbox.worker.results import class_names, image_block
from workbench.toolbox.worker.signatures import definition_of, invalid_arguments, name_of, typed_arguments, uses_name
from workbench.toolbox.worker.written import anthropic_form, takes_whole_input


def function_tool(function: Any, name: str) -> DiscoveredTool:
    """A function as a tool, described by its type hints and docstring."""
    return DiscoveredTool(
        name,
        define=lambda: definition_of(function) | {"name": name},
        invoke=lambda arguments: function(**typed_arguments(function, arguments)),
        function=function,
        from_docstring=True,
    )


def _anthropic(tool: Any) -> list[DiscoveredTool]:
    function = getattr(tool, "func", tool.call)  # a memory tool is a class of the user's
    return [DiscoveredTool(tool.name, tool.to_dict, tool.call, function, returns_blocks=True)]


def _langchain(tool: Any) -> list[DiscoveredTool]:
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    has_own_arun = not type(tool)._arun.__module__.startswith("langchain_core")
    is_async = has_own_arun or inspect.iscoroutinefunction(function)
    fields = getattr(tool.get_input_schema(), "model_fields", {})
    injected = {name: field for name, field in fields.items() if name not in tool.args}
    call_ids = [name for name, field in injected.items() if "InjectedToolCallId" in str(field.metadata)]
    missing = [name for name, field in injected.items() if name not in call_ids and field.is_required()]

    def define() -> Json:
        return anthropic_form(import_module("langchain_core.utils.function_calling").convert_to_openai_tool(tool))

    def invoke(arguments: Json) -> Any:
        run = tool.ainvoke if is_async else tool.invoke
        if not call_ids:  # so the function's own value comes back, and not a message with its text
            return run(arguments)
        message = run({"type": "tool_call", "id": CALL_ID.get(), "name": tool.name, "args": arguments})
        return _awaited_content(message) if is_async else _message_content(message)

    for name in ("handle_tool_error", "handle_validation_error"):
        if handler := getattr(tool, name):  # it would turn an error into an ordinary result
            setattr(tool, name, partial(_fail, handler))
    lacks = f"the injected argument {missing[0]}" if missing else ""
    return [DiscoveredTool(tool.name, define, invoke, function, lacks=lacks)]


def _fail(handler: Any, error: Exception) -> None:
    """Fail with the text that a LangChain error handler gives: a string, a function's result or the error's own."""
    if callable(handler):
        raise ToolError(str(handler(error))) from error
    raise ToolError(handler if isinstance(handler, str) else str(error)) from error


def _message_content(message: Any) -> Any:
    if "langchain_core.ToolMessage" not in class_names(type(message)):
        return message
    if message.status == "error":
        raise ToolError(str(message.content))
    return message.content


async def _awaited_content(message: Any) -> Any:
    return _message_content(await message)


def _openai_agents(tool: Any) -> list[DiscoveredTool]:
    function = getattr(tool, "__wrapped__", tool.on_invoke_tool)

    async def invoke(arguments: Json) -> Any:
        text = json.dumps(arguments)
        context = import_module("agents.tool_context").ToolContext(
            context=None, tool_name=tool.name, tool_call_id=CALL_ID.get(), tool_arguments=text
        )
        return await tool.on_invoke_tool(context, text)

    # Its handler, too, would turn an error into an ordinary result.
    own_handler = getattr(tool, "_failure_error_function", None)

    async def fail(context: Any, error: Exception) -> None:
        if own_handler is None:
            raise error
        message = own_handler(context, error)
        raise ToolError(str(await message if inspect.isawaitable(message) else message)) from error

    tool._failure_error_function = fail
    tool._use_default_failure_error_function = False
    define = partial(api_definition, tool.name, tool.description, tool.params_json_schema)
    takes_context = any("Context" in str(hint) for hint in getattr(function, "__annotations__", {}).values())
    lacks = "the run's context object" if takes_context and uses_name(function, "context") else ""
    return [DiscoveredTool(tool.name, define, invoke, function, lacks=lacks)]


def _pydantic_ai(tool: Any) -> list[DiscoveredTool]:
    schema = tool.function_schema

    async def invoke(arguments: Json) -> Any:
        library = import_module("pydantic_ai")
        context = library.RunContext(deps=None, model=None, usage=library.RunUsage(), tool_call_id=CALL_ID.get())
        try:
            validated = schema.validator.validate_python(arguments)
        except ValueError as error:
            raise invalid_arguments(error) from None
        try:
            value = await schema.call(validated, context)
        except library.ModelRetry as error:
            raise ToolError(error.message, suggestion="Correct that and call again.") from error
        if "pydantic_ai.ToolReturn" not in class_names(type(value)):
            return value
        more = [value.content] if isinstance(value.content, str) else value.content
        return [value.return_value, *more] if more else value.return_value

    define = partial(api_definition, tool.name, tool.description, schema.json_schema)
    lacks = "the run's deps" if tool.takes_ctx and uses_name(tool.function, "deps") else ""
    return [DiscoveredTool(tool.name, define, invoke, tool.function, lacks=lacks)]


def _smolagents(tool: Any) -> list[DiscoveredTool]:
    def define() -> Json:
        return anthropic_form(import_module("smolagents.models").get_tool_json_schema(tool))

    return [DiscoveredTool(tool.name, define, lambda arguments: tool(**arguments), tool.forward)]


def _strands(tool: Any) -> list[DiscoveredTool]:
    async def invoke(arguments: Json) -> Any:
        use = {"toolUseId": CALL_ID.get(), "name": tool.tool_name, "input": arguments}
        events = [event async for event in tool.stream(use, {})]
        result = getattr(events[-1], "tool_result", events[-1])
        blocks = [_strands_block(part) for part in result["content"]]
        text = "\n".join(block.get("text", "") for block in blocks)
        if result["status"] == "error":
            raise ToolError(text)
        return text if all(block["type"] == "text" for block in blocks) else blocks

    function = getattr(tool, "_tool_func", None)
    return [
        DiscoveredTool(tool.tool_name, lambda: anthropic_form(tool.tool_spec), invoke, function, prints_result=True)
    ]


def _strands_block(part: Json) -> Json:
    image = part.get("image")
    block = image_block(f"image/{image['format']}", image["source"]["bytes"]) if image else None
    if block:
        return block
    text = part["text"] if "text" in part else json.dumps(part.get("json", part), ensure_ascii=False, default=repr)
    return {"type": "text", "text": text}


def _mcp_server(server: Any) -> list[DiscoveredTool]:
    from workbench.toolbox.worker.mcp_objects import server_tools  # it imports asyncio, which is slow

    return server_tools(server)


def _own_class(tool: Any) -> list[DiscoveredTool]:
    schema = getattr(tool, "parameters", None) or getattr(tool, "input_schema", None)
    if not (tool.name and isinstance(tool.name, str) and isinstance(schema, dict)):
        return []
    definition = api_definition(tool.name, tool.description, schema)
    method = getattr(tool, "execute", None) or tool.run
    invoke = method if takes_whole_input(method, definition) else lambda arguments: method(**arguments)
    return [DiscoveredTool(tool.name, lambda: definition, invoke, method)]


def _describes_itself(cls: type) -> bool:
    """Whether a class of the project's own has a tool's name, description and schema, and a method that runs it."""
    wanted = (("name",), ("description",), ("parameters", "input_schema"), ("execute", "run"))
    return all(any(hasattr(cls, name) for name in alternatives) for alternatives in wanted)


def _each(tools: Any) -> list[DiscoveredTool]:
    return [adapted for tool in tools for adapted in tools_of(tool)]


_ADAPTERS: dict[str, Callable[[Any], list[DiscoveredTool]]] = {
    "anthropic.BaseFunctionTool": _anthropic,
    "anthropic.BetaBuiltinFunctionTool": _anthropic,
    "anthropic.BetaAsyncBuiltinFunctionTool": _anthropic,
    "langchain_core.BaseTool": _langchain,
    "agents.FunctionTool": _openai_agents,
    "pydantic_ai.Tool": _pydantic_ai,
    "pydantic_ai.FunctionToolset": lambda toolset: _each(toolset.tools.values()),
    "pydantic_ai.Agent": lambda agent: _each(agent.toolsets),
    "smolagents.Tool": _smolagents,
    "strands.AgentTool": _strands,
    "mcp.MCPServer": _mcp_server,
    "mcp.FastMCP": _mcp_server,
    "mcp.Server": _mcp_server,
    "fastmcp.FastMCP": _mcp_server,
}


def is_tool_class(cls: type) -> bool:
    """Whether the instances of a class are a library's tools, or hold some."""
    return not class_names(cls).isdisjoint(_ADAPTERS) or _describes_itself(cls)


def is_declared(value: Any) -> bool:
    """Whether a value is marked with our `@tool`, or is a library's tool or holder of tools."""
    if is_tool_class(type(value)):
        return True
    function = value.__func__ if inspect.ismethod(value) else value
    return callable(value) and inspect.getattr_static(function, OPTIONS_ATTRIBUTE, None) is not None


def tools_of(value: Any) -> list[DiscoveredTool]:
    """The tools that a value declares. Most values declare none."""
    classes = class_names(type(value))
    for name, adapter in _ADAPTERS.items():
        if name in classes:
            return adapter(value)
    if _describes_itself(type(value)):
        return _own_class(value)
    return [function_tool(value, name_of(value))] if is_declared(value) else []
