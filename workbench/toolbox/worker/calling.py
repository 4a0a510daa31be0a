"""Running one tool, and turning its result or exception into JSON."""

import inspect
import json
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.authoring import ToolError
from workbench.toolbox.worker import Json
from workbench.toolbox.worker.declared import CALL_ID, DiscoveredTool
from workbench.toolbox.worker.discovery import ToolRegistry
from workbench.toolbox.worker.results import MAX_RESULT_CHARS, as_blocks, as_json, too_large_message
from workbench.toolbox.worker.schemas import own_arguments
from workbench.toolbox.worker.signatures import accepted_arguments, name_of, typed_arguments
from workbench.toolbox.worker.tables import printing_whole_tables

if TYPE_CHECKING:
    import asyncio

MAX_TRACEBACK_CHARS = 100_000
MAX_MESSAGE_CHARS = 10_000
_NETWORK_ERRORS = {"ConnectionError", "TimeoutError", "gaierror", "TransportError", "ClientConnectionError"}
_MAX_CAUSE_DEPTH = 10
_PLAIN_TYPES = (str, int, float, list, tuple, dict)  # their `str` is about as long as their JSON
_WORKER_FOLDER = str(Path(__file__).parent)


def call(registry: ToolRegistry, name: str, arguments: Json, call_id: str = "", dry_run: str = "") -> Json:
    """Run a tool, or its dry run if one is named. The reply has `content`, or `failure` and perhaps `traceback`."""
    try:
        tool = registry.tools[name]
        invoke = _dry_run_of(registry, tool, dry_run) if dry_run else tool.invoke
        assert invoke
        CALL_ID.set(call_id)
        with printing_whole_tables(tool.function) if tool.prints_result else nullcontext():
            value = invoke(own_arguments(tool.definition, arguments))
            if inspect.isawaitable(value) or isinstance(value, AsyncIterator):
                value = _event_loop().run_until_complete(_awaited(tool, value))
        if isinstance(value, Iterator):
            value = _collected(tool, value)  # a generator runs only now
        return _reply_of(tool, value)
    except BaseException as error:  # sys.exit() in a tool is a failure like any other
        return {"failure": _failure_of(error), "traceback": _traceback_of(error)}


def _reply_of(tool: DiscoveredTool, value: Any) -> Json:
    """Turn a tool's return value into a reply. If that fails, the error tells the model that the tool did run."""
    try:
        if isinstance(value, dict) and value.get("error"):
            fields = {str(key): json.loads(as_json(item)) for key, item in value.items()}
            reply: Json = {"failure": fields}
            text = as_json(fields)
        else:
            blocks = as_blocks(value, text_too=tool.returns_blocks)
            text = value if isinstance(value, str) else as_json(blocks or value)
            reply = {"content": json.loads(text) if blocks else text}
    except Exception as error:
        message = f"{tool.name} ran, but its result cannot be turned into text: {error}"
        raise ToolError(message, code="bad_result", suggestion="Tell the user.") from error
    _check_size(tool, len(text))
    return reply


def _check_size(tool: DiscoveredTool, size: int) -> None:
    if size > MAX_RESULT_CHARS:
        raise ToolError(too_large_message(tool.name), code="result_too_large", suggestion="Ask for less.")


def _dry_run_of(registry: ToolRegistry, tool: DiscoveredTool, name: str) -> Callable[[Json], Any]:
    """Find the dry run called `name`, and return a function that runs it on a call's JSON arguments."""
    function = tool.options.get("dry_run")
    if not callable(function) or name_of(function) != name:
        candidates = registry.functions(name, tool.code_path or tool.path)
        function = candidates[0] if candidates else None
    if function is None:
        raise ToolError(f"The dry run of {tool.name} is {name}, but no file in tools/ has that function.")
    return lambda arguments: function(**typed_arguments(function, accepted_arguments(function, arguments)))


@cache
def _event_loop() -> "asyncio.AbstractEventLoop":
    """One loop for the worker's life, since tools keep clients that are bound to it."""
    import asyncio

    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    return loop


async def _awaited(tool: DiscoveredTool, value: Awaitable[Any] | AsyncIterator[Any]) -> Any:
    result = await value if isinstance(value, Awaitable) else value
    if not isinstance(result, AsyncIterator):
        return result
    items = _YieldedItems(tool)
    async for item in result:
        items.add(item)
    return items.items


def _collected(tool: DiscoveredTool, generator: Iterator[Any]) -> list[Any]:
    items = _YieldedItems(tool)
    for item in generator:
        items.add(item)
    return items.items


class _YieldedItems:
    """What a generator has given so far. One that never ends meets the result's limit before it fills the memory."""

    def __init__(self, tool: DiscoveredTool) -> None:
        self.items: list[Any] = []
        self._tool = tool
        self._size = 0

    def add(self, item: Any) -> None:
        self.items.append(item)
        self._size += len(str(item)) + len(", ") if isinstance(item, _PLAIN_TYPES) else 1
        _check_size(self._tool, self._size)


def _failure_of(error: BaseException) -> Json:
    """The fields of the failure that the model gets for an exception."""
    if isinstance(error, ToolError):
        wait = error.retry_after_seconds
        return {
            "error": str(error.code),
            "message": str(error.message)[:MAX_MESSAGE_CHARS],
            "suggestion": str(error.suggestion),
            "retry": bool(error.retry),
            "retry_after_seconds": wait if isinstance(wait, int | float) else None,
            "unrecoverable": bool(error.unrecoverable),
        }
    message = "".join(traceback.format_exception_only(error)).strip()[:MAX_MESSAGE_CHARS]
    if _is_from_the_network(error):
        return {"error": "unavailable", "message": message, "suggestion": "Try again later.", "retry": True}
    if isinstance(error, ModuleNotFoundError):
        return {"error": "missing_package", "message": message}
    return {"error": "exception", "message": message, "suggestion": "Check the arguments, or try another way."}


def _is_from_the_network(error: BaseException | None) -> bool:
    """Whether an exception or one of its causes is a network error. HTTP clients wrap those in their own."""
    for _ in range(_MAX_CAUSE_DEPTH):
        if error is None:
            break
        if any(cls.__name__ in _NETWORK_ERRORS for cls in type(error).__mro__):
            return True
        error = error.__cause__ or error.__context__
    return False


def _traceback_of(error: BaseException) -> str:
    """Format a traceback without the worker's own frames at its top."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_WORKER_FOLDER):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))[:MAX_TRACEBACK_CHARS]
